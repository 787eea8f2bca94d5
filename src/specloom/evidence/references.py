"""Comparing a function with a reference on generated inputs."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from specloom.core.checks import Evaluate
from specloom.core.finding import Counterexample
from specloom.core.observation import Observation
from specloom.core.probe import Probe
from specloom.core.task import REFERENCE_ALIAS, Example
from specloom.evidence.likeness import is_alike
from specloom.evidence.surveying import PATIENT_SECONDS, QUICK_SECONDS, Surveyor
from specloom.evidence.trial import NO_EFFECT, Trial, smallest_failure
from specloom.inputs.generator import Generator
from specloom.python.syntax import module_of
from specloom.spec.answers import choice_of, example_from, is_offerable

LONGEST_SHOWN = 300


def try_reference(
    text: str,
    other: Surveyor,
    generator: Generator,
    seen: Sequence[tuple[Probe, Observation]],
    surveyor: Surveyor,
    has_result: bool,
) -> Trial:
    """`other` watches the reference. `seen` is what the function did on the generator's inputs."""
    answers: dict[Evaluate, Observation] = {}

    def meant(answer: Observation) -> Observation:
        """Old code means to raise an exception that its file speaks of, as in a docstring or an `except`."""
        if not (other.is_exact and answer.raised and answer.raised.kind in other.code):
            return answer
        return replace(answer, raised=replace(answer.raised, on_purpose=True))

    def ask(calls: Sequence[Evaluate], seconds: float) -> None:
        theirs = [_renamed(each, other) for each in calls]
        answers.update(zip(calls, map(meant, other.observe(theirs, seconds)), strict=True))

    def attempt(call: Evaluate, seconds: float) -> Counterexample | None:
        if call not in answers or (seconds == PATIENT_SECONDS and not answers[call].is_answer):
            ask([call], seconds)
        return (
            counterexample_in(call, answers[call], surveyor.observe([call], seconds)[0], surveyor.is_exact)
            if answers[call].is_answer
            else None
        )

    ask([each.call for each, _ in seen], QUICK_SECONDS)
    compared = [(each, did) for each, did in seen if answers[each.call].is_answer and did.state != "untried"]
    found = [
        (each, did, counterexample_in(each.call, answers[each.call], did, surveyor.is_exact))
        for each, did in compared
    ]
    held = {each.call: example_of(each.call, answers[each.call]) for each, _, wrong in found if not wrong}
    failures = [(each, did, wrong) for each, did, wrong in found if wrong]
    trial = Trial(text, "reference", held, len(seen))
    if not (failure := smallest_failure(generator, failures, attempt)):
        theirs = [(_renamed(each, other), answers[each]) for each in held]
        if other.watched and _calls_the_function(other, [call for call, _ in theirs]):
            return replace(
                trial, doubt=f"{text} calls {surveyor.task.name}, so that would be compared with itself"
            )
        if other.is_blind(theirs, has_result):
            return replace(trial, doubt=f"{text} {NO_EFFECT}, so there was nothing to compare")
        return replace(
            trial,
            unanswered=[each.call for each, did in seen if answers[each.call].is_crash and did.is_answer],
        )
    return replace(trial, counterexample=failure[1], failing=example_of(failure[0], answers[failure[0]]))


def _calls_the_function(other: Surveyor, calls: Sequence[Evaluate]) -> bool:
    """Its results change once the function under test is made to fail."""
    failing = f"def {other.task.name}(*arguments, **keywords): raise SystemError"
    return bool(calls) and any(replace(other, watched="").survey(calls, [failing], QUICK_SECONDS).differences)


def _renamed(call: Evaluate, other: Surveyor) -> Evaluate:
    """The old version of a function has the same name, and is watched as itself."""
    if not other.watched:
        return call
    task = other.task

    def renamed(code: str) -> str:
        for node in ast.walk(tree := module_of(code)):
            if isinstance(node, ast.Name) and node.id == (task.owner or task.name):
                node.id = REFERENCE_ALIAS
            elif isinstance(node, ast.Attribute) and task.owner and node.attr == task.name:
                node.attr = other.watched
        return ast.unparse(tree)

    return Evaluate(renamed(call.expression), renamed(call.setup))


def example_of(call: Evaluate, answer: Observation) -> Example | None:
    choice = choice_of(call, answer.result)
    is_test = is_offerable(choice.options[0])
    return replace(example_from(choice, choice.options[0]), origin="reference") if is_test else None


def counterexample_in(
    call: Evaluate, answer: Observation, did: Observation, is_exact: bool
) -> Counterexample | None:
    if answer.raised:
        agrees = did.raised and answer.raised.kind in {each.rpartition(".")[2] for each in did.raised.classes}
    else:
        agrees = did.state == "returned" and is_alike(did.result, answer.result, is_exact)
    if agrees:
        return None
    expected, got = (_clipped(each.behaviour) for each in (answer, did))
    return Counterexample(choice_of(call, "").text, expected, got)


def _clipped(text: str) -> str:
    return text if len(text) <= LONGEST_SHOWN else f"{text[:LONGEST_SHOWN]}..."
