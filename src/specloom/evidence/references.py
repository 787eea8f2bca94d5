"""What the comparison with a reference says of a function: see `behaviour/references.py`."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from specloom.core.behaviour import Agreement, ComparedCall, Disagreement
from specloom.core.checks import CompareWithReference, Evaluate
from specloom.core.finding import Counterexample
from specloom.core.observation import Observation
from specloom.core.probe import Probe
from specloom.core.task import Example, Reference
from specloom.evidence.trial import FEWEST_TELLING, Refusal, Trial
from specloom.evidence.under_test import UnderTest
from specloom.inputs.templates import NORMALISERS
from specloom.python.syntax import Function, module_of, parse_expression
from specloom.spec.answers import choice_of, example_from, is_offerable
from specloom.spec.jobs import job_of


def try_reference(
    reference: Reference, function: UnderTest, seen: Sequence[tuple[Probe, Observation]]
) -> Trial:
    """Compare a function with a reference. `seen` has its generated inputs, which are tried first."""
    agreement = _compare(reference, function, [probe.call for probe, _ in seen], confirms=True, searches=True)
    rows = list(zip(seen, agreement.listed, strict=False))
    agreed = {probe.call: (own, call) for (probe, own), call in rows if call.state == "agrees"}
    refused = _refusals_that_show_nothing(agreed, agreement.further_results, function)
    held = {}
    for call, (own, compared) in agreed.items():
        if call not in refused:
            answer = f"raises {compared.exception}" if compared.exception else own.result
            held[call] = _example_of(call, answer)
    reached = {*function.definitions_run([agreed[call][0] for call in held])}
    reached.add(f"{function.member.path}::{function.member.name}")
    trial = Trial(
        reference.text, "reference", held, len(seen), tuple(sorted(reached)), list(refused.values())
    )

    found = agreement.further_disagreement
    for (probe, _), compared in rows:
        if compared.disagreement:
            found = _shrink(reference, function, probe, compared.disagreement)
            break
    if found:
        alone = _as_call_alone(found, function)
        text = f"{found.call} in {found.test}" if found.test and not alone else found.call
        failing = _example_of(alone, found.expected) if alone else None
        return replace(trial, counterexample=Counterexample(text, found.expected, found.got), failing=failing)
    notes: tuple[str, ...] = ()
    if agreement.aside:
        notes = (
            f"{function.task.name} and {reference.text} differ in {agreement.aside}. Only results count.",
        )
    doubt = _doubt_about(agreement, reference, function)
    return replace(trial, held_further=agreement.further_results, doubt=doubt, notes=notes)


def _compare(
    reference: Reference,
    function: UnderTest,
    calls: Sequence[Evaluate],
    confirms: bool,
    searches: bool = False,
) -> Agreement:
    member, task = function.member, function.task
    examples = tuple(function.calls.examples) if searches else ()
    check = CompareWithReference(
        member.path,
        member.name,
        reference.name,
        reference.loading,
        reference.source,
        tuple(calls),
        examples,
        _view_in(function),
        confirms,
        searches,
    )
    job = job_of(task, function.surveyor.code, [*calls, *(Evaluate("None", code) for code in examples)])
    (result,) = function.run(replace(job, checks=(check,)))
    return result.agreement or Agreement()


def _view_in(function: UnderTest) -> str:
    """Find what counts of a result, where the first example says `sorted(f(x))` or `round(f(x), 2)`."""
    for template in function.calls.templates[:1]:
        match node := parse_expression(template.expression):
            case ast.Call(func=ast.Name(id=name), args=[first, *others]) if name in NORMALISERS:
                if function.calls.callee.is_used_at(first):
                    return ast.unparse(ast.Call(node.func, [ast.Name("it"), *others], node.keywords))
    return ""


def _shrink(reference: Reference, function: UnderTest, probe: Probe, found: Disagreement) -> Disagreement:
    """Find a smaller call that fails in the same way. A hang is too slow to shrink."""

    def failing_among(calls: Sequence[Evaluate], confirms: bool = False) -> dict[Evaluate, Disagreement]:
        failing = {}
        for call, compared in zip(calls, _compare(reference, function, calls, confirms).listed, strict=False):
            if compared.disagreement and compared.disagreement.got != "hangs":
                failing[call] = compared.disagreement
        return failing

    smallest = probe.call if found.got == "hangs" else function.generator().shrunk(probe, failing_among)
    return found if smallest == probe.call else failing_among([smallest], confirms=True).get(smallest, found)


def _doubt_about(agreement: Agreement, reference: Reference, function: UnderTest) -> str:
    name = function.task.name
    if agreement.is_circular:
        return f"{reference.text} calls {name}, so that would be compared with itself"
    if agreement.is_blind:
        return f"{reference.text} returns nothing and has no public effect, so nothing was compared"
    if agreement.is_unsteady:
        return f"{name} differed from {reference.text} on some call, but not every time"
    return ""


def _refusals_that_show_nothing(
    agreed: dict[Evaluate, tuple[Observation, ComparedCall]], further_results: int, function: UnderTest
) -> dict[Evaluate, Refusal]:
    """Pick the calls on which both raised the same exception, where that is no evidence.

    To reject the same invalid inputs is part of agreeing, so a function that validates its input can pass.
    But validation alone, with no result beside it, shows nothing, unless raising is all that the function
    does. Nor does a case that neither has implemented.
    """
    raised = {call: compared.exception for call, (_, compared) in agreed.items() if compared.exception}
    has_results = len(agreed) - len(raised) + further_results >= min(FEWEST_TELLING, len(raised))
    validation_counts = has_results or _only_raises(function.member.node)
    return {
        call: Refusal(choice_of(call, "").text, exception)
        for call, exception in raised.items()
        if exception == NotImplementedError.__name__ or not validation_counts
    }


def _only_raises(function: ast.stmt) -> bool:
    if not (isinstance(function, Function) and isinstance(function.body[-1], ast.Raise)):
        return False
    return not any(isinstance(node, ast.Return | ast.Yield | ast.YieldFrom) for node in ast.walk(function))


def _as_call_alone(found: Disagreement, function: UnderTest) -> Evaluate | None:
    """Write a call that differs as code, unless it needs something that its test had set up."""
    body = module_of(found.call).body
    if not (found.is_code and body):
        return None
    known = {*function.task.known, function.task.top_name}
    imports = [line for line in found.imports if line.rpartition(" ")[2] not in known]
    *setup, expression = map(ast.unparse, body)
    if function.calls.callee.is_used_at(getattr(body[-1], "value", body[-1])):
        expression = function.calls.callee.run(expression)
    call = Evaluate(expression, "\n".join([*imports, *setup]))
    if found.test and found.got != "hangs":
        (seen,) = function.surveyor.observe([call])
        is_reproduced = seen.reached and seen.state != "blocked" and seen.behaviour != found.expected
        return call if is_reproduced else None
    return call


def _example_of(call: Evaluate, answer: str) -> Example | None:
    """Make a test of a call and the reference's answer, if that answer can be written down."""
    choice = choice_of(call, answer)
    if not is_offerable(choice.options[0]):
        return None
    return replace(example_from(choice, choice.options[0]), origin="reference")
