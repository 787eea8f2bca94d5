"""An example of a session carries the earlier ones as its set-up, so that it can run alone.

Straight after them it must go on from where they stopped, or a counter in the module would count twice.
"""

from __future__ import annotations

import ast
from typing import Any


def continuation(earlier: dict[str, Any], check: dict[str, Any]) -> dict[str, Any] | None:
    """`check` without what `earlier` has run, if it begins with all of that."""
    if not {earlier["kind"], check["kind"]} <= {"statements", "doctest"}:
        return None
    try:
        done, source = _steps(earlier), _statements(check["source"])
        # A statement that raises is no part of a later set-up.
        if "Traceback (" in earlier.get("session", "") and source[: len(done)] != done:
            done = _statements(earlier["setup"])
        if not done or source[: len(done)] != done or len(source) == len(done):
            return None
        rest = {"source": source, **({"setup": _statements(check["setup"])} if "setup" in check else {})}
    except SyntaxError:
        return None
    return {**check, **{key: "\n".join(statements[len(done) :]) for key, statements in rest.items()}}


def _statements(source: str) -> list[str]:
    return [ast.unparse(node) for node in ast.parse(source).body]


def _steps(check: dict[str, Any]) -> list[str]:
    """Its statements, with a last assert as the call that it makes."""
    *body, last = ast.parse(check["source"]).body or [ast.Pass()]
    if isinstance(last, ast.Assert) and isinstance(last.test, ast.Compare):
        last = ast.Expr(last.test.left)
    return [ast.unparse(node) for node in (*body, last)]
