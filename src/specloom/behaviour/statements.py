"""The statements that an edit has changed, on each of its two sides."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from specloom.behaviour.edits import Edit
from specloom.python.steps import Body, Step, bodies_in, changed_steps, header_of, steps_of

Side = Literal[0, 1]
OLD: Side = 0
NEW: Side = 1
SIDES: tuple[Side, Side] = (OLD, NEW)
# These run no code of their own, so no tracer sees them.
UNSEEN = (ast.Global, ast.Nonlocal, ast.Pass, ast.Try)


@dataclass(frozen=True)
class ChangedStatement:
    """A changed statement, or a lambda or a branch in one, which must run before its edit can be `same`."""

    edit: Edit
    side: Side
    path: str
    node: ast.stmt | ast.expr

    @property
    def is_whole(self) -> bool:
        return isinstance(self.node, ast.stmt)

    @property
    def traces(self) -> Sequence[int | tuple[int | None, ...]]:
        """What `inside/calls/lines.py` may report. Any of these shows that it ran."""
        own = self.node
        if isinstance(own, ast.Lambda):
            return [-own.lineno]
        if isinstance(own, ast.expr):
            return [(own.lineno, own.col_offset, own.end_lineno, own.end_col_offset)]
        parts = [node for part in header_of(own) for node in ast.walk(part)]
        return sorted({own.lineno, *(node.lineno for node in parts if isinstance(node, ast.expr))})


def changed_statements(edit: Edit) -> Iterator[ChangedStatement]:
    for side, own, other in ((OLD, edit.old, edit.new), (NEW, edit.new, edit.old)):
        if not own:
            continue
        other_bodies = [
            body for function in (other.functions if other else ()) for body in bodies_in(function)
        ]
        other_nodes = [node for body in other_bodies for node in ast.walk(body.node)]
        kept = {ast.dump(node) for node in other_nodes if _branches_of(node)}
        for body in [body for function in own.functions for body in bodies_in(function)]:
            namesakes = [other_body for other_body in other_bodies if other_body.name == body.name]
            steps = _closest_steps(body, namesakes)
            for node in dict.fromkeys(step.node for step in steps):
                if not (isinstance(node, UNSEEN) or (isinstance(node, ast.AnnAssign) and not node.value)):
                    yield ChangedStatement(edit, side, own.path, node)
                for part in [inner for header in header_of(node) for inner in ast.walk(header)]:
                    if isinstance(part, ast.Lambda):
                        yield ChangedStatement(edit, side, own.path, part)
                    if _branches_of(part) and ast.dump(part) not in kept:
                        yield from (ChangedStatement(edit, side, own.path, one) for one in _branches_of(part))


def _branches_of(node: ast.AST) -> list[ast.expr]:
    """List the parts of an expression that run only under some condition."""
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.BoolOp):
        # The compiler may drop a constant here.
        return [value for value in node.values[1:] if not isinstance(value, ast.Constant)]
    return []


def _closest_steps(body: Body, namesakes: Sequence[Body]) -> list[Step]:
    """Give a body's changed steps, against whichever of its namesakes is most like it."""
    if not namesakes:
        return steps_of(body.node)
    return min((changed_steps(body.node, [namesake]) for namesake in namesakes), key=len)
