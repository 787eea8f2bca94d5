"""Comparing changed code with the old: on the calls that the project's tests make, and on generated ones."""

import ast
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
from specloom.python.codebase import Codebase
from specloom.python.definitions import bound_by
from specloom.python.members import Member, member_named, touched
from specloom.python.syntax import Function, mentioned, names_in
from specloom.runtime.context import Context
from specloom.strategies.evidence.functions import function_changed, functions_in, runner_of
from specloom.strategies.evidence.gathering import Evidence
from specloom.strategies.evidence.speed import speed_finding
from specloom.strategies.evidence.trial import FEWEST_TELLING

OLD_CODE = Candidate(Patch(), "")
# Of those that only use what changed. Every changed function is compared.
MOST_CALLERS, MOST_SEEDS = 6, 8
CLAIM = "the same behaviour"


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
    codebase = context.codebase_with(candidate.patch)
    changed, callers = compared_functions(codebase)
    if gone := [each for each in changed if not _is_given(each, codebase)]:
        cause = f"{_name_of(gone[0])} is gone, and callers may need it"
        return [Finding(Source.REFERENCE, Outcome.WRONG, got=cause, claim=CLAIM)]
    members = [*changed, *callers]
    before, after = (_log_of(each, members, context) for each in (OLD_CODE, candidate))
    if differing := [each for each in after if each in before and before[each][0] != after[each][0]]:
        # What also differs between two runs of the old code is the clock's doing, or chance's.
        again = _log_of(OLD_CODE, members, context, run=2)
        if call := next((each for each in differing if again.get(each) == before[each]), None):
            text = f"{call.function.partition('::')[2]}({call.arguments}) in {call.test}"
            return [
                Finding(Source.REFERENCE, Outcome.WRONG, text, before[call][0], after[call][0], claim=CLAIM)
            ]
    findings, compared = list[Finding](), list[Evidence]()
    for member in members:
        logged = [each for each in before if each.function == _name_of(member)]
        evidence = evidence_against_old(member, candidate, task, context)
        # A call that gives nothing and changes nothing may have done its work elsewhere.
        agreeing = sum(before[each] == after.get(each) and before[each][0] != "None" for each in logged)
        finding = _finding(evidence, agreeing)
        if finding.is_against:
            return [*findings, finding]
        findings += [finding] if finding.passed or member in changed else []
        compared += [evidence] if member in changed or not changed else []
    if not findings:
        cause = "no function that uses the changed code could be compared with its old version."
        return [
            Finding(
                Source.REFERENCE,
                Outcome.ERROR,
                got=cause + advice(" Show a call with {examples}"),
                claim=CLAIM,
            )
        ]
    is_timed = task.faster and all(each.passed for each in findings)
    return findings + ([speed_finding(compared, candidate)] if is_timed else [])


def evidence_against_old(was: Member, candidate: Candidate, task: Task, context: Context) -> Evidence:
    """The inputs are made for the old function, since its callers are what must keep working."""
    old, codebase = function_changed(was, OLD_CODE, task, context), context.codebase_with(candidate.patch)
    log = _log_of(OLD_CODE, [each for group in compared_functions(codebase) for each in group], context)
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


def compared_functions(codebase: Codebase) -> tuple[list[Member], list[Member]]:
    """As they were: the changed functions, and those of their files that use what changed.

    A private one is left out if it is gone or a caller changed too, since they may have changed together.
    """
    paths = [path for path in codebase.changed if path.endswith(".py")]
    old, new = (
        [each for path in paths for each in functions_in(one, path)] for one in (codebase.original, codebase)
    )
    now = {_name_of(each): ast.dump(each.node) for each in new}
    changed = [each for each in old if now.get(_name_of(each)) != ast.dump(each.node)]
    others = (
        each for path in paths for each in touched(codebase, path) if not isinstance(each.node, Function)
    )
    names = {name for each in (*others, *changed) for name in bound_by(each.node)}
    callers: list[Member] = []
    while more := [each for each in old if each not in (*changed, *callers) and mentioned(each.node) & names]:
        callers, names = callers + more, names | {each.own_name for each in more}

    def is_compared(member: Member) -> bool:
        users = [each for each in changed if each != member and member.own_name in mentioned(each.node)]
        return not _is_private(member) or (_name_of(member) in now and not users)

    return list(filter(is_compared, changed)), list(filter(is_compared, callers))[:MOST_CALLERS]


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


def _is_private(member: Member) -> bool:
    return any(each.startswith("_") and not each.endswith("__") for each in member.name.split("."))


def _is_given(member: Member, codebase: Codebase) -> bool:
    """By a definition, an import or a base class."""
    head = member.name.partition(".")[0]
    if head not in names_in(codebase.text(member.path))[0]:
        return False
    owner = member_named(codebase, member.path, head) if member.owners else None
    return not owner or bool(
        getattr(owner.node, "bases", ()) or member_named(codebase, member.path, member.name)
    )
