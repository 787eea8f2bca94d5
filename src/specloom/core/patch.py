"""A change to a project, as the new text of each file that it changes or creates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

# Where code goes that belongs to no project.
LONE_FILE = "solution.py"


@dataclass(frozen=True)
class Patch:
    """Paths are relative to the project. Text keeps its line ends, and escapes any byte that isn't UTF-8."""

    files: tuple[tuple[str, str], ...] = ()

    @classmethod
    def alone(cls, code: str) -> Self:
        return cls(((LONE_FILE, code),))

    @classmethod
    def from_bytes(cls, files: Mapping[str, bytes]) -> Self:
        return cls(tuple((path, data.decode(errors="surrogateescape")) for path, data in files.items()))

    def to_bytes(self) -> dict[str, bytes]:
        return {path: text.encode(errors="surrogateescape") for path, text in self.files}

    def __bool__(self) -> bool:
        return bool(self.files)
