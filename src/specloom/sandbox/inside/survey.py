"""Running many checks on a function, and then on its mutants, with the project imported only once.

Each pass is a fork that a timer kills, so a hang costs one check. The report has a row for each check (see
`core/observation.py`), and for each mutant that there was time for, the numbers of the checks that differ.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType
from typing import Any, Callable

from .display import clip
from .exceptions import described
from .live_code import codes_within, functions_of
from .spelling import spell_in_full

Data = dict[str, Any]
MOST_HANGS = 8
# The first check may load what the others use. They each get twice its time on top of their own.
WARM_UP_SECONDS = 3.0
SECONDS_FOR_A_PASS, SECONDS_FOR_A_MUTANT, SECONDS_FOR_MUTANTS = 3.0, 0.2, 10.0
# A mutant may be this much slower than the function before it counts as hanging.
SLOWDOWN, SHORTEST_LIMIT = 10, 0.02
# Waiting uses no CPU, so the clock has a limit too, with room for a busy machine.
WAITING_SECONDS = 2.0
UNTRIED = {"state": "untried"}
# `inspect.CO_OPTIMIZED`, which a function's code has, and the body of a module or a class lacks.
IS_FUNCTION = 1


class Survey:
    def __init__(
        self, check: Data, filename: str, program: Data, imports: str, as_example: Callable[[Data], Data]
    ) -> None:
        self._survey, self._checks, self._as_example = check, check["checks"], as_example
        self._filename, self._name = filename, check["function"].rpartition(".")[2]
        self._names = dict(program)
        exec(imports, self._names)
        self._compiled = [
            (compile(each["setup"], "<example>", "exec"), compile(each["expression"], "<example>", "eval"))
            if each["kind"] == "value"
            else None
            for each in self._checks
        ]
        self._warm_up = WARM_UP_SECONDS
        # Where the function was entered during the present check. Empty until it is.
        self._entered = ""
        # The code that has run during the present check, by its id, since hashing code is slow.
        self._ran: dict[int, CodeType] = {}

    def report(self) -> str:
        mutants = self._survey["mutants"]
        self._functions = [
            each
            for each in (functions_of([self._filename]) if mutants else ())
            if (each.__qualname__, each.__code__.co_name) == (self._survey["function"], self._name)
        ]
        # A fork would copy each page that a collection touches.
        gc.freeze()
        rows = self._own_rows()
        limits = {
            at: max(SHORTEST_LIMIT, SLOWDOWN * row["seconds"]) for at, row in rows.items() if "seconds" in row
        }
        # Tracing slows the code, so it is left to the second pass, whose limits have room for that.
        for at, again in self._in_a_fork(limits, is_traced=bool(self._name and not mutants)).items():
            rows[at]["ran"] = again.get("ran", [])
            rows[at]["varies"] = "seconds" in again and _differs(again, rows[at])
            if "spent" in again and "spent" in rows[at]:
                rows[at]["spent"] = min(again["spent"], rows[at]["spent"])
        steady = {at: limit for at, limit in limits.items() if not rows[at].get("varies")}
        end, differences = time.monotonic() + SECONDS_FOR_MUTANTS, []
        for mutant in mutants if self._functions else ():
            if time.monotonic() > end:
                break
            found = self._in_a_fork(steady, mutant, rows)
            differences.append([at for at, row in found.items() if _differs(row, rows[at])])
        ordered = [rows.get(at, UNTRIED) for at in range(len(self._checks))]
        return json.dumps({"observations": ordered, "differences": differences})

    def _own_rows(self) -> dict[int, Data]:
        rows: dict[int, Data] = {}
        end = time.monotonic() + SECONDS_FOR_A_PASS
        for _ in range(1 if self._survey["is_rising"] else MOST_HANGS):
            left = {
                at: self._survey["seconds"]
                for at in range(len(self._checks))
                if at not in rows and time.monotonic() < end
            }
            if not left:
                break
            rows.update(self._in_a_fork(left))
            self._warm_up = 2 * rows[0].get("seconds", 0)
        return rows

    def _in_a_fork(
        self,
        limits: dict[int, float],
        mutant: str = "",
        own: dict[int, Data] | None = None,
        is_traced: bool = False,
    ) -> dict[int, Data]:
        """As far as it gets. The check that ends the fork has a row too."""
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                if is_traced:
                    self._start_tracing()
                self._run(limits, mutant, own or {}, writing)
                os.write(writing, b"\n")
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading, "rb") as pipe:
            lines = pipe.read().split(b"\n")[:-1]
        status = os.waitpid(child, 0)[1]
        rows: Sequence[Data] = [json.loads(line) for line in lines if line]
        if lines[-1:] != [b""]:
            is_timer = os.WIFSIGNALED(status) and os.WTERMSIG(status) in (signal.SIGPROF, signal.SIGALRM)
            rows = [*rows, {"state": "hung" if is_timer else "died", "reached": True}]
        return dict(zip(limits, rows))

    def _run(self, limits: dict[int, float], mutant: str, own: dict[int, Data], writing: int) -> None:
        os.dup2(2, 1)
        for number in (signal.SIGPROF, signal.SIGALRM):
            signal.signal(number, signal.SIG_DFL)
        if mutant:
            self._install(mutant)
        spare, left = self._warm_up, SECONDS_FOR_A_MUTANT if mutant else SECONDS_FOR_A_PASS
        with open(writing, "w", closefd=False) as pipe:
            for at, limit in limits.items():
                signal.setitimer(signal.ITIMER_PROF, limit + spare)
                signal.setitimer(signal.ITIMER_REAL, limit + spare + WAITING_SECONDS)
                started = time.monotonic()
                row = self._row(at)
                row.update(seconds=time.monotonic() - started, reached=bool(self._entered))
                row["ran"] = self._own_functions_run()
                signal.setitimer(signal.ITIMER_PROF, 0)
                spare = spare if at else min(spare, 2 * row["seconds"])
                print(json.dumps(row), file=pipe, flush=True)
                is_example, left = not self._compiled[at], left - row["seconds"]
                if (mutant and is_example and _differs(row, own[at])) or (
                    left < 0 and not (mutant and is_example)
                ):
                    break

    def _start_tracing(self) -> None:
        def note_call(frame: FrameType, event: str, value: object) -> None:
            self._ran[id(frame.f_code)] = frame.f_code

        if threading := sys.modules.get("threading"):
            threading.settrace(note_call)
        sys.settrace(note_call)

    def _own_functions_run(self) -> list[tuple[str, int]]:
        """List the project's functions that the last check ran, as `Observation.ran` holds them."""
        places = set()
        for code in list(self._ran.values()):
            if not code.co_flags & IS_FUNCTION:
                continue
            if code.co_filename == self._filename:
                places.add(("", code.co_firstlineno))
            elif self._is_own(code.co_filename) and os.path.isabs(self._filename):
                file = os.path.relpath(code.co_filename, os.path.dirname(self._filename))
                places.add((file, code.co_firstlineno))
        return sorted(places)

    def _install(self, mutant: str) -> None:
        codes = codes_within(compile(mutant, self._filename, "exec", dont_inherit=True))
        code = next(each for each in codes if each.co_name == self._name)
        for function in self._functions:
            with contextlib.suppress(ValueError):
                function.__code__ = code

    def _row(self, at: int) -> Data:
        self._entered = ""
        self._ran.clear()
        sys.setprofile(self._watch if self._name else None)
        try:
            return (
                self._evaluated(*code) if (code := self._compiled[at]) else self._asserted(self._checks[at])
            )
        finally:
            sys.setprofile(None)

    def _watch(self, frame: FrameType, event: str, value: object) -> None:
        if event == "call" and frame.f_code.co_name == self._name:
            self._entered = frame.f_code.co_filename
            sys.setprofile(None)

    def _evaluated(self, setup: Any, expression: Any) -> Data:
        names = dict(self._names)
        try:
            exec(setup, names)
            started = time.perf_counter()
            value = eval(expression, names)
            ended, result = time.perf_counter(), spell_in_full(value, self._survey["is_exact"])
            # An iterator does its work as it is read.
            spent = (time.perf_counter() if isinstance(value, Iterator) else ended) - started
            return {"state": "returned", "result": result, "spent": round(spent, 9)}
        except BaseException as error:
            raised = json.loads(described(error, self._is_own) or "null")
            return {"state": "raised", "result": f"raises {type(error).__name__}", "raised": raised}

    def _asserted(self, check: Data) -> Data:
        said = self._as_example(check)
        raised = json.loads(said.get("raised") or "null") if said["outcome"] != "wrong" else None
        state = {"passed": "passed", "wrong": "wrong"}.get(said["outcome"], "raised")
        found = {"expected": said.get("expected", ""), "result": clip(said.get("got", ""))}
        return {"state": state, "raised": raised, **({} if state == "passed" else found)}

    def _is_own(self, filename: str) -> bool:
        is_projects = filename.startswith(os.getcwd() + os.sep) and "-packages" not in filename
        return is_projects or filename == self._entered


def _differs(one: Data, other: Data) -> bool:
    return (one["state"], one.get("result")) != (other["state"], other.get("result"))
