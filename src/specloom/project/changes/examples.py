"""Examples of a change as a test file, which imports each name from the file that defines it."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specloom.core.checks import Doctest, Statements
from specloom.core.task import Task
from specloom.project.changes.change import Change
from specloom.project.layout import importable_name, top_of
from specloom.project.metadata import name_for_pytest
from specloom.project.placing_tests import loadings_for, usual_tests_for
from specloom.project.testfile import Checked, pytest_file
from specloom.python.codebase import Codebase
from specloom.python.syntax import module_of, undefined_names


@dataclass(frozen=True)
class ExampleTests:
    path: Path
    # With a place for each test's number.
    test_name: str
    # For each way of importing the code, the plainest first.
    texts: Sequence[str]


def example_tests(
    change: Change,
    checks: Sequence[Statements | Doctest],
    named: Sequence[str],
    tests_dir: Path | None,
    is_off_path: bool,
    joined: bool,
) -> ExampleTests:
    codebase, root = change.codebase, change.root
    near = (
        [path for path in (*codebase.changed, *named) if path.endswith(".py")]
        or codebase.sources[:1]
        or ["code.py"]
    )
    used = [
        name
        for each in checks
        for name in re.findall(r"\w+", each.source)
        if name in undefined_names(each.source)
    ]
    homes = {name: home for name in dict.fromkeys(used) if (home := _home_of(name, codebase, near))}
    name, home = next(
        (each for each in homes.items() if each[1] in near), next(iter(homes.items()), ("", near[0]))
    )
    file = root / home
    stem = file.parent.name if file.stem == "__init__" else file.stem
    label = "_".join(dict.fromkeys(filter(None, [stem.strip("_"), name.strip("_").lower()])))
    path = usual_tests_for(file, label, tests_dir, root).resolve()
    test_name = name_for_pytest(
        top_of(root), "python_functions", f"{name.lower().strip('_') or 'example'}_{{}}"
    )
    elsewhere = {each: importable_name(root / where) for each, where in homes.items() if where != home}
    task, checked = (
        Task("", "change", name, known=tuple(homes)),
        [Checked(each, _has_float(each)) for each in checks],
    )
    texts = [
        pytest_file(task, checked, replace(loading, elsewhere=elsewhere), test_name, joined)
        for loading in loadings_for(change, file, path, is_off_path)
    ]
    return ExampleTests(path, test_name, texts)


def _home_of(name: str, codebase: Codebase, near: Sequence[str]) -> str:
    """Of a name that the changed files lack, only a definition that is the project's only one."""
    header = re.compile(rf"(?m)^(?:(?:async )?def |class ){name}\b|^{name} *[:=]".encode())
    for paths in (near, codebase.sources):
        homes = [path for path in paths if header.search(codebase.data(path))]
        if homes and (paths is near or len(homes) == 1):
            return homes[0]
    return ""


def _has_float(check: Statements | Doctest) -> bool:
    return any(isinstance(getattr(node, "value", None), float) for node in ast.walk(module_of(check.source)))
