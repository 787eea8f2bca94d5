"""What a test's source says of the target, for tests that never got as far as calling it."""

import ast
from collections import defaultdict
from functools import lru_cache

from specloom.project.footprint import Footprint
from specloom.project.pytest_runner import Case
from specloom.python.syntax import Function, module_of


def mentions_target(case: Case, subject: Footprint) -> bool:
    """It names the target, or a function that does. A method's name alone says too little for that."""
    names = names_used_by(case, subject)
    return any(
        name in names or (not owner and _is_called_by(name, names, subject))
        for owner, name in subject.definitions
    )


def _is_called_by(name: str, names: set[str], subject: Footprint) -> bool:
    texts = (
        text
        for path, text in subject.snapshot.sources.items()
        if name in text and not subject.snapshot.is_test(path)
    )
    return any(name in _helpers_in(text).get(caller, ()) for text in texts for caller in names)


def names_used_by(case: Case, subject: Footprint) -> set[str]:
    """With those that its file's helpers, fixtures and constants use, and its class's set-up."""
    helpers, names = _helpers_in(subject.source_of(case.file)), set[str]()
    waiting = [*_names_in(subject.definition_of(case)), "setUp", "setup_method"]
    while waiting:
        if (name := waiting.pop()) not in names:
            names.add(name)
            waiting += helpers.get(name, ())
    return names


@lru_cache(maxsize=256)
def _helpers_in(text: str) -> dict[str, set[str]]:
    helpers: dict[str, set[str]] = defaultdict(set)
    for node in ast.walk(module := module_of(text)):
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
        getattr(each, "id", "") or getattr(each, "attr", "") or getattr(each, "arg", "") or ""
        for each in parts
    }
