"""The project's tests of one function that exists: whether they pass, and which mutants they catch."""

import re
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial

from specloom.core.diagnosis import LineEdit
from specloom.evidence.mutants import caught_in, trials_of_mutants
from specloom.project.checking.causes import has_outside_cause, sandbox_cause
from specloom.project.checking.mentions import mentions_target
from specloom.project.layout import import_root, importing
from specloom.project.opening import misses_package, notes_on_pytest
from specloom.project.pytest_runner import Case, Report, Runner, as_argument
from specloom.project.subject import Subject
from specloom.project.trials import run_trials
from specloom.workers.threads import in_background

SECONDS_FOR_MUTANTS = 20.0


@dataclass(frozen=True)
class OwnTests:
    subject: Subject
    runner: Runner
    report: Report
    # The function's own docstring, where the standard library's doctest fails it. Only the verdict waits.
    doctest: Future[Case | None]

    @property
    def passing(self) -> list[Case]:
        return [each for each in self._calling if each.outcome == "passed"]

    @property
    def failure(self) -> Case | None:
        """Of a test that calls the function, and that the sandbox can't have made fail."""
        return next(
            (each for each in self._calling if each.is_bad and not sandbox_cause(each, self.subject)), None
        )

    @property
    def doubt(self) -> str:
        """Why it can't be said that the tests agree."""
        if self.report.fault:
            return f"the project's tests couldn't be run, since {self.report.fault}"
        if doctest := self.doctest.result():
            return f"its doctest fails: {doctest.message}"
        for case in (each for each in self.report.cases.values() if each.is_bad):
            if case in self._calling or "::" not in case.node or mentions_target(case, self.subject):
                verb = "can't run here" if has_outside_cause(case, self.subject) else "fails"
                return f"{case.node} {verb}: {sandbox_cause(case, self.subject) or case.message}".rstrip(".")
        return ""

    @property
    def notes(self) -> list[str]:
        return notes_on_pytest(self.runner, self.subject, self.subject.module, [self.report])

    def catching(self, edits: Sequence[LineEdit]) -> list[bool]:
        """Whether a passing test fails under each edit, for as many as there was time for."""
        cases = [(each.node, each.seconds) for each in sorted(self.passing, key=lambda each: each.seconds)]
        trials = trials_of_mutants(edits, cases)
        return caught_in(run_trials(trials, SECONDS_FOR_MUTANTS, self.runner, self.subject, {}))

    @property
    def _calling(self) -> list[Case]:
        return [
            each for each in self.report.cases.values() if self.subject.name in (*each.called, *each.stack)
        ]


def run_own_tests(subject: Subject, runner: Runner) -> OwnTests:
    """Those of the test files that name the function or its class, or import its module."""
    task, snapshot = subject.task, subject.snapshot
    signs = (re.compile(rf"\b{task.owner or task.name}\b"), importing(subject.module or subject.path.stem))
    paths = [
        snapshot.root / path
        for path, text in snapshot.sources.items()
        if snapshot.is_test(path) and any(each.search(text) for each in signs)
    ]
    if not (
        files := [
            subject.relative(each)
            for each in paths
            if each != subject.path and each.is_relative_to(subject.root)
        ]
    ):
        return OwnTests(subject, runner, Report(), in_background(partial(_failed_doctest, subject, runner)))
    plan, arguments = replace(subject.plan_for({}), watched=files), list(map(as_argument, files))
    report = runner.run_past_crashes({}, plan, arguments)
    if misses_package(report, subject, subject.path, plan.package):
        runner = replace(runner, import_from=(str(import_root(subject.path)),))
        report = runner.run_past_crashes({}, plan, arguments)
    return OwnTests(subject, runner, report, in_background(partial(_failed_doctest, subject, runner)))


def _failed_doctest(subject: Subject, runner: Runner) -> Case | None:
    """The sandbox forgives a spelling or a rounding that doctest doesn't, and runs only some examples."""
    if not (subject.module and ">>>" in subject.task.requirement):
        return None
    file = subject.relative(subject.path)
    node = f"{file}::{subject.module}.{subject.name}"
    plan = replace(subject.plan_for({}), only=[node], required=[node])
    case = runner.run({}, plan, ["--doctest-modules", as_argument(file)]).cases.get(node)
    # One that only illustrates uses names that it never defines.
    return case if case and case.is_bad and not (case.failed_with(NameError) and not case.stack) else None
