"""What some functions are given and give back while a project's tests run. `@logged(name)` opts one in.

A row has the test, the function, its arguments, its result, its arguments afterwards, and the call as
code if it can be.
"""

from __future__ import annotations

import collections
import functools
import hashlib
import json
import os
from typing import Any, Callable

from .recorder import exact
from .spelling import UNKNOWN, spelled

MOST_FOR_A_FUNCTION, MOST_FOR_A_TEST, LONGEST_TEXT = 300, 10, 600
_rows: list[list[str]] = []
_counts: collections.Counter[tuple[str, ...]] = collections.Counter()
# The logged functions that are running. How they call each other is what a change may alter.
_running: list[str] = []


def logged(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`name` is `FILE::NAME`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def logging(*arguments: Any, **keywords: Any) -> Any:
            test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
            if _running or _counts[name,] >= MOST_FOR_A_FUNCTION or _counts[name, test] >= MOST_FOR_A_TEST:
                return function(*arguments, **keywords)
            _counts.update([(name,), (name, test)])
            _running.append(name)
            given, code, outcome = (
                _listed(_shown, arguments, keywords),
                _call(name, arguments, keywords),
                UNKNOWN,
            )
            try:
                outcome = _shown(result := function(*arguments, **keywords))
                return result
            except Exception as error:
                outcome = f"raises {type(error).__name__}"
                raise
            finally:
                after = _listed(_shown, arguments, keywords)
                _running.pop()
                _rows.append([test, name, *map(_clipped, (given, outcome, after)), code])

        return logging

    return decorate


def report() -> list[str]:
    return [json.dumps(row) for row in _rows]


def _listed(spell: Callable[[Any], str], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    return ", ".join([*map(spell, arguments), *(f"{key}={spell(each)}" for key, each in keywords.items())])


def _shown(value: Any) -> str:
    try:
        return spelled(value, is_exact=True, reads_iterators=False)
    except Exception:
        return UNKNOWN


def _call(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    try:
        return f"{name.partition('::')[2]}({_listed(exact, arguments, keywords)})"
    except (ValueError, RuntimeError):
        return ""


def _clipped(text: str) -> str:
    """Two long texts that differ still do."""
    mark = hashlib.sha256(text.encode()).hexdigest()[:8]
    return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}... ({mark})"
