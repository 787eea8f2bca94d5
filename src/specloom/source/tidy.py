"""A function with its helpers and imports, and nothing else."""

import ast
from collections.abc import Iterable, Sequence

from specloom.source.segments import Statement, statements_in
from specloom.source.syntax import Definition, parse

Import = ast.Import | ast.ImportFrom
DEMO_CALLS = {"print", "input", "exit", "quit"}
INTERPRETER_SETTINGS = ("setrecursionlimit(", "set_int_max_str_digits(", "getcontext()")


def needed_by(roots: set[str], own: Sequence[Statement], others: Sequence[Statement]) -> list[Statement]:
    """What `roots` need from their own block, with any gaps filled from the reply's other blocks."""
    own = [statement for statement in own if statement.node and not _is_demo(statement, roots)]
    bound_here = {name for statement in own for name in statement.names[0]}
    borrowed = [
        statement
        for statement in others
        if isinstance(statement.node, Definition | Import | ast.Assign | ast.AnnAssign)
        and not statement.names[0] & bound_here
        and not _is_demo(statement, roots)
    ]
    pool = [*borrowed, *own]
    providers: dict[str, list[int]] = {}
    for index, statement in enumerate(pool):
        for name in _sets_up(statement):
            providers.setdefault(name, []).append(index)
    kept: set[int] = set()
    waiting = [*roots, "*"]
    while waiting:
        for index in providers.pop(waiting.pop(), ()):
            kept.add(index)
            waiting += pool[index].names[1]
    return [pool[index] for index in sorted(kept)]


def _is_demo(statement: Statement, roots: set[str]) -> bool:
    if isinstance(statement.node, Definition | Import):
        return False
    bound, read = statement.names
    calls_root = bool(read & roots) and not bound & roots
    return calls_root or isinstance(statement.node, ast.Assert) or bool(read & {*DEMO_CALLS, "__name__"})


def _sets_up(statement: Statement) -> set[str]:
    """The names that a statement binds or fills in; `*` where it acts on the whole program."""
    node = statement.node
    if isinstance(node, ast.ImportFrom) and (node.module == "__future__" or node.names[0].name == "*"):
        return {"*"}
    if isinstance(node, Definition | Import):
        return {node.name} if isinstance(node, Definition) else statement.names[0]
    if any(setting in statement.text for setting in INTERPRETER_SETTINGS):
        return {"*"}
    changed = set()
    for part in ast.walk(node or ast.Pass()):
        match part:
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                changed.add(_base_name(part))
            case ast.Expr(value=ast.Call(func=ast.Attribute() as method)):
                changed.add(_base_name(method))
    return statement.names[0] | changed


def _base_name(node: ast.expr) -> str:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def lay_out(statements: Iterable[Statement]) -> str:
    """Imports first and once, then the rest in order, spaced as PEP 8 has it."""
    imports: dict[str, None] = {}
    body, spaced = "", True
    for statement in statements:
        if isinstance(statement.node, Import):
            imports[statement.text] = None
            continue
        is_definition = isinstance(statement.node, Definition)
        body += ("\n\n\n" if spaced or is_definition else "\n") + statement.text
        spaced = is_definition
    head = "\n".join(sorted(imports, key=lambda text: "__future__" not in text))
    return (head + body).strip("\n") + "\n" if head or body else ""


def assemble(*pieces: str) -> str:
    """One program from its turns. A turn that doesn't parse is left out, unless it is the last."""
    *earlier, last = pieces
    usable = [piece for piece in earlier if piece.strip() and parse(piece)]
    if not usable:
        return last
    program = lay_out(statement for piece in usable for statement in statements_in(piece))
    if not parse(last):
        return f"{program}\n\n{last}"
    return lay_out([*statements_in(program), *statements_in(last)])
