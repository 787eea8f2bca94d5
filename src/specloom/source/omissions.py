"""What a requirement holds that will be neither in the output nor checked, in sentences for the user."""

import ast
from collections.abc import Iterator

from specloom.core.task import Task
from specloom.source.callee import Callee
from specloom.source.prose import find_examples
from specloom.source.requirement import cleaned
from specloom.source.scripts import is_check, is_test
from specloom.source.stubs import TEST_TOOLS, as_python, checks_in, is_unwritten, outside
from specloom.source.syntax import Definition, defines, module_of, names_defined
from specloom.source.tidy import Import, is_main_guard

MOST_LISTED = 5


def left_out(text: str, task: Task, code: str = "") -> list[str]:
    """`code` is the output, once there is one. Without it, the stub's decorators are taken to be kept."""
    text = cleaned(text)
    if not task.name:
        note = "The requirement's examples were not checked, since it names no function. Give --name."
        return [note] if find_examples(text, "f", callee=Callee("f")) else []
    source = as_python(text)
    if not any(is_unwritten(node) and defines(node, task.name) for node in module_of(source).body):
        return []
    checks = checks_in(source, task.name, task.preamble)
    used = {node.lineno for node, example in checks if example}
    notes = []
    if lost := list(_lost(source, task, code, used)):
        notes.append(
            f"The output lacks this from the requirement's file: {_listed(lost)}."
            " --into fills the stub in where it stands, and keeps the rest."
        )
    if unused := [f"line {node.lineno}" for node, example in checks if not example]:
        notes.append(
            f"Not checked, since it doesn't run on its own: {_listed(unused)} of the requirement."
            " Give whole test files with --tests."
        )
    return notes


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


def _listed(parts: list[str]) -> str:
    more = len(parts) - MOST_LISTED
    return ", ".join(parts[:MOST_LISTED]) + (f" and {more} more" if more > 0 else "")
