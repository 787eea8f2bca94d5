"""What a requirement holds that will be neither in the output nor checked, in sentences for the user."""

import ast
from collections.abc import Iterator

from specloom.core.advice import advice
from specloom.core.task import Task
from specloom.core.wording import listed
from specloom.python.syntax import Definition, defines, module_of, names_defined
from specloom.python.tidy import Import, is_main_guard
from specloom.spec.examples.assertions import is_check
from specloom.spec.examples.callee import Callee
from specloom.spec.examples.collect import find_all
from specloom.spec.examples.parser import Unread
from specloom.spec.examples.pasted_tests import is_test
from specloom.spec.examples.transcripts import trimmed
from specloom.spec.requirement import callee_of, cleaned
from specloom.spec.stubs import TEST_TOOLS, as_python, checks_in, docstrings_in, is_unwritten, outside

MOST_LISTED = 5
LONGEST_QUOTE = 60


def left_out(text: str, task: Task, code: str = "", into: bool = False) -> list[str]:
    """`code` is the output, once there is one. Without it, the stub's decorators are taken to be kept.

    With `into` the output is a part of the user's file, so only what is not checked is named.
    """
    text = cleaned(text)
    if not task.name:
        note = advice("The requirement's examples were not checked, since it names no function. Give {name}.")
        return [note] if any(find_all(text, "f", Callee("f"))) else []
    source = as_python(text)
    stub = next(
        (node for node in module_of(source).body if is_unwritten(node) and defines(node, task.name)), None
    )
    if not isinstance(stub, Definition):
        # A docstring in the user's file has then become the task's requirement.
        return _unread([text, task.requirement] if into else [text], task)
    checks = checks_in(source, task.name, task.preamble)
    used = {node.lineno for node, example in checks if example}
    notes = []
    if not into and (lost := list(_lost(source, task, code, used))):
        notes.append(
            f"The output lacks this from the requirement's file: {listed(lost, MOST_LISTED)}."
            + advice(" {into} fills the stub in where it stands, and keeps the rest.")
        )
    if unused := list(dict.fromkeys(f"line {node.lineno}" for node, example in checks if not example)):
        notes.append(
            f"Not checked, since it doesn't run on its own: {listed(unused, MOST_LISTED)} of the requirement."
            + advice(" Give whole test files with {tests}.")
        )
    return notes + _unread([docstrings_in(source, stub)], task)


def _unread(texts: list[str], task: Task) -> list[str]:
    callee = callee_of(task) or Callee(task.name)
    used = {_compact(example.text, task) for example in task.examples}
    calls = "\n".join(used)
    missed = []
    for text in dict.fromkeys(map(trimmed, texts)):
        for found in find_all(text, task.owner or task.name, callee):
            if isinstance(found, Unread):
                missed += [] if found.call and _compact(found.call, task) in calls else [found.text]
            elif _compact(found.text, task) not in used:
                missed.append(found.text.rpartition("\n")[2])
    if not missed:
        return []
    quotes = (each.strip().partition("\n")[0].replace("`", "") for each in missed)
    quoted = listed([f"`{each[:LONGEST_QUOTE].strip()}`" for each in dict.fromkeys(quotes)], MOST_LISTED)
    return [
        (
            f"Not checked, though it looks like a test: {quoted}."
            + advice(" Give it with {examples}, as in f('a') == 1, or in a test file with {tests}.")
        )
    ]


def _compact(example: str, task: Task) -> str:
    """The same for a method's example, with or without the object that it is called on."""
    return "".join(example.replace(f"{task.owner}()." if task.owner else " ", "").split())


def _lost(source: str, task: Task, code: str, used: set[int]) -> Iterator[str]:
    written = names_defined(code)
    for node in outside(source, code or task.preamble):
        if defines(node, task.name):
            yield from _lost_decorators(node, code)
        elif is_main_guard(node):
            yield "the `__main__` block"
        elif is_test(node) or is_check(node) or node.lineno in used:
            continue
        elif isinstance(node, Definition):
            yield from [] if node.name in written else [f"`{node.name}`"]
        elif ast.get_docstring(ast.Module([node], [])):
            yield "the module's docstring"
        elif not (isinstance(node, Import) and TEST_TOOLS.search(ast.unparse(node))):
            yield f"`{ast.unparse(node).partition(chr(10))[0][:40]}`"


def _lost_decorators(stub: Definition, code: str) -> Iterator[str]:
    for written in (node for node in module_of(code).body if defines(node, stub.name)):
        kept = set(map(ast.unparse, written.decorator_list))
        yield from (f"`@{mark}`" for mark in map(ast.unparse, stub.decorator_list) if mark not in kept)
