"""The place where a task's candidates are checked: a copy of the user's project, or nothing but a sandbox."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from specloom.core.checks import Check, CheckResult, FinalRun, Job, Outcome, Pytest, Reach, Trials
from specloom.core.digest import digest
from specloom.core.errors import InputError
from specloom.core.patch import Patch
from specloom.core.ports import Progress
from specloom.core.task import Example, Task
from specloom.project.attachments import checked_attachments, named_attachments
from specloom.project.changes.final_run import ChangeCheck
from specloom.project.changes.opening import open_for_change
from specloom.project.changes.sandbox import ChangeSandbox
from specloom.project.changes.targets import failing_tests, specifying_tests
from specloom.project.checked_function import open_function
from specloom.project.checking.comparison import unconfirmed
from specloom.project.deliverable import Deliverable
from specloom.project.naming import check_loading
from specloom.project.opening import Destination, alone, in_project
from specloom.project.placing_tests import free_name
from specloom.project.sandboxes import ProjectSandbox
from specloom.project.snapshot import Snapshot
from specloom.project.target import Target
from specloom.project.trials import run_trials
from specloom.python.codebase import NO_FILES, Codebase
from specloom.spec.jobs import job_of
from specloom.system.settings import Settings


@dataclass(frozen=True)
class Scope:
    """Where a task's code goes, and which tests decide. Paths are as the user typed them."""

    # `write`: one definition. `edit`: a requested change. `fix`: failing tests. `check`: no change.
    purpose: Literal["write", "edit", "fix", "check"]
    # For `write` and `check`: the file of the definition. None for code that belongs to no project.
    target: Target | None = None
    # For `write`: False where the program is the whole file, as it stands.
    is_spliced: bool = False
    # For `edit`: the only files that may change. With none, any source file may.
    files: Sequence[Path] = ()
    # Files, folders or node ids. `write` has at most one file.
    tests: Sequence[str] = ()
    # Files that the code may read, and the file of a reference.
    read: Sequence[Path] = ()
    reference_file: Path | None = None
    # For `write` and `check`: what the examples' test file is called, if that name is free.
    tests_path: Path | None = None
    # For `check`: the user chose `tests_path`, so the tests go to that very file.
    saves_tests: bool = False
    allow_failing: bool = False
    # The project must lie inside it, unless `files` are named.
    boundary: Path | None = None


@dataclass(frozen=True)
class Workspace:
    """Runs jobs on a patch. An empty patch with an empty program is the old code."""

    # With the deciding tests among its examples, and `files` and `start` named from the root.
    task: Task
    scope: Scope
    root: Path
    isolation: str
    # Of the interpreter and the project's files, so that a run isn't resumed on others.
    fingerprint: str
    # What could not be checked.
    notes: Sequence[str]
    # Whether any of the deciding tests is known to fail on the old code.
    tests_fail_before: bool
    _snapshot: Snapshot | None
    _run: Callable[[Job], tuple[CheckResult, ...]]
    _codebase: Codebase
    _patch_for: Callable[[str], Patch]
    _deliverable: Callable[[str, Patch, tuple[Check, ...]], Deliverable]
    _load: Callable[[object, str, Patch], None] = lambda what, statements, patch: None

    def run(self, job: Job) -> tuple[CheckResult, ...]:
        if job.checks and isinstance(final := job.checks[0], FinalRun):
            return (self.deliverable(job.program, job.patch, final.examples).result,)
        return self._run(job)

    def codebase(self) -> Codebase:
        return self._codebase

    def patch_for(self, program: str) -> Patch:
        """Put one definition's program into its file. The patch is empty where it can't go there."""
        return self._patch_for(program)

    def deliverable(self, code: str, patch: Patch, examples: tuple[Check, ...]) -> Deliverable:
        """Give the files as they would be written, the code first, and what the user's pytest says of them.

        The same arguments cost no second run. Under `check`, the only file is that of the examples.
        """
        return self._deliverable(code, patch, examples)

    def refuse_unless_loadable(self, what: object, statements: str, patch: Patch) -> None:
        """Raises `InputError`, which names `what`, if the statements fail in the target's file."""
        self._load(what, statements, patch)

    def files_changed_meanwhile(self) -> list[str]:
        """List the project's files that have changed since they were copied, and that the tests may read.

        A file that this command's output is sent to, as by `2>log.txt` or `| tee log.txt`, must not count.
        """
        changed = []
        for path in self._snapshot.sources if self._snapshot else ():
            assert self._snapshot
            real = self._snapshot.root / path
            if not real.is_file() or real.read_bytes() != (self._snapshot.folder / path).read_bytes():
                changed.append(os.path.relpath(real))
        return changed


def open_workspace(
    task: Task, scope: Scope, outline_room: int, settings: Settings, progress: Progress, stack: ExitStack
) -> Workspace:
    """Raises `InputError` for what no reply could mend. `outline_room` is in characters."""
    task = replace(task, has_final_run=True)
    if scope.purpose in ("edit", "fix"):
        progress("Running the tests", 0, None)
        return _for_change(task, scope, settings, stack)
    if not scope.target:
        return _for_lone_code(task, scope, settings, stack)
    progress("Checking the project", 0, None)
    if scope.purpose == "check":
        return _for_check(task, scope, scope.target, settings, stack)
    return _for_definition(task, scope, scope.target, outline_room, settings, stack)


def _for_lone_code(task: Task, scope: Scope, settings: Settings, stack: ExitStack) -> Workspace:
    opened = alone(task, settings, stack, named_attachments(scope.read, Path.cwd()))
    done: dict[object, Deliverable] = {}

    def deliverable(code: str, patch: Patch, examples: tuple[Check, ...]) -> Deliverable:
        if (code, examples) not in done:
            job = replace(job_of(task, code, examples), checks=(FinalRun(examples),))
            done[code, examples] = Deliverable(Patch.alone(code), opened.sandbox.run(job)[0], ())
        return done[code, examples]

    facts = (Path.cwd().resolve(), opened.isolation, opened.fingerprint, (), False, None)
    return Workspace(opened.task, scope, *facts, opened.sandbox.run, NO_FILES, Patch.alone, deliverable)


def _for_definition(
    task: Task, scope: Scope, target: Target, room: int, settings: Settings, stack: ExitStack
) -> Workspace:
    specification = Path(scope.tests[0]) if scope.tests else None
    destination = Destination(target, scope.is_spliced, scope.tests_path, specification, scope.allow_failing)
    read = [*checked_attachments(scope.read), *filter(None, [scope.reference_file])]
    opened = in_project(task, destination, room, settings, stack, read)
    sandbox = opened.sandbox
    assert isinstance(sandbox, ProjectSandbox)
    subject = sandbox.subject

    def run(job: Job) -> tuple[CheckResult, ...]:
        if not (job.patch or job.program):
            job = replace(job, patch=subject.patch_of({subject.path: target.original}))
        return sandbox.run(job)

    def load(what: object, statements: str, patch: Patch) -> None:
        check_loading(subject, lambda job: sandbox.run(replace(job, patch=patch)), what, statements)

    deciding = {example.label for example in opened.task.examples}
    fails = any(
        case.is_bad and case.names & deciding for case in sandbox.final.specified_before.cases.values()
    )
    facts = (subject.root, opened.isolation, opened.fingerprint, opened.notes, fails, subject.snapshot)
    return Workspace(
        opened.task, scope, *facts, run, sandbox.codebase(), sandbox.patch_for, sandbox.deliverable, load
    )


def _for_change(task: Task, scope: Scope, settings: Settings, stack: ExitStack) -> Workspace:
    is_fix = scope.purpose == "fix"
    project = open_for_change(
        scope.files, scope.tests, checked_attachments(scope.read), is_fix, settings, stack
    )
    root = project.change.root
    if scope.boundary and not root.is_relative_to(scope.boundary) and not scope.files:
        raise InputError(f"The project {root} reaches outside {scope.boundary}. Start there.")
    targets = failing_tests(project) if is_fix else specifying_tests(project)
    start = Patch(tuple((project.named[0], text) for _, text in task.start.files))
    task = replace(
        task, examples=(*task.examples, *targets.examples), files=tuple(project.named), start=start
    )
    sandbox = ChangeSandbox(ChangeCheck(project, targets, scope.allow_failing), settings.tests_dir)
    sandbox.final.expect(project.named)
    notes = [*targets.notes, *project.notes]
    facts = (root, project.isolation, project.fingerprint, notes, not targets.pass_already)
    return Workspace(
        task,
        scope,
        *facts,
        project.change.snapshot,
        sandbox.run,
        sandbox.codebase(),
        lambda program: Patch(),
        lambda code, patch, examples: sandbox.deliverable(patch, examples),
    )


def _for_check(task: Task, scope: Scope, target: Target, settings: Settings, stack: ExitStack) -> Workspace:
    tests_path = scope.tests_path
    assert tests_path
    function = open_function(target, task, scope.reference_file, tests_path, settings, stack)
    subject, real_tests = function.subject, tests_path.resolve()
    is_new = scope.saves_tests and not os.path.lexists(tests_path)
    if is_new and free_name(subject.snapshot, real_tests, b"") != real_tests:
        raise InputError(
            f"pytest can't tell {tests_path} from the project's other {tests_path.name}. Choose another name."
        )
    check_loading(subject, function.run, target.path, "pass")
    own = function.own_tests.result()
    cases = {case.node: case for case in (*own.passing, *filter(None, [own.failure]))}
    examples = [Example(node, Pytest((node,)), "tests") for node in cases]
    task = replace(function.task, examples=(*function.task.examples, *examples))
    done: dict[object, Deliverable] = {}

    def run(job: Job) -> tuple[CheckResult, ...]:
        if job.checks and isinstance(trials := job.checks[0], Trials):
            return (run_trials(trials, job.seconds, own.runner, subject, {}),)
        others = tuple(check for check in job.checks if not isinstance(check, Pytest))
        results = iter(function.run(replace(job, checks=others)) if others else ())
        found = []
        for check in job.checks:
            if not isinstance(check, Pytest):
                found.append(next(results))
            elif (case := cases[check.nodes[0]]).is_bad:
                found.append(case.as_failure)
            else:
                found.append(CheckResult(Outcome.PASSED, cpu_seconds=case.seconds))
        return tuple(found)

    def deliverable(code: str, patch: Patch, checks: tuple[Check, ...]) -> Deliverable:
        if checks not in done:
            known = {example.check: example for example in task.examples}
            given = [
                known.get(check) or Example("", check, "argument")
                for check in checks
                if not isinstance(check, Pytest)
            ]
            made = function.as_test_file(replace(task, examples=tuple(given))) if given else None
            result = made.result if made else CheckResult(Outcome.PASSED, reach=Reach())
            if own.passing:
                result = replace(result, reach=Reach())
            files = {real_tests: made.tests} if made and made.tests else {}
            done[checks] = Deliverable(
                subject.patch_of(files), unconfirmed(own.doubt) if own.doubt else result, ()
            )
        return done[checks]

    stack.callback(own.doctest.result)
    facts = (subject.root, function.runner.sandbox.isolation, digest(subject.snapshot.fingerprint), own.notes)
    return Workspace(
        task,
        scope,
        *facts,
        False,
        subject.snapshot,
        run,
        function.codebase,
        lambda program: Patch(),
        deliverable,
        lambda what, statements, patch: check_loading(subject, function.run, what, statements),
    )
