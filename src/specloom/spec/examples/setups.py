"""The earlier statements of a session or a script that a later one needs."""

import ast
from dataclasses import dataclass, field, replace

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.python.syntax import Definition, module_of, names_in
from specloom.spec.examples.values import is_value

# In all. Each example has its own copy, so a long session would otherwise cost the square of its length.
MAX_SETUP_CHARACTERS = 400_000


@dataclass(frozen=True)
class Step:
    code: str
    binds: set[str]
    reads: set[str]
    # It may change something besides the names that it binds.
    has_effect: bool
    # A function looks names up when it is called, so it may need a step that comes after it.
    reads_late: bool


@dataclass
class Setup:
    # The function under test, which the set-up must never replace.
    name: str
    steps: list[Step] = field(default_factory=list)
    bound: set[str] = field(default_factory=set)
    # Those of the bound names that no import binds.
    variables: set[str] = field(default_factory=set)
    # Those of the variables that a call could change.
    mutable: set[str] = field(default_factory=set)
    uses_function: bool = False
    handed_out: int = 0

    def branch(self) -> "Setup":
        return replace(
            self,
            steps=[*self.steps],
            bound={*self.bound},
            variables={*self.variables},
            mutable={*self.mutable},
        )

    def add(self, code: str, node: ast.stmt, only_binds: bool = False) -> None:
        if isinstance(node, ast.ImportFrom):
            others = [each for each in node.names if (each.asname or each.name) != self.name]
            if others != node.names:
                code = ast.unparse(ast.ImportFrom(node.module, others, node.level)) if others else ""
        binds, reads = names_in(code)
        if code and self.name not in binds:
            reads_late = isinstance(node, Definition) or "lambda" in code
            self.steps.append(Step(code, binds, reads, not only_binds and _has_effect(node), reads_late))
            self.bound |= binds
            self.variables |= set() if isinstance(node, ast.Import | ast.ImportFrom) else binds
            is_constant = isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
            self.mutable |= set() if is_constant else binds & self.variables
            self.uses_function = self.uses_function or self.name in reads

    def value_of(self, name: str) -> ast.expr | None:
        """What the variable was set to, unless something has used it since and may have changed it."""
        last = next((step for step in reversed(self.steps) if name in step.binds or name in step.reads), None)
        match module_of(last.code if last else "").body:
            case [ast.Assign(targets=[ast.Name(id=bound)], value=value)] if bound == name:
                return value
        return None

    def needed_by(self, code: str) -> str:
        reads = names_in(code)[1]
        late: set[str] = set()
        while True:
            kept = self._steps_for({*reads}, late)
            if (found := {name for step in kept if step.reads_late for name in step.reads}) <= late:
                break
            late |= found
        setup = "\n".join(step.code for step in kept)
        self.handed_out += len(setup)
        if self.handed_out > MAX_SETUP_CHARACTERS:
            raise InputError(
                f"The examples repeat over {MAX_SETUP_CHARACTERS:,} characters of set-up."
                + advice(" Shorten it, or put them in a test file for {tests}.")
            )
        return setup

    def _steps_for(self, needed: set[str], late: set[str]) -> list[Step]:
        kept = []
        for step in reversed(self.steps):
            if step.has_effect or not (step.binds.isdisjoint(needed) and step.binds.isdisjoint(late)):
                kept.append(step)
                needed -= set() if step.has_effect else step.binds
                needed |= step.reads
        return kept[::-1]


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
