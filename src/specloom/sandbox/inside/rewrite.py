"""The two liberties that published harnesses take with a script's text."""

from __future__ import annotations

import ast
from typing import Any


class _ReturnExits(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Return):
            return ast.copy_location(ast.parse("raise SystemExit").body[0], node)
        skipped = (ast.FunctionDef, ast.AsyncFunctionDef, ast.expr)
        return node if isinstance(node, skipped) else self.generic_visit(node)


def rewritten(tree: ast.Module, liberty: str) -> ast.Module:
    """`return`: a top-level one exits. `print`: a last bare expression is printed. `value`: unless None."""
    last = tree.body[-1] if tree.body else None
    if liberty == "return":
        _ReturnExits().visit(tree)
    elif isinstance(last, ast.Expr) and not ast.unparse(last).startswith("print("):
        printer = "print" if liberty == "print" else "lambda value: value is None or print(value)"
        call = ast.Call(ast.parse(printer, mode="eval").body, [last.value], [])
        last.value = ast.copy_location(call, last)
    return tree
