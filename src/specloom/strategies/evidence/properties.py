"""Trying a property on generated inputs."""

from specloom.core.checks import Evaluate, Statements
from specloom.core.finding import Counterexample
from specloom.core.observation import Observation
from specloom.core.ports import Choice
from specloom.core.task import Example
from specloom.inputs.generator import Generator
from specloom.spec.examples.parser import asserting, source_of
from specloom.spec.properties import Property
from specloom.strategies.evidence.surveying import Surveyor
from specloom.strategies.evidence.trial import Trial, smallest_failure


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
