"""Which parts of a change the checks must run, and which of them they did.

Old and new code are compared as syntax trees, so comments, docstrings and layout are no change.
"""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from specloom.core.checks import Checkpoint, Reach
from specloom.edits.renames import Renames
from specloom.python.codebase import Codebase
from specloom.python.definitions import bound_by
from specloom.python.scopes import imported_by
from specloom.python.steps import (
    Body,
    Step,
    bodies_in,
    changed_steps,
    header_of,
    shape_of_body,
    statements_in,
    steps_of,
)
from specloom.python.syntax import Definition, Function, first_line, is_stub, last_line, parse
from specloom.sandbox.inside.checkpoints import ENTRY

MODULE = "<module>"
MOST_FILES_SEARCHED = 40


@dataclass(frozen=True)
class Obligation:
    """One changed function, constant, import or class attribute, and what shows that it was run."""

    # As `FILE::Class.name`.
    label: str
    # The top of the function, or else of the module.
    entry: Checkpoint
    statements: tuple[Checkpoint, ...] = ()
    # For a value: the names that hold it, and the functions that read those. Importing it is not enough.
    names: frozenset[str] = frozenset()
    readers: tuple[Checkpoint, ...] = ()
    # The value is a lambda, which does nothing until it is called.
    is_code: bool = False


def obligations_of(codebase: Codebase) -> list[Obligation]:
    """What must be run of the changed source files. Test files are not asked about."""
    obligations: list[Obligation] = []
    for path in codebase.changed:
        if path.endswith(".py") and not codebase.is_test(path):
            obligations += _obligations_in(codebase, path)
    return obligations


def obligation_to_call(codebase: Codebase, path: str, name: str) -> list[Obligation]:
    """For a function that is checked as it stands: it must be run, and all its lines count."""
    bodies = [body for body in bodies_in(codebase.module(path).tree) if body.name == name]
    obligations: list[Obligation] = []
    for body in bodies[-1:]:
        statements = tuple(_before(path, step.node) for step in steps_of(body.node))
        obligations.append(Obligation(f"{path}::{name}", _entry(path, body.node), statements))
    return obligations


def entries_within(path: str, definition: Definition) -> list[Checkpoint]:
    """The top of a function, or of each method of a class."""
    return [_entry(path, node) for node in ast.walk(definition) if isinstance(node, Function)]


def checkpoints_of(obligations: Sequence[Obligation]) -> list[Checkpoint]:
    checkpoints: list[Checkpoint] = []
    for obligation in obligations:
        checkpoints += [obligation.entry, *obligation.statements, *obligation.readers]
    return list(dict.fromkeys(checkpoints))


def reach_of(
    obligations: Sequence[Obligation],
    passed: Collection[Checkpoint],
    names_in_checks: Callable[[], Collection[str]],
) -> Reach:
    """Say what is left, given the checkpoints that passing checks went through and the names they use."""
    missed = {obligation.entry for obligation in obligations if obligation.entry not in passed}
    unreached, untested = [], []
    for obligation in obligations:
        readers = obligation.readers
        # A reader that is itself named as unreached says all that there is to say.
        is_read = any(reader in passed or reader in missed for reader in readers)
        is_unread = (readers or obligation.is_code) and not is_read
        if obligation.entry in missed or (is_unread and obligation.names.isdisjoint(names_in_checks())):
            unreached.append(obligation.label)
        else:
            untested += [place for place in obligation.statements if place not in passed]
    lines = sorted({(place.file, place.line) for place in untested})
    return Reach(tuple(dict.fromkeys(unreached)), tuple(f"{file}:{line}" for file, line in lines))


def _obligations_in(codebase: Codebase, path: str) -> Iterator[Obligation]:
    text, old_text = codebase.text(path), codebase.unedited.text(path)
    if parse(text) is None:
        yield Obligation(f"{path}::{MODULE}", Checkpoint(path, 0, ENTRY))
        return
    lines = text.split("\n")
    old_bodies: dict[str, list[Body]] = {}
    for body in bodies_in(codebase.unedited.module(path).tree):
        old_bodies.setdefault(body.name, []).append(body)
    is_old_broken = not codebase.unedited.module(path).tree.body and parse(old_text) is None

    def is_kept(node: ast.stmt) -> bool:
        """Whether the old file had this very text. That is quick, and holds for one that didn't parse."""
        return "\n".join(["", *lines[first_line(node) - 1 : last_line(node)], ""]) in f"\n{old_text}\n"

    old_lines = old_text.split("\n")
    for body in bodies_in(codebase.module(path).tree):
        node, namesakes = body.node, old_bodies.get(body.name, [])
        if isinstance(node, Function):
            own_text = _text_of(node, lines)
            is_same = any(own_text == _text_of(old.node, old_lines) for old in namesakes)
            if not is_same and not (is_old_broken and is_kept(node)):
                yield from _function_obligation(path, body, namesakes)
        elif body.function:
            # A class's statements run with the function that makes it.
            if any(not isinstance(step.node, Function) for step in changed_steps(node, namesakes)):
                yield Obligation(f"{path}::{body.function.name}", _entry(path, body.function.node))
        else:
            for step in changed_steps(node, namesakes):
                if isinstance(step.node, Function) or (is_old_broken and is_kept(step.node)):
                    continue
                if not _follows_moved_file(codebase, path, step.node):
                    yield _value_obligation(codebase, path, body, step)


def _follows_moved_file(codebase: Codebase, path: str, node: ast.stmt) -> bool:
    """Whether a statement imports the same things as before, from a file that has another path now."""
    if not (codebase.moved_from and isinstance(node, ast.Import | ast.ImportFrom)):
        return False
    return all(Renames(codebase).imports_as_before(imported, path) for imported in imported_by(node))


def _text_of(node: ast.Module | Definition, lines: Sequence[str]) -> Sequence[str]:
    return lines if isinstance(node, ast.Module) else lines[first_line(node) - 1 : last_line(node)]


def _function_obligation(path: str, body: Body, namesakes: Sequence[Body]) -> Iterator[Obligation]:
    node = body.node
    assert isinstance(node, Function)
    if any(shape_of_body(old.node) == shape_of_body(node) for old in namesakes):
        return
    # A stub has nothing to run, unless it takes the place of code that had.
    had_code = any(isinstance(old.node, Function) and not is_stub(old.node) for old in namesakes)
    if is_stub(node) and (not had_code or len(namesakes) > 1 or _is_overload(node)):
        return
    statements = dict.fromkeys(_before(path, step.node) for step in changed_steps(node, namesakes))
    yield Obligation(f"{path}::{body.name}", _entry(path, node), tuple(statements))


def _is_overload(node: Function) -> bool:
    return any(ast.unparse(mark).rpartition(".")[2] == "overload" for mark in node.decorator_list)


def _value_obligation(codebase: Codebase, path: str, body: Body, step: Step) -> Obligation:
    name = ".".join(filter(None, [body.name, min(step.bound, default="")])) or MODULE
    is_import = isinstance(step.node, ast.Import | ast.ImportFrom)
    # An import may be for type checkers alone, and a class's statements run with the class.
    statements = () if is_import or body.name else (_before(path, step.node),)
    names, is_used_on_import = _names_holding(codebase.module(path).tree, step.bound)
    readers = []
    if names and not is_used_on_import:
        for file in [path] if is_import and names == step.bound else _files_near(codebase, path, body, names):
            readers += _readers_in(codebase, file, names)
        if isinstance(step.node, ast.ClassDef) and readers:
            readers += entries_within(path, step.node)
    is_code = (
        isinstance(getattr(step.node, "value", None), ast.Lambda) and bool(names) and not is_used_on_import
    )
    entry = Checkpoint(path, 0, ENTRY)
    return Obligation(f"{path}::{name}", entry, statements, names, tuple(readers), is_code)


def _names_holding(module: ast.Module, bound: frozenset[str]) -> tuple[frozenset[str], bool]:
    """The names with those of the constants made from them, and whether the import itself acts on any."""
    names, is_used_on_import = set(bound), False
    for body in bodies_in(module):
        if isinstance(body.node, Function) or body.function:
            continue
        for node in dict.fromkeys(node for node, _ in statements_in(body.node, "")):
            if names.isdisjoint(_names_read(*header_of(node))):
                continue
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | Function) and bound_by(node):
                names |= bound_by(node)
            else:
                is_used_on_import = True
    return frozenset(names), is_used_on_import


def _files_near(codebase: Codebase, path: str, body: Body, names: Collection[str]) -> list[str]:
    """The file itself, and the source files that mention both one of the names and where it is from."""
    file = PurePosixPath(path)
    homes = {file.stem, file.parent.name, body.name.rpartition(".")[2]} - {""}
    patterns = [
        re.compile(rf"\b(?:{'|'.join(map(re.escape, words))})\b".encode()) for words in (names, homes)
    ]
    files = [path]
    for other in codebase.sources:
        if other != path and all(pattern.search(codebase.data(other)) for pattern in patterns):
            files.append(other)
    return files[:MOST_FILES_SEARCHED]


def _readers_in(codebase: Codebase, path: str, names: frozenset[str]) -> list[Checkpoint]:
    """The functions that read one of the names, or that are made with one, as by a decorator."""
    module = codebase.module(path)
    readers = []
    for body in bodies_in(module.tree):
        node = body.node
        if not isinstance(node, Function) or is_stub(node):
            continue
        text = "\n".join(_text_of(node, module.lines))
        if any(name in text for name in names) and not names.isdisjoint(_names_read(node)):
            readers.append(_entry(path, node))
    return readers


def _names_read(*nodes: ast.AST) -> set[str]:
    """The names and attributes that code reads as it runs, which leaves out its annotations."""
    names, waiting = set(), list(nodes)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            names.add(node.id if isinstance(node, ast.Name) else node.attr)
        annotations = (getattr(node, "annotation", None), getattr(node, "returns", None))
        waiting += [child for child in ast.iter_child_nodes(node) if child not in annotations]
    return names


def _entry(path: str, node: ast.Module | Definition) -> Checkpoint:
    return Checkpoint(path, first_line(node) if isinstance(node, Function) else 0, ENTRY)


def _before(path: str, node: ast.stmt) -> Checkpoint:
    return Checkpoint(path, node.lineno, node.col_offset)
