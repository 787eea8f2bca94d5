"""HumanEval Pro and MBPP Pro: a base problem, and a harder one whose solution calls the first."""

import ast
import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from specloom.core.checks import Asserts, Job
from specloom.core.task import Task
from specloom.python.syntax import Function, last_line, mentioned, module_of, unix_newlines
from specloom.spec.stubs import header_of
from specloom.suites.formats.common import SECONDS, classes_under_test
from specloom.suites.formats.humaneval import stub_task
from specloom.suites.problem import Problem, Turn
from specloom.suites.records import Record

PIECES = ("raw_problem", "raw_solution", "new_problem", "new_solution", "test_code")


def recognises(record: Record) -> bool:
    return {"raw_problem", "new_problem"} <= record.keys()


def problems(record: Record, strict: bool) -> Iterator[Problem]:
    prompt, solution, new_prompt, new_solution, test = (unix_newlines(record[key]) for key in PIECES)
    # Some rows are cut between problem and solution at the wrong line, so each pair is read joined.
    base, harder = prompt + solution, new_prompt + new_solution
    first = (_functions(prompt + "\n    ..." * prompt.rstrip().endswith(":")) or _functions(base))[-1].name
    functions, called = _functions(harder), mentioned(module_of(test))
    second = ([each for each in functions if each.name in called] or functions)[-1]
    reference = f"{base}\n{harder}"
    classes = classes_under_test(reference, test)
    tests = Job("", (Asserts(test),), entry_points=(second.name,), classes=classes, seconds=SECONDS)
    uses = (first,) if first != second.name else ()
    # The statement may even stand at the end of the first solution.
    after_first = "\n".join(reference.split("\n")[last_line(_functions(base)[-1]) :])
    task = partial(_harder_task, _comment_above(after_first), second.name, header_of(harder, second), uses)
    turns = (
        Turn(partial(stub_task, prompt, first), Job("", (), (first,), seconds=SECONDS), first, (), base),
        Turn(task, tests, second.name, uses, harder),
    )
    yield Problem(str(record["id"]), "tree", turns, prompt, (reference,), has_sample_lists=True)


def _functions(code: str) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    return [node for node in module_of(code).body if isinstance(node, Function)]


def _comment_above(code: str) -> str:
    lines = itertools.takewhile(lambda line: not line.startswith(("def ", "class ")), code.split("\n"))
    return "\n".join(line.lstrip("#").strip() for line in lines if line.startswith("#"))


def _harder_task(statement: str, name: str, header: str, uses: tuple[str, ...]) -> Task:
    task = replace(stub_task(f"{header}\n    ...\n", name), uses=uses)
    # A prompt shows a stub's docstring in place of the requirement.
    is_documented = task.stub.endswith(('"""', "'''"))
    return replace(task, background=statement) if is_documented else replace(task, requirement=statement)
