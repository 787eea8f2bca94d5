"""What a requirement's stub says that the code, as a file of its own, doesn't."""

import ast

from specloom.core.advice import advice
from specloom.core.task import Task
from specloom.python.definitions import find_definition
from specloom.python.syntax import Definition, Function, module_of, parse


def lost_from_stub(task: Task, code: str) -> list[str]:
    stub = parse(task.stub) or module_of(f"{task.stub}\n    ...")
    old, new = (find_definition(each, task.name, "") for each in (stub, module_of(code)))
    if not (old and new):
        return []
    lost = ["docstring"] * bool(ast.get_docstring(old) and not ast.get_docstring(new))
    lost += ["annotations"] * (_annotations(new) < _annotations(old))
    note = f"The output lacks the stub's {' and '.join(lost)}." + advice(
        " {into} fills a stub in where it stands."
    )
    return [note] if lost else []


def _annotations(node: Definition) -> int:
    if not isinstance(node, Function):
        return 0
    hints = [each.annotation for each in ast.walk(node.args) if isinstance(each, ast.arg)]
    return sum(map(bool, [*hints, node.returns]))
