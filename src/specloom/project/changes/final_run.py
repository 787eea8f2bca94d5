"""The last word on a change: the user's own pytest, on the very files that would be delivered."""

import re
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from specloom.core.checks import CheckResult
from specloom.core.wording import listed
from specloom.project.changes.change import Change
from specloom.project.changes.opening import OpenProject
from specloom.project.changes.targets import Targets
from specloom.project.checking.comparison import Comparison, gravest, unconfirmed
from specloom.project.checking.regression import ProjectSuite, limit_after, suites_before
from specloom.project.checking.seeds_and_zones import under_variations
from specloom.project.checking.suite_runs import suite_after, summary_of
from specloom.project.layout import importable_name
from specloom.project.pytest_runner import ALL_TESTS, Files, Report, as_argument
from specloom.project.reach import checkpoints_of, obligations_of, reach_of
from specloom.python.indents import shifted_out
from specloom.workers.threads import in_background

MOST_NAMED = 10


@dataclass(frozen=True)
class ChangeCheck:
    project: OpenProject
    targets: Targets
    allow_failing: bool
    # By the files that they were run for, since a slow suite leaves out the tests far from those.
    _suites: dict[frozenset[str], Future[list[ProjectSuite]]] = field(default_factory=dict)

    def expect(self, paths: Sequence[str]) -> None:
        """Start the run before the change while the model works."""
        if paths and not self._suites:
            self._start(paths)

    def arguments_for(self, nodes: Sequence[str]) -> list[str]:
        if ALL_TESTS in nodes:
            return list(self.project.selection)
        return sorted({as_argument(node.partition("::")[0]) for node in nodes})

    def only(self, nodes: Sequence[str]) -> list[str]:
        return [] if ALL_TESTS in nodes else list(nodes)

    def run(
        self, change: Change, nodes: Sequence[str], generated: Files, is_delivered: bool = True
    ) -> CheckResult:
        """`nodes` and the `generated` test files must pass. No other test may do worse than before.

        The project's tests run beside the generated ones, if those are delivered.
        """
        obligations = obligations_of(change.codebase)
        runner = replace(
            self.project.runner, checkpoints=checkpoints_of(obligations), changed=change.files, reached=set()
        )
        result = replace(self, project=replace(self.project, runner=runner))._run(
            change, nodes, generated, is_delivered
        )
        words = set(re.findall(r"\w+", b" ".join(generated.values()).decode()))
        return (
            replace(result, reach=reach_of(obligations, runner.reached, lambda: words))
            if result.passed
            else result
        )

    def _run(self, change: Change, nodes: Sequence[str], generated: Files, is_delivered: bool) -> CheckResult:
        runner, comparison = self.project.runner, Comparison(change, self.allow_failing)
        files, own = {**change.files, **generated}, list(map(change.relative, generated))
        suites = [self._without_left_out(suite) for suite in self._suites_for(list(change.codebase.changed))]
        required = [*(node for node in nodes if node != ALL_TESTS), *own]
        code = "\n".join(shifted_out(change.codebase.text(each.path), each.node) for each in change.members)

        def attempt(seed: int, zone: str | None) -> CheckResult | None:
            environment = {"PYTHONHASHSEED": str(seed), **({} if zone is None else {"TZ": zone})}
            return self._named_tests(comparison, files, [*nodes, *own], own, suites, environment)

        named = in_background(lambda: under_variations(code, attempt) if nodes or own else None)
        runs = [
            suite_after(runner, comparison, suite, files if is_delivered else change.files, required)
            for suite in suites
        ]
        found = [
            *filter(None, [named.result()]),
            *(each for _, objections in runs for each in objections),
            *self._doctests(change, comparison),
        ]
        if worst := gravest(found):
            others = sorted(
                {each.test.partition("[")[0] for each in found if each.test} - {worst.test.partition("[")[0]}
            )
            return replace(
                worst, got=f"{worst.got}. So do {listed(others, MOST_NAMED)}" if others else worst.got
            )
        if self.targets.doubt and not self.allow_failing:
            return unconfirmed(self.targets.doubt)
        guarded = [path for path in change.codebase.changed if change.codebase.original.data(path)]
        before = [self.project.before, *(suite.before for suite in suites)]
        flaky = {*self.targets.left_out} if self.targets.notes else set()
        return summary_of(
            comparison, before, [report for report, _ in runs], {*nodes, *flaky}, own, listed(guarded)
        )

    def _named_tests(
        self,
        comparison: Comparison,
        files: Files,
        nodes: Sequence[str],
        generated: Sequence[str],
        suites: Sequence[ProjectSuite],
        environment: dict[str, str],
    ) -> CheckResult | None:
        """With those that the user named and that plain pytest doesn't run."""
        before = self.project.before
        covered = {
            node for suite in suites for node, case in suite.before.cases.items() if case.outcome != "omitted"
        }
        cases = {
            node: case
            for node, case in before.cases.items()
            if any(map(case.is_part_of, nodes)) or (case.outcome == "passed" and node not in covered)
        }
        only = self.only([*nodes, *cases])
        plan = replace(
            comparison.subject.plan_for(files),
            only=only,
            required=generated,
            watched=[""],
            test_seconds=limit_after(before),
        )
        after = self.project.runner.run(files, plan, self.arguments_for([*nodes, *cases]), environment)
        ran = {case.file for case in after.cases.values() if case.outcome != "skipped"} or {ALL_TESTS}
        return gravest(comparison.objections(replace(before, cases=cases), after, nodes if only else ran))

    def _doctests(self, change: Change, comparison: Comparison) -> list[CheckResult]:
        """Those that passed in the changed files must still, even if the project's pytest runs none."""
        original = change.codebase.original
        paths = [
            path
            for path in change.codebase.changed
            if b">>>" in original.data(path) and importable_name(change.root / path)
        ]

        def run(files: Files) -> Report:
            plan = replace(change.plan_for(files), required=paths)
            return self.project.runner.run(files, plan, ["--doctest-modules", *map(as_argument, paths)])

        after = run(change.files) if paths else Report()
        before = run({}) if any(case.is_bad for case in after.cases.values()) else Report()
        return [
            comparison.failure(case)
            for node, case in after.cases.items()
            if case.is_bad and node in before.cases and before.cases[node].outcome == "passed"
        ]

    def _without_left_out(self, suite: ProjectSuite) -> ProjectSuite:
        """A flaky test that happened to pass there is known to fail before the change too."""
        known = {
            node: case
            for node, case in self.project.before.cases.items()
            if case.is_bad and case.test in self.targets.left_out
        }
        return replace(suite, before=replace(suite.before, cases={**suite.before.cases, **known}))

    def _suites_for(self, paths: Sequence[str]) -> list[ProjectSuite]:
        for expected, pending in self._suites.items():
            suites = pending.result()
            is_complete = bool(suites) and not any(suite.omitted for suite in suites)
            if expected.issuperset(paths) or (
                is_complete and self.project.change.root == self.project.change.snapshot.root
            ):
                return suites
        return self._start(paths).result()

    def _start(self, paths: Sequence[str]) -> Future[list[ProjectSuite]]:
        project = self.project
        change, known = (
            replace(project.change, expected=paths),
            project.before if project.is_whole_suite else None,
        )
        self._suites[frozenset(paths)] = pending = in_background(
            lambda: suites_before(project.runner, change, known)
        )
        return pending
