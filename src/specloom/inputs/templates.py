"""A call of the function with holes for its arguments, taken from an example or made from its signature."""

import ast
import copy
from collections.abc import Sequence
from dataclasses import dataclass, field

from specloom.core.cached import cached_property
from specloom.inputs.annotations import parameters_of
from specloom.python.awaiting import RUN, awaits
from specloom.python.definitions import bound_by, last_name
from specloom.python.members import Member
from specloom.python.syntax import Function, module_of, parse_expression

# An example that passes the result through one of these says that only so much of it matters.
NORMALISERS = {"dict", "frozenset", "list", "round", "set", "sorted", "str", "tuple"}
RECEIVER, OPTIONAL = "self", "__optional__"


@dataclass(frozen=True)
class Slot:
    # Its parameter's name. Empty for a value in the set-up.
    parameter: str
    sample: ast.expr | None
    # The variables of the set-up that it may use, each with those of the same class.
    alike: dict[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Template:
    """`__0__` stands for the first slot, and `OPTIONAL` for keyword arguments that the call doesn't give."""

    # What builds the arguments.
    setup: str
    # Empty where `expression` holds the call. Otherwise the call, whose effect `expression` looks at.
    action: str
    expression: str
    slots: tuple[Slot, ...]
    # The example expects an exception, so its arguments are no guide to valid ones.
    is_refused: bool = False


@dataclass(frozen=True)
class Callee:
    """The function, and how it is called."""

    member: Member
    # In place of its own, where those are only a model's guess.
    arguments: ast.arguments | None = None

    @cached_property
    def node(self) -> Function:
        node = copy.copy(self.member.node)
        assert isinstance(node, Function)
        node.args = self.arguments or node.args
        return node

    def is_marked(self, *decorators: str) -> bool:
        return any(last_name(mark) in decorators for mark in self.node.decorator_list)

    @property
    def needs_receiver(self) -> bool:
        return bool(self.member.owners) and not self.is_marked("staticmethod", "classmethod")

    @property
    def is_property(self) -> bool:
        return self.is_marked("property", "cached_property")

    @property
    def parameters(self) -> list[tuple[ast.arg, ast.expr | None]]:
        return parameters_of(self.node)[bool(self.member.owners) and not self.is_marked("staticmethod") :]

    @property
    def positional(self) -> list[str]:
        return [
            parameter.arg for parameter, _ in self.parameters if parameter not in self.node.args.kwonlyargs
        ]

    @property
    def has_result(self) -> bool:
        waiting: list[ast.AST] = list(self.node.body)
        while waiting:
            node = waiting.pop()
            if isinstance(node, ast.Yield | ast.YieldFrom) or (
                isinstance(node, ast.Return) and node.value and ast.unparse(node.value) != "None"
            ):
                return True
            waiting += () if isinstance(node, Function) else ast.iter_child_nodes(node)
        return False

    def is_used_at(self, node: ast.AST) -> bool:
        used = node if self.is_property else getattr(node, "func", None)
        kind = ast.Attribute if self.member.owners else ast.Name
        return isinstance(used, kind) and last_name(used) == self.node.name

    def run(self, code: str) -> str:
        return f"asyncio.run({code})" if isinstance(self.node, ast.AsyncFunctionDef) else code


def from_signature(callee: Callee) -> Template:
    """Make a template that passes only the required arguments."""
    required = [parameter.arg for parameter, default in callee.parameters if default is None]
    arguments = [f"{name}=None" if name not in callee.positional else "None" for name in required]
    if callee.node.args.vararg and required == callee.positional:
        arguments += ["None", "None"]
    head = "None." if callee.needs_receiver else "".join(f"{owner.name}." for owner in callee.member.owners)
    call = f"{head}{callee.node.name}"
    if not callee.is_property:
        call += f"({', '.join(arguments)})"
    template = from_example(callee, call)
    assert template
    slots = tuple(Slot(slot.parameter, None) for slot in template.slots)
    return Template(template.setup, template.action, template.expression, slots)


def from_example(callee: Callee, source: str) -> Template | None:
    """Make a template from an example's last call of the function. None if none can stand alone."""
    body = module_of(source).body
    if source.endswith(RUN) and isinstance(body[0], ast.AsyncFunctionDef):
        body = body[0].body
    is_refused = bool(body) and isinstance(body[-1], ast.With) and "raises(" in ast.unparse(body[-1].items[0])
    body = [*body[:-1], *getattr(body[-1], "body", ())] if is_refused else body
    uses = [(at, node) for at, line in enumerate(body) for node in ast.walk(line) if callee.is_used_at(node)]
    if not uses or hasattr(body[uses[-1][0]], "body"):
        return None
    at, call = uses[-1]
    assert isinstance(call, ast.expr)
    outer = next((node for node in ast.walk(body[at]) if _normalises(node, call)), call)
    looked_at = _looked_at(body[at + 1 :]) if not callee.has_result else ""
    before = needed_statements(body[:at], [outer, *module_of(looked_at).body])
    bound = {name for statement in before for name in bound_by(statement)}
    loose = {
        name
        for node in ast.walk(body[at])
        if isinstance(node, ast.comprehension)
        for name in _names(node.target)
    }
    if awaits("\n".join(map(ast.unparse, before))) or loose & _names(outer) - bound:
        return None
    holes = _Holes()
    for statement in before:
        holes.open_in_setup(statement)
    holes.open_in_call(call, callee)
    setup, text = [ast.unparse(statement) for statement in before], ast.unparse(outer)
    text = text.replace(ast.unparse(call), callee.run(ast.unparse(call)))
    if not (callee.has_result or looked_at) and (
        first := next((slot for slot in holes.slots if slot.parameter), None)
    ):
        # It may work in place, so the result is what becomes of its first argument.
        hole, looked_at = (
            f"__{holes.slots.index(first)}__",
            "it" if first.parameter == RECEIVER else first.parameter,
        )
        setup, text = [*setup, f"{looked_at} = {hole}"], text.replace(hole, looked_at)
    return Template(
        "\n".join(setup), text if looked_at else "", looked_at or text, tuple(holes.slots), is_refused
    )


class _Holes:
    """Puts a hole in place of each value that reaches the call, and keeps the values."""

    def __init__(self) -> None:
        self.slots: list[Slot] = []
        self._classes: dict[str, str] = {}

    def open_in_setup(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=[ast.Name() | ast.Attribute() as target], value=value):
                statement.value = self._hole("", value)
                if isinstance(target, ast.Name):
                    self._classes[target.id] = ast.unparse(getattr(value, "func", target))
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name))) as call):
                call.args = [self._hole("", value) if name in self._classes else value for value in call.args]

    def open_in_call(self, call: ast.expr, callee: Callee) -> None:
        used = call.func if isinstance(call, ast.Call) else call
        if isinstance(used, ast.Attribute) and callee.needs_receiver:
            used.value = self._hole(RECEIVER, used.value)
        if not isinstance(call, ast.Call):
            return
        if any(isinstance(value, ast.Starred) for value in call.args) or not all(
            keyword.arg for keyword in call.keywords
        ):
            return
        rest = [callee.node.args.vararg.arg if callee.node.args.vararg else ""] * len(call.args)
        call.args = list(map(self._hole, [*callee.positional, *rest], call.args))
        call.keywords = [
            ast.keyword(given.arg, self._hole(given.arg or "", given.value)) for given in call.keywords
        ]
        call.keywords.append(ast.keyword(None, ast.Name(OPTIONAL)))

    def _hole(self, parameter: str, sample: ast.expr) -> ast.expr:
        classes = self._classes
        alike = {
            name: tuple(other for other in classes if classes[other] == kind)
            for name, kind in classes.items()
        }
        self.slots.append(Slot(parameter, sample, alike if _names(sample) & {*classes} else {}))
        return ast.Name(f"__{len(self.slots) - 1}__")


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _normalises(node: ast.AST, call: ast.expr) -> bool:
    match node:
        case ast.Call(func=ast.Name(id=name), args=[first, *_]):
            return name in NORMALISERS and first is call
    return False


def _looked_at(after: Sequence[ast.stmt]) -> str:
    match after:
        case [ast.Assert(test=ast.Compare(left=left)) | ast.Assert(test=left), *_]:
            return ast.unparse(left) if parse_expression(ast.unparse(left)) else ""
    return ""


def needed_statements(statements: Sequence[ast.stmt], users: Sequence[ast.AST]) -> list[ast.stmt]:
    """Keep what the `users` may depend on: no asserts, and no variables that nothing reads."""
    kept = [statement for statement in statements if not isinstance(statement, ast.Assert | ast.With)]
    read = {name for user in users for name in _names(user)}
    for line in reversed(list(kept)):
        is_plain = isinstance(line, ast.Assign) and all(isinstance(one, ast.Name) for one in line.targets)
        if is_plain and not bound_by(line) & read:
            kept.remove(line)
        else:
            read |= _names(line)
    return kept
