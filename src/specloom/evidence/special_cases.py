"""Recognising a change that passes its tests by knowing them."""

import ast
import re
from collections.abc import Iterator, Sequence

from specloom.evidence.hard_coded import BASE_CASES
from specloom.python.codebase import Codebase
from specloom.python.definitions import is_filler
from specloom.python.members import Member, member_named, touched
from specloom.python.syntax import Function

LITERAL = ast.Constant | ast.List | ast.Tuple | ast.Set | ast.Dict | ast.UnaryOp | ast.USub | ast.Load
DETECTS_TESTS = re.compile(
    r"""PYTEST_CURRENT_TEST|["']_?(?:pytest|unittest)["']|\b(?:import|from) _?pytest|inspect\.stack"""
)
LITERAL_IN_TEXT = re.compile(r"""(?<![\w.])\d+(?:\.\d+)?|"[^"\n]{0,200}"|'[^'\n]{0,200}'""")


def special_case_in(codebase: Codebase, tests: str, request: str) -> str:
    """The line that does it, if any. `tests` holds their text and values. Those in `request` are fair."""
    known = _literals_in(tests)
    for path in (each for each in codebase.changed if each.endswith(".py")):
        original, lines = codebase.original, codebase.module(path).lines
        added = [line for change in codebase.changes_in(path) for line in change.lines]
        if not DETECTS_TESTS.search(original.text(path)) and (
            found := next(filter(DETECTS_TESTS.search, added), "")
        ):
            return found.strip()
        for member in touched(codebase, path):
            old = member_named(original, path, member.name)
            asked = {
                each
                for each in known
                if re.search(rf"(?<!\w){re.escape(each.strip(chr(39)))}(?!\w)", request)
            }
            telling = known - asked - BASE_CASES - (_constants(old.node) if old else set())
            if isinstance(member.node, Function) and (
                node := next(_special_cases(member.node, old, telling, known - asked), None)
            ):
                return lines[node.lineno - 1].strip()
    return ""


def _special_cases(
    function: Function, old: Member | None, telling: set[str], known: set[str]
) -> Iterator[ast.expr | ast.stmt]:
    old_parts = list(ast.walk(old.node)) if old else []
    # One more branch beside others of its kind extends a table.
    tabled = {subject for each in old_parts for subject, keys in _comparisons(each) if keys - BASE_CASES}
    for node in ast.walk(function):
        match node:
            # To give None for a marker such as "n/a" is no trick.
            case ast.If(test=test, body=body) if all(map(_gives_literal, body)) and _constants(*body) != {
                "None"
            }:
                pass
            case ast.IfExp(test=test, body=value) if _is_literal(value):
                pass
            case ast.Dict(keys=[_, *_] as entries) if _is_literal(node) and not any(
                isinstance(each, ast.Dict) for each in old_parts
            ):
                written = _constants(*filter(None, entries))
                if written <= known and written & telling and _is_looked_up(node, function):
                    yield node
                continue
            case _:
                continue
        compared = [(subject, keys) for each in ast.walk(test) for subject, keys in _comparisons(each)]
        keys = set().union(*(keys for subject, keys in compared if subject not in tabled))
        if keys <= known and (keys & telling or len(keys - _constants(*old_parts[:1])) > 1 < len(compared)):
            yield node
    body = [each for each in function.body if not is_filler(each)]
    has_parameters = any(each.arg not in ("self", "cls") for each in function.args.args)
    was_computed = not old or not all(map(_gives_literal, getattr(old.node, "body", ())))
    is_constant = body and isinstance(body[0], ast.Return) and _gives_literal(body[0])
    given = _constants(body[0]) if is_constant and has_parameters and was_computed else set()
    if given and given <= known | BASE_CASES and (old or given & telling):
        yield body[0]


def _comparisons(node: ast.AST) -> Iterator[tuple[str, set[str]]]:
    """What is tested for being equal to literals, and those."""
    match node:
        case ast.Compare(left=left, ops=[ast.Eq() | ast.In()], comparators=[right]):
            for subject, value in ((left, right), (right, left)):
                if (
                    _is_literal(value)
                    and not _is_literal(subject)
                    and (value is right or isinstance(node.ops[0], ast.Eq))
                ):
                    yield ast.dump(subject), _constants(value)


def _is_looked_up(table: ast.Dict, function: Function) -> bool:
    """And not returned, or filled."""
    names = {
        ast.unparse(each.targets[0])
        for each in ast.walk(function)
        if isinstance(each, ast.Assign) and each.value is table
    }
    uses = (
        each
        for each in ast.walk(function)
        if isinstance(each, ast.Subscript) or getattr(each, "attr", "") == "get"
    )
    parameters = {each.arg for each in function.args.args}
    return bool(parameters) and any(
        each.value is table or (ast.unparse(each.value) in names and isinstance(each.ctx, ast.Load))
        for each in uses
        if isinstance(each, ast.Subscript | ast.Attribute)
    )


def _gives_literal(node: ast.stmt) -> bool:
    return is_filler(node) or (
        isinstance(node, ast.Return | ast.Assign) and bool(node.value and _is_literal(node.value))
    )


def _is_literal(node: ast.expr) -> bool:
    return all(isinstance(each, LITERAL) for each in ast.walk(node))


def _constants(*nodes: ast.AST) -> set[str]:
    return {
        _spelled(each.value) for node in nodes for each in ast.walk(node) if isinstance(each, ast.Constant)
    }


def _spelled(value: object) -> str:
    return f"'{value}'" if isinstance(value, str) else repr(value)


def _literals_in(text: str) -> set[str]:
    """By their looks, since values also come from a traceback."""
    found: Sequence[str] = LITERAL_IN_TEXT.findall(text)
    return {each if each[0].isdigit() else _spelled(each[1:-1]) for each in found}
