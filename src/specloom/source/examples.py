"""One example as a person types it, turned into test code that reads the same in the sandbox and in pytest.

Besides the function, that code may use `raises(Error)` and `shown(lambda: ...)`, the text that
an interactive session would display.
"""

import ast
import re
import textwrap
from collections.abc import Iterator

from specloom.core.checks import Doctest, Statements
from specloom.core.errors import InputError
from specloom.core.task import Example, Origin
from specloom.source.imports import import_for
from specloom.source.syntax import module_of, parse, parse_expression, undefined_names, unix_newlines

MAX_EXAMPLE_CHARACTERS = 20_000
ARROW = r"-{1,3}>|={1,3}>|[–—]>|[→⇒➞➔➜⟶⟹↦]"
VERB = r"(?i:(?:(?:should|must|will) )?(?:returns?|gives?|equals?)|(?:should|must) be)\b:?"
RAISES = r"(?i:(?:(?:should|must|will) )?(?:raises?|throws?)(?: an?)?)\s+`?(?P<error>[A-Za-z_][\w.]*)"
SEPARATOR = re.compile(rf"(?:(?:{ARROW})\s*)?\b{RAISES}.*$|{ARROW}|\b{VERB}|(?<![=!<>])=(?!=)")
STRING = r"""(?:'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*")"""
TYPOGRAPHY = re.compile(rf"{STRING}|[“”„]([^“”\n]*)[“”]|[‘’]((?:[^‘’\n]|’(?=\w))*)’|[\u00a0−]")
FOREIGN_CONSTANTS = {"true": "True", "false": "False", "null": "None", "none": "None", "nil": "None"}
VALUE_BUILDERS = {
    *"bytes complex dict float frozenset int list range set str tuple".split(),
    *"Counter Decimal Fraction Path date datetime timedelta".split(),
}
# Python would read these as a subtraction, a tuple and an exclusive or.
MISLEADING = re.compile(r"\d{4}-\d\d-\d\d\b|-?\d{1,3}(?:,\d{3})+\b|[\d.]+ ?\^")
HELPERS = {"raises", "shown"}
FORMS = "Write it like f(1) == 2, f(1) -> 2 or f(-1) raises ValueError."


def straighten(text: str) -> str:
    """Undo a word processor's quotes, spaces and minus signs, except inside real string literals."""

    def plain(found: re.Match[str]) -> str:
        if (quoted := found[1] if found[1] is not None else found[2]) is not None:
            return f"'{quoted}'" if '"' in quoted else f'"{quoted}"'
        return {"\u00a0": " ", "−": "-"}.get(found[0], found[0])

    return TYPOGRAPHY.sub(plain, text)


def python_constants(value: str) -> str:
    pattern = rf"{STRING}|(?i:\b(?:{'|'.join(FOREIGN_CONSTANTS)})\b)"
    return re.sub(pattern, lambda found: FOREIGN_CONSTANTS.get(found[0].lower(), found[0]), value)


def equality(expression: str, value: str, origin: Origin, setup: str = "") -> Example:
    text = f"{_operand(expression)} == {_operand(value)}"
    return _example(setup, text, f"assert {text}", origin)


def raising(statement: str, error: str, origin: Origin, setup: str = "") -> Example:
    # "raises an error" names no type.
    error = error.rstrip(".") if error.rstrip(".").rpartition(".")[2][0].isupper() else "Exception"
    return _example(
        setup, f"{statement} raises {error}", f"with raises({error}):\n{_indented(statement)}", origin
    )


def showing(expression: str, output: str, origin: Origin, setup: str = "") -> Example:
    test = f"assert shown(lambda: {expression}) == {output!r}"
    if not parse_expression(expression):
        test = f"def session():\n{_indented(expression)}\nassert shown(session) == {output!r}"
    return _example(setup, f"{expression} shows {output!r}", test, origin)


def asserting(condition: str, origin: Origin, setup: str = "") -> Example:
    node = parse_expression(f"({condition})")
    # One assert for each part, so that each gets the float tolerance and its own failure.
    parts = [condition]
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        parts = [ast.unparse(part) for part in node.values]
    return _example(setup, condition, "\n".join(f"assert {part}" for part in parts), origin)


def _example(setup: str, text: str, test: str, origin: Origin) -> Example:
    lead = f"{setup}\n" if setup else ""
    return Example(lead + text, Statements(lead + test), origin)


def _indented(code: str) -> str:
    return textwrap.indent(code, "    ")


def _operand(text: str) -> str:
    node = parse_expression(text)
    loose = isinstance(node, ast.Compare | ast.BoolOp | ast.IfExp | ast.Lambda) or text.startswith("not ")
    bare_tuple = isinstance(node, ast.Tuple) and not isinstance(parse_expression(f"{text} == 0"), ast.Compare)
    return f"({text})" if loose or bare_tuple else text


def read_example(text: str, origin: Origin = "argument") -> Example:
    """A comparison, an arrow or `raises`, after any statements that set it up."""
    if len(text) > MAX_EXAMPLE_CHARACTERS:
        raise InputError(
            f"An example is over the limit of {MAX_EXAMPLE_CHARACTERS:,} characters. Shorten it."
        )
    text = straighten(unix_newlines(text).strip().strip("`"))
    # Floats get a tolerance anyway, and the code needn't depend on pytest.
    text = re.sub(r"\bpytest\.(?=raises\(|approx\()", "", text)
    example = _comparison(python_constants(text), origin) or next(_separated(text, origin), None)
    if example is None:
        cause = "has no expected result" if parse(text) else "isn't valid Python"
        raise InputError(f"The example {text!r} {cause}. {FORMS}")
    return example


def _statements(text: str) -> list[tuple[str, ast.stmt]]:
    tree = parse(text)
    return [(ast.get_source_segment(text, node) or "", node) for node in tree.body] if tree else []


def _is_condition(node: ast.expr) -> bool:
    match node:
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
            return True
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name in ("isinstance", "all", "any", "isclose", "startswith", "endswith")
    return False


def _as_test(source: str, node: ast.stmt) -> str:
    match node:
        # `f(1) == 2, 3` and `f(1) == 2, f(2) == 3` mean something other than Python makes of them.
        case ast.Assert(test=ast.Compare() as first, msg=ast.Compare() as second):
            return f"assert {ast.unparse(first)} and {ast.unparse(second)}"
        case ast.Expr(value=ast.Tuple(elts=[ast.Compare(ops=[ast.Eq()]) as first, *rest])):
            if all(map(_is_condition, rest)):
                return f"assert {' and '.join(map(ast.unparse, [first, *rest]))}"
            _refuse_misleading(source.partition("==")[2].strip())
            return (
                f"assert {ast.unparse(first.left)} == {ast.unparse(ast.Tuple([*first.comparators, *rest]))}"
            )
        case ast.Expr(value=ast.Compare() as test) | ast.Assert(test=ast.Compare() as test):
            match test.comparators:
                case [ast.Call(func=ast.Name(id="approx"), args=[value], keywords=[])]:
                    return f"assert {ast.unparse(ast.Compare(test.left, test.ops, [value]))}"
    return f"assert {source}" if isinstance(node, ast.Expr) and _is_condition(node.value) else source


def _refuse_misleading(value: str) -> None:
    if MISLEADING.match(value):
        raise InputError(
            f"Python would misread the expected value {value}. Put a date in quotes, write a number without"
            " commas, and a power with **."
        )


def _comparison(text: str, origin: Origin) -> Example | None:
    statements = _statements(text)
    lines = [_as_test(*statement) for statement in statements]
    if not lines or not re.match(r"assert\b", lines[-1]):
        is_block = statements and re.search(r"(?m)^\s+assert\b|^with raises\(", lines[-1])
        return _example("\n".join(lines[:-1]), lines[-1], lines[-1], origin) if is_block else None
    return asserting(lines[-1].removeprefix("assert").strip(), origin, "\n".join(lines[:-1]))


def _separated(text: str, origin: Origin) -> Iterator[Example]:
    outside_strings = re.sub(STRING, lambda found: "_" * len(found[0]), text)
    for separator in list(SEPARATOR.finditer(outside_strings))[-20:]:
        left = _statements(python_constants(text[: separator.start()].strip().removeprefix("assert ")))
        value = python_constants(text[separator.end() :].strip())
        if not left or not isinstance(left[-1][1], ast.Expr):
            continue
        setup = "\n".join(_as_test(*statement) for statement in left[:-1])
        if error := separator["error"] or (re.fullmatch(r"[A-Z]\w*(?:Error|Exception)", value) and value):
            yield raising(left[-1][0], error, origin, setup)
            continue
        _refuse_misleading(value)
        if node := parse_expression(value):
            yield equality(left[-1][0], ast.get_source_segment(value, node) or value, origin, setup)


def source_of(example: Example) -> str:
    return example.check.source if isinstance(example.check, Statements | Doctest) else ""


def names_from_program(source: str) -> set[str]:
    """The names in test code that only the program can supply."""
    unknown = undefined_names(source) - HELPERS
    return {name for name in unknown if not import_for(name, source)}


def called_names(source: str) -> list[str]:
    calls = [node for node in ast.walk(module_of(source)) if isinstance(node, ast.Call)]
    calls.sort(key=lambda call: (call.lineno, call.col_offset))
    return [call.func.id for call in calls if isinstance(call.func, ast.Name) and call.func.id not in HELPERS]


def call_and_value(example: Example) -> tuple[str, str] | None:
    """The two sides of an example that is one plain equality."""
    source = source_of(example)
    match parse(source):
        case ast.Module(body=[ast.Assert(test=ast.Compare(left=call, ops=[ast.Eq()], comparators=[value]))]):
            return ast.get_source_segment(source, call) or "", ast.get_source_segment(source, value) or ""
    return None


def is_value(node: ast.AST | None) -> bool:
    """Plain data: literals, arithmetic on them, and calls such as `set()` or `math.sqrt(2)`."""
    match node:
        case ast.Constant(value=value):
            return value is not ...
        case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Set(elts=parts):
            return all(map(is_value, parts))
        case ast.Dict(keys=keys, values=values):
            return all(map(is_value, [*keys, *values]))
        case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand):
            return is_value(operand)
        case ast.BinOp(left=left, right=right):
            return is_value(left) and is_value(right)
        case ast.Attribute(value=ast.Name(id=module)):
            return module in ("math", "datetime", "decimal", "fractions")
        case ast.Call(func=function, args=arguments, keywords=keywords):
            builder = isinstance(function, ast.Name) and function.id in VALUE_BUILDERS
            parts = [*arguments, *(keyword.value for keyword in keywords)]
            return (builder or is_value(function)) and all(map(is_value, parts))
    return False
