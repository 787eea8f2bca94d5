"""A long program in fewer characters, with every name that it defines still in sight."""

import ast

from specloom.python.statements import Statement, statements_in
from specloom.python.syntax import Function, module_of
from specloom.python.tidy import Import


def abridged(program: str, room: int) -> str:
    """Shortens the oldest statements first. The result may still be longer than `room`."""
    statements = statements_in(program)
    texts = [statement.text for statement in statements]
    size = sum(len(text) + 1 for text in texts)
    for index, statement in enumerate(statements):
        if size > room and len(short := _outline(statement)) < len(statement.text):
            size -= len(statement.text) - len(short)
            texts[index] = short
    return "\n".join(filter(None, texts))


def _outline(statement: Statement) -> str:
    node = next(iter(module_of(statement.text).body), None)
    if isinstance(node, Import):
        return ast.unparse(node)
    if not isinstance(node, Function | ast.ClassDef):
        names = sorted(statement.names[0])
        return " = ".join([*names, "..."]) if names else ""
    for part in ast.walk(node):
        if isinstance(part, Function):
            part.body = [ast.Expr(ast.Constant(...))]
    return ast.unparse(node)
