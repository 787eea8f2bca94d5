"""`audit`: which of a suite's problems can be passed at all."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from specloom.core.checks import LastPrint, Outcome
from specloom.core.ports import Progress
from specloom.grading.judge import Judge, Submission, Verdict, isolation_of, sandbox_for
from specloom.suites.flaws import flaw_of
from specloom.suites.problem import Problem
from specloom.suites.suite import Suite
from specloom.system.settings import Settings
from specloom.workers.threads import in_parallel, usable_cores

NO_REFERENCE = "no reference"


@dataclass(frozen=True)
class Audited:
    id: str
    group: str
    # Why it can't be passed, if it can't.
    reason: str = ""
    references: int = 0
    failed_references: tuple[str, ...] = ()
    isolation: str = ""


def audit_suite(name: str | Path, settings: Settings, progress: Progress) -> dict[str, Any]:
    workers = settings.workers or usable_cores()
    with ExitStack() as stack:
        suite = stack.enter_context(Suite(name, settings.protocol, progress))
        audit_one, isolation = _open_auditor(suite, settings, workers, stack)
        ids = suite.select()
        found: dict[str, Audited] = {}
        results = in_parallel(lambda identifier: audit_one(suite[identifier]), ids, workers)
        for result in stack.enter_context(closing(results)):
            found[result.id] = result
            progress("Auditing", len(found), len(ids))
    audited = [found[each] for each in ids]
    groups = {each.group for each in audited}
    broken: dict[str, dict[str, list[str]]] = {}
    for each in audited:
        if each.reason not in ("", NO_REFERENCE):
            case = each.id.removeprefix(each.group).lstrip(":")
            broken.setdefault(each.group, {}).setdefault(each.reason, []).append(case)
    unchecked = list(dict.fromkeys(each.group for each in audited if each.reason == NO_REFERENCE))
    references = sum(each.references for each in audited)
    isolations = [result.isolation for result in audited if result.isolation]
    return {
        "suite": suite.name,
        "problems": len(groups),
        "sound": len(groups - broken.keys() - {*unchecked}),
        "broken": [{"id": group, "reason": _by_case(reasons)} for group, reasons in broken.items()],
        "unchecked": unchecked,
        "references": {
            "passed": references - sum(len(each.failed_references) for each in audited),
            "total": references,
        },
        "failed_references": [
            {"id": each.id, "reason": reason}
            for each in audited
            if not each.reason
            for reason in each.failed_references
        ],
        "isolation": isolation_of(isolations or [isolation]),
        "protocol": suite.protocol,
    }


def _open_auditor(
    suite: Suite, settings: Settings, workers: int, stack: ExitStack
) -> tuple[Callable[[Problem], Audited], str]:
    """Give the function that audits one problem, and the isolation that it has."""
    if not suite.has_changes:
        sandbox = stack.enter_context(sandbox_for(suite, settings)(workers))
        return partial(_audit, judge=Judge(sandbox, settings.timeout, is_audit=True)), sandbox.isolation

    # Imported here, since it takes a while and a suite of functions needs none of it.
    from specloom.grading.repositories.patch_judge import open_patch_judge, with_checked_repo

    judge = open_patch_judge(with_checked_repo(settings), workers, stack)

    def audit_change(problem: Problem) -> Audited:
        """A task is sound if the real patch resolves it, and no patch at all doesn't."""
        assert problem.change
        verdict = judge.judge(problem, Submission(problem.change.patch))
        if not verdict.passed:
            # A failure that isn't an `error` was followed by a run that passed.
            reason = verdict.detail if verdict.outcome is Outcome.ERROR else f"it is flaky: {verdict.detail}"
            return Audited(problem.id, problem.group, reason, 1, (reason,))
        reason = "its tests pass with no patch at all" if judge.passes_unpatched(problem.change) else ""
        return Audited(problem.id, problem.group, reason, 1)

    return audit_change, judge.testbeds.isolation


def _by_case(reasons: dict[str, list[str]]) -> str:
    return "; ".join(
        f"case {', '.join(cases)}: {why}" if any(cases) else why for why, cases in reasons.items()
    )


def _audit(problem: Problem, judge: Judge) -> Audited:
    if flaw := flaw_of(problem):
        return Audited(problem.id, problem.group, flaw)
    if problem.shape == "tree" and problem.references:
        submissions = [Submission(turns=tuple(turn.reference or "" for turn in problem.turns))]
    else:
        submissions = [Submission(program) for program in problem.references]
    if not submissions and isinstance(check := problem.tests.checks[0], LastPrint):
        # With no reference, all that can be tried is whether the expected value itself would match.
        matches = judge.judge(problem, Submission(f"print({check.expected})")).passed
        reason = f"the published rule never matches the expected {check.expected[:60]}"
        return Audited(problem.id, problem.group, "" if matches else reason)
    verdicts = [judge.judge(problem, submission) for submission in submissions]
    failed = [
        f"reference {number}: {_reason(verdict)}" if len(verdicts) > 1 else _reason(verdict)
        for number, verdict in enumerate(verdicts, 1)
        if not verdict.passed
    ]
    reason = NO_REFERENCE if not verdicts else failed[0] if len(failed) == len(verdicts) else ""
    return Audited(
        problem.id,
        problem.group,
        reason,
        len(verdicts),
        tuple(failed),
        isolation_of(each.isolation for each in verdicts) if verdicts else "",
    )


def _reason(verdict: Verdict) -> str:
    raised = verdict.raised
    if raised and raised.missing_package:
        return f"it needs the package {raised.missing_package}, which the interpreter doesn't have"
    if raised and raised.name and raised.is_a(NameError) and not raised.is_a(UnboundLocalError):
        return f"the reference or its test uses {raised.name}, which the problem doesn't define"
    return f"the reference's outcome is {verdict.outcome}: {verdict.detail}"
