"""Two versions of a project, and comparing them under the project's own pytest."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from specloom.behaviour.comparison import VersionComparison
from specloom.behaviour.edits import Edit
from specloom.behaviour.observations import read_report
from specloom.behaviour.plans import Plan
from specloom.behaviour.starts import SuiteRun
from specloom.behaviour.statements import NEW, OLD, ChangedStatement, Side
from specloom.behaviour.subjects import CallSubject
from specloom.core.behaviour import Change
from specloom.core.cached import cached_property
from specloom.core.checks import Checkpoint
from specloom.project.layout import import_root, module_name
from specloom.project.project_copy import ProjectCopy
from specloom.project.pytest_runner import Case, Files, PytestPlan, Report, Runner, files_of_tests
from specloom.python.codebase import Codebase
from specloom.python.syntax import first_line
from specloom.sandbox.inside.checkpoints import ENTRY, WATCHED
from specloom.workers.threads import in_background

# Both sides must meet a set's items in one order.
SAME_HASHES = {"PYTHONHASHSEED": "0"}
NO_TEST = "::"


@dataclass(frozen=True)
class Version:
    """A project as it is with some files laid over its copy."""

    codebase: Codebase
    files: Files


@dataclass(frozen=True)
class TwoVersions:
    """Compares two versions of a project. `paths` are the files that differ, named from its root."""

    project: ProjectCopy
    old: Version
    new: Version
    paths: Sequence[str]
    # Exploring ends after this long, and what it has not reached is `unknown`. The suites don't count.
    seconds: float = 300.0
    # Calls to start from beside those of the tests, as code.
    examples: Sequence[str] = ()
    # Tests that needn't run, since they hang or can't reach the change.
    left_out: Sequence[str] = ()
    # Says of a changed file whether its definitions are asked about.
    is_wanted: Callable[[str], bool] = lambda path: True
    # Whether the package had to be put on the path, once that is known.
    _needs_path: list[bool] = field(default_factory=list)

    @cached_property
    def comparison(self) -> VersionComparison:
        return self._start_comparison()

    def _start_comparison(self) -> VersionComparison:
        return VersionComparison(self.old.codebase, self.new.codebase, self.paths, self, self.is_wanted)

    @property
    def runner(self) -> Runner:
        """Starts pytest so that it finds the project's package, as far as the suites' runs have shown."""
        return (self.project.with_package_on_path() if self._needs_path else self.project).runner

    @cached_property
    def suite_runs(self) -> tuple[Report, Report]:
        """The project's tests on the old and on the new version, each version with its own test files."""
        comparison = self.comparison
        pending = [in_background(lambda side=side: self._run_suite(side)) for side in (OLD, NEW)]  # type: ignore[misc]
        comparison.prepare(self.examples)
        old, new = (run.result() for run in pending)
        if self.project.is_missed_by(old) and self.project.is_missed_by(new):
            self._needs_path.append(True)
            later = in_background(lambda: self._run_suite(OLD))
            new, old = self._run_suite(NEW), later.result()
        return old, new

    def compare(self, proposed: Mapping[str, Sequence[str]] | None = None) -> list[Change]:
        """Find what the change does. `proposed` has further calls to try, as code, for each `FILE::NAME`."""
        runs = (self._read_suite_run(OLD), self._read_suite_run(NEW))
        self.comparison.compare(runs, proposed or {}, self.seconds)
        return self.list_changes()

    def list_changes(self) -> list[Change]:
        """Say what the calls have shown so far."""
        tests_by_checkpoint = _tests_by_checkpoint(self.suite_runs[NEW].passing)
        return [
            self._add_tests(edit, change, tests_by_checkpoint) for edit, change in self.comparison.conclude()
        ]

    def run_side(self, side: Side, plan: Plan, seconds: float) -> Sequence[object]:
        """Carry out one side's plan, in a run of only the tests that it starts from."""
        tests = sorted({order["test"] for order in plan["starts"] if order["test"]})
        files = files_of_tests(tests)
        if any(order["test"] == "" for order in plan["starts"]):
            # The call is made as some file is collected.
            files = []
        own = PytestPlan(only=tests or [NO_TEST], in_one_process=True, test_seconds=seconds, comparison=plan)
        own = replace(own, checkpoints=self._watching(side, plan))
        return self.runner.run(self._version(side).files, own, files, SAME_HASHES, seconds).messages

    def import_of(self, path: str) -> tuple[str, str]:
        file = self.project.root / path
        return os.path.relpath(import_root(file), self.project.root), module_name(file)

    def _version(self, side: Side) -> Version:
        return self.new if side == NEW else self.old

    def _run_suite(self, side: Side) -> Report:
        plan = self.comparison.planner.plan_to_record(side)
        checkpoints = [*self._watching(side, plan), *self._checkpoints_by_statement(side).values()]
        if side == NEW:
            checkpoints += [place for edit in self.comparison.edits.all for place in self._entries_for(edit)]
            checkpoints += [_entry_of(subject) for subject in self.comparison.subjects.all]
        own = PytestPlan(
            left_out=self.left_out, interrupts=True, package=self.project.package, comparison=plan
        )
        own = replace(own, checkpoints=list(dict.fromkeys(checkpoints)))
        files, runner = self._version(side).files, self.runner
        if side == OLD:
            # Every later run would compile the same files again. Those with checkpoints can't be kept.
            altered = {**files, **{self.project.root / place.file: None for place in checkpoints}}
            runner = replace(self.project, runner=runner).runner_for_old_code(altered)
        return runner.run_past_crashes(files, own, environment=SAME_HASHES)

    def _watching(self, side: Side, plan: Plan) -> list[Checkpoint]:
        """Give a checkpoint for each function that the plan watches. Of two in one place, the first stays."""
        by_place: dict[Checkpoint, int] = {}
        for number in plan["watched"]:
            code = self.comparison.subjects.all[number].on(side)
            by_place.setdefault(Checkpoint(code.declaration.path, first_line(code.node), WATCHED), number)
        plan["watched"] = list(by_place.values())
        return list(by_place)

    def _checkpoints_by_statement(self, side: Side) -> dict[int, Checkpoint]:
        statements = enumerate(self.comparison.subjects.statements)
        return {number: _before(one) for number, one in statements if one.side == side and one.is_whole}

    def _entries_for(self, edit: Edit) -> list[Checkpoint]:
        """The tops of an edit's functions, or else of those that use it."""
        if not edit.new:
            return []
        holders = [edit.new] if edit.new.functions else self.comparison.subjects.functions_using(edit)
        return [
            Checkpoint(holder.path, first_line(node), ENTRY)
            for holder in holders
            for node in holder.functions
        ]

    def _read_suite_run(self, side: Side) -> SuiteRun:
        report = self.suite_runs[side]
        numbers = {checkpoint: number for number, checkpoint in self._checkpoints_by_statement(side).items()}
        ran = {
            node: frozenset(numbers[place] for place in case.reached if place in numbers)
            for node, case in report.cases.items()
            if case.reached
        }
        seconds = {node: case.seconds for node, case in report.cases.items()}
        return SuiteRun(
            read_report(report.messages).seen, seconds, ran, frozenset(case.node for case in report.failing)
        )

    @cached_property
    def _broken_tests(self) -> dict[Checkpoint, list[str]]:
        """The tests that passed and now fail, by the checkpoints that they go through."""
        before, after = self.suite_runs
        passed = {case.node for case in before.passing}
        return _tests_by_checkpoint([case for case in after.failing if case.node in passed])

    def _add_tests(
        self, edit: Edit | None, change: Change, tests: Mapping[Checkpoint, Sequence[str]]
    ) -> Change:
        """Say which passing tests run a change, and which of its lines none does."""
        if not edit:
            places = [_entry_of(one) for one in self.comparison.subjects.all if one.target == change.target]
            return replace(
                change,
                reached_by=tuple(dict.fromkeys(test for place in places for test in tests.get(place, ()))),
            )
        statements = [
            one for one in self.comparison.subjects.statements_of(edit) if one.side == NEW and one.is_whole
        ]
        places = list(map(_before, statements))
        broken = [test for place in places for test in self._broken_tests.get(place, ())]
        if broken and change.behaviour == "same":
            change = replace(change, behaviour="unknown", reason=f"{broken[0]} runs it, and now fails")
        on_import = self.suite_runs[NEW].reached_on_import
        lines = sorted({place.line for place in places if place not in tests and place not in on_import})
        reached_by = [test for place in places or self._entries_for(edit) for test in tests.get(place, ())]
        untested = tuple(f"{edit.latest.path}:{line}" for line in lines)
        return replace(change, untested_lines=untested, reached_by=tuple(dict.fromkeys(reached_by)))


def _tests_by_checkpoint(cases: Sequence[Case]) -> dict[Checkpoint, list[str]]:
    tests: dict[Checkpoint, list[str]] = {}
    for case in cases:
        for checkpoint in case.reached:
            tests.setdefault(checkpoint, []).append(case.node)
    return tests


def _before(statement: ChangedStatement) -> Checkpoint:
    return Checkpoint(statement.path, statement.node.lineno, statement.node.col_offset)


def _entry_of(subject: CallSubject) -> Checkpoint:
    return Checkpoint(subject.new.declaration.path, first_line(subject.new.node), ENTRY)
