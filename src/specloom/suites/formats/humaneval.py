"""A stub to complete and a `check(candidate)` function: HumanEval, HumanEval+ and the LPW splits."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from specloom.core.checks import Asserts, Job
from specloom.core.errors import InputError
from specloom.core.task import Example, Task
from specloom.python.imports import missing_imports
from specloom.python.syntax import parse
from specloom.spec.examples.parser import read_example
from specloom.spec.stubs import task_from_stub
from specloom.suites.formats.common import PLUS_SECONDS, TYPING, classes_under_test, seconds_for
from specloom.suites.problem import Problem, Turn
from specloom.suites.records import Record

CLASHING_NAME = "check"


def recognises(record: Record) -> bool:
    return {"prompt", "entry_point", "test"} <= record.keys()


def problems(record: Record, strict: bool) -> Iterator[Problem]:
    prompt, name, test = record["prompt"], record["entry_point"], record["test"]
    is_lpw, given = "given_tests" in record, record.get("given_tests")
    # LPW's -ET splits list a hundred or so asserts, with no `check` around them.
    is_extended = is_lpw and isinstance(test, list) and all(isinstance(line, str) for line in test)
    if not isinstance(prompt, str) or not (is_extended or isinstance(test, str)):
        raise TypeError("its prompt and its test must be text")
    if is_extended:
        test, flaw = "\n".join(test), ""
        # HumanEval-ET has HumanEval's whole hidden test as text there, which no model may see.
        given = given if isinstance(given, list) else None
    else:
        test, flaw = _with_call_of_check(test, name, strict)
    start = re.search(rf"(?m)^(?:def|class) {re.escape(name)}\b", prompt)
    before = prompt[: start.start()] if start else ""
    shared = [
        helper
        for helper in re.findall(r"(?m)^(?:def|import) (\w+)", before)
        if re.search(rf"\b{helper}\b", test)
    ]
    reference = _reference(record.get("canonical_solution"), prompt, name)
    # LPW's harness runs a solution alone, so it fails without the helpers that the test calls.
    required = [helper for helper in shared if f"def {helper}" in before and is_lpw and not strict]
    tests = Job(
        "",
        (Asserts(test),) if test else (),
        entry_points=(name, *required),
        classes=classes_under_test(prompt + reference, test),
        helpers=before if shared else "",
        # LPW's stubs use these names without importing them.
        prelude=TYPING if is_lpw else "",
        seconds=PLUS_SECONDS if is_extended else seconds_for(test),
    )
    turn = Turn(partial(stub_task, prompt, name, given), tests)
    references = (reference,) if reference else ()
    yield Problem(str(record["task_id"]), "single", (turn,), prompt, references, flaw=flaw)


def _with_call_of_check(test: str, name: str, strict: bool) -> tuple[str, str]:
    """Give the test as it is run, or "" if it can't be, and what is wrong with it, if anything."""
    if not re.search(r"(?m)^(?:def check\b|check *=)", test):
        return "", "its test defines no check"
    if strict and name == CLASHING_NAME:
        return re.sub(r"(?m)^(def )?check\((candidate|check)\)", r"\1_check(\2)", test), ""
    if not re.search(r"(?m)^check\(", test):
        test += f"\ncheck({name})\n"
    return test, "its function has the name of its test, which hides it" if name == CLASHING_NAME else ""


def _reference(solution: object, prompt: str, name: str) -> str:
    """LPW's contest rows hold lists of scripts, and C++, which can't be called."""
    if not isinstance(solution, str):
        return ""
    if re.search(rf"(?m)^def {re.escape(name)}\b", solution):
        return solution
    return prompt + solution if re.match(r"\s*?[ \t]+\S", solution) else ""


def stub_task(prompt: str, name: str, given: list[str] | None = None) -> Task:
    task = task_from_stub(prompt, [name], by_value=True) or Task(prompt, name=name)
    imports = missing_imports(f"{task.preamble}\n{task.stub}\n    ...")
    task = replace(task, preamble="".join(f"{line}\n" for line in imports) + task.preamble)
    return task if given is None else replace(task, examples=tuple(_given_examples(given)))


def _given_examples(given: list[str]) -> Iterator[Example]:
    for text in given:
        # A few of the published ones don't parse.
        with suppress(InputError):
            if parse(text):
                yield read_example(text, "suite")
