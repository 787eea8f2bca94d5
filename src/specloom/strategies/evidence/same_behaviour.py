"""Comparing changed code with the old: on the calls that the project's tests make, and on generated ones."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from specloom.core.advice import advice
from specloom.core.candidate import Candidate
from specloom.core.checks import CallLog, Job, Outcome
from specloom.core.finding import Finding, Source
from specloom.core.patch import Patch
from specloom.core.task import Task
from specloom.python.members import Member
from specloom.python.syntax import Function, mentioned
from specloom.runtime.context import Context
from specloom.strategies.evidence.affected import Affected
from specloom.strategies.evidence.functions import function_changed, functions_in, runner_of
from specloom.strategies.evidence.gathering import Evidence
from specloom.strategies.evidence.speed import speed_finding
from specloom.strategies.evidence.trial import FEWEST_TELLING

OLD_CODE = Candidate(Patch(), "")
# Of the calls that the tests make, how many show the generator what the arguments look like.
MOST_SEEDS = 8


@dataclass(frozen=True)
class LoggedCall:
    test: str
    function: str
    arguments: str
    # How often its test has made the same call before.
    repeats: int


# What came of each, and the call as code where it can be made again.
Log = dict[LoggedCall, tuple[str, str]]


def behaviour_findings(candidate: Candidate, task: Task, context: Context) -> list[Finding]:
    """One for each function, up to the first that differs. Then one for the speed, if that was asked for."""
    affected = Affected(context.codebase_with(candidate.patch))
    if gone := affected.gone:
        return [_overall(Outcome.WRONG, f"{_name_of(gone[0])} is gone, and callers may need it")]
    before, after = (_log_of(each, affected.compared, context) for each in (OLD_CODE, candidate))
    if differing := [each for each in after if each in before and before[each][0] != after[each][0]]:
        # What also differs between two runs of the old code is the clock's doing, or chance's.
        again = _log_of(OLD_CODE, affected.compared, context, run=2)
        if call := next((each for each in differing if again.get(each) == before[each]), None):
            text = f"{call.function.partition('::')[2]}({call.arguments}) in {call.test}"
            return [replace(_overall(Outcome.WRONG, after[call][0]), test=text, expected=before[call][0])]
    findings, timed = dict[Member, Finding](), list[Evidence]()
    for member in affected.compared:
        logged = [each for each in before if each.function == _name_of(member)]
        evidence = evidence_against_old(member, candidate, task, context)
        # A call that gives nothing and changes nothing may have done its work elsewhere.
        agreeing = sum(before[each] == after.get(each) and before[each][0] != "None" for each in logged)
        if (finding := _finding(evidence, agreeing)).is_against:
            return [*findings.values(), finding]
        if finding.passed or member in affected.changed:
            findings[member] = finding
        timed += [evidence] if member in affected.changed or not affected.changed else []
    if doubt := _uncompared(affected, list(findings)):
        return [*findings.values(), _overall(Outcome.ERROR, doubt)]
    is_timed = task.faster and all(each.passed for each in findings.values())
    return [*findings.values(), *([speed_finding(timed, candidate)] if is_timed else [])]


def evidence_against_old(was: Member, candidate: Candidate, task: Task, context: Context) -> Evidence:
    """The inputs are made for the old function, since its callers are what must keep working."""
    old, codebase = function_changed(was, OLD_CODE, task, context), context.codebase_with(candidate.patch)
    log = _log_of(OLD_CODE, Affected(codebase).compared, context)
    shown = list(
        dict.fromkeys(code for call, (_, code) in log.items() if code and call.function == _name_of(was))
    )
    seeds = [*old.seeds, *shown[:: 1 + len(shown) // MOST_SEEDS]]
    new = replace(old, codebase=codebase, run=runner_of(candidate, context), seeds=seeds)
    # One that has moved to another file or to a base class is still called by its old name.
    if now := next((each for each in functions_in(codebase, was.path) if each.name == was.name), None):
        assert isinstance(was.node, Function)
        new = replace(new, member=now, old=was.node)
    return Evidence(new, old=old.surveyor)


def _overall(outcome: Outcome, got: str) -> Finding:
    return Finding(Source.REFERENCE, outcome, got=got, claim="the same behaviour")


def _uncompared(affected: Affected, compared: Sequence[Member]) -> str:
    """Why it can't be said of the whole change that it keeps the behaviour."""
    used = mentioned(*(each.node for each in compared))
    names = [
        each.name
        for each in affected.uncallable
        if each.own_name not in used or isinstance(each.node, Function)
    ]
    if names:
        return f"{names[0]} changed, and can't be compared with its old version"
    cause = "no function that uses the changed code could be compared with its old version."
    return "" if compared else cause + advice(" Show a call with {examples}")


def _finding(evidence: Evidence, agreeing_calls: int) -> Finding:
    """`agreeing_calls` are those of the project's tests."""
    (trial,), function = evidence.trials, evidence.function
    finding = trial.finding(function.member.name)
    if finding.is_against:
        return finding
    generated = 0 if trial.is_blind else len(trial.held)
    takes_nothing = generated and not any(each.slots for each in function.calls.templates)
    if generated + agreeing_calls < FEWEST_TELLING and not takes_nothing:
        return finding
    counts = {"generated inputs": generated, "calls from your tests": agreeing_calls}
    got = "agreed on " + " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return replace(finding, outcome=Outcome.PASSED, got=got)


def _log_of(candidate: Candidate, members: Sequence[Member], context: Context, run: int = 1) -> Log:
    check = CallLog(tuple((each.path, each.name) for each in members), run)
    results = context.run(Job(candidate.code, (check,)), "survey", candidate) if members else ()
    log: Log = {}
    made = Counter[tuple[str, str, str]]()
    for test, function, arguments, result, code in (
        row for each in results for row in json.loads(each.output)
    ):
        log[LoggedCall(test, function, arguments, made[test, function, arguments])] = (result, code)
        made[test, function, arguments] += 1
    return log


def _name_of(member: Member) -> str:
    return f"{member.path}::{member.name}"
