"""`solve`, `fix`, `edit`, `undo`, `check` and `review` as Python functions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from specloom.core.advice import in_keywords
from specloom.core.errors import InputError
from specloom.core.options import named_settings
from specloom.core.ports import Model
from specloom.core.review import Review
from specloom.core.solution import CheckReport, Solution, Undone
from specloom.pipeline.callbacks import Callbacks
from specloom.pipeline.reading.definition import read_requirement
from specloom.pipeline.request import UserRequest
from specloom.pipeline.review.request import SECONDS, ReviewRequest
from specloom.pipeline.review.run import run_review
from specloom.pipeline.run import run_request
from specloom.pipeline.undo import undo_change
from specloom.strategies.shared.asking import Stage
from specloom.system.settings import load_settings

Paths = str | Path | Sequence[str | Path]


@in_keywords
def solve(
    requirement: str | Path,
    examples: Sequence[str] = (),
    *,
    tests: str | Path | None = None,
    output: str | Path | None = None,
    into: str | Path | None = None,
    name: str = "",
    force: bool = False,
    allow_failing: bool = False,
    model: str | Model | None = None,
    strategy: str | Sequence[Stage] | None = None,
    read: Paths = (),
    dry_run: bool = False,
    properties: Sequence[str] = (),
    like: str = "",
    **settings: Any,
) -> Solution:
    """Turn a requirement (text, or the `Path` of a file) into code that passes the examples.

    Other keywords are the command's settings, such as `max_calls=3`. Raises `SpecloomError`.
    """
    output_file = Path(output) if output else None
    if isinstance(requirement, Path):
        requirement = read_requirement(requirement, output_file)
    given = [examples] if isinstance(examples, str) else examples
    if not all(isinstance(example, str) for example in given):
        raise InputError('Give each example as text, such as "f(1) == 2".')
    request = UserRequest(
        "solve",
        requirement,
        examples=given,
        tests=[str(tests)] if tests else [],
        properties=_as_texts(properties, "properties"),
        like=str(like or ""),
        into=Path(into) if into else None,
        name=name,
        output=output_file,
        read=_as_paths(read, "read"),
        dry_run=dry_run,
        allow_failing=allow_failing,
    )
    return _run(request, force, settings, model, strategy)


@in_keywords
def fix(
    tests: Paths = (),
    *,
    read: Paths = (),
    dry_run: bool = False,
    force: bool = False,
    allow_failing: bool = False,
    model: str | Model | None = None,
    strategy: str | Sequence[Stage] | None = None,
    **settings: Any,
) -> Solution:
    """Make failing tests pass: those of these files, folders or node ids, or else of the current project.

    Other keywords are the command's settings, such as `max_calls=3`. Raises `SpecloomError`.
    """
    request = UserRequest(
        "fix",
        tests=_as_texts(tests, "tests"),
        read=_as_paths(read, "read"),
        dry_run=dry_run,
        allow_failing=allow_failing,
    )
    return _run(request, force, settings, model, strategy)


@in_keywords
def edit(
    request: str,
    files: Paths = (),
    examples: Sequence[str] = (),
    *,
    tests: Paths = (),
    read: Paths = (),
    dry_run: bool = False,
    force: bool = False,
    allow_failing: bool = False,
    properties: Sequence[str] = (),
    same_behaviour: bool = False,
    faster: bool = False,
    accept_tests: bool = False,
    continue_: bool = False,
    model: str | Model | None = None,
    strategy: str | Sequence[Stage] | None = None,
    **settings: Any,
) -> Solution:
    """Make a change to these files, or else to any source files of the current project.

    With `continue_`, it is the next turn of the project's conversation, and the model sees the earlier ones.
    Other keywords are the command's settings, such as `max_calls=3`. Raises `SpecloomError`.
    """
    asked = UserRequest(
        "edit",
        request,
        files=_as_paths(files, "files"),
        examples=_as_texts(examples, "examples"),
        tests=_as_texts(tests, "tests"),
        properties=_as_texts(properties, "properties"),
        same_behaviour=same_behaviour,
        faster=faster,
        accept_tests=accept_tests,
        continues=continue_,
        read=_as_paths(read, "read"),
        dry_run=dry_run,
        allow_failing=allow_failing,
    )
    return _run(asked, force, settings, model, strategy)


@in_keywords
def undo(run: str | Path = "") -> Undone:
    """Take back the change that this run wrote, or else the last one written to the current project.

    Raises `SpecloomError`, and changes nothing, if that would lose later work.
    """
    return undo_change(str(run or ""))


@in_keywords
def check(
    target: str,
    examples: Sequence[str] = (),
    *,
    properties: Sequence[str] = (),
    like: str = "",
    output: str | Path | None = None,
    force: bool = False,
    **settings: Any,
) -> CheckReport:
    """Look for an input on which `target`, given as `FILE::NAME`, is wrong. No model is called.

    Other keywords are the command's settings, such as `python=...`. Raises `SpecloomError`.
    """
    request = UserRequest(
        "check",
        target=str(target),
        examples=_as_texts(examples, "examples"),
        properties=_as_texts(properties, "properties"),
        like=str(like or ""),
        output=Path(output) if output else None,
    )
    return CheckReport.from_solution(_run(request, force, settings))


@in_keywords
def review(
    ref: str = "",
    files: Paths = (),
    *,
    same_behaviour: bool = False,
    max_seconds: float = SECONDS,
    model: str | Model | None = None,
    **settings: Any,
) -> Review:
    """Find what the working tree does differently from `ref`, which is HEAD by default.

    With `files`, only those are reported on. A model is used only if `model` is given.
    Other keywords are the command's settings, such as `python=...`. Raises `SpecloomError`.
    """
    request = ReviewRequest(
        str(ref or ""), _as_paths(files, "files"), same_behaviour=same_behaviour, seconds=max_seconds
    )
    return run_review(request, load_settings({**settings, **named_settings(model, None)}), Callbacks(), model)


def _run(
    request: UserRequest,
    force: bool,
    settings: dict[str, Any],
    model: str | Model | None = None,
    strategy: str | Sequence[Stage] | None = None,
) -> Solution:
    loaded = load_settings({**settings, **named_settings(model, strategy)})
    return run_request(request, loaded, Callbacks(agrees=lambda question, diff: force), model, strategy)


def _as_texts(given: Paths, keyword: str) -> list[str]:
    """Read an argument that may be one text or path, or several."""
    items = [given] if isinstance(given, str | Path) else given
    if not isinstance(items, Sequence) or not all(isinstance(item, str | Path) for item in items):
        raise InputError(f"Give each of `{keyword}` as text, or as a path.")
    return [str(item) for item in items]


def _as_paths(given: Paths, keyword: str) -> list[Path]:
    return [Path(text) for text in _as_texts(given, keyword)]
