"""Takes jobs from specloom, and decides each check outside the program's process."""

from __future__ import annotations

import ast
import contextlib
import importlib
import json
import signal
import socket
import warnings
from typing import Any

from . import compare, control, refusals
from .asserts import FILENAME, Names, compiled, describe_failure
from .cases import COUNTER, Cases, compiled_in_cases
from .display import Mismatch, clip, show
from .examples import statement_at
from .exceptions import described, undefined
from .peer import Disconnected
from .remote import put_under_test
from .run import Run
from .spelling import spell_briefly

Data = dict[str, Any]
EXAMPLES = ("statements", "doctest", "value")
SHARING = ("asserts", *EXAMPLES)
# A library, and a project even more, may take longer to import than a function may take to run.
IMPORT_SECONDS, PROJECT_IMPORT_SECONDS = 10, 30
OUTCOMES = ("passed", "wrong", "raised", "exited", "memory", "error")
# A program that hit a limit would spend as long again on each further check.
CHEAP_OUTCOMES = ("passed", "wrong", "raised")
MAX_OUTPUT_SHOWN = 100_000
LONGEST_DESCRIPTION = 20_000


class TestTimeout(BaseException):
    pass


class Undefined(NameError):
    """The program lacks this entry point."""


def serve(supervisor: socket.socket, requests: int, results: int, greeting: Data) -> None:
    def on_timer(*_: object) -> None:
        raise TestTimeout

    signal.signal(signal.SIGPROF, on_timer)
    warnings.simplefilter("ignore")
    with open(requests, "rb") as jobs, open(results, "w") as answers:
        print(json.dumps(greeting), file=answers, flush=True)
        for line in jobs:
            with contextlib.ExitStack() as after_answering:
                print(
                    json.dumps(judge(json.loads(line), supervisor, after_answering)), file=answers, flush=True
                )


def judge(job: Data, supervisor: socket.socket, after_answering: contextlib.ExitStack) -> list[Data]:
    """Asserts share a process while it lives, as they would in a test file. Other checks get a new one."""
    results: list[Data] = []
    run = None
    for number, check in enumerate(job["checks"], 1):
        run = run or Run(supervisor)
        result = _decide(job, check, run)
        results.append(result)
        going_on = CHEAP_OUTCOMES if job["counts_tests"] else ("passed",)
        last = number == len(job["checks"]) or (job["stop_at_failure"] and result["outcome"] not in going_on)
        is_unloadable = run.names is None and all(other["kind"] in EXAMPLES for other in job["checks"])
        if last and job["counts_tests"]:
            # Ending a process takes about as long as a small test, and a score needs no CPU time.
            after_answering.callback(run.close)
            after_answering.callback(run.stop)
        elif last or run.disconnected or check["kind"] not in SHARING or run.names is None:
            result["cpu_seconds"] = round(run.stop(), 4)
            run.close()
            run = None
        if is_unloadable and not last:
            # Each further example would wait just as long to learn the same.
            return results + [{**result, "cpu_seconds": 0.0}] * (len(job["checks"]) - number)
        if last:
            break
    return results


def _decide(job: Data, check: Data, run: Run) -> Data:
    result: Data = {"outcome": "passed"}
    run.allow(job["seconds"])
    try:
        signal.setitimer(signal.ITIMER_PROF, control.test_seconds(job["seconds"]))
        try:
            if job["checkpoints"] and run.names is None:
                run.request("add_checkpoints", job["checkpoints"])
            CHECKS[check["kind"]](job, check, run, result)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        # A test's bare `except` may have swallowed the program's death.
        if run.disconnected and check["kind"] == "asserts" and result["outcome"] == "passed":
            raise run.disconnected
    except BaseException as error:
        result.update(_failure(error, check, run))
    if job["observe"] and not run.disconnected:
        with contextlib.suppress(Exception, Disconnected):
            seen = run.request("observation") or ""
            result.update(
                {"trace": str(seen)} if job["observe"] == "trace" else {"called": list(map(str, seen))}
            )
    if job["checkpoints"] and result["outcome"] == "passed":
        result["reached"] = _reached(job, run)
    return result


def _reached(job: Data, run: Run) -> list[int]:
    if not run.disconnected:
        with contextlib.suppress(Exception, Disconnected):
            said = run.request("take_checkpoints")
            return [number for number in range(len(job["checkpoints"])) if number in said]
    return []


def _failure(error: BaseException, check: Data, run: Run) -> Data:
    if isinstance(error, TestTimeout):
        run.stop()
        return {"outcome": "timeout", "got": "the test never finished with the program's result"}
    found: Data = describe_failure(error, check["source"], run) if check["kind"] == "asserts" else {}
    if check["kind"] in ("statements", "doctest") and run.names is not None:
        with contextlib.suppress(SyntaxError):
            found = {"test": statement_at(check["source"], 0)}
    if isinstance(error, Mismatch):
        return {**found, "outcome": "wrong", "expected": error.expected, "got": error.got}
    if run.disconnected:
        outcome, cause = run.how_it_ended()
        return {**found, "outcome": outcome, "expected": "", "got": cause}
    remote_names, place = getattr(error, "remote_names", None), getattr(error, "place", "")
    if isinstance(error, AssertionError) and not remote_names:
        return {**found, "outcome": "wrong"}
    if isinstance(error, Undefined):
        cause = f"NameError: the program doesn't define {error}"
        return {**found, "outcome": "raised", "got": clip(cause), "raised": undefined(str(error))}
    cause = f"{type(error).__name__}: {error}".rstrip(": ")
    raised = (getattr(error, "description", "") if remote_names else described(error))[:LONGEST_DESCRIPTION]
    if place == "compile":
        return {"outcome": "syntax", "got": clip(cause)}
    # The test can't run here whatever the program does, which is no verdict on the program.
    # But a test may also parse the program's result.
    is_unparsable = isinstance(error, SyntaxError) and (
        check["kind"] != "asserts" or error.filename == FILENAME
    )
    if not remote_names and (is_unparsable or isinstance(error, ImportError)):
        return {"outcome": "error", "got": clip(f"the test itself can't run: {cause}"), "raised": raised}
    outcome = "exited" if "SystemExit" in (remote_names or ()) else "raised" if remote_names else "wrong"
    if isinstance(error, (MemoryError, NameError)):
        outcome = "memory" if isinstance(error, MemoryError) else "raised"
    return {
        **found,
        "outcome": outcome,
        "got": clip(f"{cause} ({place})" if place else cause),
        "raised": raised,
    }


def _load(job: Data, run: Run, for_examples: bool = False) -> None:
    if run.names is not None:
        return
    wanted = list(dict.fromkeys([*job["entry_points"], *job["classes"]]))
    if job["place"]:
        run.allow(PROJECT_IMPORT_SECONDS)
        run.request("place", job["place"], job["program"])
    elif for_examples:
        run.allow(max(job["seconds"], IMPORT_SECONDS))
    found = run.request("load", job["program"], job["prelude"], wanted, job["classes"], job["observe"])
    if for_examples:
        run.request("prepare_examples", job["entry_points"], job["helpers"])
    if job["place"] or for_examples:
        run.allow(job["seconds"])
    names = {name: value[0] for name, value in zip(wanted, found) if value}
    for name in job["entry_points"]:
        if name not in names:
            raise Undefined(name)
    for name in job["classes"]:
        put_under_test(names.get(name))
    run.names = names


def _names(job: Data, run: Run) -> Names:
    _load(job, run)
    run.last_call, run.last_result = None, []
    return Names(run, job["helpers"])


def _example(job: Data, check: Data, run: Run, result: Data) -> None:
    _load(job, run, for_examples=True)
    said = run.request(
        "example",
        {**check, "flags": job["place"]["doctest_flags"] if job["place"] else []},
        job["entry_points"],
        job["helpers"],
    )
    _believe(said, run, result)


def _unit_tests(job: Data, check: Data, run: Run, result: Data) -> None:
    run.allow(max(job["seconds"], PROJECT_IMPORT_SECONDS))
    try:
        run.request("import_needed", check["stub"], check["source"])
    except (Exception, Disconnected) as error:
        failure = _failure(error, check, run)
        result.update(failure, outcome="error", got=clip(f"the test itself can't run: {failure['got']}"))
        return
    run.allow(job["seconds"])
    said = run.request("unit_tests", job["program"], job["prelude"], check["source"])
    # Only the harness may say that nothing could be judged.
    _believe(said, run, result, OUTCOMES[:-1])
    counts = [said.get("passed"), said.get("total")]
    result["output"] = json.dumps([count if type(count) is int else 0 for count in counts])


def _believe(said: Any, run: Run, result: Data, outcomes: tuple[str, ...] = OUTCOMES) -> None:
    """For a check that the program's own process decides. What it says is only held to a shape."""
    if not isinstance(said, dict) or said.get("outcome") not in outcomes:
        raise run.disconnect("a malformed reply")
    result.update(
        {key: clip(str(said[key])) for key in ("outcome", "test", "expected", "got") if key in said}
    )
    result["approximate"] = said.get("approximate") is True
    result["raised"] = str(said.get("raised", ""))[:LONGEST_DESCRIPTION]


def _survey(job: Data, check: Data, run: Run, result: Data) -> None:
    _load(job, run, for_examples=True)
    flags = job["place"]["doctest_flags"] if job["place"] else []
    result["output"] = str(run.request("survey", check, job["entry_points"], job["helpers"], flags))


def _asserts(job: Data, check: Data, run: Run, result: Data) -> None:
    code = (compiled_in_cases if job["counts_tests"] else compiled)(check["source"])
    names = _names(job, run)
    if "random" in check["source"]:
        # Tests that draw their inputs give the same verdict every time.
        importlib.import_module("random").seed(0)
    cases = names[COUNTER] = Cases(lambda error: _failure(error, check, run))
    try:
        exec(code, names)
    except BaseException:
        if not cases.first_failure:
            raise
    finally:
        result.update(
            cases.first_failure, output=json.dumps([cases.passed, cases.total]) if cases.total else ""
        )


def _recorded_call(job: Data, check: Data, run: Run, result: Data) -> None:
    name, rule = check["function"], check["rule"]
    result["test"] = clip(f"{name} with {check['arguments']}")
    names = _names(job, run)
    if rule.startswith("json"):
        arguments, keywords, expected = json.loads(check["arguments"]), {}, json.loads(check["expected"])
        function = _function_or_method(name, run)
    else:
        (arguments, keywords), expected = eval(check["arguments"], names), eval(check["expected"], names)
        function = eval(name, names)
    got = function(*arguments, **keywords)
    if not compare.same_result(got, expected, rule):
        raise Mismatch(show(expected), show(got))


def _function_or_method(name: str, run: Run) -> Any:
    """LeetCode's problems put the function in a class."""
    for solution in run.request("look_up", "Solution"):
        return getattr(solution(), name)
    for function in run.request("look_up", name):
        return function
    raise Undefined(name)


def _stdio(job: Data, check: Data, run: Run, result: Data) -> None:
    result["test"] = clip(f"input {check['stdin']!r}" if check["stdin"] else check["epilogue"])
    run.give_input(check["stdin"])

    def printed_right() -> bool:
        return compare.same_output(run.output(), check["expected"], check["rule"])

    liberty = "return" if check["may_return"] else ""
    module = "solution" if check["as_module"] else "__main__"
    try:
        run.request(
            "script",
            job["program"],
            job["prelude"],
            module,
            job["observe"],
            check["epilogue"],
            liberty,
        )
    except Disconnected:
        outcome, _ = run.how_it_ended()
        forgiven = check["forgive_crash"] and outcome in ("exited", "crashed") and printed_right()
        if not (run.has_exited_cleanly() or forgiven):
            raise
    except Exception:
        if not (check["forgive_crash"] and printed_right()):
            raise
    if not printed_right():
        raise Mismatch(show(check["expected"]), show(run.output()))


def _last_print(job: Data, check: Data, run: Run, result: Data) -> None:
    gold = ast.literal_eval(check["expected"])
    run.request("watch_prints")
    failure, liberty = None, "value" if check["strict"] else "print"
    try:
        run.request("script", job["program"], job["prelude"], "__main__", job["observe"], "", liberty)
    except Exception as error:
        failure = error
    printed = run.request("last_printed")
    try:
        matches = bool(printed) and compare.same_printed(printed[0], gold, check["strict"])
    except (TypeError, ValueError, OverflowError):
        matches = False
    # MTPB's own judge overlooks an exception that comes after the right print.
    if failure and (check["strict"] or not matches):
        raise failure
    if not matches:
        raise Mismatch(show(gold), show(printed[0]) if printed else "nothing printed")


def _effects(job: Data, check: Data, run: Run, result: Data) -> None:
    if job["place"]:
        run.request("place", job["place"], "")
    run.request("watch_prints")
    try:
        run.request("script", job["program"], job["prelude"], "__main__", job["observe"], "", "value")
    finally:
        result["output"] = run.output(max(0, run.output_size() - MAX_OUTPUT_SHOWN))
    result["got"] = "".join(map(spell_briefly, run.request("last_printed")))


def _pytest(job: Data, check: Data, run: Run, result: Data) -> None:
    run.request("place", job["place"], "")
    # Those so far are an earlier job's.
    refusals.take_ports()
    result["output"] = json.dumps({**run.request("pytest", check), "refused_ports": refusals.take_ports()})


def _make_calls(job: Data, check: Data, run: Run, result: Data) -> None:
    run.request("place", job["place"], "")
    result["output"] = str(run.request("make_calls", check["plan"]))


def _tool(job: Data, check: Data, run: Run, result: Data) -> None:
    run.request("place", job["place"], "")
    status, output = run.request("tool", check)
    result.update(got="" if status is None else str(status), output=str(output))


def _compile(job: Data, check: Data, run: Run, result: Data) -> None:
    result["output"] = json.dumps(run.request("compile", check["files"]))


CHECKS = {
    "compile": _compile,
    "pytest-command": _pytest,
    "make-calls": _make_calls,
    "tool": _tool,
    "asserts": _asserts,
    "unit-tests": _unit_tests,
    "statements": _example,
    "doctest": _example,
    "call": _recorded_call,
    "stdio": _stdio,
    "print": _last_print,
    "value": _example,
    "survey": _survey,
    "effects": _effects,
}
