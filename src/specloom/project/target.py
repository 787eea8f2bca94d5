"""The file that code goes into, as it was when the work began."""

import difflib
import io
import os
import tokenize
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from specloom.core.cached import cached_property
from specloom.core.errors import InputError
from specloom.core.finding import Omission
from specloom.core.task import Task
from specloom.edits.importing import add_imports
from specloom.edits.one_definition import hidden_names, put_definition
from specloom.project.layout import import_root, root_of
from specloom.python.line_changes import applied, changes_between, lines_of
from specloom.python.scopes import Module
from specloom.python.syntax import parse_or_error, unix_newlines
from specloom.system.files import read_bytes

MAX_SOURCE_BYTES = 5_000_000


@dataclass(frozen=True)
class Target:
    path: Path
    original: bytes = b""
    encoding: str = "utf-8"

    @classmethod
    def read(cls, path: Path) -> "Target":
        if path.suffix != ".py":
            raise InputError(f"{path} is not a Python file. Name one that ends in .py.")
        original = read_bytes(path, MAX_SOURCE_BYTES) if os.path.exists(path) else b""
        try:
            target = cls(path, original, tokenize.detect_encoding(io.BytesIO(original).readline)[0])
            fault = parse_or_error(target.text)
        except (SyntaxError, UnicodeDecodeError) as error:
            raise InputError(
                f"Can't decode {path}: {error}. Save it as UTF-8, or declare its encoding."
            ) from error
        if isinstance(fault, SyntaxError):
            line = f" (line {fault.lineno})" if fault.lineno else ""
            raise InputError(f"{path} doesn't parse: {fault.msg}{line}. Fix that first.")
        return target

    @property
    def text(self) -> str:
        return unix_newlines(self.original.decode(self.encoding))

    def holding(self, code: str, task: Task, importable: Mapping[str, str]) -> bytes:
        """The file with `code` in it. Raises `UnicodeEncodeError` where its encoding can't hold that."""
        merged = put_definition(self._module, code, task, importable)
        data, old = self.original, self.text
        # In two steps, so that the lines between the imports and the definition needn't be compared.
        for new in (merged.text, add_imports(merged.text, merged.imports, self._first_party)):
            data, old = applied(data, changes_between(lines_of(old), lines_of(new)), self.encoding), new
        return data

    def omissions(self, code: str, task: Task, importable: Mapping[str, str]) -> tuple[Omission, ...]:
        """What `holding` leaves out of `code`, and the file's names that it would hide."""
        merged = put_definition(self._module, code, task, importable)
        text = add_imports(merged.text, merged.imports, self._first_party)
        return (*merged.omissions, *hidden_names(self._module, text))

    @cached_property
    def _module(self) -> Module:
        path = self.path.resolve()
        return Module(self.text, ".".join(path.relative_to(import_root(path)).with_suffix("").parts))

    @cached_property
    def _first_party(self) -> set[str]:
        """As ruff finds them: in the project's root and its `src`, and the file's own package."""
        root = root_of(self.path.resolve())
        entries = [entry for folder in (root, root / "src") for entry in folder.glob("*")]
        names = {entry.stem for entry in entries if entry.suffix == ".py" or entry.is_dir()}
        return names | {self._module.name.partition(".")[0]}

    def diff(self, changed: bytes) -> str:
        old, new = (
            unix_newlines(data.decode(self.encoding)).removesuffix("\n").split("\n") if data else []
            for data in (self.original, changed)
        )
        return "".join(
            f"{line}\n"
            for line in difflib.unified_diff(old, new, str(self.path), str(self.path), lineterm="")
        )
