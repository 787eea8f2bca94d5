"""What a run of pytest after the change says, given the run before it."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from specloom.core.advice import advice
from specloom.core.checks import CheckResult, Outcome
from specloom.core.wording import listed
from specloom.project.checking.causes import has_outside_cause, sandbox_cause
from specloom.project.checking.mentions import mentions_target
from specloom.project.footprint import Footprint
from specloom.project.pytest_runner import NO_TESTS, PASSED, Case, Report
from specloom.sandbox.inside.cheats import MESSAGE

# What a run of pytest is charged, beyond its tests, where a search has a limit on time.
PYTEST_START_SECONDS = 0.5


def unconfirmed(reason: str) -> CheckResult:
    return CheckResult(Outcome.ERROR, got=reason)


def gravest(failures: Collection[CheckResult]) -> CheckResult | None:
    return min(failures, key=lambda each: (each.outcome is Outcome.ERROR, not each.conclusive), default=None)


def fails_anew(case: Case, old: Case | None) -> bool:
    """With no `old`, the test couldn't be collected before."""
    return not (case.stopped_at_stub or (old and old.message == case.message))


@dataclass(frozen=True)
class Comparison:
    subject: Footprint
    allow_failing: bool

    def objections(self, before: Report, after: Report, required: Collection[str]) -> list[CheckResult]:
        """Each of `required`, a test or a file, must pass whatever it did before."""
        failed_before = {case.test for case in before.cases.values() if case.is_bad}
        found = []
        for case in after.cases.values():
            old = before.cases.get(case.node)
            # Some tests' parameters are named anew in each run.
            was_bad = old.is_bad if old else bool(before.fault or {case.test, case.file} & failed_before)
            is_required = any(name in required for name in case.names)
            if case.cheated:
                found.append(CheckResult(Outcome.WRONG, case.node, got=f"the call gave {MESSAGE}"))
            elif case.is_bad and (is_required or not was_bad):
                found.append(self.failure(case))
            elif case.is_bad:
                found += self._still_failing(case, old)
            # Code that makes a test skip has not passed it.
            elif case.outcome == "skipped" and old and (old.outcome == "passed" or (is_required and was_bad)):
                found.append(self.failure(case))
            elif case.outcome == "skipped":
                found += self._denied(case)
        if after.fault and not (before.fault and self.allow_failing and not required):
            is_new = before.status is not None and not before.fault
            found.append(
                CheckResult(Outcome.CRASHED, got=after.fault, conclusive=False)
                if is_new
                else unconfirmed(after.fault)
            )
        return found or list(_unrun(before, after, required))

    def result_of(self, node: str, report: Report) -> CheckResult:
        file = node.partition("::")[0]
        own = [case for case in report.cases.values() if case.is_part_of(node)]
        seconds = sum(case.seconds for case in own) + PYTEST_START_SECONDS / max(1, len(report.cases))
        # Code that makes a test skip has not passed it.
        failed = [case for case in own if case.is_bad] or (
            own if all(case.outcome == "skipped" for case in own) else []
        )
        if failed:
            return replace(self.failure(failed[0]), cpu_seconds=seconds)
        if report.fault and (not own or node == file):
            return CheckResult(Outcome.CRASHED, node, got=report.fault, cpu_seconds=seconds)
        return CheckResult(
            Outcome.PASSED if own else Outcome.WRONG, got="" if own else "it didn't run", cpu_seconds=seconds
        )

    def failure(self, case: Case) -> CheckResult:
        missed = self.subject.snapshot.missed_in(case.message, case.raised)
        return replace(case, message=f"{case.message}. {missed}" if missed else case.message).as_failure

    def _still_failing(self, case: Case, old: Case | None) -> Iterator[CheckResult]:
        """It is left out, unless it reaches the change and now fails in another way, short of a stub."""
        subject = self.subject
        reaches = subject.name in (*case.called, *case.stack) or mentions_target(case, subject)
        if denied := list(self._denied(case)):
            yield from denied
        elif fails_anew(case, old) and (reaches or (old and self._may_have_met_stub(old))):
            yield from self._unexcused(case, "It failed in another way before the change.")

    def _unexcused(self, case: Case, why: str) -> Iterator[CheckResult]:
        if not (self.allow_failing or has_outside_cause(case, self.subject)):
            failure = self.failure(case)
            remedy = advice(" If it would fail anyway, {allow_failing} leaves it out")
            yield replace(failure, got=f"{failure.got}. {why}" + remedy, conclusive=False)

    def _may_have_met_stub(self, case: Case) -> bool:
        """An exception in another process, or one that was caught, leaves at most its name in a message."""
        if (
            any(each.is_a(NotImplementedError) for each in case.errors)
            or "NotImplementedError" in case.message
        ):
            return True
        subject, snapshot = self.subject, self.subject.snapshot
        if not (case.ran_process and subject.definitions):
            return False
        # The child may have run the test's own code, or any of the project's that isn't a test.
        sources = [text for path, text in snapshot.sources.items() if not snapshot.is_test(path)]
        names = "|".join(re.escape(name) for _, name in subject.definitions)
        use = re.compile(rf"(?<!def )(?<!class )\b(?:{names})\b")
        return any(map(use.search, [subject.source_of(case.file), *sources]))

    def _denied(self, case: Case) -> Iterator[CheckResult]:
        """A test of the target that would run for the user, and can't here."""
        subject = self.subject
        if (
            not self.allow_failing
            and (cause := sandbox_cause(case, subject))
            and mentions_target(case, subject)
        ):
            yield unconfirmed(
                f"{case.test} tests it too, and can't run there. {cause}"
                + advice(" {allow_failing} leaves that test out")
            )

    def notes(self, cases: Mapping[str, Case]) -> list[str]:
        subject = self.subject
        bad = {case.test: case for case in cases.values() if case.is_bad}
        skipped = {case.test: case for case in cases.values() if case.outcome == "skipped"}
        ran = {case.test for case in cases.values() if case.outcome == "passed"}
        notes = []
        if bad:
            causes = dict.fromkeys(
                filter(None, (sandbox_cause(case, subject) for case in list(bad.values())[:50]))
            )
            lead = f"Not checked, since they failed in the sandbox before the change too: {listed(list(bad))}"
            notes.append(" ".join([f"{lead} ({next(iter(bad.values())).message[:160]}).", *list(causes)[:3]]))
        if near := [
            name for name, case in skipped.items() if name not in ran and mentions_target(case, subject)
        ]:
            notes.append(f"Not checked, since pytest skipped them in the sandbox: {listed(near)}.")
        if omitted := list(dict.fromkeys(case.test for case in cases.values() if case.outcome == "omitted")):
            notes.append(
                f"Not run, since the suite is slow and they don't import the change: {listed(omitted)}."
            )
        # A test that lists its folder can't say what it missed.
        folders = {subject.root / os.path.dirname(case.file) for case in cases.values()} - {subject.root}
        beside = [
            path.as_posix()
            for path in subject.snapshot.withheld
            if not folders.isdisjoint((subject.snapshot.root / path).parents)
            and path.as_posix() not in " ".join(notes)
        ]
        return notes + [f"The tests ran without these withheld files: {listed(beside)}."] * bool(beside)


def status_objections(before: Report, after: Report) -> list[CheckResult]:
    """A plug-in can fail a run in which every test passed, over coverage or warnings."""

    def is_unexplained(report: Report) -> bool:
        has_gaps = any(case.is_bad or case.outcome == "omitted" for case in report.cases.values())
        return report.status not in (PASSED, NO_TESTS, None) and not has_gaps and not report.fault

    is_partial = any(case.outcome in ("omitted", "unfinished") for case in before.cases.values())
    if is_unexplained(after) and not (is_unexplained(before) or is_partial):
        cause = f"every test passes, but pytest exits with status {after.status} ({after.last_words})"
        return [CheckResult(Outcome.WRONG, got=cause, conclusive=False)]
    return []


def _unrun(before: Report, after: Report, required: Collection[str]) -> Iterator[CheckResult]:
    passed = {name for case in after.cases.values() if case.outcome == "passed" for name in case.names}
    present = {case.test for case in after.cases.values()}
    for case in before.cases.values():
        if case.outcome == "passed" and case.test not in present and not after.fault:
            yield CheckResult(Outcome.WRONG, case.node, got="pytest no longer runs it")
    yield from (unconfirmed(f"pytest didn't run {name}") for name in required if name not in passed)
