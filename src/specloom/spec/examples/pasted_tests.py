"""What pytest or unittest would do for a pasted test before its body runs."""

import ast
import itertools
import re
from collections.abc import Iterator

from specloom.python.syntax import Definition, Function, module_of, names_in
from specloom.python.tidy import is_main_guard
from specloom.spec.examples.setups import Setup
from specloom.spec.examples.values import STRING

# In the order in which they are run.
SET_UP_METHODS = ("setUpClass", "setup_class", "setUp", "asyncSetUp", "setup_method", "setup")
FIXTURE = re.compile(r"\bfixture\b")
# Decorators that change nothing about what a test checks.
LABEL = re.compile(r"[Tt]est\.|(?:pytest\.)?mark\.(?!skip|xfail|usefixtures|parametrize|filterwarnings)")


def is_test(node: ast.stmt | None) -> bool:
    """A block that holds tests or a demo, and is no part of the program."""
    match node:
        case ast.ClassDef(name=name, bases=bases):
            return bool(re.match(r"Test(?![a-z])", name)) or "TestCase" in " ".join(map(ast.unparse, bases))
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            marks = " ".join(map(ast.unparse, node.decorator_list))
            return not FIXTURE.search(marks) and (
                node.name.startswith("test") or bool(re.match(r"[Tt]est\.", marks))
            )
    return is_main_guard(node)


def is_automatic(node: ast.stmt) -> bool:
    """The framework runs it around each test nearby, which an example can't have."""
    return isinstance(node, Function) and (
        node.name in ("setup_function", "setup_module", "setUpModule")
        or any("autouse" in ast.unparse(mark) for mark in node.decorator_list)
    )


def cases_of(test: Definition, setup: Setup) -> Iterator[list[ast.stmt]] | None:
    """For each run of the test, what gives its parameters. None where a fixture or a decorator is needed."""
    tables = []
    needed = (
        {each.arg for each in [*test.args.args, *test.args.kwonlyargs]}
        if isinstance(test, Function)
        else set()
    )
    for mark in test.decorator_list:
        if not LABEL.match(ast.unparse(mark)):
            if not (table := _table(mark, setup)):
                return None
            tables.append(table)
            needed -= table[0].keys()
    if needed - {"self"}:
        return None
    return (
        [
            statement
            for row in rows
            for name, value in row.items()
            for statement in module_of(f"{name} = {ast.unparse(value)}").body
        ]
        for rows in itertools.product(*tables)
    )


def _table(mark: ast.expr, setup: Setup) -> list[dict[str, ast.expr]] | None:
    match mark:
        case ast.Call(func=ast.Attribute(attr="parametrize"), args=[header, rows], keywords=keywords):
            if any(each.arg != "ids" for each in keywords):
                return None
        case _:
            return None
    names = re.findall(r"\w+", ast.unparse(header))
    is_bare = isinstance(header, ast.Constant) and "," not in str(header.value)
    table = []
    for row in _items(setup.value_of(rows.id) if isinstance(rows, ast.Name) else rows):
        if isinstance(row, ast.Call) and ast.unparse(row.func) in ("pytest.param", "param"):
            values = row.args if all(each.arg == "id" for each in row.keywords) else []
        else:
            values = [row] if is_bare else _items(row)
        if len(values) != len(names):
            return None
        table.append(dict(zip(names, values, strict=True)))
    return table


def _items(node: ast.expr | None) -> list[ast.expr]:
    items = node.elts if isinstance(node, ast.List | ast.Tuple) else []
    return [] if any(isinstance(each, ast.Starred) for each in items) else items


def statements_of(test: Definition) -> list[ast.stmt]:
    """A class's attributes and set-up methods come first, as the statements that they amount to."""
    if not isinstance(test, ast.ClassDef):
        return test.body
    methods = {each.name: each for each in test.body if isinstance(each, Function)}
    attributes = [
        ast.copy_location(ast.Assign([ast.Attribute(ast.Name("self"), each.targets[0].id)], each.value), each)
        for each in test.body
        if isinstance(each, ast.Assign) and isinstance(each.targets[0], ast.Name)
    ]
    first = [
        statement
        for name in SET_UP_METHODS
        if name in methods
        for statement in methods.pop(name).body
        if not re.fullmatch(r"super\(\)\.\w+\(\)", ast.unparse(statement))
    ]
    return [*attributes, *first, *sorted(methods.values(), key=is_test)]


def without_self(code: str) -> str:
    """A test's attributes as variables, so that one which nothing sets is found to be undefined."""
    if names_in(code)[1].isdisjoint({"self", "cls"}):
        return code
    return re.sub(rf"({STRING})|(?<![\w.])(?:self|cls)\.", lambda found: found[1] or "self_", code)
