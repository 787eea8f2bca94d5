"""The simplest suite of one's own: `id`, `prompt`, `tests`, and perhaps `examples` and `reference`."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from specloom.core.checks import Asserts, Job
from specloom.core.errors import InputError
from specloom.core.task import Task
from specloom.python.syntax import Definition, module_of, parse_or_error, unix_newlines
from specloom.spec.examples.parser import called_names, is_condition, names_from_program
from specloom.spec.naming import guessed_name
from specloom.spec.requirement import callee_of, cleaned, prose_task, with_examples
from specloom.spec.stubs import task_from_stub
from specloom.suites.formats.common import SECONDS
from specloom.suites.problem import Problem, Turn
from specloom.suites.records import Record


def recognises(record: Record) -> bool:
    return {"prompt", "tests"} <= record.keys()


def problems(record: Record, strict: bool) -> Iterator[Problem]:
    if not isinstance(record["id"], str | int) or not str(record["id"]).strip():
        raise TypeError("its id must be text or a whole number")
    prompt, reference = _text(record["prompt"], "prompt"), _text(record.get("reference") or "", "reference")
    test = _test(_texts(record["tests"], "tests"))
    try:
        task, is_stub = _task(cleaned(prompt), test, _texts(record.get("examples") or [], "examples"))
    except InputError as error:
        raise ValueError(str(error).removesuffix(".")) from error
    classes = tuple(sorted(name for name in {task.name, *names_from_program(test)} if name[0].isupper()))
    tests = Job("", (Asserts(test),), entry_points=(task.name,), classes=classes, seconds=SECONDS)
    # Only a stub can be continued. After a prompt in words, a completion is the whole program.
    start = prompt.removesuffix("\n") + "\n" if is_stub else ""
    reference = start + reference if re.match(r"\n*[ \t]+\S", reference) else reference
    turn = Turn(partial(replace, task), tests)
    yield Problem(str(record["id"]), "single", (turn,), start, (reference,) if reference else ())


def _text(value: object, key: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"its {key} must be text")
    return unix_newlines(value)


def _texts(value: object, key: str) -> list[str]:
    if not isinstance(value, list | tuple) or not all(isinstance(each, str) for each in value):
        raise TypeError(f"its {key} must be a list of texts")
    return [unix_newlines(each).strip() for each in value]


def _test(statements: list[str]) -> str:
    """Tests that can't fail would pass every program, so they are refused."""
    for each in statements:
        if isinstance(parse_or_error(each), SyntaxError):
            raise ValueError(f"its test {each[:80]!r} isn't valid Python")
        if any(isinstance(node, ast.Expr) and is_condition(node.value) for node in module_of(each).body):
            raise ValueError(f"its test {each[:80]!r} checks nothing without `assert`")
    test = "\n".join(statements)
    nodes = list(ast.walk(module := module_of(test)))
    if not any(isinstance(node, ast.Assert) for node in nodes):
        raise ValueError("its tests hold no assert")
    if any(isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple) for node in nodes):
        raise ValueError("an assert of a tuple is always true. Remove its outer brackets")
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    for node in module.body:
        has_assert = any(isinstance(each, ast.Assert) for each in ast.walk(node))
        if isinstance(node, Definition) and has_assert and node.name not in used:
            raise ValueError(f"its tests never call {node.name}. Give the asserts themselves")
    return test


def _task(prompt: str, test: str, examples: list[str]) -> tuple[Task, bool]:
    """Also says whether the prompt is a stub. Of the tests, it takes only the function's name."""
    called = called_names(test)
    if not (name := guessed_name(prompt, called)):
        raise ValueError("its tests call no function")
    stub = task_from_stub(prompt, [name])
    task = stub or prose_task(prompt, name)
    if not re.search(rf"\b{task.name}\b", test):
        raise ValueError(f"its prompt asks for {task.name}, which its tests don't use")
    return with_examples(task, examples, callee_of(task)), bool(stub)
