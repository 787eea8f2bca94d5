"""A reply that is a program to be run, where the task named no kind of answer."""

import ast
import itertools
import re
from collections.abc import Sequence

from specloom.core.task import Task
from specloom.python.definitions import is_filler
from specloom.python.indents import leading, reindented
from specloom.python.scopes import CODING_LINE, Module
from specloom.python.statements import Statement
from specloom.python.syntax import Definition, Function, last_line, mentioned, parse
from specloom.python.tidy import Import, is_main_guard
from specloom.replies.segments import Segment

SCRIPT_WORDS = re.compile(r"\b(?:script|cli|command[- ]line|executable|__main__)\b")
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
        if (task.name and task.name not in script.binders) or not _is_script(nodes, task):
            return None
        is_whole = any(map(is_main_guard, nodes)) and any(isinstance(node, Definition) for node in nodes)
        return script.text if is_whole else _guarded(script)
    return None


def entry_point(statements: Sequence[Statement], task: Task) -> Statement | None:
    """A `__main__` guard that is more than a demo."""
    guard = next((each for each in statements if is_main_guard(each.node)), None)
    return guard if guard and _is_script([each.node for each in statements if each.node], task) else None


def _is_script(nodes: Sequence[ast.stmt], task: Task) -> bool:
    words, names = task.requirement.lower(), mentioned(*nodes)
    is_asked, reads_arguments = bool(SCRIPT_WORDS.search(words)), bool(names & ARGUMENT_READERS)
    reads_input, is_guarded = bool(names & {"input", "stdin"}), any(map(is_main_guard, nodes))
    if task.name or task.examples:
        return is_asked and (reads_arguments or reads_input or task.name == "main")
    if re.search(r"\b(?:function|class)\b", words):
        return is_guarded and (reads_arguments or (is_asked and reads_input))
    definitions = [node for node in nodes if isinstance(node, Definition)]
    # With nothing to pass to any function, there is nothing to demonstrate.
    only_runs = all(isinstance(node, Function) and not node.args.args for node in definitions)
    return is_asked or reads_arguments or ("program" in words and reads_input) or (only_runs and is_guarded)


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
    """What follows the last definition or import goes behind a guard.

    A script with no definition gets a `main`, since loading one is how it is checked.
    """
    body = script.tree.body
    start = max((at + 1 for at, node in enumerate(body) if isinstance(node, Definition | Import)), default=0)
    tail = list(itertools.dropwhile(is_filler, body[start:]))
    if not any(isinstance(each, ast.Call) for node in tail for each in ast.walk(node)):
        return None
    ends = [script.start_with_comments(tail[0]), *map(last_line, tail)]
    run: list[str] = []
    for node, (above, end) in zip(tail, itertools.pairwise(ends), strict=True):
        if is_main_guard(node) and isinstance(node, ast.If) and node.body[0].lineno > node.lineno:
            margin = leading(script.lines[node.body[0].lineno - 1])
            span = range(node.lineno + 1, last_line(node.body[-1]) + 1)
            run += reindented(script.lines, node, span, margin, script.unit)
        else:
            run += reindented(script.lines, node, range(above + 1, end + 1), "", script.unit)
    guard = 'if __name__ == "__main__":'
    if any(isinstance(node, Definition) for node in body):
        parts = ["\n".join([guard, *run])]
    else:
        parts = ["\n".join(["def main():", *run]), f"{guard}\n{script.unit}main()"]
    return "\n\n\n".join(filter(None, ["\n".join(script.lines[: ends[0]]).rstrip(), *parts])) + "\n"
