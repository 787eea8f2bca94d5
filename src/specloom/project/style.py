"""The project's own formatter and linter, run on the new lines alone."""

import difflib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from specloom.core.cached import cached_property
from specloom.core.checks import Job, Place, Tool
from specloom.project.interpreters.sandbox_pools import ruff_program
from specloom.project.metadata import read_settings, values_at
from specloom.python.syntax import parse
from specloom.sandbox.pool import SandboxPool

TOOL_SECONDS = 30.0
MOST_RANGES = 8


@dataclass(frozen=True)
class Style:
    sandbox: SandboxPool
    place: Place
    # From the file's own folder up to the top of the project.
    folders: Sequence[Path]
    # Tools that the project has settings for, and that turned out not to be installed.
    missing: set[str] = field(default_factory=set)

    @classmethod
    def for_file(cls, sandbox: SandboxPool, place: Place, path: Path, top: Path) -> "Style":
        return cls(sandbox, place, [folder for folder in path.parents if folder.is_relative_to(top)])

    @cached_property
    def _tools(self) -> set[str]:
        found = set()
        for folder in self.folders:
            tables = read_settings(folder / "pyproject.toml")
            found |= {name for name in ("ruff", "black") if list(values_at(tables, "tool", name))}
            found |= {"ruff" for name in ("ruff.toml", ".ruff.toml") if os.path.isfile(folder / name)}
            with suppress(OSError):
                hooks = (folder / ".pre-commit-config.yaml").read_bytes()
                found |= {name for name in ("ruff", "black") if f"id: {name}".encode() in hooks}
        return found

    def changed_bytes(self, path: Path, old: bytes, new: bytes, encoding: str) -> bytes:
        if old == new or not (encoding.startswith("utf-8") and self._tools):
            return new
        return self._changed_text(path, old.decode(encoding), new.decode(encoding)).encode(encoding)

    def _changed_text(self, path: Path, old: str, new: str) -> str:
        # Old lines may have faults too. Then only the imports are put in order, or else nothing is fixed.
        for rules in ((), ("--fixable=I",)) if "ruff" in self._tools else ():
            fixed = self._ruff(path, new, "check", "--fix-only", *rules) or new
            if _lost_lines(old, fixed) <= _lost_lines(old, new):
                new = fixed
                break
        for first, last in reversed(_new_ranges(old, new)[-MOST_RANGES:]):
            formatted = self._formatted(path, new, first, last)
            new = formatted if _lost_lines(old, formatted) <= _lost_lines(old, new) else new
        return new

    def test_file(self, path: Path, text: str) -> str:
        """Rules that no tool can fix, such as a ban on `assert`, are turned off for this one file."""
        if "ruff" in self._tools:
            text = self._ruff(path, text, "check", "--fix-only") or text
        text = self._formatted(path, text, 1, text.count("\n"))
        if "ruff" in self._tools:
            with suppress(ValueError, KeyError, TypeError):
                found = json.loads(
                    self._ruff(path, text, "check", "--exit-zero", "--no-fix", "--output-format=json")
                )
                if codes := sorted({fault["code"] for fault in found}):
                    return f"# ruff: noqa: {', '.join(codes)}\n{text}"
        return text

    def _formatted(self, path: Path, text: str, first: int, last: int) -> str:
        formatted = ""
        if "black" in self._tools:
            options = ("--quiet", f"--line-ranges={first}-{last}", f"--stdin-filename={path}", "-")
            formatted = self._run("black", options, text)
        if "ruff" in self._tools and not formatted:
            formatted = self._ruff(path, text, "format", f"--range={first}-{last + 1}")
        return formatted if formatted and parse(formatted) else text

    def _ruff(self, path: Path, text: str, *arguments: str) -> str:
        file = os.path.relpath(path, self.place.folder)
        return self._run("ruff", (*arguments, "--no-cache", f"--stdin-filename={file}", "-"), text)

    def _run(self, name: str, arguments: Sequence[str], text: str) -> str:
        """Empty where the tool fails, since style is no reason to lose working code."""
        if name in self.missing:
            return ""
        tool = Tool(name, tuple(arguments), text, ruff_program(self.folders[-1]) if name == "ruff" else "")
        (result,) = self.sandbox.run_without_grants(
            Job("", (tool,), seconds=TOOL_SECONDS, place=replace(self.place, roots=()))
        )
        if result.passed and not result.got:
            self.missing.add(name)
        return result.output if result.got == "0" else ""


def _changes(old: str, new: str) -> list[tuple[str, int, int, int, int]]:
    before, after = (text.encode(errors="replace").splitlines() for text in (old, new))
    return [
        opcode
        for opcode in difflib.SequenceMatcher(None, before, after).get_opcodes()
        if opcode[0] != "equal"
    ]


def _new_ranges(old: str, new: str) -> list[tuple[int, int]]:
    return [(start + 1, end) for _, _, _, start, end in _changes(old, new) if end > start]


def _lost_lines(old: str, new: str) -> int:
    return sum(end - start for _, start, end, _, _ in _changes(old, new))
