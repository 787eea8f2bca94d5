"""Where an example's names come from. The sandbox and the delivered test file both follow this."""

import ast
from collections.abc import Iterable

from specloom.core.task import Task
from specloom.python.imports import import_for
from specloom.python.syntax import BUILTINS, module_of, names_in


def origins_of_names(task: Task, sources: Iterable[str]) -> tuple[list[str], list[str]]:
    """The imports that examples need, and the names that they take from the program."""
    written = {**imports_in(task.preamble), **imports_in("\n".join(task.imports))}
    own = {task.top_name, *task.known, *names_in(task.preamble)[0]} - {""}
    imports, taken = set(), set()
    for source in sources:
        bound, read = names_in(source)
        for name in read - bound:
            if name in written and name not in (task.name, task.top_name):
                imports.add(written[name])
            elif name in own:
                taken.add(name)
            elif name not in BUILTINS and name != "raises":
                guess = import_for(name, source)
                imports.add(guess) if guess else taken.add(name)
    return sorted(imports), sorted(taken)


def imports_in(code: str) -> dict[str, str]:
    """For each name that an absolute import at the top level binds, a statement that imports it alone."""
    found = {}
    for node in module_of(code).body:
        if isinstance(node, ast.Import):
            for alias in node.names:
                found[alias.asname or alias.name.partition(".")[0]] = ast.unparse(ast.Import([alias]))
        elif isinstance(node, ast.ImportFrom) and not node.level and node.module != "__future__":
            for alias in node.names:
                found[alias.asname or alias.name] = ast.unparse(ast.ImportFrom(node.module, [alias], 0))
    found.pop("*", None)
    return found
