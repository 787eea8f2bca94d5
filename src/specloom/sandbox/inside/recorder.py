"""Recording the calls of chosen functions, from which `forge` makes tests and checks references.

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
MOST_CALLS, MOST_CHARACTERS = 3000, 200_000


class Recorder(Observer):
    """Keeps each different call and its result, as code."""

    def __init__(self, source: str, filename: str) -> None:
        self._counts: collections.Counter[str] = collections.Counter()
        self._characters: collections.Counter[str] = collections.Counter()
        # For each function, its pairs of arguments and result, as an ordered set.
        self._calls: dict[str, dict[tuple[str, str], None]] = collections.defaultdict(dict)
        builtins.__record__ = self.watch  # type: ignore[attr-defined]

    def __enter__(self) -> None:
        pass

    def report(self) -> list[str]:
        """Give a JSON row for each function that ran, even if there was nothing to keep."""
        return [json.dumps([name, list(self._calls[name])]) for name in self._counts]

    def watch(self, name: str) -> Callable[[Function], Function]:
        return functools.partial(self._wrap, name)

    def _wrap(self, name: str, function: Function) -> Function:
        @functools.wraps(function)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            self._counts[name] += 1
            has_room = self._counts[name] <= MOST_CALLS and self._characters[name] < MOST_CHARACTERS
            # Before the call can change its arguments.
            given = spell_as_code((arguments, keywords)) if has_room else ""
            result = function(*arguments, **keywords)
            if given:
                self._keep(name, given, spell_as_code(result))
            return result

        return watched

    def _keep(self, name: str, given: str, result: str) -> None:
        if result and (given, result) not in self._calls[name]:
            self._calls[name][given, result] = None
            self._characters[name] += len(given) + len(result)
