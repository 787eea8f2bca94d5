"""A call with its arguments built beforehand, to time it alone or to look at them afterwards."""

import ast
from dataclasses import dataclass

from specloom.core.checks import Evaluate
from specloom.inputs.shapes import literal_of
from specloom.inputs.templates import Callee
from specloom.python.syntax import module_of

UNCHANGING = (int, float, str, bytes, type(None))


@dataclass(frozen=True)
class Hoisted:
    call: Evaluate
    # The variables that hold its object and those arguments that it could change.
    names: tuple[str, ...]

    @property
    def effects(self) -> Evaluate:
        return Evaluate(", ".join(self.names), f"{self.call.setup}\n{self.call.expression}".strip())


def hoisted(call: Evaluate, callee: Callee) -> Hoisted:
    body = module_of(f"{call.setup}\n{call.expression}").body
    *_, (at, use) = (
        (at, node) for at, each in enumerate(body) for node in ast.walk(each) if callee.is_used_at(node)
    )
    setup, names = list(map(ast.unparse, body[:at])), list[str]()

    def named(node: ast.expr, name: str) -> ast.expr:
        if isinstance(node, ast.Starred) or isinstance(literal_of(node), UNCHANGING):
            return node
        if not isinstance(node, ast.Name):
            setup.append(f"{name} = {ast.unparse(node)}")
            node = ast.Name(name)
        names.append(node.id)
        return node

    used = use.func if isinstance(use, ast.Call) else use
    if isinstance(used, ast.Attribute) and callee.needs_receiver:
        used.value = named(used.value, "it")
    if isinstance(use, ast.Call):
        use.args = [named(each, f"argument_{number}") for number, each in enumerate(use.args, 1)]
        for each in use.keywords:
            each.value = named(each.value, f"argument_{each.arg}")
    return Hoisted(Evaluate(ast.unparse(body[at]), "\n".join(setup)), tuple(names))
