"""Recording a varied sample of the calls of chosen functions, for `forge` to make tests of.

A function opts in with the builtin `__record__(name)` as a decorator.
"""

from __future__ import annotations

import builtins
import collections
import functools
import json
from typing import Any, Callable

from .spelling import spell_as_code
from .tracer import Observer

Function = Callable[..., Any]
# For one function. Later calls run as if nothing watched.
CALLS_SAMPLED = 3000
MOST_RESULTS, CALLS_FOR_A_RESULT = 20, 3


class Recorder(Observer):
    """Keeps a few calls for each different result, as code."""

    def __init__(self, source: str, filename: str) -> None:
        self._counts: collections.Counter[str] = collections.Counter()
        # By function, and then by result.
        self._calls: dict[str, dict[str, list[str]]] = collections.defaultdict(dict)
        builtins.__record__ = self.watch  # type: ignore[attr-defined]

    def __enter__(self) -> None:
        pass

    def report(self) -> list[str]:
        """Give a JSON row for each function that ran, even if there was nothing to keep."""
        rows = []
        for name in self._counts:
            calls = [[given, result] for result, kept in self._calls[name].items() for given in kept]
            rows.append(json.dumps([name, calls]))
        return rows

    def watch(self, name: str) -> Callable[[Function], Function]:
        return functools.partial(self._wrap, name)

    def _wrap(self, name: str, function: Function) -> Function:
        @functools.wraps(function)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            self._counts[name] += 1
            # Before the call can change its arguments.
            given = spell_as_code((arguments, keywords)) if self._counts[name] <= CALLS_SAMPLED else ""
            result = function(*arguments, **keywords)
            if given:
                self._keep(name, given, spell_as_code(result))
            return result

        return watched

    def _keep(self, name: str, given: str, result: str) -> None:
        by_result = self._calls[name]
        if result and (result in by_result or len(by_result) < MOST_RESULTS):
            kept = by_result.setdefault(result, [])
            if given not in kept and len(kept) < CALLS_FOR_A_RESULT:
                kept.append(given)
