"""Comparing changed code with the old: on the calls that the project's tests make, and on generated ones."""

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
from specloom.evidence.logged_calls import logged_calls
from specloom.evidence.references import counterexample_in
from specloom.evidence.speed import speed_finding
from specloom.evidence.trial import FEWEST_TELLING
from specloom.inputs.hoisting import hoisted
from specloom.python.members import Member
from specloom.python.syntax import Function
from specloom.runtime.context import Context

OLD_CODE = Candidate(Patch(), "")
# Of the calls that the tests make, how many show the generator what the arguments look like.
MOST_SEEDS = 8
CLAIM = "the same behaviour"


def behaviour_findings(candidate: Candidate, task: Task, context: Context) -> list[Finding]:
    """One for each function, up to the first that differs. Then one for the speed, if that was asked for."""
    affected = Affected(context.codebase_with(candidate.patch))
    if cause := next(affected.breaks_for_callers(), ""):
        return [Finding(Source.REFERENCE, Outcome.WRONG, got=cause, claim=CLAIM)]
    before, after = (logged_calls(each, affected.compared, context) for each in (OLD_CODE, candidate))
    pairs = {key: (old, after[key]) for key, old in before.items() if key in after}
    if differing := {key: found for key, (old, new) in pairs.items() if (found := new.difference_from(old))}:
        # What also differs between two runs of the old code is the clock's doing, or chance's.
        again = logged_calls(OLD_CODE, affected.compared, context, run=2)
        if steady := [found for key, found in differing.items() if again.get(key) == before[key]]:
            return [_against(steady[0])]
    findings, timed = list[Finding](), list[Evidence]()
    for member in affected.compared:
        evidence = evidence_against_old(member, candidate, task, context)
        agreeing = sum(
            old.is_of(member) and old.shows_something and new.agrees_with(old) for old, new in pairs.values()
        )
        if (finding := _finding(evidence, agreeing)).is_against:
            return [*findings, finding]
        findings += [finding] if finding.passed or member in affected.required else []
        timed += [evidence] if member in affected.required else []
    doubts = [
        f"{each} changed, which can't be compared with the old code" for each in affected.beyond_comparison()
    ]
    if doubts or not findings:
        cause = (
            doubts[0] if doubts else "no function that was there before is affected, so nothing was compared"
        )
        return [*findings, Finding(Source.REFERENCE, Outcome.ERROR, got=cause, claim=CLAIM)]
    is_timed = task.faster and all(each.passed for each in findings)
    return findings + ([speed_finding(timed, candidate)] if is_timed else [])


def evidence_against_old(was: Member, candidate: Candidate, task: Task, context: Context) -> Evidence:
    """The inputs are made for the old function, since its callers are what must keep working."""
    old = replace(function_changed(was, OLD_CODE, task, context), is_exact=True)
    codebase = context.codebase_with(candidate.patch)
    log = logged_calls(OLD_CODE, Affected(codebase).compared, context)
    shown = list(dict.fromkeys(each.code for each in log.values() if each.code and each.is_of(was)))
    seeds = [*old.seeds, *shown[:: 1 + len(shown) // MOST_SEEDS]]
    new = replace(old, codebase=codebase, run=runner_of(candidate, context), seeds=seeds)
    # One that has moved to another file or to a base class is still called by its old name.
    if now := next((each for each in functions_in(codebase, was.path) if each.name == was.name), None):
        assert isinstance(was.node, Function)
        new = replace(new, member=now, old=was.node)
    return Evidence(new, old=old.surveyor)


def _against(found: Counterexample) -> Finding:
    return Finding(Source.REFERENCE, Outcome.WRONG, found.call, found.expected, found.got, claim=CLAIM)


def _finding(evidence: Evidence, agreeing_calls: int) -> Finding:
    """`agreeing_calls` are those of the project's tests."""
    (trial,), function = evidence.trials, evidence.function
    if (finding := trial.finding(function.member.name)).is_against:
        return finding
    if found := _other_effect(evidence):
        return _against(found)
    generated = 0 if trial.doubt else len(trial.held)
    takes_nothing = generated and not any(each.slots for each in function.calls.templates)
    if generated + agreeing_calls < FEWEST_TELLING and not takes_nothing:
        return finding
    counts = {"generated input{}": generated, "call{} from your tests": agreeing_calls}
    parts = [f"{count:,} {what.format('s' * (count > 1))}" for what, count in counts.items() if count]
    notes = [
        f"{Choice(each, ()).text} crashed the old code, and doesn't now. Such calls were not compared."
        for each in trial.unanswered[:1]
    ]
    return replace(
        finding, outcome=Outcome.PASSED, got=f"agreed on {' and '.join(parts)}", notes=tuple(notes)
    )


def _other_effect(evidence: Evidence) -> Counterexample | None:
    """On its object or its arguments, in a call on which the results agree."""
    (trial,), function, old = evidence.trials, evidence.function, evidence.old
    assert old
    apart = (hoisted(each, function.calls.callee) for each in trial.held)
    calls = [each.effects for each in apart if each.names]
    seen = zip(calls, old.observe(calls), function.surveyor.observe(calls), strict=True) if calls else ()
    found = (
        counterexample_in(call, answer, did, is_exact=True)
        for call, answer, did in seen
        if answer.is_answer and answer.state == did.state == "returned"
    )
    return next(filter(None, found), None)
