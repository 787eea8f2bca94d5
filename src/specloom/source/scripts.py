"""A reply that is a program to be run, where the task named no kind of answer."""

import ast
import itertools
import re
from collections.abc import Sequence

from specloom.core.task import Task
from specloom.source.definitions import is_filler
from specloom.source.indents import reindented
from specloom.source.scopes import CODING_LINE, Module
from specloom.source.segments import Segment, Statement
from specloom.source.syntax import Definition, Function, first_line, last_line, mentioned, parse
from specloom.source.tidy import Import, is_main_guard

SCRIPT_WORDS = re.compile(r"(?i)\b(?:script|cli|command[- ]line|program|executable|__main__)\b")
ARGUMENT_READERS = frozenset({"argv", "argparse", "ArgumentParser", "click", "typer", "fire", "getopt"})


def script_in(segments: Sequence[Segment], task: Task) -> str | None:
    """The whole block, with its shebang and docstring. What runs it is put behind a guard."""
    if task.preamble or task.known or task.examples or task.stub:
        return None
    for segment in sorted(segments, key=lambda each: (-each.fenced, -len(each.text))):
        nodes = [each.node for each in segment.statements if each.node]
        if not any(isinstance(node, Definition | Import) or _is_call(node) for node in nodes):
            continue
        if len(nodes) < len(segment.statements) and segment.fenced:
            return None
        whole = segment.text.strip("\n") if segment.fenced and parse(segment.text) else ""
        script = Module(
            (whole or "\n\n\n".join(each.text for each in segment.statements if each.node)) + "\n"
        )
        if task.name and task.name not in script.binders:
            return None
        if entry_point(segment.statements, task):
            return script.text
        is_wanted = SCRIPT_WORDS.search(task.requirement) and not task.name
        return _guarded(script) if is_wanted and not any(map(is_main_guard, nodes)) else None
    return None


def entry_point(statements: Sequence[Statement], task: Task) -> Statement | None:
    """A `__main__` guard that is more than a demo."""
    guard = next((each for each in statements if is_main_guard(each.node)), None)
    if not guard:
        return None
    nodes = [each.node for each in statements if each.node]
    is_asked = bool(SCRIPT_WORDS.search(task.requirement))
    reads_arguments = bool(mentioned(*nodes) & ARGUMENT_READERS)
    if task.examples or task.stub or task.known:
        return guard if is_asked and reads_arguments else None
    # With nothing to pass to any function, there is nothing to demonstrate.
    only_runs = all(
        isinstance(node, Function) and not node.args.args for node in nodes if isinstance(node, Definition)
    )
    return guard if is_asked or reads_arguments or (only_runs and not task.name) else None


def heading_of(code: str) -> str:
    """The shebang and docstring, which must stay at the top."""
    module = Module(code)
    end = (
        last_line(module.tree.body[0])
        if ast.get_docstring(module.tree) is not None
        else code.startswith("#!")
    )
    return "".join(f"{line}\n" for line in module.lines[:end])


def without_coding_line(code: str) -> str:
    """The bytes are ours to write, so the reply has no say in how they are read."""
    lines = code.split("\n")
    while (
        at := next((at for at, line in enumerate(lines[:2]) if CODING_LINE.match(line)), None)
    ) is not None:
        if at and lines[0].lstrip()[:1] not in ("", "#"):
            break
        del lines[at]
    return "\n".join(lines).lstrip("\n")


def _is_call(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)


def _guarded(script: Module) -> str | None:
    """What follows the last definition or import goes behind a guard, in a `main` where there is no other."""
    body = script.tree.body
    tail = list(itertools.takewhile(lambda node: not isinstance(node, Definition | Import), reversed(body)))[
        ::-1
    ]
    tail = list(itertools.dropwhile(is_filler, tail))
    if not tail or not any(isinstance(each, ast.Call) for node in tail for each in ast.walk(node)):
        return None
    start, unit = script.start_with_comments(tail[0]), script.unit
    span = range(start + 1, last_line(tail[-1]) + 1)
    block = ast.If(ast.Constant(True), tail, [], lineno=first_line(tail[0]))
    run = "\n".join(reindented(script.lines, block, span, "", unit))
    guard = 'if __name__ == "__main__":'
    has_definitions = any(isinstance(node, Definition) for node in body)
    parts = [f"{guard}\n{run}"] if has_definitions else [f"def main():\n{run}", f"{guard}\n{unit}main()"]
    return "\n\n\n".join(filter(None, ["\n".join(script.lines[:start]).rstrip(), *parts])) + "\n"
