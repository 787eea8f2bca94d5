"""A sentence and a list of asserts: MBPP, its sanitized version, and MBPP+."""

import re
from collections.abc import Iterator
from functools import partial

from specloom.core.checks import Asserts, Job
from specloom.core.task import Task
from specloom.python.syntax import unix_newlines
from specloom.spec.examples.parser import read_example
from specloom.suites.formats.common import classes_under_test, seconds_for
from specloom.suites.problem import Problem, Turn
from specloom.suites.records import Record


def recognises(record: Record) -> bool:
    return "test_list" in record


def problems(record: Record, strict: bool) -> Iterator[Problem]:
    asserts, reference = list(record["test_list"]), unix_newlines(record.get("code") or "")
    setup = unix_newlines(
        "\n".join([*record.get("test_imports", ()), record.get("test_setup_code", "")])
    ).strip()
    harder = record.get("challenge_test_list", []) if strict else []
    test = record.get("test") or "\n".join([*asserts, *harder])
    test = f"{setup}\n{test}" if setup else test
    name = _function_name(asserts[0], reference)
    tests = Job(
        "",
        (Asserts(test),),
        entry_points=(name,),
        classes=classes_under_test(reference, test),
        seconds=seconds_for(test),
    )
    if not (text := record.get("text") or record.get("prompt")):
        raise ValueError("it has neither a text nor a prompt")
    task = partial(_task, text, name, asserts[0], setup)
    number = str(record["task_id"]).rpartition("/")[2]
    yield Problem(
        f"Mbpp/{number}", "single", (Turn(task, tests),), references=(reference,) if reference else ()
    )


def _function_name(test: str, reference: str) -> str:
    called: list[str] = re.findall(r"(?<![\w.])(?!assert\b|not\b)([^\W\d]\w*) ?\(", test)
    defined = re.findall(r"(?m)^def +(\w+)", reference)
    wrappers = ("set", "sorted", "list", "tuple", "int", "round", "abs", "len", "str")
    return next((name for name in called if name in defined or not (defined or name in wrappers)), called[0])


def _task(text: str, name: str, first_assert: str, setup: str) -> Task:
    """The first assert is shown, as is usual: nothing else tells the function's name and arguments."""
    example = read_example(f"{setup}\n{first_assert}", "suite")
    return Task(text, name=name, examples=(example,))
