"""The assertion calls of unittest, Codewars, nose and NumPy, as plain `assert` statements."""

import ast
import re

from specloom.source.syntax import nested
from specloom.source.values import is_value

# Names are given without their `assert`, underscores and capitals.
EQUALITIES = re.compile(r"(?:deep|strict|list|dict|set|tuple|sequence|multiline|array)?equal|eq")
APPROXIMATE = {"almostequal", "approxequal", "allclose"}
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


def as_assert(node: ast.stmt) -> str:
    """Empty for any other statement, and for an assertion that has no plain form here."""
    match node:
        case ast.With(items=[ast.withitem(context_expr=ast.Call() as call, optional_vars=None)], body=body):
            return _raising(call, body)
        case ast.Expr(value=ast.Call(args=[_, *_]) as call):
            if test := _condition(call):
                return ast.unparse(ast.Assert(test, None))
            return _raising(call, [])
    return ""


def _kind(call: ast.Call) -> str:
    match call.func:
        case ast.Attribute(value=ast.Name(id="test" | "Test"), attr="expect"):
            return "true"
        case ast.Attribute(value=ast.Name(id="test" | "Test"), attr="expect_error" | "expectError"):
            return "error"
        case ast.Name(id=name) | ast.Attribute(attr=name) if name.startswith("assert"):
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
        case "countequal", [first, second, *_]:
            return _equal(_sorted(first), _sorted(second))
        case kind, [first, second, *_] if kind in OPERATORS:
            return ast.Compare(first, [OPERATORS[kind]], [second])
        case kind, [first, second, *_] if EQUALITIES.fullmatch(kind) or kind in APPROXIMATE:
            got, expected = (second, first) if is_value(first) and not is_value(second) else (first, second)
            tolerance = _tolerance(call) if kind in APPROXIMATE else {}
            return _equal(got, _call("approx", expected, **tolerance) if tolerance else expected)
    return None


def _tolerance(call: ast.Call) -> dict[str, ast.expr]:
    """Empty where none is given, since `==` allows for rounding anyway."""
    third = {"almostequal": "places", "approxequal": "margin", "allclose": "rtol"}[_kind(call)]
    given = [*zip([third], call.args[2:], strict=False), *((each.arg, each.value) for each in call.keywords)]
    found: dict[str, ast.expr] = {}
    for name, value in given:
        match name, value:
            case "places" | "decimal", ast.Constant(value=int(places)):
                found["abs"] = ast.Constant(float(f"5e{-places - 1}"))
            case "delta" | "margin" | "atol", _:
                found["abs"] = value
            case "rtol", _:
                found["rel"] = value
    return found


def _raising(call: ast.Call, body: list[ast.stmt]) -> str:
    match _kind(call), call.args:
        case "raises", [error, *action]:
            context = _call("raises", error)
        case "raisesregex", [error, pattern, *action]:
            context = _call("raises", error, match=pattern)
        case "error", [_, *action]:
            context = _call("raises", ast.Name("Exception"))
        case _:
            return ""
    match action:
        case [ast.Lambda(body=expression)]:
            body = [ast.Expr(expression)]
        case [function, *arguments]:
            body = [ast.Expr(ast.Call(function, arguments, call.keywords))]
    return f"with {ast.unparse(context)}:\n{nested(ast.unparse(ast.Module(body, [])))}" if body else ""


def _sorted(node: ast.expr) -> ast.expr:
    return _call("sorted", node, key=ast.Name("repr"))


def _equal(left: ast.expr, right: ast.expr) -> ast.expr:
    return ast.Compare(left, [ast.Eq()], [right])


def _call(name: str, *arguments: ast.expr, **keywords: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name), list(arguments), [ast.keyword(*each) for each in keywords.items()])
