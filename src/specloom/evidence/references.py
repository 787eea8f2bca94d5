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
from specloom.evidence.trial import FEWEST_TELLING, NO_EFFECT, Refusal, Trial, smallest_failure
from specloom.evidence.under_test import UnderTest
from specloom.python.syntax import Function, module_of
from specloom.spec.answers import choice_of, example_from, is_offerable

LONGEST_SHOWN = 300


def try_reference(
    text: str, reference: Surveyor, function: UnderTest, seen: Sequence[tuple[Probe, Observation]]
) -> Trial:
    """Compare what the function did on its generated inputs, which is `seen`, with what a reference does.

    An input on which the reference crashes, hangs or varies is left out.
    """
    surveyor = function.surveyor
    answers = _ask(reference, [probe.call for probe, _ in seen], QUICK_SECONDS)
    agreed: dict[Evaluate, Observation] = {}
    failures, unanswered = [], []
    for probe, observation in seen:
        answer = answers[probe.call]
        if answer.is_crash and observation.is_answer:
            unanswered.append(probe.call)
        if not answer.is_answer or observation.state == "untried":
            continue
        if counterexample := counterexample_in(probe.call, answer, observation, surveyor.is_exact):
            failures.append((probe, observation, counterexample))
        else:
            agreed[probe.call] = observation
    refused = _refusals_that_show_nothing(agreed, function)
    held = {call: example_of(call, answers[call]) for call in agreed if call not in refused}
    reached = function.definitions_run([agreed[call] for call in held])
    trial = Trial(text, "reference", held, len(seen), reached, list(refused.values()))

    def attempt(call: Evaluate, seconds: float) -> Counterexample | None:
        if call not in answers or (seconds == PATIENT_SECONDS and not answers[call].is_answer):
            answers.update(_ask(reference, [call], seconds))
        if not answers[call].is_answer:
            return None
        (observation,) = surveyor.observe([call], seconds)
        return counterexample_in(call, answers[call], observation, surveyor.is_exact)

    if failure := smallest_failure(function.generator(), failures, attempt):
        call, smallest = failure
        return replace(trial, counterexample=smallest, failing=example_of(call, answers[call]))
    answered = [(_call_of_reference(call, reference), answers[call]) for call in held]
    if reference.watched and _calls_the_function(reference, [call for call, _ in answered]):
        return replace(
            trial, doubt=f"{text} calls {surveyor.task.name}, so that would be compared with itself"
        )
    if reference.is_blind(answered, function.calls.callee.has_result):
        return replace(trial, doubt=f"{text} {NO_EFFECT}, so there was nothing to compare")
    return replace(trial, unanswered=unanswered)


def _ask(reference: Surveyor, calls: Sequence[Evaluate], seconds: float) -> dict[Evaluate, Observation]:
    """Find what the reference does in the function's place in each call."""
    observations = reference.observe([_call_of_reference(call, reference) for call in calls], seconds)
    answers = {}
    for call, answer in zip(calls, observations, strict=True):
        answers[call] = answer
        # Old code means to raise an exception that its file speaks of, as in a docstring or an `except`.
        if reference.is_exact and answer.raised and answer.raised.kind in reference.code:
            answers[call] = replace(answer, raised=replace(answer.raised, on_purpose=True))
    return answers


def _refusals_that_show_nothing(
    agreed: dict[Evaluate, Observation], function: UnderTest
) -> dict[Evaluate, Refusal]:
    """Pick the calls on which both raised the same exception, where that is no evidence.

    To reject the same invalid inputs is part of agreeing, so a function that validates its input can pass.
    But validation alone, with no result beside it, shows nothing, unless raising is all that the function
    does. Nor does a case that neither has implemented, unless the old code is the reference.
    """
    results = sum(observation.state == "returned" for observation in agreed.values())
    has_results = results >= min(FEWEST_TELLING, len(agreed) - results)
    validation_counts = has_results or _only_raises(function.member.node)
    refusals = {}
    for call, observation in agreed.items():
        if not (raised := observation.raised):
            continue
        is_unwritten = raised.is_a(NotImplementedError) and not function.is_exact
        if is_unwritten or not validation_counts:
            refusals[call] = Refusal(choice_of(call, "").text, raised.kind)
    return refusals


def _only_raises(function: ast.stmt) -> bool:
    if not (isinstance(function, Function) and isinstance(function.body[-1], ast.Raise)):
        return False
    return not any(isinstance(node, ast.Return | ast.Yield | ast.YieldFrom) for node in ast.walk(function))


def _calls_the_function(reference: Surveyor, calls: Sequence[Evaluate]) -> bool:
    """Tell whether the reference's results change once the function under test is made to fail."""
    if not calls:
        return False
    failing = f"def {reference.task.name}(*arguments, **keywords): raise SystemError"
    return any(replace(reference, watched="").survey(calls, [failing], QUICK_SECONDS).differences)


def _call_of_reference(call: Evaluate, reference: Surveyor) -> Evaluate:
    """Put the reference's name in place of the function's. The old version of a function keeps its name."""
    if not reference.watched:
        return call
    task = reference.task

    def rename(code: str) -> str:
        tree = module_of(code)
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id == (task.owner or task.name):
                node.id = REFERENCE_ALIAS
            elif isinstance(node, ast.Attribute) and task.owner and node.attr == task.name:
                node.attr = reference.watched
        return ast.unparse(tree)

    return Evaluate(rename(call.expression), rename(call.setup))


def example_of(call: Evaluate, answer: Observation) -> Example | None:
    """Make a test of a call and the reference's answer, if that answer can be written down."""
    choice = choice_of(call, answer.result)
    if not is_offerable(choice.options[0]):
        return None
    return replace(example_from(choice, choice.options[0]), origin="reference")


def counterexample_in(
    call: Evaluate, answer: Observation, observation: Observation, is_exact: bool
) -> Counterexample | None:
    """Compare what the function did with the reference's answer. It may raise a subclass of an exception."""
    if answer.raised:
        classes = observation.raised.classes if observation.raised else ()
        agrees = any(name.rpartition(".")[2] == answer.raised.kind for name in classes)
    else:
        agrees = observation.state == "returned" and is_alike(observation.result, answer.result, is_exact)
    if agrees:
        return None
    return Counterexample(choice_of(call, "").text, _clip(answer.behaviour), _clip(observation.behaviour))


def _clip(text: str) -> str:
    return text if len(text) <= LONGEST_SHOWN else f"{text[:LONGEST_SHOWN]}..."
