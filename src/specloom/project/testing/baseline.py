"""The project's own tests as they ran before the change, and running the same tests after it."""

import os
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path

from specloom.project.dependents import reaching
from specloom.project.layout import is_marked
from specloom.project.patched_project import PatchedProject
from specloom.project.pytest_runner import (
    LONGEST_RUN,
    LONGEST_TEST,
    NO_TESTS,
    Files,
    PytestPlan,
    Report,
    Runner,
)
from specloom.project.testing.known_passes import KnownPasses, KnownRun
from specloom.workers.threads import in_background

# For tests that can't reach the change. Little is at stake where the file is new.
QUICK_SECONDS, QUICK_SECONDS_FOR_A_NEW_FILE = 10.0, 3.0
# For the tests that `fix` wasn't given, while it isn't known which of them could reach the change.
SECONDS_FOR_UNNAMED_TESTS = 30.0
# Under `fix`, a test that takes longer is taken to hang.
SECONDS_TO_HANG = 30.0
SLOWDOWN_ALLOWED, SHORTEST_LIMIT = 5, 10.0


@dataclass(frozen=True)
class ProjectSuite:
    """What plain pytest runs in one folder."""

    folder: Path
    before: Report

    @property
    def omitted(self) -> list[str]:
        return [case.node for case in self.before.cases.values() if case.outcome == "omitted"]

    def run(
        self,
        runner: Runner,
        files: Files,
        plan: PytestPlan,
        mended: Collection[str],
        environment: Mapping[str, str] | None = None,
    ) -> Report:
        """Run the tests that ran before, but not one that hung, unless the change has `mended` it."""
        cases = self.before.cases.values()
        unrun_files = {case.file for case in cases} - {
            case.file for case in cases if case.outcome != "omitted"
        }
        hung = [case.node for case in self.before.failing if case.has_hung and case.names.isdisjoint(mended)]
        plan = replace(
            plan,
            root=os.path.relpath(runner.place.folder, self.folder),
            left_out=[*self.omitted, *unrun_files, *hung],
            test_seconds=limit_after(self.before),
        )
        return runner.at(self.folder).run(files, plan, (), environment)


def limit_after(before: Report) -> float:
    """The seconds that one test may take after the change. A failure says nothing of how long it takes."""
    slowest = max((case.seconds for case in before.cases.values() if not case.has_hung), default=0.0)
    shortest = LONGEST_TEST / 2 if before.fault or before.failing else SHORTEST_LIMIT
    return max(shortest, SLOWDOWN_ALLOWED * slowest)


class Baseline:
    """Runs the project's suites on the old code, each as seldom as it can.

    A slow suite leaves out the tests that can't reach the changed files, so its run serves only those.
    """

    def __init__(self, old: PatchedProject, known: KnownPasses, is_fix: bool) -> None:
        self._old, self._project, self._known = old, old.project, known
        self.plan = replace(
            old.plan(), interrupts=True, test_seconds=SECONDS_TO_HANG if is_fix else LONGEST_TEST
        )
        self._suites: dict[frozenset[str], Future[list[ProjectSuite]]] = {}
        # The root's suite, once all its tests have run.
        self._complete: ProjectSuite | None = None

    def run_and_examine(self) -> Report:
        """For `fix`: run the root's suite, and look into the named tests that fail, or else all that do."""
        named = ["" if name == "." else name for name in self._project.named_tests]
        plan = replace(self.plan, examined=named or [""], repeats=True)
        if named:
            plan = replace(plan, distant=[""], near=named, quick_seconds=SECONDS_FOR_UNNAMED_TESTS)
        suite = self._run(self._project.root, plan)
        if suite.before.is_remembered and not suite.before.failing:
            # The user has seen a test fail, which the cache hasn't.
            suite = self._run(self._project.root, plan, trusts_known=False)
        return suite.before

    def start(self, paths: Sequence[str]) -> None:
        """Begin the run for a change to these files, so that it goes on while the model works."""
        if paths and not self._suites:
            self._start(paths)

    def suites_for(self, paths: Sequence[str]) -> list[ProjectSuite]:
        """The root's suite, and those of other members of its workspace that could reach these files."""
        for expected, pending in list(self._suites.items()):
            suites = pending.result()
            if expected.issuperset(paths):
                return suites
        return self._start(paths).result()

    def is_quick(self, paths: Sequence[str]) -> bool:
        """Whether a run of the suites is known to take little longer than one of a few tests."""
        if self._complete:
            suites = [self._complete]
        elif any(pending.done() and expected.issuperset(paths) for expected, pending in self._suites.items()):
            suites = self.suites_for(paths)
        else:
            return False
        return sum(case.seconds for suite in suites for case in suite.before.cases.values()) < QUICK_SECONDS

    def run_afresh(self, suite: ProjectSuite) -> ProjectSuite:
        """Run the tests that were only remembered to pass, before a change is blamed on their word."""
        fresh = self._run(suite.folder, replace(self.plan, left_out=suite.omitted), trusts_known=False)
        omitted = {node: suite.before.cases[node] for node in suite.omitted}
        fresh = replace(fresh, before=replace(fresh.before, cases={**omitted, **fresh.before.cases}))
        for pending in self._suites.values():
            pending.result()[:] = [fresh if other is suite else other for other in pending.result()]
        return fresh

    def _start(self, paths: Sequence[str]) -> Future[list[ProjectSuite]]:
        self._suites[frozenset(paths)] = pending = in_background(lambda: self._run_suites(paths))
        return pending

    def _run_suites(self, paths: Sequence[str]) -> list[ProjectSuite]:
        project, snapshot = self._project, self._project.snapshot
        top = snapshot.root
        if not any(path.suffix in (".py", ".txt", ".rst", ".md") for path in snapshot.files):
            return [ProjectSuite(project.root, Report(status=NO_TESTS))]
        if self._complete and project.root == top:
            return [self._complete]

        is_new = not any(map(self._old.old_bytes, paths))
        near: set[Path] = set()
        for path in paths:
            near |= reaching(snapshot, Path(os.path.relpath(project.root / path, top)), is_new)
        other_roots = set()
        for test in (top / path for path in near if snapshot.is_test(path)):
            if not test.is_relative_to(project.root):
                other_roots.add(next(filter(is_marked, test.parents), top))
        quick_seconds = QUICK_SECONDS_FOR_A_NEW_FILE if is_new else QUICK_SECONDS
        distant = [project.relative(top / path) for path in snapshot.sources.keys() - near]
        plan = replace(self.plan, distant=distant, quick_seconds=quick_seconds)

        # A suite that is slow or can't start is no concern of a new file that nothing imports.
        is_optional = is_new and len(near) == len(paths)
        suites = []
        for folder in (project.root, *sorted(root for root in other_roots if root.is_relative_to(top))):
            if self._complete and folder == project.root:
                suites.append(self._complete)
                continue
            suite = self._run(folder, plan, seconds=quick_seconds if is_optional else LONGEST_RUN)
            if not (is_optional and suite.before.fault) or suite.before.lacks_pytest:
                suites.append(suite)
        return suites

    def _run(
        self, folder: Path, plan: PytestPlan, trusts_known: bool = True, seconds: float = LONGEST_RUN
    ) -> ProjectSuite:
        files = self._old.files
        runner = self._project.runner_for_old_code(files).at(folder)
        plan = replace(plan, root=os.path.relpath(self._project.root, folder))
        key = self._known.key_for(runner, files)
        known = self._known.get(key) if trusts_known else KnownRun()
        report = runner.run_past_crashes(files, replace(plan, known=known.passed), seconds=seconds)
        if report.is_remembered and not known.agrees_with(report):
            report = runner.run_past_crashes(files, plan, seconds=seconds)
        self._known.put(key, report)
        suite = ProjectSuite(folder, report)
        is_whole = not (plan.left_out or suite.omitted) and (seconds == LONGEST_RUN or not report.fault)
        if folder == self._project.root and is_whole:
            self._complete = suite
        return suite
