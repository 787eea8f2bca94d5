"""Recording the calls of chosen functions. A function opts in with a recorder's `watch(name)` as a decorator.

`Recorder` keeps a varied sample of calls, for `forge` to make tests of. `CALL_LOG` keeps each test's calls in
order, so that two versions of a project can be compared.
"""

from __future__ import annotations

import builtins
import collections
import functools
import hashlib
import json
import os
from typing import Any, Callable

from .spelling import UNKNOWN, spell_as_code, spell_in_full
from .tracer import Observer

Function = Callable[..., Any]
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
# Told how a call ended: its result, or else its exception.
Ending = Callable[[Any, "BaseException | None"], None]
# For one function. Later calls run as if nothing watched.
CALLS_SAMPLED, CALLS_LOGGED = 3000, 300
MOST_RESULTS, CALLS_FOR_A_RESULT = 20, 3
CALLS_FOR_A_TEST, LONGEST_LOGGED = 10, 600


class _Watcher:
    """Wraps functions, and tells a subclass when each call begins and ends."""

    def watch(self, name: str) -> Callable[[Function], Function]:
        return functools.partial(self._wrap, name)

    def begin(self, name: str, arguments: Arguments, keywords: Keywords) -> Ending | None:
        """Look at a call before it can change its arguments. Return None to let it pass unrecorded."""
        raise NotImplementedError

    def _wrap(self, name: str, function: Function) -> Function:
        @functools.wraps(function)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            end = self.begin(name, arguments, keywords)
            if end is None:
                return function(*arguments, **keywords)
            try:
                result = function(*arguments, **keywords)
            except BaseException as error:
                end(None, error)
                raise
            end(result, None)
            return result

        return watched


class Recorder(_Watcher, Observer):
    """Keeps a few calls for each different result, as code. Its `watch` is the builtin `__record__`."""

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

    def begin(self, name: str, arguments: Arguments, keywords: Keywords) -> Ending | None:
        self._counts[name] += 1
        given = spell_as_code((arguments, keywords)) if self._counts[name] <= CALLS_SAMPLED else ""

        def end(result: Any, error: BaseException | None) -> None:
            by_result = self._calls[name]
            text = spell_as_code(result) if error is None else ""
            if text and (text in by_result or len(by_result) < MOST_RESULTS):
                kept = by_result.setdefault(text, [])
                if given not in kept and len(kept) < CALLS_FOR_A_RESULT:
                    kept.append(given)

        return end if given else None


class _CallLog(_Watcher):
    """Keeps the first calls that each test makes. A name is `FILE::NAME`, and a row is a `LoggedCall`."""

    def __init__(self) -> None:
        self._rows: list[list[str]] = []
        self._by_function: collections.Counter[str] = collections.Counter()
        self._by_test: collections.Counter[tuple[str, str]] = collections.Counter()
        # How the logged functions call each other is what a change may alter, so inner calls are left out.
        self._is_in_call = False

    def report(self) -> list[str]:
        return [json.dumps(row) for row in self._rows]

    def begin(self, name: str, arguments: Arguments, keywords: Keywords) -> Ending | None:
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        has_enough = self._by_function[name] >= CALLS_LOGGED or self._by_test[name, test] >= CALLS_FOR_A_TEST
        if self._is_in_call or has_enough:
            return None
        self._by_function[name] += 1
        self._by_test[name, test] += 1
        self._is_in_call = True
        before = _list_arguments(_show, arguments, keywords)
        code = ""
        if all(map(spell_as_code, (*arguments, *keywords.values()))):
            code = f"{name.partition('::')[2]}({_list_arguments(spell_as_code, arguments, keywords)})"

        def end(result: Any, error: BaseException | None) -> None:
            if error is None:
                outcome = _show(result)
            else:
                outcome = f"raises {type(error).__name__}" if isinstance(error, Exception) else UNKNOWN
            after = _list_arguments(_show, arguments, keywords)
            self._is_in_call = False
            self._rows.append([test, name, _clip(before), _clip(outcome), _clip(after), code])

        return end


CALL_LOG = _CallLog()


def _list_arguments(spell: Callable[[Any], str], arguments: Arguments, keywords: Keywords) -> str:
    return ", ".join([*map(spell, arguments), *(f"{key}={spell(value)}" for key, value in keywords.items())])


def _show(value: Any) -> str:
    try:
        return spell_in_full(value, is_exact=True, reads_iterators=False)
    except Exception:
        return UNKNOWN


def _clip(text: str) -> str:
    """Shorten a long text, so that two which differ still do."""
    if len(text) <= LONGEST_LOGGED:
        return text
    return f"{text[:LONGEST_LOGGED]}... ({hashlib.sha256(text.encode()).hexdigest()[:8]})"
