"""Finding the earlier examples that a new one contradicts: the same call, with another result."""

import ast
import io
from collections.abc import Sequence
from typing import NamedTuple

from specloom.core.task import Example
from specloom.pipeline.reading.change import read_examples
from specloom.python.syntax import first_line, last_line, mentioned, module_of
from specloom.spec.examples.parser import source_of

# What a file of examples may define beside its tests.
TEST_HELPERS = ("nearly_equal", "check_doctest", "own_environment")


class Expectation(NamedTuple):
    """What an example calls, after which statements, and what that must give. Both are normalised code."""

    call: str
    result: str


def without_contradicted(typed_examples: Sequence[str], newer: Sequence[Example]) -> list[str]:
    """Give the examples, as they were typed, that none of the newer ones contradicts."""
    kept = []
    for typed in typed_examples:
        bodies = [module_of(source_of(example)).body for example in read_examples([typed])]
        if not any(_find_contradiction(body, newer) for body in bodies):
            kept.append(typed)
    return kept


def retire_contradicted_tests(
    data: bytes, newer: Sequence[Example]
) -> tuple[bytes | None, list[tuple[str, Example]]]:
    """Take each test out of a file that is one example and nothing else, if a newer example contradicts it.

    Returns the file, or None if it has no test left, and each such test's name with what contradicts it.
    """
    module = module_of(data.decode("utf-8-sig", "replace"))
    retired: dict[ast.FunctionDef, Example] = {}
    for node in module.body:
        if isinstance(node, ast.FunctionDef) and not (node.decorator_list or node.args.args):
            example = _find_contradiction(node.body, newer)
            if example:
                retired[node] = example
    if not retired:
        return data, []

    names = [(node.name, example) for node, example in retired.items()]
    remaining = [node for node in module.body if node not in retired]
    definitions = [
        node for node in remaining if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    ]
    if all(node.name in TEST_HELPERS for node in definitions):
        return None, names

    lines = io.BytesIO(data).readlines()
    unused = mentioned(*retired) - mentioned(*(node for node in remaining if not _is_import(node)))
    for node in reversed(module.body):
        start, end = first_line(node) - 1, last_line(node)
        if node in retired:
            # With the blank lines that set it apart.
            while start and not lines[start - 1].strip():
                start -= 1
            del lines[start:end]
        elif isinstance(node, ast.Import | ast.ImportFrom):
            lines[start:end] = _import_without(node, unused, lines[start:end])
    return b"".join(lines).lstrip(b"\r\n"), names


def _is_import(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _import_without(node: ast.Import | ast.ImportFrom, unused: set[str], lines: list[bytes]) -> list[bytes]:
    """Give the lines of an import without these names."""
    kept = [alias for alias in node.names if (alias.asname or alias.name) not in unused]
    if len(kept) == len(node.names):
        return lines
    if not kept:
        return []
    node.names = kept
    line_end = b"\r\n" if lines[-1].endswith(b"\r\n") else b"\n"
    return [ast.unparse(node).encode() + line_end]


def _find_contradiction(body: Sequence[ast.stmt], newer: Sequence[Example]) -> Example | None:
    old = _expectation_of(body)
    for example in newer:
        new = _expectation_of(module_of(source_of(example)).body)
        if old and new and old.call == new.call and old.result != new.result:
            return example
    return None


def _expectation_of(body: Sequence[ast.stmt]) -> Expectation | None:
    """Read an example's statements, as typed or as a test file has them. None for any other code."""
    match body[-1:]:
        case [ast.Assert(test=ast.Compare(left=call, ops=[ast.Eq() | ast.Is()], comparators=[value]))]:
            result = ast.unparse(value)
        case [ast.Assert(test=ast.Call(func=ast.Name(id="nearly_equal"), args=[call, value]))]:
            result = ast.unparse(value)
        case [
            ast.With(items=[ast.withitem(context_expr=ast.Call() as manager)], body=[ast.Expr(value=call)])
        ]:
            result = ast.unparse(manager).removeprefix("pytest.")
            if not result.startswith("raises("):
                return None
        case _:
            return None
    return Expectation("\n".join(map(ast.unparse, [*body[:-1], call])), result)
