"""Statements that check something. A test framework's calls become code that runs without the framework."""

import ast
import copy
import re
from collections.abc import Collection

from specloom.python.syntax import Definition
from specloom.spec.examples.values import has_plain_arguments, is_value

# Names are given without their `assert`, underscores and capitals.
EQUALITIES = re.compile(r"(?:deep|strict|list|dict|set|tuple|sequence|multiline)?equal|eq")
OPERATORS: dict[str, ast.cmpop] = {
    "notequal": ast.NotEq(),
    "is": ast.Is(),
    "isnot": ast.IsNot(),
    "in": ast.In(),
    "notin": ast.NotIn(),
    "greater": ast.Gt(),
    "greaterequal": ast.GtE(),
    "less": ast.Lt(),
    "lessequal": ast.LtE(),
}
NONE = ast.Constant(None)
CONTEXTS = re.compile(r"(?:pytest\.)?(?:raises|warns|deprecated_call)|(?:.*\.)?assert\w+")
# What people call the result of `pytest.raises`.
CAUGHT = re.compile(r"e|exc(?:eption)?|err(?:or)?|(?:e|exc|exception|err|error)?_?info")
CODEWARS_MARGIN = ast.Constant(1e-9)


def is_check(node: ast.stmt, helpers: Collection[str] = ()) -> bool:
    """It asserts something, at any depth. `helpers` are functions that are known to."""
    return not isinstance(node, Definition) and holds_check(node, helpers)


def holds_check(node: ast.stmt, helpers: Collection[str] = ()) -> bool:
    return any(_asserts(part, helpers) for part in ast.walk(node))


def _asserts(node: ast.AST, helpers: Collection[str]) -> bool:
    match node:
        case ast.withitem(context_expr=ast.Call(func=function)):
            return bool(CONTEXTS.fullmatch(ast.unparse(function)))
        case ast.Expr(value=ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name))) if name in helpers:
            return True
        # As in `assert_positive(1)`, which is the function under test and no test of it.
        case ast.Expr(value=ast.Call(func=ast.Name()) as call) if has_plain_arguments(call):
            return False
        case ast.Expr(value=ast.Call() as call):
            return bool(_kind(call))
    return isinstance(node, ast.Assert)


def as_plain(node: ast.stmt) -> str:
    """Empty where the statement runs as it is written."""
    if not is_check(node):
        return ""
    plain = ast.unparse(_Plain().visit(copy.deepcopy(node)))
    return "" if plain == ast.unparse(node) else plain


class _Plain(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if isinstance(call := node.value, ast.Call):
            if test := _condition(call):
                return ast.Assert(test, None)
            if block := _raising(call, []):
                return block
        return self.generic_visit(node)

    def visit_With(self, node: ast.With) -> ast.AST:
        match node.items:
            case [ast.withitem(context_expr=ast.Call() as call, optional_vars=None)]:
                node = _raising(call, node.body) or node
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        match node:
            case ast.Attribute(value=ast.Name(id="self"), attr=name) if re.match("assert[A-Z]|subTest", name):
                return ast.Attribute(_call("unittest.TestCase"), name)
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return node


def _kind(call: ast.Call) -> str:
    match call.func:
        case ast.Attribute(value=ast.Name(id="test" | "Test"), attr="expect"):
            return "true"
        case ast.Attribute(value=ast.Name(id="test" | "Test"), attr="expect_error" | "expectError"):
            return "error"
        case ast.Attribute(value=ast.Name(id=name), attr="match") if CAUGHT.fullmatch(name):
            return "caught"
        case ast.Name(id=name) | ast.Attribute(attr=name) if name.startswith("assert"):
            # NumPy's and pandas' have rules of their own, and need no framework.
            if re.search(r"\b(?:testing|npt|tm)\.", ast.unparse(call.func)):
                return "library"
            return name.removeprefix("assert").replace("_", "").lower().replace("equals", "equal")
    return ""


def _condition(call: ast.Call) -> ast.expr | None:
    match _kind(call), call.args:
        case "true", [first, *_]:
            return first
        case "false", [first, *_]:
            return ast.UnaryOp(ast.Not(), first)
        case "isnone" | "isnotnone" as kind, [first, *_]:
            return ast.Compare(first, [OPERATORS["is" if kind == "isnone" else "isnot"]], [NONE])
        case "isinstance", [first, second, *_]:
            return _call("isinstance", first, second)
        case "caught", [pattern] if isinstance(call.func, ast.Attribute):
            return _call("re.search", pattern, _call("str", ast.Attribute(call.func.value, "value")))
        case "approxequal", [first, second, *rest]:
            margin = [*rest, *(each.value for each in call.keywords if each.arg == "margin"), CODEWARS_MARGIN]
            return _call("math.isclose", first, second, rel_tol=margin[0], abs_tol=margin[0])
        case kind, [first, second, *_] if kind in OPERATORS:
            return ast.Compare(first, [OPERATORS[kind]], [second])
        case kind, [first, second, *_] if EQUALITIES.fullmatch(kind):
            got, expected = (second, first) if is_value(first) and not is_value(second) else (first, second)
            return ast.Compare(got, [ast.Eq()], [expected])
    return None


def _raising(call: ast.Call, body: list[ast.stmt]) -> ast.With | None:
    match _kind(call), call.args:
        case "raises", [error, *action]:
            context = _call("raises", error)
        case "raisesregex", [error, pattern, *action]:
            context = _call("raises", error, match=pattern)
        case "error", [_, *action]:
            context = _call("raises", ast.Name("Exception"))
        case _:
            return None
    match action:
        case [ast.Lambda(body=expression)]:
            body = [ast.Expr(expression)]
        case [function, *arguments]:
            body = [ast.Expr(ast.Call(function, arguments, call.keywords))]
    return ast.With([ast.withitem(context, None)], body, lineno=0) if body else None


def _call(name: str, *arguments: ast.expr, **keywords: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name), list(arguments), [ast.keyword(*each) for each in keywords.items()])
