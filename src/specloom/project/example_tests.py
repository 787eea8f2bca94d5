"""The examples as a test file of the project: where it goes, and where it imports each name from."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from specloom.core.checks import Check, Doctest, Statements
from specloom.core.task import Task
from specloom.project.layout import importable_name, top_of
from specloom.project.metadata import name_for_pytest
from specloom.project.patched_project import PatchedProject
from specloom.project.placing_tests import loadings_for, usual_tests_for
from specloom.project.testfile import Checked, pytest_file
from specloom.python.codebase import Codebase
from specloom.python.syntax import module_of, names_in, undefined_names

Runnable = Statements | Doctest


@dataclass(frozen=True)
class ExampleTests:
    patched: PatchedProject
    # It says which names the examples take from the code.
    task: Task
    # The file of the code that they are mainly about, and what their own is called if that name is free.
    code_file: Path
    path: Path
    # The module of each name that isn't that file's.
    elsewhere: Mapping[str, str] = field(default_factory=dict)

    @property
    def test_name(self) -> str:
        """The name of a test, with a place for its number."""
        label = self.task.name.lower().strip("_") or "example"
        return name_for_pytest(top_of(self.patched.project.root), "python_functions", f"{label}_{{}}")

    def texts(self, checked: Sequence[Checked], joined: bool) -> list[str]:
        """The file, for each way of importing the code. The plainest is first, and the last always works."""
        project = self.patched.project
        defined = {
            *self.elsewhere,
            *names_in(self.patched.codebase.text(project.relative(self.code_file)))[0],
        }
        texts = []
        for loading in loadings_for(project, self.code_file, self.path):
            loading = replace(loading, elsewhere=self.elsewhere, defined=frozenset(defined))
            texts.append(pytest_file(self.task, checked, loading, self.test_name, joined))
        return texts


def runnable_among(checks: Sequence[Check]) -> list[Runnable]:
    """The checks that a test file can hold."""
    return [check for check in checks if isinstance(check, Runnable)]


def with_likely_tolerance(check: Runnable) -> Checked:
    """For an example that hasn't been run yet: give it a tolerance if it has to do with floats."""
    nodes = list(ast.walk(module_of(check.source)))
    has_float = any(isinstance(getattr(node, "value", None), float) for node in nodes)
    return Checked(check, has_float or any(isinstance(node, ast.Div) for node in nodes))


def place_example_tests(
    patched: PatchedProject, checks: Sequence[Runnable], tests_path: Path | None, tests_dir: Path | None
) -> ExampleTests:
    """Decide where the examples' test file goes. One definition's goes to `tests_path`, or else beside it."""
    subject, project, codebase = patched.subject, patched.project, patched.codebase
    if subject:
        path = tests_path or subject.path.with_name(f"test_{subject.path.name}")
        return ExampleTests(patched, subject.task, subject.path, path.resolve())

    near = [path for path in (*codebase.changed, *project.named_files) if path.endswith(".py")]
    near = near or codebase.sources[:1] or ["code.py"]
    homes = {}
    for check in checks:
        undefined = undefined_names(check.source)
        for word in re.findall(r"\w+", check.source):
            if word in undefined and word not in homes:
                homes[word] = _home_of(word, codebase, near)
    homes = {name: home for name, home in homes.items() if home}
    name = min(homes, key=lambda name: homes[name] not in near, default="")
    home = homes.get(name, near[0])

    file = project.root / home
    stem = file.parent.name if file.stem == "__init__" else file.stem
    label = "_".join(dict.fromkeys(filter(None, [stem.strip("_"), name.strip("_").lower()])))
    path = usual_tests_for(file, label, tests_dir, project.root).resolve()
    elsewhere = {
        other: importable_name(project.root / where) for other, where in homes.items() if where != home
    }
    return ExampleTests(patched, Task("", "change", name, known=tuple(homes)), file, path, elsewhere)


def _home_of(name: str, codebase: Codebase, near: Sequence[str]) -> str:
    """Find the file that defines a name: one of those `near` the change, or else the project's only one."""
    header = re.compile(rf"(?m)^(?:(?:async )?def |class ){name}\b|^{name} *[:=]".encode())
    for path in near:
        if header.search(codebase.data(path)):
            return path
    homes = [path for path in codebase.sources if header.search(codebase.data(path))]
    return homes[0] if len(homes) == 1 else ""
