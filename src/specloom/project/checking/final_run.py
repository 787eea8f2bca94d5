"""The last word: the user's own pytest, on the very files that would be delivered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specloom.core.checks import CheckResult, Pytest
from specloom.project.checking.comparison import gravest
from specloom.project.checking.judgement import Judgement
from specloom.project.checking.regression import QUICK_SECONDS, ProjectSuite, limit_after
from specloom.project.checking.seeds_and_zones import under_variations
from specloom.project.checking.suite_runs import NO_PYTEST, suite_after, summary_of
from specloom.project.layout import top_of
from specloom.project.metadata import runs_doctests
from specloom.project.pytest_runner import Files, Report, Runner, as_argument
from specloom.project.reach import checkpoints_of, obligation_to_call, obligations_of, reach_of
from specloom.python.codebase import Codebase
from specloom.workers.threads import in_background


@dataclass(frozen=True)
class FinalCheck:
    runner: Runner
    judgement: Judgement
    suites: Sequence[ProjectSuite]
    # The specification's file, before the change.
    specified_before: Report
    # Where only a test file is added, the target's doctests can't break.
    changes_target: bool = True

    @property
    def is_quick(self) -> bool:
        """Enough to risk on a first program, before its specifying tests have run alone."""
        return sum(suite.before.seconds for suite in self.suites) < QUICK_SECONDS

    def run(self, code: str, files: Files, own_tests: Path | None, runs_doctest: bool) -> CheckResult:
        """The suites run beside the examples. `runs_doctest`: the target's docstring holds examples."""
        subject = self.judgement.subject
        path = subject.relative(subject.path)
        old = subject.target.original if subject.is_spliced else subject.task.preamble.encode()
        codebase = Codebase([path], lambda name: old, changed={path: files[subject.path]})
        obligations = (
            obligations_of(codebase)
            if self.changes_target
            else obligation_to_call(codebase, path, subject.name)
        )
        changed = {subject.path: files[subject.path]}
        runner = replace(self.runner, checkpoints=checkpoints_of(obligations), changed=changed, reached=set())
        result = replace(self, runner=runner)._run(code, files, own_tests, runs_doctest)
        return replace(result, reach=reach_of(obligations, runner.reached, set)) if result.passed else result

    def _run(self, code: str, files: Files, own_tests: Path | None, runs_doctest: bool) -> CheckResult:
        subject = self.judgement.subject
        generated = [subject.relative(own_tests)] if own_tests else []
        checks = (each.check for each in subject.task.examples)
        required = [*generated, *(check.nodes[0] for check in checks if isinstance(check, Pytest))]
        varied = in_background(lambda: self._examples_varied(code, files, generated, required, runs_doctest))
        has_doctests = b">>>" in (subject.target.original if self.suites else files[subject.path])
        are_regression_tests = self.changes_target and has_doctests and subject.module and not runs_doctest
        doctests = in_background(lambda: self._doctests(files, {}, False) if are_regression_tests else None)
        runs = [
            suite_after(self.runner, self.judgement, suite, files, required, self._watched(suite, required))
            for suite in self.suites
        ]
        found = [
            *filter(None, [varied.result(), doctests.result()]),
            *(each for _, objections in runs for each in objections),
        ]
        if any(report.lacks_pytest for report, _ in runs):
            return NO_PYTEST
        return gravest(found) or summary_of(
            self.judgement,
            [*(suite.before for suite in self.suites), self.specified_before],
            [report for report, _ in runs],
            {each.label for each in subject.task.examples},
            generated,
            str(subject.target.path) if subject.target.original else "",
        )

    def _watched(self, suite: ProjectSuite, required: list[str]) -> list[str]:
        """Tests that failed at the stub may fail now for a reason of their own, or for the new code's.

        Watching is slow, and needless where the stub's own error has shown that the test calls it.
        """
        if not self.judgement.subject.is_unwritten:
            return []
        if suite.before.fault:
            return [""]
        return [
            case.test
            for case in suite.before.cases.values()
            if case.is_bad
            and case.test not in required
            and (case.file == self.judgement.specification or not case.stopped_at_stub)
        ]

    def _examples_varied(
        self, code: str, files: Files, generated: list[str], required: list[str], runs_doctest: bool
    ) -> CheckResult | None:
        def attempt(seed: int, zone: str | None) -> CheckResult | None:
            environment = {"PYTHONHASHSEED": str(seed), **({} if zone is None else {"TZ": zone})}
            failure = self._example_tests(files, generated, required, environment)
            return failure or (self._doctests(files, environment, True) if runs_doctest else None)

        return under_variations(code, attempt)

    def _example_tests(
        self, files: Files, generated: list[str], required: list[str], environment: dict[str, str]
    ) -> CheckResult | None:
        subject, before = self.judgement.subject, self.specified_before
        if not (paths := [*generated, *filter(None, [self.judgement.specification])]):
            return None
        # Those that have nothing to do with the target are the suite's to judge, where it holds them.
        unrelated = {
            case.node
            for case in before.cases.values()
            if not (case.called or {case.test, case.file} & {*required})
            and (
                case.outcome == "unfinished" or (case.outcome == "passed" and self._is_in_a_suite(case.node))
            )
        }
        plan = replace(
            subject.plan_for(files),
            required=generated,
            watched=paths,
            left_out=sorted(unrelated),
            test_seconds=limit_after(before),
        )
        after = self.runner.run(files, plan, list(map(as_argument, paths)), environment)
        if after.lacks_pytest:
            return NO_PYTEST
        related = replace(
            before, cases={node: case for node, case in before.cases.items() if node not in unrelated}
        )
        return gravest(self.judgement.objections(related, after, required))

    def _is_in_a_suite(self, node: str) -> bool:
        return any(node in suite.before.cases for suite in self.suites)

    def _doctests(self, files: Files, environment: dict[str, str], specifies: bool) -> CheckResult | None:
        """Those of the changed file, even if the project's pytest doesn't run any.

        `specifies`: the target's own must pass, whatever they did before.
        """
        subject = self.judgement.subject
        file = subject.relative(subject.path)
        own = f"{file}::{subject.module}.{subject.name}"

        def run(files: Files) -> Report:
            plan = replace(subject.plan_for(files), required=[file], watched=[file])
            return self.runner.run(files, plan, ["--doctest-modules", as_argument(file)], environment)

        after, required = run(files), [own] * specifies
        has_failure = any(case.is_bad and case.node not in required for case in after.cases.values())
        before = run(subject.before) if has_failure else Report()
        # A doctest that the model made up counts only where the project would run it.
        is_run = not self.suites and runs_doctests(top_of(subject.root))
        # One that only illustrates uses names that it never defines. A NameError in the code is no such case.
        illustrates = (
            subject.has_doctest
            and (doctest := after.cases.get(own))
            and doctest.failed_with(NameError)
            and subject.name not in doctest.stack
        )
        cases = {
            node: case
            for node, case in after.cases.items()
            if node in required or ((is_run or node in before.cases) and not (node == own and illustrates))
        }
        before = replace(before, cases={node: case for node, case in before.cases.items() if node in cases})
        failure = gravest(self.judgement.objections(before, replace(after, cases=cases), required))
        # The sandbox forgives a spelling or a rounding that doctest doesn't.
        return failure and replace(failure, conclusive=False)
