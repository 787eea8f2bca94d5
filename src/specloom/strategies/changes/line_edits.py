"""Small edits of a function's lines: the usual operators of mutation testing, run backwards."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from specloom.core.diagnosis import LineEdit
from specloom.python.codebase import Codebase
from specloom.python.definitions import is_filler
from specloom.python.edits import replaced, spliced
from specloom.python.line_changes import changes_between
from specloom.python.members import Member
from specloom.python.mutations import Node, near_misses, nodes_in, unparsed_with
from specloom.python.syntax import module_of

ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
OPERATORS = (
    (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod),
    (ast.BitAnd, ast.BitOr, ast.BitXor),
    (ast.LShift, ast.RShift),
)
MOST_OTHER_NAMES = 10


@dataclass(frozen=True)
class SmallEdit:
    edit: LineEdit
    description: str
    # One of the many that are less often right, and so more often pass by chance.
    is_bold: bool = False


def small_edits(
    codebase: Codebase, member: Member, lines: Sequence[int], is_bold: bool
) -> Iterator[SmallEdit]:
    """On these lines of the file, in their order. No edit brings in a value from a test."""
    # In a block, since a method is indented.
    head = ["if True:"] * bool(member.node.col_offset)
    old = [*head, *codebase.module(member.path).lines[member.lines[0] - 1 : member.lines[-1]]]
    code, offset = "\n".join(old), member.lines[0] - 1 - len(head)
    tree = module_of(code)
    function = next(
        (each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)), None
    )
    if not function:
        return
    nodes = [each for statement in function.body for each in nodes_in(statement)]
    seen = {code}
    for line in lines:
        for node in (each for each in nodes if each.lineno + offset == line):
            for place, text in _bold(node, function) if is_bold else near_misses(node):
                is_atom = isinstance(place, ast.stmt) or text.replace(".", "").isalnum()
                changed = spliced(code, place, text) if is_atom else replaced(code, place, text).code
                if changed not in seen and len(changes := changes_between(old, changed.split("\n"))) == 1:
                    seen.add(changed)
                    (change,) = changes
                    edit = LineEdit(
                        member.path, change.start + offset + 1, change.end - change.start, tuple(change.lines)
                    )
                    yield SmallEdit(edit, f"`{ast.unparse(place)}` became `{text}`", is_bold)


def _bold(node: Node, function: ast.AST) -> Iterator[tuple[Node, str]]:
    yield from ((node, text) for text in (*_other_operators(node), *_other_names(node, function)))
    match node:
        case ast.Call(args=arguments):
            for at in range(len(arguments) - 1):
                yield (
                    node,
                    unparsed_with(
                        node, args=[*arguments[:at], arguments[at + 1], arguments[at], *arguments[at + 2 :]]
                    ),
                )
            yield from (
                (node, ast.unparse(each)) for each in arguments[:1] if not isinstance(each, ast.Starred)
            )
        case ast.BinOp(left=left, right=right):
            yield node, unparsed_with(node, left=right, right=left)
            yield from ((node, ast.unparse(each)) for each in (left, right))
        case ast.BoolOp(values=values):
            yield from ((node, ast.unparse(each)) for each in values)
        case ast.If(test=test) | ast.While(test=test) | ast.IfExp(test=test):
            yield test, ast.unparse(ast.UnaryOp(ast.Not(), test))
        case ast.Assign() | ast.AugAssign() | ast.Expr() if not is_filler(node):
            yield node, "pass"
    for operand in _operands(node):
        for sign in (ast.Add(), ast.Sub()):
            yield operand, ast.unparse(ast.BinOp(operand, sign, ast.Constant(1)))


def _other_operators(node: Node) -> Iterator[str]:
    match node:
        case ast.Compare(ops=[operator]) if isinstance(operator, ORDERINGS):
            yield from (unparsed_with(node, ops=[each()]) for each in ORDERINGS)
        case ast.BinOp(op=arithmetic) | ast.AugAssign(op=arithmetic):
            family = next((each for each in OPERATORS if isinstance(arithmetic, each)), ())
            yield from (unparsed_with(node, op=each()) for each in family)


def _other_names(node: Node, function: ast.AST) -> list[str]:
    """The function's other variables, or the other attributes that it uses of the same object."""
    parts = list(ast.walk(function)) if isinstance(node, ast.Name | ast.Attribute) else []
    if isinstance(node, ast.Attribute):
        owner = ast.dump(node.value)
        others = [
            ast.unparse(each)
            for each in parts
            if isinstance(each, ast.Attribute) and ast.dump(each.value) == owner
        ]
    else:
        others = [each.arg for each in parts if isinstance(each, ast.arg) and each.arg not in ("self", "cls")]
        others += [
            each.id for each in parts if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
        ]
        others = others if getattr(node, "id", "") in others else []
    return list(dict.fromkeys(others))[:MOST_OTHER_NAMES]


def _operands(node: Node) -> list[ast.expr]:
    """Those that may be a number which is off by one."""
    match node:
        case ast.Call(args=found):
            pass
        case ast.Compare(left=left, comparators=others):
            found = [left, *others]
        case ast.Subscript(slice=value) | ast.Assign(value=value) | ast.Return(value=ast.expr() as value):
            found = [value]
        case _:
            found = []
    return [each for each in found if isinstance(each, ast.Name | ast.Attribute | ast.Call | ast.Subscript)]
