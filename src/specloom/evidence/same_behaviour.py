"""Comparing changed code with the old: on the calls that the project's tests make, and on generated ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from specloom.core.candidate import Candidate
from specloom.core.checks import Outcome
from specloom.core.finding import Counterexample, Finding, Source
from specloom.core.patch import Patch
from specloom.core.ports import Choice
from specloom.core.task import Task
from specloom.evidence.affected import Affected
from specloom.evidence.functions import function_changed, functions_in, runner_of
from specloom.evidence.gathering import Evidence
from specloom.evidence.logged_calls import Log, calls_agree, find_difference, log_calls
from specloom.evidence.references import counterexample_in
from specloom.evidence.speed import compare_speed
from specloom.evidence.trial import FEWEST_TELLING
from specloom.inputs.hoisting import hoisted
from specloom.python.members import Member
from specloom.python.syntax import Function
from specloom.runtime.context import Context

OLD_CODE = Candidate(Patch(), "")
# Of the calls that the tests make, how many show the generator what the arguments look like.
MOST_SEEDS = 8
CLAIM = "the same behaviour"


def compare_with_old_code(candidate: Candidate, task: Task, context: Context) -> list[Finding]:
    """Compare each function that a change affects with its old version, up to the first that differs.

    There is a finding for each function, and then one for the speed if that was asked for.
    """
    affected = Affected(context.codebase_with(candidate.patch))
    if cause := next(affected.breaks_for_callers(), ""):
        return [Finding(Source.REFERENCE, Outcome.WRONG, got=cause, claim=CLAIM)]
    before = log_calls(OLD_CODE, affected.compared, context)
    after = log_calls(candidate, affected.compared, context)
    if difference := _steady_difference(before, after, affected.compared, context):
        return [_against(difference)]
    agreeing_calls = Counter(
        call.function
        for key, call in before.items()
        if key in after and call.shows_something and calls_agree(call, after[key])
    )
    findings: list[Finding] = []
    timed: list[Evidence] = []
    for member in affected.compared:
        evidence = evidence_against_old(member, candidate, task, context)
        finding = _compare(evidence, agreeing_calls[f"{member.path}::{member.name}"])
        if finding.is_against:
            return [*findings, finding]
        if finding.passed or member in affected.required:
            findings.append(finding)
        if member in affected.required:
            timed.append(evidence)
    if uncompared := next(affected.beyond_comparison(), ""):
        findings.append(_unknown(f"{uncompared} changed, which can't be compared with the old code"))
    elif not findings:
        findings.append(_unknown("no function that was there before is affected, so nothing was compared"))
    elif task.faster and all(finding.passed for finding in findings):
        findings.append(compare_speed(timed, candidate))
    return findings


def evidence_against_old(was: Member, candidate: Candidate, task: Task, context: Context) -> Evidence:
    """Set a changed function up with its old version as the reference.

    The inputs are made for the old function, since its callers are what must keep working.
    """
    old = replace(function_changed(was, OLD_CODE, task, context), is_exact=True)
    codebase = context.codebase_with(candidate.patch)
    shown: list[str] = []
    for call in log_calls(OLD_CODE, Affected(codebase).compared, context).values():
        if call.function == f"{was.path}::{was.name}" and call.code and call.code not in shown:
            shown.append(call.code)
    seeds = [*old.seeds, *shown[:: 1 + len(shown) // MOST_SEEDS]]
    new = replace(old, codebase=codebase, run=runner_of(candidate, context), seeds=seeds)
    # One that has moved to another file or to a base class is not found, and is called by its old name.
    for member in functions_in(codebase, was.path):
        if member.name == was.name:
            assert isinstance(was.node, Function)
            new = replace(new, member=member, old=was.node)
    return Evidence(new, old=old.surveyor)


def _steady_difference(
    before: Log, after: Log, members: Sequence[Member], context: Context
) -> Counterexample | None:
    """Find a call by the tests that the change alters.

    What also differs between two runs of the old code is the clock's doing, or chance's.
    """
    differences = {}
    for key, call in before.items():
        if key in after and (difference := find_difference(call, after[key])):
            differences[key] = difference
    if not differences:
        return None
    again = log_calls(OLD_CODE, members, context, run=2)
    return next((found for key, found in differences.items() if again.get(key) == before[key]), None)


def _compare(evidence: Evidence, agreeing_calls: int) -> Finding:
    """Sum up one function. `agreeing_calls` counts the calls of it by the project's tests that agreed."""
    (trial,), function = evidence.trials, evidence.function
    finding = trial.finding(function.member.name)
    if finding.is_against:
        return finding
    if difference := _other_effect(evidence):
        return _against(difference)
    generated = 0 if trial.doubt or trial.is_mostly_refused else len(trial.held)
    takes_nothing = generated and not any(template.slots for template in function.calls.templates)
    if generated + agreeing_calls < FEWEST_TELLING and not takes_nothing:
        return finding
    parts, reached = [], set[str]()
    if generated:
        parts.append(f"{generated:,} generated {'input' if generated == 1 else 'inputs'}")
        reached.update(trial.reached)
    if agreeing_calls:
        parts.append(f"{agreeing_calls:,} {'call' if agreeing_calls == 1 else 'calls'} from your tests")
        reached.add(f"{function.member.path}::{function.member.name}")
    notes = []
    if trial.unanswered:
        call = Choice(trial.unanswered[0], ()).text
        notes.append(f"{call} crashed the old code, and doesn't now. Such calls were not compared.")
    return replace(
        finding,
        outcome=Outcome.PASSED,
        got=f"agreed on {' and '.join(parts)}",
        notes=tuple(notes),
        reached=tuple(sorted(reached)),
    )


def _other_effect(evidence: Evidence) -> Counterexample | None:
    """Find a call on which the results agree, but the object or the arguments are left different."""
    (trial,), function, old = evidence.trials, evidence.function, evidence.old
    assert old
    split_calls = [hoisted(call, function.calls.callee) for call in trial.held]
    calls = [split.effects for split in split_calls if split.names]
    if not calls:
        return None
    answers, observations = old.observe(calls), function.surveyor.observe(calls)
    for call, answer, observation in zip(calls, answers, observations, strict=True):
        both_returned = answer.is_answer and answer.state == observation.state == "returned"
        if both_returned and (difference := counterexample_in(call, answer, observation, is_exact=True)):
            return difference
    return None


def _against(found: Counterexample) -> Finding:
    return Finding(Source.REFERENCE, Outcome.WRONG, found.call, found.expected, found.got, claim=CLAIM)


def _unknown(cause: str) -> Finding:
    return Finding(Source.REFERENCE, Outcome.ERROR, got=cause, claim=CLAIM)
