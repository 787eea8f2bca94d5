"""Trying recipes on one start, and going on from those that take a new way through the code.

Calls are made in forks that a timer kills, so a hang or a crash costs one call.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import marshal
import os
import signal
import sys
import time
from builtins import open  # noqa: UP029  (a test may have patched it)
from collections.abc import Iterator
from json import dumps
from os import _exit, close, fork, pipe, waitpid
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage
from types import ModuleType
from typing import Any, Callable
from zlib import crc32

from .effects import Effects, open_databases
from .later_calls import methods_of
from .observing import OBJECTS_IN_AN_ARGUMENT, PARTS_OF_AN_ARGUMENT, Observer
from .recipes import RECEIVER, Proposer, Recipe, places_in
from .starts import Start, look_up
from .trees import tree_of

Data = dict[str, Any]
BATCH = 32
# In CPU seconds: for the start's own call, the least for a varied one, and for one that is tried again.
FIRST_LIMIT, SHORTEST_LIMIT, PATIENT_LIMIT = 3.0, 0.04, 1.0
SLOWDOWN = 20
# Waiting uses no CPU, so the clock has a limit too, with room for a busy machine.
WAITING_SECONDS = 0.5
# One in so many of the recipes that reach the change is varied further, although it found nothing new.
LUCKY = 10
_clock = time.process_time


def cpu_seconds() -> float:
    """Count this process and its ended children."""
    usages = (getrusage(RUSAGE_SELF), getrusage(RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def start_timer(seconds: float, waiting: float = WAITING_SECONDS) -> None:
    """Have this process killed after so much CPU time. 0 stops the timer."""
    for timer in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(timer, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, seconds and 3 * seconds + waiting)


def in_a_fork(work: Callable[[], object]) -> None:
    child = fork()
    if not child:
        try:
            work()
        finally:
            _exit(0)
    waitpid(child, 0)


def modules_by_file() -> dict[str, ModuleType]:
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    return {vars(module)["__file__"]: module for module in modules if vars(module).get("__file__")}


class Explorer:
    """Works through one of the plan's starts. It changes the start's objects, so it needs its own fork."""

    def __init__(self, start: Start, order: Data, plan: Data, is_own: Callable[[str], bool]) -> None:
        self._start, self._order, self._plan, self._is_own = start, order, plan, is_own
        self._hints = plan["hints"][str(order["function"])]
        self._modules = modules_by_file()
        self._databases = open_databases()
        self._positions = _file_positions()
        # For each file's number and line, the changed statements that it is part of.
        self._statements: dict[tuple[int, int], list[int]] = plan["statements_by_line"]
        self._limit = FIRST_LIMIT
        self._seconds_waited = 0.0

    def report(self, seconds: float) -> Iterator[Data]:
        """Yield what the start's arguments are, and then batches of rows, for so much CPU time."""
        end = cpu_seconds() + seconds
        start = self._start
        start_timer(FIRST_LIMIT)
        shown = {**start.arguments, **start.read_iterators()}
        given = {
            name: tree_of(value, PARTS_OF_AN_ARGUMENT, OBJECTS_IN_AN_ARGUMENT)
            for name, value in shown.items()
        }
        places = places_in(start.arguments, start.defaults, self._hints["words"])
        start.prepare_copies(places, [module for file, module in self._modules.items() if self._is_own(file)])
        start_timer(0)
        # A fork would copy each page that a collection touches.
        gc.freeze()

        (first,) = self._observe([[]])
        if start.decorated is not None and first.get("error", {}).get("classes", [""])[0] == "TypeError":
            # The decorator may supply some of the arguments that the function was seen to get.
            decorated, start.decorated = start.decorated, None
            (bare,) = self._observe([[]])
            if bare["ended"] == "returned" or bare.get("error") != first["error"]:
                first = bare
            else:
                start.decorated = decorated
        is_bare = start.decorated is None and (
            start.spec["kind"] != "constructor" or RECEIVER in start.arguments
        )
        yield {"given": given, "is_bare": is_bare}

        self._limit = max(SHORTEST_LIMIT, SLOWDOWN * first.get("spent", 0))
        if self._order["timing"]:
            yield {"rows": self._time(self._order["timing"])}
            return
        if self._order["requests"]:
            yield {"rows": [self._answer(request) for request in self._order["requests"]]}
            return
        yield {"rows": [self._finished([], first)]}
        is_refused = self._order["is_guess"] and first["ended"] != "returned"
        if first["ended"] in ("returned", "raised") and not is_refused:
            receiver = start.arguments.get(RECEIVER)
            methods = (
                [] if receiver is None else list(methods_of(receiver, self._is_own, self._hints["one_sided"]))
            )
            proposer = Proposer(places, self._hints, methods, start.names, str(self._order["id"]))
            yield from self._search(proposer, first, end)

    def _search(self, proposer: Proposer, first: Data, end: float) -> Iterator[Data]:
        """Vary the start, and in turn with it the recipes that did something new."""
        seen, tried = _features_of(first), {dumps([])}
        # Each is how often it has been varied, its rank, and the recipe.
        parents: list[list[Any]] = []
        calls_left, empty_turns = self._order["calls"], 0
        for turn in range(calls_left):
            if calls_left <= 0 or empty_turns > 4 or cpu_seconds() + self._seconds_waited > end:
                return
            parent: Recipe = []
            if parents and turn % 3:
                entry = min(parents, key=lambda entry: (entry[0] + entry[1], len(dumps(entry[2]))))
                entry[0], parent = entry[0] + 1, entry[2]
            proposed = proposer.propose(parent, turn if not parent else entry[0], BATCH)
            recipes = [recipe for recipe in proposed if dumps(recipe) not in tried]
            tried.update(map(dumps, recipes))
            empty_turns = 0 if recipes else empty_turns + 1
            calls_left -= len(recipes)

            rows = []
            for recipe, row in zip(recipes, self._observe(recipes, end)):
                features = _features_of(row)
                is_new = not features <= seen
                seen |= features
                row = self._finished(recipe, row)
                if row["ended"] == "hung":
                    proposer.kept_small.add(dumps(recipe[-1][0]))
                is_lucky = (
                    row["ran"] and row["ended"] == "returned" and crc32(dumps(recipe).encode()) % LUCKY == 0
                )
                if is_new or is_lucky:
                    rank = (not is_new) + (not row["ran"]) + (row["ended"] != "returned") + recipe[-1][2] / 2
                    parents.append([0, rank, recipe])
                if row["ended"] != "unmade":
                    rows.append({**row, "is_new": is_new})
            yield {"rows": rows}

    def _answer(self, request: Data) -> Data:
        """Make one call by itself, as often as asked. Each time its objects get other addresses."""
        recipe, limit = request["recipe"], max(self._limit, PATIENT_LIMIT)
        rows: list[Data] = []
        for repeat in range(request["repeats"]):
            ballast = [[object() for _ in range(size)] for size in range(7 * repeat)]
            rows += self._in_forks([lambda observer: observer.observe(recipe, request["asks_later"])], limit)
            del ballast
            if rows[-1]["ended"] == "hung":
                break
        first, *repeats = (self._finished(recipe, row) for row in rows)
        if request["writes"]:
            (written,) = self._in_forks([lambda observer: observer.write(recipe)], limit)
            first["written"] = written if written["ended"] == "returned" else None
        return {**first, "repeats": repeats}

    def _time(self, timing: Data) -> list[Data]:
        """Time some calls in each of several forks. A rising series ends at its first failure."""
        works: list[Any] = [functools.partial(Observer.time, recipe=recipe) for recipe in timing["recipes"]]
        if not timing["is_rising"]:
            runs = [self._in_forks(works, timing["limit"]) for _ in range(timing["repeats"])]
            return [
                {**rows[0], "recipe": recipe, "repeats": rows[1:]}
                for recipe, *rows in zip(timing["recipes"], *runs)
            ]
        rows = []
        for recipe, work in zip(timing["recipes"], works):
            rows.append({**self._in_forks([work], timing["limit"])[0], "recipe": recipe})
            if rows[-1]["ended"] != "returned":
                break
        return rows

    def _finished(self, recipe: Recipe, row: Data) -> Data:
        """Put the numbers of the changed statements that ran in place of a row's steps."""
        finished = {key: value for key, value in row.items() if key not in ("steps", "prepared", "spent")}
        for key, steps in (("ran", row.get("steps", ())), ("ran_before", row.get("prepared", ()))):
            numbers = {number for file, _, line in steps for number in self._statements.get((file, line), ())}
            finished[key] = sorted(numbers)
        return {**finished, "recipe": recipe}

    def _observe(self, recipes: list[Recipe], end: float = float("inf")) -> list[Data]:
        works = [functools.partial(Observer.observe, recipe=recipe, asks_later=False) for recipe in recipes]
        return self._in_forks(list(works), self._limit, end)

    def _in_forks(
        self, works: list[Callable[[Observer], Data]], limit: float, end: float = float("inf")
    ) -> list[Data]:
        """Do the works in as few forks as can be, until the CPU time `end`."""
        rows: list[Data] = []
        while len(rows) < len(works) and cpu_seconds() + self._seconds_waited <= end:
            reading, writing = pipe()
            child = fork()
            if not child:
                try:
                    self._work_in_fork(works[len(rows) :], limit, writing)
                finally:
                    _exit(0)
            close(writing)
            count = len(rows)
            with open(reading, "rb") as stream, contextlib.suppress(EOFError, ValueError, TypeError):
                while True:
                    rows.append(marshal.load(stream))
            status = waitpid(child, 0)[1]
            is_whole = len(rows) > count and rows[-1] == {}
            stopped_by = os.WTERMSIG(status) if os.WIFSIGNALED(status) else 0
            if is_whole:
                rows.pop()
            else:
                rows.append({"ended": "hung" if stopped_by in (signal.SIGPROF, signal.SIGALRM) else "died"})
            if stopped_by == signal.SIGALRM:
                self._seconds_waited += 3 * limit + WAITING_SECONDS
            for descriptor, position in self._positions.items():
                os.lseek(descriptor, position, os.SEEK_SET)
        return rows

    def _work_in_fork(self, works: list[Callable[[Observer], Data]], limit: float, writing: int) -> None:
        """Send a row for each work until one spoils the process, and then an empty row."""
        effects = Effects(self._plan["scratch"], self._databases)
        observer = Observer(
            self._start, self._hints, effects, self._plan["paths"], self._variables, self._is_own
        )
        process = os.getpid()
        with open(writing, "wb") as stream:
            for work in works:
                start_timer(limit)
                started = _clock()
                try:
                    row = work(observer)
                except BaseException:
                    row, observer.is_spoilt = {"ended": "unmade"}, True
                if os.getpid() != process:
                    return
                start_timer(0)
                marshal.dump({**row, "spent": _clock() - started}, stream)
                stream.flush()
                if observer.is_spoilt:
                    break
            marshal.dump({}, stream)

    def _variables(self) -> Data:
        variables = {}
        for path, name in self._plan["variables"][str(self._order["function"])]:
            with contextlib.suppress(AttributeError, KeyError):
                variables[name] = look_up(self._modules[path], name)
        return variables


def _features_of(row: Data) -> set[Any]:
    """What makes a call new: a step from line to line, or a sort of outcome."""
    result = row.get("result")
    sort = result[0] if isinstance(result, list) else result if result in ("None", "True", "False") else ""
    return {*row.get("steps", ()), (sort, *row.get("error", {}).get("classes", [])[:1])}


def _file_positions() -> dict[int, int]:
    """Note where each file that is open for reading stands, since a fork moves it for its parent too."""
    import fcntl

    positions = {}
    for descriptor in range(3, 64):
        with contextlib.suppress(OSError):
            if not fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND:
                positions[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
    return positions
