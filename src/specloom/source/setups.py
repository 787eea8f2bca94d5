"""The earlier statements of a session or a script that a later one needs."""

import ast
from dataclasses import dataclass, field

from specloom.source.syntax import Definition, names_in
from specloom.source.values import is_value


@dataclass(frozen=True)
class Step:
    code: str
    binds: set[str]
    reads: set[str]
    # It may change something besides the names that it binds.
    has_effect: bool


@dataclass
class Setup:
    # The function under test, which the set-up must never replace.
    name: str
    steps: list[Step] = field(default_factory=list)
    bound: set[str] = field(default_factory=set)
    # Those of the bound names that no import binds.
    variables: set[str] = field(default_factory=set)
    uses_function: bool = False

    def branch(self) -> "Setup":
        return Setup(self.name, [*self.steps], {*self.bound}, {*self.variables}, self.uses_function)

    def add(self, code: str, node: ast.stmt) -> None:
        if isinstance(node, ast.ImportFrom):
            others = [each for each in node.names if (each.asname or each.name) != self.name]
            if others != node.names:
                code = ast.unparse(ast.ImportFrom(node.module, others, node.level)) if others else ""
        binds, reads = names_in(code)
        if code and self.name not in binds:
            self.steps.append(Step(code, binds, reads, _has_effect(node)))
            self.bound |= binds
            self.variables |= set() if isinstance(node, ast.Import | ast.ImportFrom) else binds
            self.uses_function = self.uses_function or self.name in reads

    def needed_by(self, code: str) -> str:
        needed, kept = names_in(code)[1], []
        for step in reversed(self.steps):
            if step.has_effect or step.binds & needed:
                kept.append(step.code)
                needed |= step.reads
        return "\n".join(reversed(kept))


def _has_effect(node: ast.stmt) -> bool:
    match node:
        case ast.Import():
            return False
        case ast.ImportFrom(names=names):
            return names[0].name == "*"
        case ast.Assign(targets=[ast.Name()], value=value) | ast.AnnAssign(target=ast.Name(), value=value):
            calls = (part for part in ast.walk(value or node) if isinstance(part, ast.Call | ast.Await))
            return not all(map(is_value, calls))
    return not isinstance(node, Definition) or bool(node.decorator_list)
