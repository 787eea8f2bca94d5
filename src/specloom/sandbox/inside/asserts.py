"""Running a hidden test in the judge, with the program's names standing in by proxy."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import importlib
import sys
import textwrap
from collections.abc import Mapping
from types import CodeType
from typing import Any

from .display import clip, show
from .run import Run

FILENAME = "<test>"
STANDARD_MODULES = getattr(sys, "stdlib_module_names", {"collections", "datetime", "math", "re", "sys"})


class Names(dict[str, Any]):
    """The test's own names and the standard library come first, so a program can't replace a helper."""

    def __init__(self, run: Run, helpers: str) -> None:
        super().__init__(run.names or {}, __name__="test")
        self._run = run
        if helpers:
            exec(compiled(helpers), self)

    def __missing__(self, name: str) -> Any:
        if name in vars(builtins):
            self[name] = getattr(builtins, name)
        elif name in STANDARD_MODULES:
            self[name] = importlib.import_module(name)
        else:
            for value in self._run.request("look_up", name):
                self[name] = value
        if name not in self:
            raise KeyError(name)
        return self[name]


@functools.lru_cache(maxsize=256)
def compiled(source: str) -> CodeType:
    return compile(source, FILENAME, "exec", dont_inherit=True)


def describe_failure(error: BaseException, source: str, run: Run) -> dict[str, str]:
    """The statement that failed, and for a failed assert what it expected and what it got."""
    line, trace = 0, error.__traceback__
    variables: Mapping[str, Any] = {}
    while trace:
        if trace.tb_frame.f_code.co_filename == FILENAME:
            line, variables = trace.tb_lineno, trace.tb_frame.f_locals
        trace = trace.tb_next
    statement, expected, shows_call = _statement_at(source, line) if line else ("", "", False)
    call = _last_call(run)
    found = {"test": statement if shows_call or not call else call}
    if isinstance(error, AssertionError) and not hasattr(error, "remote_names"):
        # EvalPlus's tests loop over a table, and call the expected value `exp`.
        expected = show(variables["exp"]) if "exp" in variables else expected
        got = "".join(map(show, run.last_result))
        found["test"] = found["test"] if expected or shows_call else f"{statement}, after {call}"
        found.update(
            {"expected": expected, "got": got} if expected else {"got": got and f"the call gave {got}"}
        )
    return found


def _last_call(run: Run) -> str:
    if not run.last_call:
        return ""
    function, arguments, keywords = run.last_call
    name = next((name for name, value in (run.names or {}).items() if value is function), "a call with ")
    shown = [*map(show, arguments), *(f"{key}={show(value)}" for key, value in keywords.items())]
    return clip(f"{name}({', '.join(shown)})")


@functools.lru_cache(maxsize=1024)
def _statement_at(source: str, line: int) -> tuple[str, str, bool]:
    """Its text, the literal that it compares a call with, and whether it shows the call's arguments."""
    lines = source.splitlines()
    for start in range(line - 1, max(-1, line - 4), -1):
        for end in range(line, min(line + 30, len(lines) + 1)):
            text = textwrap.dedent("\n".join(lines[start:end]))
            with contextlib.suppress(SyntaxError, IndexError):
                return _taken_apart(text, ast.parse(text).body[0])
    return clip("".join(lines[line - 1 : line]).strip()), "", False


def _taken_apart(text: str, node: ast.stmt) -> tuple[str, str, bool]:
    test = node.test if isinstance(node, ast.Assert) else node
    calls = [each for each in ast.walk(test) if isinstance(each, ast.Call)]
    shows_call = any(not _has_variables(call.args) for call in calls)
    expected = ""
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Eq, ast.Is)):
        direct = isinstance(test.left, ast.Call) and len(calls) == 1
        expected = ast.unparse(test.comparators[0]) if direct and not _has_variables(test.comparators) else ""
    return clip(ast.get_source_segment(text, test) or text), clip(expected), shows_call


def _has_variables(nodes: list[ast.expr]) -> bool:
    return any(isinstance(part, ast.Name) for node in nodes for part in ast.walk(node))
