"""The project before the change: does the target import, and what do its tests say of it?"""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from specloom.core.checks import Asserts, Job, Outcome, Pytest
from specloom.core.errors import InputError
from specloom.core.task import Example
from specloom.project.layout import is_test_file
from specloom.project.snapshot import Snapshot
from specloom.project.world import Report, World, name_of
from specloom.source.indents import shifted_out
from specloom.source.splice import find_definition
from specloom.source.syntax import is_stub, parse
from specloom.stages.verify import job_for

SLOWDOWN_ALLOWED = 4
SHORTEST_TEST_RUN = 10.0


def examined(
    world: World, snapshot: Snapshot, tests: Path | None, allow_failing: bool
) -> tuple[World, list[str]]:
    """With the tests that specify the target and that guard the rest; and what can't be checked."""
    task = world.task
    old = find_definition(parse(world.target.text) or ast.Module([], []), task.name, task.owner)
    before = replace(world.placed(Job("" if old else _placeholder(world), ())), observe="calls")
    world = _with_usable_examples(world, before, snapshot)
    spec = tests.as_posix() if tests else ""
    if not (files := list(dict.fromkeys(filter(None, [spec, *_related(world, snapshot)])))):
        return world, []
    whole, reports = world.run_tests(before, files)
    if "No module named 'pytest'" in whole.got:
        remedy = "Install it there, or choose another with --python."
        if spec:
            raise InputError(f"{spec} can't be run: the project's interpreter has no pytest. {remedy}")
        return world, [
            f"Not checked: {', '.join(files[:5])}. The project's interpreter has no pytest. {remedy}"
        ]
    if not whole.passed and (spec or not allow_failing):
        raise InputError(
            "The project's tests don't finish in the sandbox, before any change:"
            f" {whole.detail}.{'' if spec else ' --allow-failing goes on without them.'}"
        )
    reaching = {name_of(each) for each in reports if task.name in (each.get("seen") or ())}
    specifying = {name for name in reaching if name.startswith(f"{spec}::")}
    failing = [each for each in reports if each["outcome"] in ("failed", "uncollected")]
    # A test that calls what isn't written yet can't but fail.
    excused = {name_of(each) for each in failing if each["message"].startswith("NotImplementedError")}
    excused |= reaching if not old or is_stub(old) else specifying
    _refuse_failures([each for each in failing if name_of(each) not in excused], spec, allow_failing)
    if spec and not specifying:
        raise InputError(f"No test in {spec} calls {task.name} from {world.target.path}. Check the names.")
    unsound = {name_of(each) for each in failing}
    passing = dict.fromkeys(name_of(each) for each in reports if each["outcome"] == "passed")
    guards = tuple(name for name in passing if name not in unsound | specifying)
    examples = sorted(
        (_example(name, snapshot) for name in sorted(specifying)), key=lambda each: len(each.text)
    )
    task = replace(
        world.task, examples=(*world.task.examples, *examples), guards=(Pytest(guards),) if guards else ()
    )
    notes = (
        [] if whole.passed else [f"Not checked: the project's tests, which don't finish ({whole.detail})."]
    )
    if left_out := sorted(unsound - specifying):
        notes.append(
            f"Not checked, since they failed before the change: {_listed(left_out)}."
            " --tests makes a file the specification."
        )
    seconds = max(SHORTEST_TEST_RUN, SLOWDOWN_ALLOWED * whole.cpu_seconds)
    return replace(world, task=task, test_seconds=seconds), notes


def _placeholder(world: World) -> str:
    name = world.task.name
    return f"def {name}(*arguments, **keywords):\n    raise NotImplementedError\n"


def _with_usable_examples(world: World, before: Job, snapshot: Snapshot) -> World:
    task = world.task
    job = replace(job_for(task, ""), program=before.program, place=world.place)
    loaded, *results = world.sandbox.run(replace(job, checks=(Asserts("pass"), *job.checks)))
    if not loaded.passed:
        withheld = [str(path) for path in snapshot.withheld if path.suffix == ".py" or path.name == ".env"]
        raise InputError(
            f"{world.target.path} can't be imported in the sandbox: {loaded.detail}."
            " Fix that, or name an interpreter that has its packages with --python."
            + (f" Secrets are left out of the copy: {_listed(withheld)}." if withheld else "")
        )
    unusable = {
        example: result
        for example, result in zip(task.examples, results, strict=True)
        if result.outcome is Outcome.ERROR
    }
    for example, result in unusable.items():
        if example.origin != "requirement":
            raise InputError(
                f"The example {example.text!r} fails whatever the code: {result.got}."
                " Use the file's own names, with no import of the project."
            )
    return replace(
        world, task=replace(task, examples=tuple(each for each in task.examples if each not in unusable))
    )


def _related(world: World, snapshot: Snapshot) -> list[str]:
    """Test files that name the target, its module, or a module that imports it."""

    def naming(*names: str) -> re.Pattern[str]:
        return re.compile(rf"\b(?:{'|'.join(map(re.escape, names))})\b")

    stem = world.place.module.rpartition(".")[2]
    imports_it = re.compile(rf"(?m)^\s*(?:from|import)\s.*\b{re.escape(stem)}\b")
    users = [
        path.parent.name if path.stem == "__init__" else path.stem
        for path, text in snapshot.sources.items()
        if not is_test_file(path) and imports_it.search(text)
    ]
    wanted = naming(stem, world.task.owner or world.task.name, *filter(None, users))
    return [
        path.as_posix()
        for path, text in snapshot.sources.items()
        if is_test_file(path)
        and path.as_posix() != world.place.path
        and re.search(r"\bdef test", text)
        and wanted.search(text)
    ]


def _refuse_failures(failures: Sequence[Report], spec: str, allow_failing: bool) -> None:
    for failure in failures:
        if failure["case"] == spec:
            raise InputError(f"pytest can't read {spec}: {failure['message']}. Fix that first.")
    if failures and not allow_failing:
        raise InputError(
            f"The project's tests already fail in the sandbox: {_listed([each['case'] for each in failures])}"
            f" ({failures[0]['message']}). Fix them, or pass --allow-failing to leave them out."
        )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _example(name: str, snapshot: Snapshot) -> Example:
    file, *classes, function = name.split("::")
    text = snapshot.sources.get(Path(file), "")
    node = find_definition(parse(text) or ast.Module([], []), function, "".join(classes[-1:]))
    return Example(shifted_out(text, node) if node else name, Pytest((name,)), "tests")
