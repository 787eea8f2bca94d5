"""The last word: the user's own pytest, on the very files that would be delivered."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from specloom.core.checks import CheckResult, Outcome, Pytest
from specloom.project.guards import Suite, limit_after
from specloom.project.judgement import Judgement, gravest, status_objections
from specloom.project.pytests import Files, Report, Runner, as_argument
from specloom.project.variation import under_variations


@dataclass(frozen=True)
class FinalCheck:
    runner: Runner
    judgement: Judgement
    suites: Sequence[Suite]
    # The specification's file, before the change.
    specified_before: Report

    def run(self, code: str, files: Files, own_tests: Path | None, runs_doctest: bool) -> CheckResult:
        """The suites run beside the examples. `runs_doctest`: the target's docstring holds examples."""
        subject = self.judgement.subject
        generated = [subject.relative(own_tests)] if own_tests else []
        with ThreadPoolExecutor(1) as thread:
            varied = thread.submit(self._examples_varied, code, files, generated, runs_doctest)
            reports = [suite.run(self.runner, subject, files, self._watched(suite)) for suite in self.suites]
            found = list(filter(None, [varied.result()]))
        for suite, after in zip(self.suites, reports, strict=True):
            found += self.judgement.objections(suite.before, after, ())
            found += status_objections(suite.before, after)
        return gravest(found) or self._summary(reports, generated)

    def _watched(self, suite: Suite) -> list[str]:
        """Tests that failed at the stub may fail now for a reason of their own, or for the new code's."""
        if not self.judgement.subject.is_unwritten:
            return []
        if suite.before.fault:
            return [""]
        return [case.test for case in suite.before.cases.values() if case.is_bad]

    def _examples_varied(
        self, code: str, files: Files, generated: list[str], runs_doctest: bool
    ) -> CheckResult | None:
        subject, specification = self.judgement.subject, self.judgement.specification
        paths = [*generated, *filter(None, [specification])]
        checks = (each.check for each in subject.task.examples)
        required = [*generated, *(check.nodes[0] for check in checks if isinstance(check, Pytest))]
        arguments, doctest = list(map(as_argument, paths)), []
        if runs_doctest:
            doctest = [f"{subject.relative(subject.path)}::{subject.module}.{subject.name}"]
            arguments += ["--doctest-modules", as_argument(subject.relative(subject.path))]
        if not arguments:
            return None
        before = self.specified_before
        plan = replace(
            subject.plan_for(files),
            only=[*paths, *doctest],
            required=[*generated, *doctest],
            watched=[*paths, *doctest],
            left_out=[
                case.node
                for case in before.cases.values()
                if case.outcome == "unfinished" and case.test not in required
            ],
            test_seconds=limit_after(before),
        )

        def attempt(seed: int, zone: str | None) -> CheckResult | None:
            environment = {"PYTHONHASHSEED": str(seed), **({} if zone is None else {"TZ": zone})}
            after = self.runner.run(files, plan, arguments, environment)
            found = self.judgement.objections(_without(before, plan.left_out), after, required)
            # The sandbox forgives a spelling or a rounding that doctest doesn't.
            return gravest(
                [replace(each, conclusive=False) if each.test in doctest else each for each in found]
            )

        return under_variations(code, attempt)

    def _summary(self, reports: Sequence[Report], generated: Sequence[str]) -> CheckResult:
        subject = self.judgement.subject
        before = [*(suite.before for suite in self.suites), self.specified_before]
        cases = {node: case for report in (*before, *reports) for node, case in report.cases.items()}
        ran = {node: case for report in reports for node, case in report.cases.items()}
        examples = {each.label for each in subject.task.examples}
        # A file that couldn't be collected before may have been now.
        read = {case.file for case in ran.values() if case.file != case.node}
        left = {
            node: case
            for node, case in cases.items()
            if not examples & {case.test, case.file} and node not in read
        }
        count = sum(
            case.outcome == "passed" and case.file not in generated
            for node, case in ran.items()
            if node in left
        )
        notes = self.judgement.notes(left)
        notes += [
            f"Not checked: the project's tests, since {report.fault}." for report in reports if report.fault
        ]
        if not count and subject.target.original:
            notes.append(f"No other test of the project guards {subject.target.path} against this change.")
        others = f"{count:,} other test{'s' * (count != 1)} of the project" if count else ""
        return CheckResult(Outcome.PASSED, got=others, output="\n".join(notes))


def _without(report: Report, nodes: Sequence[str]) -> Report:
    return replace(report, cases={node: case for node, case in report.cases.items() if node not in nodes})
