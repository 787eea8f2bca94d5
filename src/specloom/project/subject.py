"""The one definition that is being written or checked, in its file."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from specloom.core.cached import cached_property
from specloom.core.finding import Omission
from specloom.core.task import Task
from specloom.project.layout import importable_name
from specloom.project.project_copy import parsed
from specloom.project.target import Target
from specloom.python.definitions import find_definition
from specloom.python.syntax import Definition, is_stub, unix_newlines
from specloom.spec.targets import stubs_in


@dataclass(frozen=True)
class Subject:
    task: Task
    target: Target
    # False where a program is the whole file, as it stands.
    is_spliced: bool
    # The import for each of the project's functions that the model was offered.
    importable: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def path(self) -> Path:
        return self.target.path.resolve()

    @cached_property
    def module(self) -> str:
        """The name that imports the file. Empty where none does."""
        return importable_name(self.path)

    @cached_property
    def old(self) -> Definition | None:
        return self.definition_in(self.target.text)

    @property
    def is_unwritten(self) -> bool:
        return not self.old or is_stub(self.old)

    @property
    def is_stub_with_doctest(self) -> bool:
        docstring = ast.get_docstring(self.old) if self.old else ""
        return bool(self.module and self.is_unwritten and ">>>" in (docstring or ""))

    @cached_property
    def stand_in(self) -> dict[Path, bytes]:
        """The file with a stub for the definition if it lacks one, so that the old tests can import that."""
        name = self.task.name
        if self.old or not self.is_spliced:
            return {}
        if name[0].isupper():
            return {self.path: self.file_with(f"class {name}:\n    pass\n")}
        stub = f"def {name}(*arguments, **keywords):\n    raise NotImplementedError\n"
        return {self.path: self.file_with(stub)}

    def file_with(self, code: str) -> bytes:
        return self.target.holding(code, self.task, self.importable) if self.is_spliced else code.encode()

    def omissions_from(self, code: str) -> tuple[Omission, ...]:
        return self.target.omissions(code, self.task, self.importable) if self.is_spliced else ()

    def text_of(self, data: bytes) -> str:
        return unix_newlines(data.decode(self.target.encoding))

    def definition_in(self, text: str) -> Definition | None:
        return find_definition(parsed(text), self.task.name, self.task.owner)

    def waiting_stubs(self, text: str) -> dict[str, Definition]:
        """The other stubs that are still to be written in this version of the file, by their names."""
        module, task = parsed(text), self.task
        # A stub that came with the new code is part of it, and excuses no test.
        old_stubs = stubs_in(parsed(self.target.text))
        waiting = {}
        for owner, name in stubs_in(module):
            node = find_definition(module, name, owner)
            is_own = (owner, name) == (task.owner, task.name) or task.qualified_name in (owner, name)
            if not node or is_own or (owner, name) not in old_stubs:
                continue
            # Another class's empty method is a hook, not work that is left to do.
            if owner in ("", task.owner) or isinstance(node.body[-1], ast.Raise):
                waiting[f"{owner}.{name}" if owner else name] = node
        return waiting
