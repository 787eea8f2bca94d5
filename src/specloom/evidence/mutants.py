"""Copies of a function with one small fault each. Evidence that lets one pass would let such a bug pass."""

import ast
import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from specloom.core.checks import CheckResult, Trials
from specloom.core.diagnosis import LineEdit
from specloom.python.codebase import Codebase
from specloom.python.definitions import is_filler
from specloom.python.edits import replaced, spliced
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
    """On the lines `within`. Of a long function, they are taken from each line in turn."""
    old = codebase.module(member.path).lines[member.lines[0] - 1 : member.lines[-1]]
    block = f"class {member.owners[-1].name}:" if member.owners else "if True:"
    head = ["from __future__ import annotations", *[block] * bool(member.node.col_offset)]
    code = "\n".join([*head, *old])
    function = next(each for each in ast.walk(module_of(code)) if isinstance(each, Function))
    offset = member.lines[0] - 1 - len(head)
    nodes = [node for each in function.body for node in nodes_in(each) if node.lineno + offset in within]
    # Nothing checks the words of a message.
    messages = {each for node in nodes if isinstance(node, ast.Raise) for each in ast.walk(node)}
    changes = sorted(
        (change for node in nodes if node not in messages for change in (*near_misses(node), *_losses(node))),
        key=lambda change: change[0].lineno,
    )
    by_line = [list(group) for _, group in itertools.groupby(changes, lambda change: change[0].lineno)]
    found: dict[str, Mutant] = {}
    for place, text in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*by_line))):
        new = spliced(code, place, text) if isinstance(place, ast.stmt) else replaced(code, place, text).code
        if new != code and parse(new):
            lines = tuple(new.split("\n")[len(head) :])
            found[new] = Mutant(new, LineEdit(member.path, member.lines[0], len(old), lines))
        if len(found) == MOST_MUTANTS:
            break
    return list(found.values())


def trials_of_mutants(edits: Sequence[LineEdit], cases: Sequence[tuple[str, float]]) -> Trials:
    """The first trial changes nothing. If a test fails even then, a failure would say nothing of a mutant."""
    return Trials((LineEdit("", 0, 0, ()), *edits), tuple(cases))


def caught_in(result: CheckResult) -> list[bool]:
    """Whether each mutant of those trials made a test fail, for as many as there was time for."""
    unchanged, *counts = result.trial_passes or [0]
    return [count < unchanged for count in counts] if unchanged else []


def _losses(node: Node) -> Iterator[tuple[Node, str]]:
    """A condition, a statement or a step that was forgotten."""
    match node:
        case ast.If(test=test) | ast.IfExp(test=test):
            yield from ((test, each) for each in ("False", "True"))
        case ast.AugAssign() | ast.Expr(value=ast.Call()) if not is_filler(node):
            yield node, "pass"
        case (
            ast.Call(func=ast.Attribute(attr=name, value=value))
            | ast.Call(func=ast.Name(id=name), args=[value, *_])
        ) if name in TIDYING:
            yield node, ast.unparse(value)
