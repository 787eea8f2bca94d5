"""Trying a property on generated inputs."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace

from specloom.core.advice import advice
from specloom.core.checks import Evaluate, Statements
from specloom.core.errors import InputError
from specloom.core.finding import Counterexample
from specloom.core.observation import Observation
from specloom.core.ports import Choice
from specloom.core.probe import Probe
from specloom.core.task import Example
from specloom.evidence.surveying import PATIENT_SECONDS, QUICK_SECONDS, Surveyor
from specloom.evidence.trial import Refusal, Trial
from specloom.evidence.under_test import UnderTest
from specloom.inputs.generator import Generator
from specloom.inputs.templates import RECEIVER
from specloom.python.syntax import names_in
from specloom.spec.examples.parser import asserting, source_of
from specloom.spec.properties import Property, names_used, read_property


def check_claims(function: UnderTest) -> None:
    """Raise `InputError` for a property or a reference that could never be tried."""
    task, calls = function.task, function.calls
    names_used(task.properties)
    for typed in task.properties:
        usable_property(typed, function)
    # Code that exists may be compared on its tests' calls, or on guesses.
    has_tests = any(example.origin == "tests" for example in task.examples)
    if task.reference and not (calls.templates or task.path or has_tests):
        raise InputError(
            f"No input can be made to compare with {task.reference.text}: " + why_no_input(calls.unknown)
        )


def usable_property(typed: str, function: UnderTest) -> Property:
    """Read a property as the user typed it. Raises `InputError` if that fails, or no input can be made."""
    calls, callee = function.calls, function.calls.callee
    variables = [parameter.arg for parameter, _ in callee.parameters]
    variables += [rest.arg for rest in (callee.node.args.vararg, callee.node.args.kwarg) if rest]
    if callee.needs_receiver:
        variables.insert(0, RECEIVER)
    known = {*function.task.known, *names_in(function.surveyor.code)[0]}
    claim = read_property(typed, function.task.name, variables, known)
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


def try_property(claim: Property, function: UnderTest) -> Trial:
    """Evaluate a property on generated inputs, and shrink the first that breaks it.

    An input on which the property never calls the function, because of its own guard, counts neither way.
    One that the function refuses on purpose is no counterexample, but the trial keeps count of those.
    """
    generator, surveyor = function.generator(claim), function.surveyor
    probes = generator.inputs()
    observations = surveyor.observe([_as_check(probe.call) for probe in probes])
    held: dict[Evaluate, Example | None] = {}
    passes, refusals, failures = [], [], []
    for probe, observation in zip(probes, observations, strict=True):
        if counterexample := _counterexample(probe.call, observation):
            failures.append((probe, observation, counterexample))
        elif observation.state == "passed" and observation.reached:
            held[probe.call] = _as_example(probe.call)
            passes.append(observation)
        elif observation.is_refusal and observation.raised:
            refusals.append(Refusal(Choice(probe.call, ()).text, observation.raised.kind))
    trial = Trial(claim.text, "property", held, len(probes), function.definitions_run(passes), refusals)

    # The first failure is confirmed by running it alone. A call that was only slow is none.
    for probe, observation, first_seen in sorted(failures, key=lambda failure: failure[1].state == "hung"):
        if confirmed := _failing_among([probe.call], surveyor, PATIENT_SECONDS).get(probe.call):
            call, smallest = _shrink(generator, surveyor, probe, confirmed)
            return replace(trial, counterexample=smallest, failing=_as_example(call))
        if observation.state != "hung":
            got = f"{first_seen.got}, but not every time: it depends on earlier calls, or on chance"
            return replace(
                trial, counterexample=replace(first_seen, got=got), failing=_as_example(probe.call)
            )
    return trial


def _shrink(
    generator: Generator, surveyor: Surveyor, probe: Probe, confirmed: Counterexample
) -> tuple[Evaluate, Counterexample]:
    """Find a smaller call that fails in the same way. A wrong result isn't shrunk to a hang."""

    def failing_alike(calls: Sequence[Evaluate]) -> list[Evaluate]:
        failing = _failing_among(calls, surveyor, QUICK_SECONDS)
        return [
            call for call, found in failing.items() if (found.got == "hangs") == (confirmed.got == "hangs")
        ]

    smallest = generator.shrunk(probe, failing_alike)
    found = _failing_among([smallest], surveyor, PATIENT_SECONDS).get(smallest)
    return (smallest, found) if found else (probe.call, confirmed)


def _failing_among(
    calls: Sequence[Evaluate], surveyor: Surveyor, seconds: float
) -> dict[Evaluate, Counterexample]:
    failing = {}
    for call, observation in zip(calls, surveyor.observe(list(map(_as_check, calls)), seconds), strict=True):
        if counterexample := _counterexample(call, observation):
            failing[call] = counterexample
    return failing


def _as_example(call: Evaluate) -> Example:
    return asserting(call.expression, "property", call.setup)


def _as_check(call: Evaluate) -> Statements:
    return Statements(source_of(_as_example(call)))


def _counterexample(call: Evaluate, observation: Observation) -> Counterexample | None:
    if not (observation.state == "wrong" or observation.is_crash):
        return None
    got = observation.behaviour if observation.expected or observation.is_crash else "False"
    return Counterexample(Choice(call, ()).text, observation.expected or "True", got)
