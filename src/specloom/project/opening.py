"""Setting up the place where a task's code is checked: alone, or in its file in a project."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from specloom.core.checks import Place
from specloom.core.digest import digest
from specloom.core.errors import InputError
from specloom.core.ports import Sandbox
from specloom.core.task import Task
from specloom.core.wording import listed
from specloom.project.checking.final_run import FinalCheck
from specloom.project.checking.judgement import Judgement
from specloom.project.checking.regression import ProjectSuite, suites_before
from specloom.project.checking.specification import specifying_tests
from specloom.project.deliverable import FileMaker
from specloom.project.footprint import Footprint
from specloom.project.interpreters.sandbox_pools import interpreter_sandbox, open_project, users_variables
from specloom.project.layout import (
    current_root,
    import_root,
    importable_name,
    is_marked,
    is_shared,
    root_of,
    top_of,
)
from specloom.project.metadata import doctest_flags
from specloom.project.outline import with_offers, with_related_code
from specloom.project.preflight import check_preamble, unused_doctests, with_usable_examples
from specloom.project.pytest_runner import Report, Runner, as_argument
from specloom.project.sandboxes import BareSandbox, ProjectSandbox
from specloom.project.snapshot import Snapshot, TooLargeError
from specloom.project.style import Style
from specloom.project.subject import Subject
from specloom.project.target import Target
from specloom.sandbox.pool import SandboxPool
from specloom.spec.example_names import imports_in
from specloom.system.settings import Settings
from specloom.workers.threads import in_background

# The project's suite runs beside the examples.
WORKERS = 2
SIGNS_OF_A_PROJECT = ("tests", "test", "conftest.py", "requirements.txt", "Pipfile", "environment.yml")


@dataclass(frozen=True)
class Opened:
    """Where a task's programs are checked."""

    task: Task
    sandbox: Sandbox
    isolation: str
    # Of the interpreter and the project's files, so that a run isn't resumed on others.
    fingerprint: str = ""
    # What could not be checked.
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Destination:
    target: Target
    # False where the program is the whole file, as it stands.
    is_spliced: bool
    # What the examples' test file would be called.
    usual_tests: Path | None
    specification: Path | None
    allow_failing: bool


def alone(task: Task, settings: Settings, stack: ExitStack, read: Sequence[tuple[str, Path]] = ()) -> Opened:
    pool = stack.enter_context(interpreter_sandbox(settings, current_root(), read))
    check_preamble(task, pool)
    return Opened(
        replace(task, has_final_run=True),
        BareSandbox(pool, task.preamble),
        pool.isolation,
        digest(pool.interpreter),
    )


def in_project(
    task: Task,
    destination: Destination,
    room: int,
    settings: Settings,
    stack: ExitStack,
    read: Sequence[Path] = (),
) -> Opened:
    """`room` is for an outline of the project, in characters."""
    target, path = destination.target, destination.target.path.resolve()
    root = root_of(path)
    snapshot, pool = open_around(destination, root, settings, stack, read)
    task, importable = with_offers(task, snapshot, target, room) if destination.is_spliced else (task, {})
    task = replace(task, has_final_run=True, imports=tuple(imports_in(target.text).values()))
    subject = Subject(root, snapshot, task, target, importable_name(path), importable, destination.is_spliced)
    place = place_of(subject, subject.has_doctest)
    specification = subject.relative(destination.specification.resolve()) if destination.specification else ""
    runner, style = Runner(pool, place), Style.for_file(pool, place, path, snapshot.root)
    from_root = replace(runner, import_from=(str(import_root(path)),))
    # The suite may take minutes, and a refusal shouldn't wait for it.
    pending = in_background(partial(suites_before, runner, subject))
    specified = _specified_before(runner, subject, specification)
    if _misses_the_file(specified, subject):
        runner, pending = from_root, in_background(partial(suites_before, from_root, subject))
        specified = _specified_before(runner, subject, specification)
    if specification:
        task = replace(task, examples=(*task.examples, *specifying_tests(subject, specification, specified)))
    task = with_related_code(task, root, snapshot, path, destination.is_spliced, room)

    def file_maker(task: Task, suites: Sequence[ProjectSuite], has_unused_doctests: bool) -> FileMaker:
        judgement = Judgement(replace(subject, task=task), destination.allow_failing, specification)
        final = FinalCheck(runner, judgement, suites, specified)
        return FileMaker(final, style, destination.usual_tests, has_unused_doctests)

    sandbox = ProjectSandbox(file_maker(task, (), False))
    task, suites = with_usable_examples(sandbox), pending.result()
    if not specification and suites and _misses_the_file(suites[0].before, subject):
        runner, suites = from_root, suites_before(from_root, subject)
    unused = unused_doctests(task) if destination.is_spliced else []
    sandbox = replace(sandbox, maker=file_maker(task, suites, bool(unused)))
    notes = [f"Not checked, since they don't run on their own: {listed(unused)}."] if unused else []
    notes += notes_on_pytest(runner, subject, subject.module, [specified, *(each.before for each in suites)])
    return Opened(task, sandbox, pool.isolation, digest(pool.interpreter, snapshot.fingerprint), notes)


def place_of(subject: Subject, has_doctest: bool) -> Place:
    root, path = subject.root, subject.path
    roots = tuple(map(str, dict.fromkeys([import_root(path), root, root / "src"])))
    flags = doctest_flags(top_of(root)) if has_doctest else ()
    return Place(
        str(root), roots, users_variables(), path=str(path), module=subject.module, doctest_flags=flags
    )


def open_around(
    destination: Destination, root: Path, settings: Settings, stack: ExitStack, read: Sequence[Path]
) -> tuple[Snapshot, SandboxPool]:
    project, specification = top_of(root), destination.specification
    if specification and not specification.resolve().is_relative_to(project):
        raise InputError(
            f"{specification} is outside the project {project}."
            " Move it there, or put a pyproject.toml above both."
        )
    needed = [
        each.resolve() for each in (destination.target.path, specification, destination.usual_tests) if each
    ]
    common = Path(os.path.commonpath([project, *(each.parent for each in needed)]))
    top = next(each for each in (common, *common.parents) if each.is_dir())
    has_tests = specification or any(os.path.exists(root / name) for name in SIGNS_OF_A_PROJECT)
    is_project = is_marked(root) or (has_tests and root.is_dir() and not is_shared(root))
    try:
        return open_project(
            settings, root, stack, WORKERS, top, needed, [project] if is_project else [], read
        )
    except TooLargeError:
        if destination.is_spliced and is_marked(root):
            raise
        # With the project's code alone, rather than not at all.
        return open_project(settings, root, stack, WORKERS, top, needed, [], read)


def _specified_before(runner: Runner, subject: Subject, specification: str) -> Report:
    if not specification:
        return Report()
    plan = replace(subject.plan_for(subject.before), watched=[specification])
    return runner.run_past_crashes(subject.before, plan, [as_argument(specification)])


def _misses_the_file(report: Report, subject: Subject) -> bool:
    is_missed = misses_package(report, subject, subject.path, subject.module.partition(".")[0])
    return is_missed and (subject.is_spliced or not report.origins)


def misses_package(report: Report, subject: Footprint, file: Path, package: str) -> bool:
    """The project isn't installed, or an installed copy stands in the way of its `file`."""
    if report.origins:
        return not any(file.is_relative_to(os.path.normpath(subject.root / each)) for each in report.origins)
    errors = filter(None, [report.raised, *(case.raised for case in report.cases.values())])
    return package in {each.missing_module for each in errors} - {""}


def notes_on_pytest(runner: Runner, subject: Footprint, module: str, reports: Sequence[Report]) -> list[str]:
    """How it was run otherwise than the user would."""
    notes = [
        f"pytest doesn't find {module} in the project, so it ran with PYTHONPATH={folder}."
        " Your own run needs that too, or the project installed for editing."
        for folder in map(subject.relative, map(Path, runner.import_from))
    ]
    if any(report.is_lent and not report.fault for report in reports):
        notes.append("The project's interpreter has no pytest, so specloom's own ran under it.")
    return notes
