"""Trying a property on generated inputs."""

import ast
import re

from specloom.core.advice import advice
from specloom.core.checks import Evaluate, Statements
from specloom.core.errors import InputError
from specloom.core.finding import Counterexample
from specloom.core.observation import Observation
from specloom.core.ports import Choice
from specloom.core.task import Example
from specloom.evidence.surveying import Surveyor
from specloom.evidence.trial import Trial, smallest_failure
from specloom.evidence.under_test import UnderTest
from specloom.inputs.generator import Generator
from specloom.inputs.templates import RECEIVER
from specloom.python.syntax import names_in
from specloom.spec.examples.parser import asserting, source_of
from specloom.spec.properties import Property, names_used, read_property


def check_claims(function: UnderTest) -> None:
    """Raises `InputError` for a property or a reference that could never be tried."""
    task, calls = function.task, function.calls
    names_used(task.properties)
    for each in task.properties:
        usable_property(each, function)
    if task.reference and not calls.templates:
        raise InputError(
            f"No input can be made to compare with {task.reference.text}: " + why_no_input(calls.unknown)
        )


def usable_property(typed: str, function: UnderTest) -> Property:
    """Raises `InputError` if it can't be read, or no input can be made for it."""
    calls, callee = function.calls, function.calls.callee
    parameters = [*(each for each, _ in callee.parameters), *filter(None, [callee.node.args.vararg])]
    names = [*[RECEIVER] * callee.needs_receiver, *(each.arg for each in parameters)]
    known = {*function.task.known, *names_in(function.surveyor.code)[0]}
    claim = read_property(typed, function.task.name, names, known)
    if isinstance(callee.node, ast.AsyncFunctionDef) and not re.search(r"await|async", claim.expression):
        raise InputError(f"{callee.node.name} is async, so the property {claim.text!r} must await it.")
    if lacking := calls.lacking_for(claim):
        cause = why_no_input(calls.unknown if claim.parameters and not calls.templates else lacking)
        remedy = f" Or declare a simpler type, as in: for all {lacking[0]}: list[int], ..."
        raise InputError(f"No input can be made for the property {claim.text!r}: " + cause + remedy)
    return claim


def why_no_input(names: list[str]) -> str:
    return (
        f"there is no example of {', '.join(names)}, and no annotation that specloom can make values from."
        + advice(" Show a value with {examples}.")
    )


def try_property(claim: Property, generator: Generator, surveyor: Surveyor) -> Trial:
    """An input says nothing if the function isn't reached on it, or refuses it on purpose."""

    def attempt(call: Evaluate, seconds: float) -> Counterexample | None:
        return _counterexample(call, *surveyor.observe([_check_of(call)], seconds))

    inputs = generator.inputs()
    seen = list(zip(inputs, surveyor.observe([_check_of(each.call) for each in inputs]), strict=True))
    held = {each.call: _example_of(each.call) for each, did in seen if did.state == "passed" and did.reached}
    failures = [(each, did, found) for each, did in seen if (found := _counterexample(each.call, did))]
    if not (failure := smallest_failure(generator, failures, attempt)):
        return Trial(claim.text, "property", {**held}, len(inputs))
    return Trial(claim.text, "property", {**held}, len(inputs), failure[1], _example_of(failure[0]))


def _example_of(call: Evaluate) -> Example:
    return asserting(call.expression, "property", call.setup)


def _check_of(call: Evaluate) -> Statements:
    return Statements(source_of(_example_of(call)))


def _counterexample(call: Evaluate, did: Observation) -> Counterexample | None:
    if not (did.state == "wrong" or did.is_crash):
        return None
    got = did.behaviour if did.expected or did.is_crash else "False"
    return Counterexample(Choice(call, ()).text, did.expected or "True", got)
