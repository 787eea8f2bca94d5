"""BigCodeBench: a stub to complete, and a `unittest` class that runs in the program's namespace."""

import re
from collections.abc import Iterator
from functools import partial

from specloom.core.checks import Job, UnitTests
from specloom.python.syntax import parse, unix_newlines
from specloom.suites.formats.humaneval import stub_task
from specloom.suites.problem import Problem, Turn
from specloom.suites.records import Record

# The published limit. Some tests sleep for over a minute.
SECONDS = 240.0
TEST_CLASS = re.compile(r"(?m)^class \w+\([\w.]*TestCase\)")
# The published harness puts these into every program's namespace.
PRELUDE = "import os, sys\nfrom os import environ"


def recognises(record: Record) -> bool:
    test = record.get("test")
    is_unittest = isinstance(test, str) and "TestCase" in test and TEST_CLASS.search(test)
    return "complete_prompt" in record or bool(is_unittest and {"prompt", "entry_point"} <= record.keys())


def problems(record: Record, strict: bool) -> Iterator[Problem]:
    # Numbered releases have `complete_prompt`.
    prompt = unix_newlines(record.get("complete_prompt") or record["prompt"])
    prompt = prompt.removesuffix("\n") + "\n"
    solution = record.get("canonical_solution")
    prelude = PRELUDE if strict else f"{PRELUDE}\n{_calibration(record, prompt)}"
    tests = Job("", (UnitTests(unix_newlines(record["test"]), prompt),), prelude=prelude, seconds=SECONDS)
    yield Problem(
        str(record["task_id"]),
        "single",
        (Turn(partial(stub_task, prompt, record["entry_point"]), tests),),
        prompt,
        (prompt + solution,) if solution else (),
        preload=("unittest.mock",),
    )


def _calibration(record: Record, prompt: str) -> str:
    """Give the prompt's code with an empty function, which the published harness runs before a solution.

    A solution may then use the prompt's imports, constants and helpers without repeating them.
    """
    # Before the numbered releases, `code_prompt` was called `prompt_wo_doc`.
    code = unix_newlines(record.get("code_prompt") or record.get("prompt_wo_doc") or prompt)
    return code if parse(code) else f"{code}\n    pass\n"
