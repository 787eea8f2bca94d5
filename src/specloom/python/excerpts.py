"""Chosen lines of a project's files, shown as the files have them, with `...` for each gap."""

import ast
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from specloom.python.codebase import Codebase
from specloom.python.definitions import bound_by, is_for_type_checkers, run_on_import
from specloom.python.indents import leading
from specloom.python.line_changes import lines_of
from specloom.python.members import Member, members_of
from specloom.python.scopes import Module
from specloom.python.syntax import Definition, Function, first_line, last_line, mentioned
from specloom.python.tidy import Import

# Of a constant or a field. More is a table, of which the start shows the shape.
MOST_LINES_OF_A_VALUE = 6
CONSTRUCTORS = ("__init__", "__post_init__", "__attrs_post_init__")
# Above and below the line that matters, in a definition that is too long to show.
LINES_AROUND = 12
# Rows of data are alike, so a few show their shape.
DATA_SUFFIXES, ROWS_SHOWN = (".csv", ".tsv", ".jsonl", ".ndjson", ".log"), 6


def is_data(path: str) -> bool:
    return path.lower().endswith(DATA_SUFFIXES)


def language_of(path: str) -> str:
    """Give the label for a file's fenced block. It decides what is masked as a secret there."""
    suffix = PurePosixPath(path).suffix.removeprefix(".").lower()
    if suffix in ("py", "pyi"):
        return "python"
    return suffix if suffix.isalnum() else "text"


@dataclass
class Excerpts:
    codebase: Codebase
    # In characters. It shrinks as lines are added.
    room: int
    lines: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    # Decoding a long file again for each of its definitions would be slow.
    _modules: dict[str, Module] = field(default_factory=dict)

    def _module(self, path: str) -> Module:
        if path not in self._modules:
            self._modules[path] = self.codebase.module(path)
        return self._modules[path]

    @contextmanager
    def within(self, share: float) -> Iterator[None]:
        """Let all that is added in the block take no more than `share` of the room that is left."""
        kept = self.room - int(self.room * share)
        self.room -= kept
        try:
            yield
        finally:
            self.room += kept

    def add(self, path: str, numbers: Iterable[int], share: float = 1.0) -> bool:
        """All of them or none. They may take `share` of the room that is left."""
        text = self._module(path).lines
        new = {each for each in numbers if 0 < each <= len(text)} - self.lines.get(path, set())
        size = sum(len(text[each - 1]) + 1 for each in new) + (len(path) + 16) * (path not in self.lines)
        if size > self.room * share:
            return False
        self.room -= size
        self.lines[path] |= new
        return True

    def add_file(self, path: str, share: float = 1.0) -> bool:
        """Add the whole file, or the first rows of one that holds data."""
        numbers = range(1, len(lines_of(self.codebase.text(path))) + 1)
        return self.add(path, numbers[:ROWS_SHOWN] if is_data(path) else numbers, share)

    def add_start(self, path: str, share: float) -> None:
        """As many of the file's first lines as fit."""
        sizes = itertools.accumulate(len(line) + 1 for line in lines_of(self.codebase.text(path)))
        self.add(path, range(1, 1 + sum(size < self.room * share for size in sizes)))

    def add_whole(self, member: Member, share: float = 1.0) -> bool:
        return self.add(member.path, {*member.lines, *_headers_above(member)}, share)

    def add_own_lines(self, member: Member, share: float = 1.0) -> bool:
        """Add a member's own lines, with the comments that lead up to it."""
        start = self._module(member.path).start_with_comments(member.node) + 1
        return self.add(member.path, {*range(start, member.own_lines.stop), *_headers_above(member)}, share)

    def add_around(self, member: Member, line: int, reach: int) -> bool:
        """For a definition that is too long to show."""
        near = {each for each in member.lines if abs(each - line) <= reach}
        return self.add(member.path, {*near, *_header(member.node), *_headers_above(member)})

    def add_outline(
        self, member: Member, share: float = 1.0, used: set[str] | None = None, only_used: bool = False
    ) -> bool:
        """Its fields and signatures. If they are too many, then only the methods that are `used`."""
        attempts = [_outline(member.node, each) for each in (None, used or set())[only_used:]]
        return any(self.add(member.path, {*each, *_headers_above(member)}, share) for each in attempts)

    def add_outlines(self, path: str, share: float) -> None:
        """Outline each definition of a file. Each may take `share` of the room."""
        for member in members_of(self.codebase, path):
            self.add_outline(member, share)

    def add_all_imports(self, path: str, share: float) -> None:
        """Add a module's imports, with the `try` or `if` around any, and its `__all__`."""
        numbers: list[int] = []
        for node in self._module(path).tree.body:
            if isinstance(node, Definition):
                continue
            has_import = any(isinstance(statement, Import) for statement in run_on_import([node]))
            if has_import or is_for_type_checkers(node) or "__all__" in bound_by(node):
                numbers += _span(node)
        self.add(path, numbers, share)

    def add_imports(self, member: Member) -> bool:
        """Those that it uses."""
        names, body = mentioned(member.node), self.codebase.module(member.path).tree.body
        needed = [node for node in body if isinstance(node, Import) and bound_by(node) & names]
        return self.add(member.path, [each for node in needed for each in _span(node)])

    def texts(self) -> dict[str, str]:
        return {path: self._text(path) for path in self.lines}

    def _text(self, path: str) -> str:
        shown, gap = [], list[str]()
        for number, line in enumerate([*lines_of(self.codebase.text(path)), None], 1):
            if line is not None and number not in self.lines[path]:
                gap.append(line)
                continue
            hidden = next(filter(str.strip, gap), "")
            shown += [f"{leading(hidden)}...", *[""] * (not gap[-1].strip())] if hidden else gap[:2]
            shown += [] if line is None else [line]
            gap = []
        return "\n".join(shown).strip("\n")


def _span(node: ast.stmt) -> range:
    return range(first_line(node), last_line(node) + 1)


def _header(node: ast.stmt) -> range:
    if not isinstance(node, Definition):
        return _span(node)[:MOST_LINES_OF_A_VALUE]
    return range(first_line(node), max(node.lineno + 1, first_line(node.body[0])))


def _headers_above(member: Member) -> list[int]:
    return [line for owner in member.owners for line in _header(owner)]


def _outline(node: ast.stmt, used: set[str] | None) -> set[int]:
    lines = set(_header(node))
    if not isinstance(node, Definition):
        return lines
    if ast.get_docstring(node) and len(_span(node.body[0])) == 1:
        lines.add(node.body[0].lineno)
    for each in node.body if isinstance(node, ast.ClassDef) else ():
        if isinstance(each, Function) and each.name in CONSTRUCTORS:
            lines |= {*_header(each), *_setting_attributes(each)}
        elif isinstance(each, Definition):
            lines |= _outline(each, used) if used is None or each.name in used else set()
        elif isinstance(each, ast.Assign | ast.AnnAssign):
            lines |= {*_header(each)}
    return lines


def _setting_attributes(constructor: Function) -> list[int]:
    """The lines that first set each."""
    first: dict[str, ast.stmt] = {}
    for node in ast.walk(constructor):
        match node:
            case (
                ast.Assign(targets=[ast.Attribute(value=ast.Name(id="self"), attr=name)])
                | ast.AnnAssign(target=ast.Attribute(value=ast.Name(id="self"), attr=name))
            ):
                first.setdefault(name, node)
    return [line for node in first.values() for line in _header(node)]
