"""Real calls as text that rebuilds them. A function opts in with the decorator `__record__(name)`."""

from __future__ import annotations

import builtins
import collections
import functools
import json
import math
from typing import Any, Callable

from .tracer import Observer

LONGEST_VALUE = 1000
MOST_ITEMS = 100
# For one function. Later calls run as if nothing watched.
CALLS_WATCHED = 3000
MOST_RESULTS, CALLS_FOR_A_RESULT = 20, 3
FROM_REPR = {"decimal.Decimal", "fractions.Fraction", "datetime.date", "datetime.timedelta", "builtins.range"}


def exact(value: Any, depth: int = 0) -> str:
    """Raises `ValueError` for what can't be rebuilt. Subclasses can't: their behaviour would be lost."""
    kind = type(value)
    name = f"{kind.__module__}.{kind.__name__}"
    if kind is float and not math.isfinite(value):
        return f"float('{value}')"
    is_naive_time = name in ("datetime.datetime", "datetime.time") and value.tzinfo is None
    if kind in (type(None), bool, int, float, complex, str, bytes) or name in FROM_REPR or is_naive_time:
        text = repr(value)
    elif kind not in (list, tuple, set, frozenset, dict) or depth > 8 or len(value) > MOST_ITEMS:
        raise ValueError(name)
    elif kind is dict:
        text = (
            "{"
            + ", ".join(f"{exact(key, depth + 1)}: {exact(each, depth + 1)}" for key, each in value.items())
            + "}"
        )
    else:
        items = ", ".join(exact(each, depth + 1) for each in value)
        comma = "," * (len(value) == 1)
        forms = {"list": f"[{items}]", "tuple": f"({items}{comma})"}
        text = forms.get(kind.__name__, f"{kind.__name__}([{items}])")
    if len(text) > LONGEST_VALUE:
        raise ValueError("too long")
    return text


class Recorder(Observer):
    def __init__(self, source: str, filename: str) -> None:
        self._counts: collections.Counter[str] = collections.Counter()
        # By function, and then by result.
        self._calls: dict[str, dict[str, list[str]]] = collections.defaultdict(dict)
        builtins.__record__ = lambda name: functools.partial(self._wrap, name)  # type: ignore[attr-defined]

    def __enter__(self) -> None:
        pass

    def report(self) -> list[str]:
        """A function that ran with nothing to keep is listed too, with no calls."""
        return [
            json.dumps(
                [name, [[given, result] for result, calls in self._calls[name].items() for given in calls]]
            )
            for name in self._counts
        ]

    def _wrap(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def recording(*arguments: Any, **keywords: Any) -> Any:
            self._counts[name] += 1
            # Before the call, which may change them.
            given = _text((arguments, keywords)) if self._counts[name] <= CALLS_WATCHED else ""
            result = function(*arguments, **keywords)
            if (
                given
                and (shown := _text(result))
                and (shown in self._calls[name] or len(self._calls[name]) < MOST_RESULTS)
            ):
                calls = self._calls[name].setdefault(shown, [])
                calls += [given] if given not in calls and len(calls) < CALLS_FOR_A_RESULT else []
            return result

        return recording


def _text(value: Any) -> str:
    try:
        return exact(value)
    except (ValueError, RuntimeError):
        return ""
