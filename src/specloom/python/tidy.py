"""What a top-level statement sets up, and statements laid out as one program."""

import ast
from collections.abc import Iterable

from specloom.python.statements import Statement, statements_in
from specloom.python.syntax import Definition, mentioned, parse

Import = ast.Import | ast.ImportFrom
DEMO_CALLS = {"print", "input", "exit", "quit"}
INTERPRETER_SETTINGS = ("setrecursionlimit(", "set_int_max_str_digits(", "getcontext()")


def is_main_guard(node: ast.stmt | None) -> bool:
    return isinstance(node, ast.If) and "__name__" in mentioned(node.test)


def _calls(node: ast.stmt) -> set[str]:
    return {
        each.func.id
        for each in ast.walk(node)
        if isinstance(each, ast.Call) and isinstance(each.func, ast.Name)
    }


def sets_up(statement: Statement, functions: dict[str, Statement]) -> set[str]:
    """The names that a statement binds or fills in; `*` where it acts on the whole program."""
    node = statement.node
    assert node
    if isinstance(node, ast.ImportFrom) and (node.module == "__future__" or node.names[0].name == "*"):
        return {"*"}
    if isinstance(node, Definition):
        # As in `@dispatcher.register`.
        owners = {
            base_name(getattr(each, "func", each)) for each in node.decorator_list if "." in ast.unparse(each)
        }
        return {node.name} | (owners & functions.keys())
    if any(setting in statement.text for setting in INTERPRETER_SETTINGS):
        return {"*"}
    called = [functions[name] for name in _calls(node) & functions.keys() if isinstance(node, ast.Expr)]
    return statement.names[0].union(*map(changed_by, [statement, *called]))


def changed_by(statement: Statement) -> set[str]:
    changed = set()
    for part in ast.walk(statement.node or ast.Pass()):
        match part:
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                changed.add(base_name(part))
            case ast.Expr(value=ast.Call(func=function, args=arguments)):
                changed |= {base_name(function) if isinstance(function, ast.Attribute) else ""}
                changed |= {each.id for each in arguments[:1] if isinstance(each, ast.Name)}
            case ast.Global(names=names):
                changed |= {*names}
    return changed & (statement.names[0] | statement.names[1])


def base_name(node: ast.expr) -> str:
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
