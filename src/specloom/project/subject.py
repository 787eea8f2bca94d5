"""The definition that is being written, in its file, in its project."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from specloom.core.cached import cached_property
from specloom.core.finding import Omission
from specloom.core.task import Task
from specloom.project.footprint import Footprint, parsed
from specloom.project.layout import top_of
from specloom.project.metadata import name_for_pytest
from specloom.project.pytest_runner import PytestPlan
from specloom.project.target import Target
from specloom.python.definitions import find_definition
from specloom.python.syntax import Definition, first_line, is_stub, unix_newlines
from specloom.spec.targets import stubs_in


@dataclass(frozen=True)
class Subject(Footprint):
    task: Task
    target: Target
    # The name that imports the file. Empty where none does.
    module: str
    # The import for each of the project's functions that the model was offered.
    importable: Mapping[str, str]
    # False where a program is the whole file, as it stands.
    is_spliced: bool

    @cached_property
    def path(self) -> Path:
        return self.target.path.resolve()

    @property
    def name(self) -> str:
        return self.task.qualified_name

    @property
    def definitions(self) -> list[tuple[str, str]]:
        return [(self.task.owner, self.task.name)]

    @property
    def paths(self) -> list[Path]:
        return [self.path]

    @property
    def is_new(self) -> bool:
        return not (self.is_spliced and self.target.original)

    @cached_property
    def test_name(self) -> str:
        """With a place for a number."""
        return name_for_pytest(
            top_of(self.root), "python_functions", f"{self.task.name.lower().strip('_')}_{{}}"
        )

    def file_with(self, code: str) -> bytes:
        return self.target.holding(code, self.task, self.importable) if self.is_spliced else code.encode()

    def omissions_from(self, code: str) -> tuple[Omission, ...]:
        return self.target.omissions(code, self.task, self.importable) if self.is_spliced else ()

    def text_of(self, data: bytes) -> str:
        return unix_newlines(data.decode(self.target.encoding))

    @cached_property
    def old(self) -> Definition | None:
        return find_definition(parsed(self.target.text), self.task.name, self.task.owner)

    @property
    def is_unwritten(self) -> bool:
        return not self.old or is_stub(self.old)

    @property
    def has_doctest(self) -> bool:
        return bool(
            self.old and self.module and self.is_unwritten and ">>>" in (ast.get_docstring(self.old) or "")
        )

    @cached_property
    def before(self) -> dict[Path, bytes]:
        """The file as it is, with a stub for a definition that it lacks, so that tests can import that."""
        name = self.task.name
        if self.old or not self.is_spliced:
            return {}
        header = f"class {name}" if name[0].isupper() else f"def {name}(*arguments, **keywords)"
        body = "pass" if name[0].isupper() else "raise NotImplementedError"
        return {self.path: self.file_with(f"{header}:\n    {body}\n")}

    def plan_for(self, files: Mapping[Path, bytes]) -> PytestPlan:
        """Watches the target, and the stubs that are left beside it."""
        module = parsed(self.text_of(files.get(self.path, self.target.original)))
        # A stub that came with the new code is part of it, and excuses no test.
        waiting = stubs_in(parsed(self.target.text))
        others = [each for each in stubs_in(module) if each in waiting and self.name not in each]
        found = {
            ".".join(filter(None, [owner, name])): find_definition(module, name, owner)
            for owner, name in (*others, (self.task.owner, self.task.name))
        }
        # Another class's empty method is a hook, not work that is left to do.
        lines = {
            name: (first_line(node), node.end_lineno or 0)
            for name, node in found.items()
            if node
            and (name.rpartition(".")[0] in ("", self.task.owner) or isinstance(node.body[-1], ast.Raise))
        }
        return PytestPlan(
            file=self.relative(self.path),
            definitions=lines,
            target=self.name,
            package=self.module.partition(".")[0],
        )
