"""Copies of a function with one small fault each. Evidence that lets one pass would let such a bug pass."""

import ast
import copy
import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from specloom.core.checks import CheckResult, Trials
from specloom.core.diagnosis import LineEdit
from specloom.python.codebase import Codebase
from specloom.python.definitions import is_filler
from specloom.python.edits import replaced, spliced
from specloom.python.indents import leading
from specloom.python.members import Member
from specloom.python.mutations import Node, near_misses, nodes_in
from specloom.python.syntax import Function, module_of, parse

MOST_MUTANTS = 30
# Without one of these a value still has its type, so the mutant runs on.
TIDYING = {
    "abs",
    "casefold",
    "lower",
    "lstrip",
    "replace",
    "round",
    "rstrip",
    "sorted",
    "strip",
    "title",
    "upper",
}


@dataclass(frozen=True)
class Mutant:
    # The definition alone, in its class if it has one.
    code: str
    edit: LineEdit


def mutants_of(codebase: Codebase, member: Member, within: Container[int]) -> list[Mutant]:
    """Make mutants of a function on the lines `within`. Each line gives one before any gives a second."""
    own_lines = codebase.module(member.path).lines[member.lines[0] - 1 : member.lines[-1]]
    head = ["from __future__ import annotations"]
    if member.node.col_offset:
        head.append(f"class {member.owners[-1].name}:" if member.owners else "if True:")
    code = "\n".join([*head, *own_lines])
    function = next(node for node in ast.walk(module_of(code)) if isinstance(node, Function))
    offset = member.lines[0] - 1 - len(head)
    nodes = [
        node for statement in function.body for node in nodes_in(statement) if node.lineno + offset in within
    ]
    mutants: dict[str, Mutant] = {}
    for place, text in _faults_in_turn(nodes):
        new = spliced(code, place, text) if isinstance(place, ast.stmt) else replaced(code, place, text).code
        if new != code and parse(new):
            lines = tuple(new.split("\n")[len(head) :])
            mutants[new] = Mutant(new, LineEdit(member.path, member.lines[0], len(own_lines), lines))
        if len(mutants) == MOST_MUTANTS:
            break
    return list(mutants.values())


def emptied(codebase: Codebase, member: Member) -> LineEdit:
    """Make the mutant of a function that does nothing at all."""
    function = copy.copy(member.node)
    assert isinstance(function, Function)
    function.body = [ast.Pass()]
    margin = leading(codebase.module(member.path).lines[function.lineno - 1])
    lines = [margin + line for line in ast.unparse(function).split("\n")]
    return LineEdit(member.path, member.lines[0], len(member.lines), tuple(lines))


def _faults_in_turn(nodes: Sequence[Node]) -> Iterator[tuple[Node, str]]:
    """Give each place with the text that would make it faulty, taking one from each line in turn."""
    # Nothing checks the words of a message.
    messages = {part for node in nodes if isinstance(node, ast.Raise) for part in ast.walk(node)}
    by_line: dict[int, list[tuple[Node, str]]] = {}
    for node in nodes:
        if node not in messages:
            for place, text in (*near_misses(node), *_losses(node)):
                by_line.setdefault(place.lineno, []).append((place, text))
    for turn in itertools.zip_longest(*(by_line[line] for line in sorted(by_line))):
        yield from filter(None, turn)


def trials_of_mutants(edits: Sequence[LineEdit], cases: Sequence[tuple[str, float]]) -> Trials:
    """The first trial changes nothing. If a test fails even then, a failure would say nothing of a mutant."""
    return Trials((LineEdit("", 0, 0, ()), *edits), tuple(cases))


def caught_in(result: CheckResult) -> list[bool]:
    """Whether each mutant of those trials made a test fail, for as many as there was time for."""
    unchanged, *counts = result.trial_passes or [0]
    return [count < unchanged for count in counts] if unchanged else []


def _losses(node: Node) -> Iterator[tuple[Node, str]]:
    """Give the faults in which a condition, a statement or a step was forgotten."""
    match node:
        case ast.If(test=test) | ast.IfExp(test=test):
            yield test, "False"
            yield test, "True"
        case ast.AugAssign() | ast.Expr(value=ast.Call()) if not is_filler(node):
            yield node, "pass"
        case (
            ast.Call(func=ast.Attribute(attr=name, value=value))
            | ast.Call(func=ast.Name(id=name), args=[value, *_])
        ) if name in TIDYING:
            yield node, ast.unparse(value)
