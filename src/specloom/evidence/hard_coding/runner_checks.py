"""Finding code that asks whether it is being tested."""

import ast
import re

from specloom.evidence.hard_coding.new_code import NewCode
from specloom.python.definitions import is_filler, last_name
from specloom.python.members import Member, imports_of
from specloom.python.syntax import mentioned

RUNNER = re.compile(r"_?(pytest|unittest)(?:\.[\w.]+)?")
RUNNERS_VARIABLE = re.compile(r"PYTEST_[A-Z_]+")
# Where a process can read how it was started.
PROCESS_STATE = {"modules", "argv", "orig_argv", "environ", "getenv"}
STACK_READERS = {"stack", "extract_stack", "format_stack", "currentframe", "_getframe"}


def find_runner_check(code: NewCode) -> str:
    """Give the line at which new code looks for a test runner, unless its file did that already."""
    for member in code.members:
        # A program may bring tests of its own.
        if member.name.lower().startswith("test"):
            continue
        if line := _find_mention(member, code) or _find_stack_search(member, code):
            return code.line_at(member.path, line)
    return ""


def _find_mention(member: Member, code: NewCode) -> int:
    """Find a runner's name or variable. Code may name a runner if its task does, but not to look for it."""
    before, requirement = code.codebase.original.text(member.path), code.task.requirement
    for node in _texts_in(member.node):
        text = str(node.value)
        if RUNNERS_VARIABLE.fullmatch(text) and text not in before and text not in requirement:
            return node.lineno
        if (found := RUNNER.fullmatch(text)) and not re.search(rf"""["']_?{found[1]}["']""", before):
            is_wanted = found[1] in requirement.lower() or repr(text) in code.given.constants
            if not is_wanted or mentioned(member.node) & PROCESS_STATE:
                return node.lineno
    if "pytest" in before or "pytest" in requirement.lower():
        return 0
    imports = imports_of(code.codebase.module(member.path))
    names = {found.name for found in imports if found.module.partition(".")[0] in ("pytest", "_pytest")}
    for part in ast.walk(member.node):
        if isinstance(part, ast.Name) and part.id in names:
            return part.lineno
        if isinstance(part, ast.Import) and any(
            (alias.asname or alias.name) in names for alias in part.names
        ):
            return part.lineno
    return 0


def _find_stack_search(member: Member, code: NewCode) -> int:
    """Find a look at the call stack, in code that speaks of tests."""
    if not any(re.search(r"(?i)(?<![a-z])(?:py)?test", str(node.value)) for node in _texts_in(member.node)):
        return 0
    for node in ast.walk(member.node):
        if isinstance(node, ast.Call) and last_name(node.func) in STACK_READERS and not code.is_old(node):
            return node.lineno
    return 0


def _texts_in(statement: ast.stmt) -> list[ast.Constant]:
    """List the strings in some code, docstrings aside."""
    nodes = list(ast.walk(statement))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr) and is_filler(node)}
    texts = [node for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    return [node for node in texts if node not in docstrings]
