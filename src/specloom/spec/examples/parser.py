"""One example as a person types it, turned into test code that reads the same in the sandbox and in pytest.

Besides the function, that code may use `raises`, as pytest's.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from specloom.core.checks import Doctest, Statements
from specloom.core.errors import InputError
from specloom.core.task import Example, Origin
from specloom.python.awaiting import runnable
from specloom.python.imports import import_for
from specloom.python.syntax import (
    module_of,
    names_defined,
    parse,
    parse_expression,
    text_of,
    undefined_names,
    unix_newlines,
)
from specloom.spec.examples.assertions import as_plain, is_check
from specloom.spec.examples.expected_errors import ERROR_NAME, ExpectedError, read_error
from specloom.spec.examples.values import (
    MAX_EXAMPLE_CHARACTERS,
    MISLEADING,
    STRING,
    python_constants,
    straighten,
    without_strings,
)
from specloom.spec.examples.values import is_value as is_value

MAX_EXAMPLES = 200
ARROW = r"-{1,5}>|={1,5}>|[–—]{1,2}>|[→⇒➞➔➜➝➡⟶⟹↦]\ufe0f?"
VERB = r"(?i:(?:(?:should|must|will) )?(?:returns?|gives?|equals?)|(?:should|must) be)\b:?"
RAISES = r"(?i:(?:(?:should|must|will) )?(?:raises?|throws?)(?: an?)?):?\s++`?(?P<error>[A-Za-z_][\w.]*+)"
SEPARATOR = re.compile(rf"(?:(?:{ARROW})\s*+)?\b{RAISES}[^\n]*+|{ARROW}|\b{VERB}|(?<![=!<>])=(?!=)")
HELPERS = {"raises"}
FORMS = "Write it like f(1) == 2, f(1) -> 2 or f(-1) raises ValueError."
PREDICATES = {
    *"all any callable hasattr isinstance issubclass".split(),
    *"startswith endswith isdisjoint issubset issuperset".split(),
    *"allclose array_equal array_equiv equals isclose isfinite isinf isnan".split(),
}


@dataclass(frozen=True)
class Unread:
    """What looks like an example, and can't be used as one."""

    text: str
    # An example of this same call, in another form, makes up for it.
    call: str = ""


def equality(expression: str, value: str, origin: Origin, setup: str = "") -> Example:
    text = f"{_operand(expression)} == {_operand(value)}"
    return _example(setup, text, f"assert {text}", origin)


def raising(statement: str, error: ExpectedError, origin: Origin, setup: str = "") -> Example:
    return _example(setup, f"{statement} raises {error}", error.test_of(statement), origin)


def asserting(condition: str, origin: Origin, setup: str = "") -> Example:
    node = parse_expression(f"({condition})")
    # One assert for each part, so that each gets the float tolerance and its own failure.
    parts = [condition]
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        parts = [ast.unparse(part) for part in node.values]
    return _example(setup, condition, "\n".join(f"assert {part}" for part in parts), origin)


def checking(statement: str, origin: Origin, setup: str = "") -> Example:
    """For a statement that fails by itself."""
    return _example(setup, statement, statement, origin)


def _example(setup: str, text: str, test: str, origin: Origin) -> Example:
    lead = f"{setup}\n" if setup else ""
    return Example(lead + text, Statements(runnable(lead + test)), origin)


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
    text = without_pytest(text)
    example = _comparison(python_constants(text), origin) or next(_separated(text, origin), None)
    if example is None:
        cause = "has no expected result" if parse(text) else "isn't valid Python"
        raise InputError(f"The example {text!r} {cause}. {FORMS}")
    return example


def without_pytest(code: str) -> str:
    """The sandbox has its own `raises`, so most examples needn't depend on pytest."""
    return re.sub(rf"({STRING})|\bpytest\.(?=raises\(|approx\()", r"\1", code)


def _statements(text: str) -> list[tuple[str, ast.stmt]]:
    lines = text.split("\n")
    return [(text_of(lines, node), node) for node in module_of(text).body]


def is_condition(node: ast.expr) -> bool:
    match node:
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
            return True
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name in PREDICATES
    return False


def _as_test(source: str, node: ast.stmt) -> str:
    if plain := as_plain(node):
        return plain
    match node:
        # `f(1) == 2, 3` and `f(1) == 2, f(2) == 3` mean something other than Python makes of them.
        case ast.Assert(test=ast.Compare() as first, msg=ast.Compare() as second):
            return f"assert {ast.unparse(first)} and {ast.unparse(second)}"
        case ast.Expr(value=ast.Tuple(elts=[ast.Compare(ops=[ast.Eq()]) as first, *rest])):
            if all(map(is_condition, rest)):
                return f"assert {' and '.join(map(ast.unparse, [first, *rest]))}"
            _refuse_misleading(source.partition("==")[2].strip())
            return (
                f"assert {ast.unparse(first.left)} == {ast.unparse(ast.Tuple([*first.comparators, *rest]))}"
            )
    return f"assert {source}" if isinstance(node, ast.Expr) and is_condition(node.value) else source


def _refuse_misleading(value: str) -> None:
    if MISLEADING.match(value):
        raise InputError(
            f"Python would misread the expected value {value}. Put a date in quotes, write a number without"
            " commas, and a power with **."
        )


def _comparison(text: str, origin: Origin) -> Example | None:
    statements = _statements(text)
    if not statements:
        return None
    *earlier, last = (_as_test(*statement) for statement in statements)
    if re.match(r"assert\b", last):
        return asserting(last.removeprefix("assert").strip(), origin, "\n".join(earlier))
    return checking(last, origin, "\n".join(earlier)) if is_check(statements[-1][1]) else None


def _separated(text: str, origin: Origin) -> Iterator[Example]:
    for separator in list(SEPARATOR.finditer(without_strings(text)))[-20:]:
        left = _statements(python_constants(text[: separator.start()].strip().removeprefix("assert ")))
        value = python_constants(text[separator.end() :].strip())
        if not left or not isinstance(left[-1][1], ast.Expr) or left[-1][0].startswith("print("):
            continue
        setup = "\n".join(_as_test(*statement) for statement in left[:-1])
        at = separator.start("error") if separator["error"] else separator.end()
        # `f(1) returns KeyError('a')` may mean just that.
        detail = "[:(]|" if re.fullmatch(ARROW, separator[0]) else ""
        if separator["error"] or re.match(rf"{ERROR_NAME}(?:{detail} or |$)", value):
            yield raising(left[-1][0], read_error(text[at:].strip()), origin, setup)
            continue
        _refuse_misleading(value)
        if node := parse_expression(value):
            yield equality(left[-1][0], text_of(value, node), origin, setup)


def source_of(example: Example) -> str:
    return example.check.source if isinstance(example.check, Statements | Doctest) else ""


def names_from_program(source: str) -> set[str]:
    """The names in test code that only the program can supply."""
    unknown = undefined_names(source) - HELPERS
    return {name for name in unknown if not import_for(name, source)}


def called_names(source: str) -> list[str]:
    calls = [node for node in ast.walk(module_of(source)) if isinstance(node, ast.Call)]
    calls.sort(key=lambda call: (call.lineno, call.col_offset))
    own = HELPERS | names_defined(source)
    return [call.func.id for call in calls if isinstance(call.func, ast.Name) and call.func.id not in own]


def call_and_value(example: Example) -> tuple[str, str] | None:
    """The two sides of an example that is one plain equality."""
    source = source_of(example)
    match parse(source):
        case ast.Module(body=[ast.Assert(test=ast.Compare(left=call, ops=[ast.Eq()], comparators=[value]))]):
            return text_of(source, call), text_of(source, value)
    return None
