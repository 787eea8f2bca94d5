"""The file that code goes into, as it was when the work began."""

import difflib
import io
import os
import tokenize
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from specloom.core.errors import InputError
from specloom.core.task import Task
from specloom.files import read_bytes
from specloom.source.splice import applied, changes_for
from specloom.source.syntax import parse_or_error, unix_newlines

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
            raise InputError(f"{path} doesn't parse: {fault.msg} (line {fault.lineno}). Fix that first.")
        return target

    @property
    def text(self) -> str:
        return unix_newlines(self.original.decode(self.encoding))

    def holding(self, code: str, task: Task, importable: Mapping[str, str]) -> bytes:
        return applied(
            self.original, changes_for(self.text, code, task.name, task.owner, importable), self.encoding
        )

    def diff(self, changed: bytes) -> str:
        old, new = (
            unix_newlines(data.decode(self.encoding)).removesuffix("\n").split("\n") if data else []
            for data in (self.original, changed)
        )
        return "".join(
            f"{line}\n"
            for line in difflib.unified_diff(old, new, str(self.path), str(self.path), lineterm="")
        )
