"""The sandbox for a change. Everything runs under the user's own pytest."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from specloom.core.checks import (
    CallLog,
    Check,
    CheckResult,
    Diagnose,
    Doctest,
    FinalRun,
    Job,
    Outcome,
    Pytest,
    Statements,
    Survey,
    Trials,
)
from specloom.core.patch import Patch
from specloom.project.changes.call_log import logged_calls
from specloom.project.changes.change import SECONDS_ONCE_FIXED, SECONDS_TO_HANG, Change
from specloom.project.changes.diagnosing import diagnosed
from specloom.project.changes.examples import ExampleTests, example_tests
from specloom.project.changes.final_run import ChangeCheck
from specloom.project.checking.comparison import Comparison
from specloom.project.checking.regression import SLOWDOWN_ALLOWED
from specloom.project.deliverable import Deliverable
from specloom.project.layout import import_root, importable_name
from specloom.project.placing_tests import free_name
from specloom.project.pytest_runner import Report, as_argument, with_files
from specloom.project.style import Style
from specloom.project.trials import run_trials
from specloom.python.codebase import Codebase


@dataclass(frozen=True)
class ChangeSandbox:
    final: ChangeCheck
    tests_dir: Path | None
    _deliverables: dict[tuple[Patch, tuple[Check, ...]], Deliverable] = field(default_factory=dict)

    def codebase(self) -> Codebase:
        return self.final.project.change.codebase

    def run(self, job: Job) -> tuple[CheckResult, ...]:
        change, runner = self.final.project.change.with_patch(job.patch), self.final.project.runner
        match job.checks:
            case [FinalRun(examples=examples)]:
                return (self.deliverable(job.patch, examples).result,)
            case [Diagnose(nodes=nodes)]:
                found = diagnosed(change, runner, nodes, self.final.arguments_for(nodes))
                self.final.expect([each.file for each in found[0].suspects[:1]])
                return (CheckResult(Outcome.PASSED, output=json.dumps(list(map(asdict, found)))),)
            case [Trials(cases=cases) as trials]:
                arguments = self.final.arguments_for([node for node, _ in cases])
                return (run_trials(trials, job.seconds, runner, change, change.files, arguments),)
            case [CallLog() as log]:
                return (logged_calls(log, change, runner),)
            case [Survey(file=file)]:
                path = change.root / file
                place = replace(
                    with_files(runner.place, change.files),
                    roots=tuple(dict.fromkeys([str(import_root(path)), *runner.place.roots])),
                    path=str(path),
                    module=importable_name(path),
                )
                return runner.sandbox.run(
                    replace(job, program=change.codebase.text(file), place=place, patch=Patch())
                )
        return self._examples(job, change)

    def deliverable(self, patch: Patch, examples: tuple[Check, ...]) -> Deliverable:
        """The files as they would be written, and what the user's pytest says of them."""
        if (patch, examples) not in self._deliverables:
            self._deliverables[patch, examples] = self._checked_files(patch, examples)
        return self._deliverables[patch, examples]

    def _checked_files(self, patch: Patch, examples: Sequence[Check]) -> Deliverable:
        change = self.final.project.change.with_patch(patch)
        styled = {path: self._styled(change, path) for path in change.codebase.changed}
        change = change.with_patch(Patch.from_bytes(styled))
        nodes = [node for each in examples if isinstance(each, Pytest) for node in each.nodes]
        if not (tests := self._tests_for(examples, change, joined=True)):
            return Deliverable(change.codebase.patch, self.final.run(change, nodes, {}), ())
        for text in tests.texts:
            data = self._style(tests.path).test_file(tests.path, text).encode()
            generated = {(path := free_name(change.snapshot, tests.path, data)): data}
            if (result := self.final.run(change, nodes, generated)).test != change.relative(path):
                break
        is_old_test = "::" in result.test and not result.test.startswith(f"{change.relative(path)}::")
        # The examples may leave something behind, as `asyncio.run` leaves no event loop.
        passes_alone = is_old_test and self._examples(Job("", (Pytest((result.test,)),)), change)[0].passed
        if passes_alone and (alone := self.final.run(change, nodes, generated, is_delivered=False)).passed:
            note = f"Your examples were not saved as a test file, since {result.test} fails after it."
            return Deliverable(
                change.codebase.patch, replace(alone, output=f"{note}\n{alone.output}".strip()), ()
            )
        return Deliverable(change.patch_of({**change.files, **generated}), result, ())

    def _styled(self, change: Change, path: str) -> bytes:
        codebase, file = change.codebase, change.root / path
        old, new = codebase.original.data(path), codebase.data(path)
        return (
            self._style(file).changed_bytes(file, old, new, codebase.encoding(path))
            if file.suffix == ".py"
            else new
        )

    def _style(self, file: Path) -> Style:
        runner = self.final.project.runner
        return Style.for_file(runner.sandbox, runner.place, file, self.final.project.change.snapshot.root)

    def _tests_for(self, checks: Sequence[Check], change: Change, joined: bool) -> ExampleTests | None:
        project, given = (
            self.final.project,
            [each for each in checks if isinstance(each, Statements | Doctest)],
        )
        is_off_path = bool(project.runner.import_from)
        return (
            example_tests(change, given, project.named, self.tests_dir, is_off_path, joined)
            if given
            else None
        )

    def _examples(self, job: Job, change: Change) -> tuple[CheckResult, ...]:
        """With `observe`, the first of the job's `entry_points` is the file to trace."""
        files, tests = dict(change.files), self._tests_for(job.checks, change, joined=False)
        nodes = [node for each in job.checks if isinstance(each, Pytest) for node in each.nodes]
        generated = []
        if tests:
            files[path := tests.path.with_name("test_specloom_examples.py")] = tests.texts[-1].encode()
            generated = [change.relative(path)]
        before = self.final.project.before.cases.values()
        slowest = max((case.seconds for case in before if not case.has_hung), default=0.0)
        plan = replace(
            change.plan_for(files),
            only=self.final.only([*nodes, *generated]),
            left_out=[],
            required=generated,
            interrupts=True,
            gives_up=True,
            test_seconds=max(
                SECONDS_ONCE_FIXED if change.hung else SECONDS_TO_HANG / 2, SLOWDOWN_ALLOWED * slowest
            ),
        )
        if job.observe:
            plan = replace(plan, observe=job.observe, file=job.entry_points[0])
        arguments = [*self.final.arguments_for(nodes), *map(as_argument, generated)]
        report = self.final.project.runner.run(files, plan, arguments)
        numbers, test_name = iter(range(1, len(job.checks) + 1)), tests.test_name if tests else ""
        return tuple(
            _first_failure(each.nodes, change, report)
            if isinstance(each, Pytest)
            else replace(
                _first_failure([f"{generated[0]}::{test_name.format(next(numbers))}"], change, report),
                test=each.source.rpartition("\n")[2],
            )
            for each in job.checks
            if isinstance(each, Pytest | Statements | Doctest)
        )


def _first_failure(nodes: Sequence[str], change: Change, report: Report) -> CheckResult:
    results = [Comparison(change, False).result_of(node, report) for node in nodes]
    first = next((each for each in results if not each.passed), results[0])
    return replace(first, cpu_seconds=sum(each.cpu_seconds for each in results))
