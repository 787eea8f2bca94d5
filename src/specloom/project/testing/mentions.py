"""What a test's source says of the change, for tests that never got as far as calling it."""

import ast
from collections import defaultdict
from functools import lru_cache

from specloom.project.patched_project import PatchedProject
from specloom.project.project_copy import ProjectCopy
from specloom.project.pytest_runner import Case
from specloom.python.syntax import Function, module_of


def mentions_change(case: Case, patched: PatchedProject) -> bool:
    """Whether a test names a changed definition, or a function that names a changed function."""
    used = names_used_by(case, patched.project)
    for owner, name in patched.names:
        # A method's name alone says too little of who calls it.
        if name in used or (not owner and _is_called_by(name, used, patched.project)):
            return True
    return False


def names_used_by(case: Case, project: ProjectCopy) -> set[str]:
    """The names in a test, in its set-up, and in its file's helpers, fixtures and constants that it uses."""
    helpers, names = _helpers_in(project.source_of(case.file)), set[str]()
    waiting = [*_names_in(project.definition_of(case)), "setUp", "setup_method"]
    while waiting:
        name = waiting.pop()
        if name not in names:
            names.add(name)
            waiting += helpers.get(name, ())
    return names


def _is_called_by(name: str, callers: set[str], project: ProjectCopy) -> bool:
    for path, text in project.snapshot.sources.items():
        if name in text and not project.snapshot.is_test(path):
            helpers = _helpers_in(text)
            if any(name in helpers.get(caller, ()) for caller in callers):
                return True
    return False


@lru_cache(maxsize=256)
def _helpers_in(text: str) -> dict[str, set[str]]:
    """For each function, alias and constant of a file, the names that it uses."""
    helpers: dict[str, set[str]] = defaultdict(set)
    module = module_of(text)
    for node in ast.walk(module):
        if isinstance(node, Function):
            helpers[node.name] |= _names_in(node)
        elif isinstance(node, ast.alias) and node.asname:
            helpers[node.asname].add(node.name)
    for node in module.body:
        for target in node.targets if isinstance(node, ast.Assign) else ():
            helpers[ast.unparse(target)] |= _names_in(node)
    return helpers


def _names_in(node: ast.AST | None) -> set[str]:
    parts = ast.walk(node) if node else ()
    return {
        getattr(part, "id", "") or getattr(part, "attr", "") or getattr(part, "arg", "") or ""
        for part in parts
    }
