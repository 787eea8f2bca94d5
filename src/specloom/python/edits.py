"""Changing one place in a program, and leaving its other bytes alone."""

import ast
from dataclasses import dataclass

from specloom.python.syntax import parse


@dataclass(frozen=True)
class EditedProgram:
    # The whole program after the change.
    code: str
    description: str


def source_at(code: str, node: ast.AST) -> str:
    return ast.get_source_segment(code, node) or ""


def spliced(code: str, node: ast.expr | ast.stmt, text: str) -> str:
    assert node.end_lineno
    lines = code.split("\n")
    # Columns count UTF-8 bytes.
    before = lines[node.lineno - 1].encode()[: node.col_offset].decode()
    after = lines[node.end_lineno - 1].encode()[node.end_col_offset :].decode()
    return "\n".join([*lines[: node.lineno - 1], before + text + after, *lines[node.end_lineno :]])


def replaced(code: str, node: ast.expr | ast.stmt, text: str) -> EditedProgram:
    """With brackets only where the meaning needs them."""
    changed = spliced(code, node, text)
    if isinstance(node, ast.expr) and shape(changed) != shape(bracketed := spliced(code, node, f"({text})")):
        changed = bracketed
    return EditedProgram(changed, f"`{source_at(code, node)}` became `{text}`")


def shape(code: str) -> str:
    """The same for programs that differ only in comments, docstrings and layout."""
    if not (tree := parse(code)):
        return code
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [
                each
                for each in body
                if not isinstance(getattr(each, "value", None), ast.Constant)
                or not isinstance(each, ast.Expr)
            ]
    try:
        return ast.dump(tree)
    except RecursionError:
        return code
