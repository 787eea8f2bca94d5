"""Comparing a function with a reference on generated inputs."""

import ast
import math
from collections.abc import Sequence
from dataclasses import replace

from specloom.core.checks import Evaluate
from specloom.core.finding import Counterexample
from specloom.core.observation import Observation
from specloom.core.probe import Probe
from specloom.core.task import REFERENCE_ALIAS, Example
from specloom.inputs.generator import Generator
from specloom.python.syntax import module_of, parse_expression
from specloom.spec.answers import choice_of, example_from, is_offerable
from specloom.strategies.evidence.surveying import PATIENT_SECONDS, QUICK_SECONDS, Surveyor
from specloom.strategies.evidence.trial import Trial, smallest_failure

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

    def ask(calls: Sequence[Evaluate], seconds: float) -> None:
        theirs = [_renamed(each, other) for each in calls]
        answers.update(zip(calls, other.observe(theirs, seconds), strict=True))

    def attempt(call: Evaluate, seconds: float) -> Counterexample | None:
        if call not in answers or (seconds == PATIENT_SECONDS and not answers[call].is_answer):
            ask([call], seconds)
        return (
            counterexample_in(call, answers[call], *surveyor.observe([call], seconds))
            if answers[call].is_answer
            else None
        )

    ask([each.call for each, _ in seen], QUICK_SECONDS)
    compared = [(each, did) for each, did in seen if answers[each.call].is_answer and did.state != "untried"]
    found = [(each, did, counterexample_in(each.call, answers[each.call], did)) for each, did in compared]
    held = {each.call: example_of(each.call, answers[each.call]) for each, _, wrong in found if not wrong}
    failures = [(each, did, wrong) for each, did, wrong in found if wrong]
    trial = Trial(text, "reference", held, len(seen))
    if not (failure := smallest_failure(generator, failures, attempt)):
        theirs = [(_renamed(each, other), answers[each]) for each in held]
        return replace(trial, is_blind=other.is_blind(theirs, has_result))
    return replace(trial, counterexample=failure[1], failing=example_of(failure[0], answers[failure[0]]))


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


def counterexample_in(call: Evaluate, answer: Observation, did: Observation) -> Counterexample | None:
    if answer.raised:
        agrees = did.raised and answer.raised.kind in {each.rpartition(".")[2] for each in did.raised.classes}
    else:
        results = (
            [parse_expression(each.result) for each in (did, answer)] if did.result != answer.result else []
        )
        agrees = did.state == "returned" and (not results or (all(results) and _is_alike(*results)))
    if agrees:
        return None
    expected, got = (_clipped(each.behaviour) for each in (answer, did))
    return Counterexample(choice_of(call, "").text, expected, got)


def _is_alike(got: object, expected: object) -> bool:
    """Floats have an example's tolerance. Two classes with the same attributes count as one."""
    if isinstance(got, ast.AST) and isinstance(expected, ast.AST):
        numbers = [_number(each) for each in (got, expected)]
        if numbers[0] is not None and numbers[1] is not None:
            return _is_close(numbers[0], numbers[1])
        is_object = isinstance(got, ast.Call) and got.keywords and not got.args
        names = [name for name in got._fields if not (is_object and name == "func")]
        return type(got) is type(expected) and all(
            _is_alike(getattr(got, name, None), getattr(expected, name, None)) for name in names
        )
    if isinstance(got, list) and isinstance(expected, list):
        return len(got) == len(expected) and all(map(_is_alike, got, expected))
    return got == expected


def _number(node: ast.AST) -> float | None:
    match node:
        case ast.Constant(value=int(number) | float(number)):
            return number
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number) | float(number))):
            return -number
    return None


def _is_close(got: float, expected: float) -> bool:
    if max(abs(got), abs(expected)) > 1e300 or not (isinstance(got, float) or isinstance(expected, float)):
        return got == expected
    rounding = min(abs(expected) * 1e-6, 1e-4) if isinstance(expected, float) else 0
    return math.isclose(got, expected, rel_tol=1e-12, abs_tol=rounding if expected else 1e-9)


def _clipped(text: str) -> str:
    return text if len(text) <= LONGEST_SHOWN else f"{text[:LONGEST_SHOWN]}..."
