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
MOST_HANGS, SECONDS_AFTER_HANGS = 8, 0.005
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
        self._compiled = list(map(_compile, self._checks))
        self._patience = check["patience"]
        self._warm_up = WARM_UP_SECONDS * self._patience
        # Where the function was entered during the present check. Empty until it is.
        self._entered = ""
        # The code that has run during the present check, by its id, since hashing code is slow.
        self._ran: dict[int, CodeType] = {}

    def report(self) -> str:
        """Run every check twice on the function, and then once on each mutant."""
        mutants = self._survey["mutants"]
        # The live copies of the function, into which each mutant's code is put.
        self._functions = []
        for function in functions_of([self._filename]) if mutants else ():
            if function.__qualname__ == self._survey["function"] and function.__code__.co_name == self._name:
                self._functions.append(function)
        # A fork would copy each page that a collection touches.
        gc.freeze()
        rows = self._run_first_pass()
        limits = {}
        for number, row in rows.items():
            if "seconds" in row:
                limits[number] = max(SHORTEST_LIMIT, SLOWDOWN * row["seconds"])
        self._run_second_pass(rows, limits)
        steady = {number: limit for number, limit in limits.items() if not rows[number].get("varies")}
        differences = self._run_mutants(rows, steady) if self._functions else []
        observations = [rows.get(number, UNTRIED) for number in range(len(self._checks))]
        return json.dumps({"observations": observations, "differences": differences})

    def _run_first_pass(self) -> dict[int, Data]:
        """Run the checks, and go on in a new fork after each that hangs."""
        rows: dict[int, Data] = {}
        end = time.monotonic() + SECONDS_FOR_A_PASS * self._patience
        for _ in range(1 if self._survey["is_rising"] else MOST_HANGS):
            left = [number for number in range(len(self._checks)) if number not in rows]
            if not left or time.monotonic() >= end:
                break
            rows.update(self._in_a_fork(dict.fromkeys(left, float(self._survey["seconds"]))))
            self._warm_up = 2 * rows[0].get("seconds", 0)
        if self._survey["is_thorough"] and not self._survey["is_rising"]:
            self._run_quick_ones(rows, end)
        return rows

    def _run_quick_ones(self, rows: dict[int, Data], end: float) -> None:
        """Add rows for the checks that many hangs have left over. One that isn't quick stays untried."""
        while len(rows) < len(self._checks) and time.monotonic() < end:
            left = [number for number in range(len(self._checks)) if number not in rows]
            for number, row in self._in_a_fork(dict.fromkeys(left, SECONDS_AFTER_HANGS)).items():
                rows[number] = dict(UNTRIED) if row["state"] == "hung" else row

    def _run_second_pass(self, rows: dict[int, Data], limits: dict[int, float]) -> None:
        """Add to each row whether it varies, and which functions ran.

        Tracing slows the code, so it is left to this pass, whose limits have room for that.
        """
        is_traced = bool(self._name) and not self._survey["mutants"]
        for number, again in self._in_a_fork(limits, is_traced=is_traced).items():
            row = rows[number]
            row["ran"] = again.get("ran", [])
            row["varies"] = "seconds" in again and _differs(again, row)
            if "spent" in again and "spent" in row:
                row["spent"] = min(again["spent"], row["spent"])

    def _run_mutants(self, rows: dict[int, Data], limits: dict[int, float]) -> list[list[int]]:
        """List, for each mutant that there is time for, the checks on which it differs from `rows`."""
        end, differences = time.monotonic() + SECONDS_FOR_MUTANTS * self._patience, []
        for mutant in self._survey["mutants"]:
            if time.monotonic() > end:
                break
            found = self._in_a_fork(limits, mutant, rows)
            differences.append([number for number, row in found.items() if _differs(row, rows[number])])
        return differences

    def _in_a_fork(
        self,
        limits: dict[int, float],
        mutant: str = "",
        own: dict[int, Data] | None = None,
        is_traced: bool = False,
    ) -> dict[int, Data]:
        """Run the checks whose numbers have `limits`, as far as one fork gets.

        The check that ends the fork has a row too. `own` are the function's rows, to compare a mutant with.
        """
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
        for timer in (signal.SIGPROF, signal.SIGALRM):
            signal.signal(timer, signal.SIG_DFL)
        if mutant:
            self._install(mutant)
        spare = self._warm_up
        seconds_left = SECONDS_FOR_A_MUTANT if mutant else SECONDS_FOR_A_PASS * self._patience
        with open(writing, "w", closefd=False) as pipe:
            for number, limit in limits.items():
                signal.setitimer(signal.ITIMER_PROF, limit + spare)
                signal.setitimer(signal.ITIMER_REAL, limit + spare + WAITING_SECONDS * self._patience)
                started = time.monotonic()
                row = self._run_check(number)
                if plugin := (row.get("raised") or {}).get("plugin"):
                    row = {"state": "blocked", "result": plugin}
                row.update(seconds=time.monotonic() - started, reached=bool(self._entered))
                signal.setitimer(signal.ITIMER_PROF, 0)
                row["ran"] = self._own_functions_run()
                print(json.dumps(row), file=pipe, flush=True)
                if number == 0:
                    spare = min(spare, 2 * row["seconds"])
                seconds_left -= row["seconds"]
                # A mutant gets every example, however long they take, until one catches it.
                is_mutants_example = mutant and not self._compiled[number]
                if _differs(row, own[number]) if is_mutants_example else seconds_left < 0:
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
        code = next(code for code in codes if code.co_name == self._name)
        for function in self._functions:
            with contextlib.suppress(ValueError):
                function.__code__ = code

    def _run_check(self, number: int) -> Data:
        self._entered = ""
        self._ran.clear()
        sys.setprofile(self._watch if self._name else None)
        try:
            if compiled := self._compiled[number]:
                return self._evaluate(*compiled)
            return self._run_example(self._checks[number])
        finally:
            sys.setprofile(None)

    def _watch(self, frame: FrameType, event: str, value: object) -> None:
        if event == "call" and frame.f_code.co_name == self._name:
            self._entered = frame.f_code.co_filename
            sys.setprofile(None)

    def _evaluate(self, setup: Any, expression: Any) -> Data:
        names = dict(self._names)
        try:
            exec(setup, names)
            started = time.perf_counter()
            value = eval(expression, names)
            ended, result = time.perf_counter(), spell_in_full(value)
            # An iterator does its work as it is read.
            spent = (time.perf_counter() if isinstance(value, Iterator) else ended) - started
            return {"state": "returned", "result": result, "spent": round(spent, 9)}
        except BaseException as error:
            raised = json.loads(described(error, self._is_own) or "null")
            return {"state": "raised", "result": f"raises {type(error).__name__}", "raised": raised}

    def _run_example(self, check: Data) -> Data:
        said = self._as_example(check)
        raised = json.loads(said.get("raised") or "null") if said["outcome"] != "wrong" else None
        state = {"passed": "passed", "wrong": "wrong"}.get(said["outcome"], "raised")
        found = {"expected": said.get("expected", ""), "result": clip(said.get("got", ""))}
        return {"state": state, "raised": raised, **({} if state == "passed" else found)}

    def _is_own(self, filename: str) -> bool:
        is_projects = filename.startswith(os.getcwd() + os.sep) and "-packages" not in filename
        return is_projects or filename == self._entered


def _compile(check: Data) -> tuple[CodeType, CodeType] | None:
    """Compile a call's set-up and its expression. An example is run from its text."""
    if check["kind"] != "value":
        return None
    return compile(check["setup"], "<example>", "exec"), compile(check["expression"], "<example>", "eval")


def _differs(one: Data, other: Data) -> bool:
    return (one["state"], one.get("result")) != (other["state"], other.get("result"))
