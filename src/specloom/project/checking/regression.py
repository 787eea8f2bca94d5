"""The project's own tests: what they say before the change, and running them again after it."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specloom.project.dependents import reaching
from specloom.project.footprint import Footprint
from specloom.project.layout import is_marked
from specloom.project.pytest_runner import (
    LONGEST_RUN,
    LONGEST_TEST,
    NO_TESTS,
    Files,
    PytestPlan,
    Report,
    Runner,
)

# For tests that can't reach the change. Little is at stake where the file is new.
QUICK_SECONDS, QUICK_SECONDS_FOR_A_NEW_FILE = 10.0, 3.0
SLOWDOWN_ALLOWED = 5
SHORTEST_LIMIT = 10.0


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
        subject: Footprint,
        files: Files,
        mended: Collection[str],
        watched: Sequence[str],
        only: Sequence[str] = (),
    ) -> Report:
        """A test that hung is left out, unless it is one that the change has `mended`."""
        cases = self.before.cases.values()
        unrun = {case.file for case in cases} - {case.file for case in cases if case.outcome != "omitted"}
        hung = [case.node for case in cases if case.has_hung and case.names.isdisjoint(mended)]
        plan = replace(
            _plan(subject, files, self.folder),
            left_out=[*self.omitted, *unrun, *hung],
            only=only,
            watched=watched,
            test_seconds=limit_after(self.before),
        )
        return runner.at(self.folder).run(files, plan)


def limit_after(before: Report) -> float:
    """For one test. One that stopped at a stub says nothing of how long it takes."""
    slowest = max((case.seconds for case in before.cases.values() if not case.has_hung), default=0.0)
    has_stopped = before.fault or any(case.is_bad for case in before.cases.values())
    return max(LONGEST_TEST / 2 if has_stopped else SHORTEST_LIMIT, SLOWDOWN_ALLOWED * slowest)


def suites_before(runner: Runner, subject: Footprint, known: Report | None = None) -> list[ProjectSuite]:
    """The project's own, unless that is `known`, and those of other workspace members near the change."""
    top, sources = subject.snapshot.root, subject.snapshot.sources
    if not any(path.suffix in (".py", ".txt", ".rst", ".md") for path in subject.snapshot.files):
        return [ProjectSuite(subject.root, Report(status=NO_TESTS))]
    is_new = subject.is_new
    near = {
        each for path in subject.paths for each in reaching(subject.snapshot, path.relative_to(top), is_new)
    }
    near_tests = [top / path for path in near if subject.snapshot.is_test(path)]
    others = {
        next(filter(is_marked, path.parents), top)
        for path in near_tests
        if not path.is_relative_to(subject.root)
    }
    quick = QUICK_SECONDS_FOR_A_NEW_FILE if is_new else QUICK_SECONDS
    distant = [subject.relative(top / path) for path in sources.keys() - near]
    # A suite that is slow or can't start is no concern of a new file that nothing imports.
    seconds = quick if is_new and len(near) == len(subject.paths) else LONGEST_RUN
    suites = [ProjectSuite(subject.root, known)] if known else []
    for folder in (subject.root, *sorted(each for each in others if each.is_relative_to(top)))[len(suites) :]:
        plan = replace(_plan(subject, subject.before, folder), distant=distant, quick_seconds=quick)
        before = runner.at(folder).run_past_crashes(subject.before, plan, seconds=seconds)
        if seconds == LONGEST_RUN or not before.fault or before.lacks_pytest:
            suites.append(ProjectSuite(folder, before))
    return suites


def _plan(subject: Footprint, files: Files, folder: Path) -> PytestPlan:
    return replace(subject.plan_for(files), root=os.path.relpath(subject.root, folder))
