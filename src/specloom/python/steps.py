"""A body of code as a list of steps, and which of them a change adds."""

import ast
import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from specloom.python.definitions import bound_by, is_filler
from specloom.python.syntax import Definition, Function

BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


@dataclass(frozen=True)
class Body:
    """A module, a class or a function, without the definitions inside it."""

    # With the names of the definitions around it. Empty for the module.
    name: str
    node: ast.Module | Definition
    # The innermost function around it.
    function: "Body | None" = None


@dataclass(frozen=True)
class Step:
    """A statement without the blocks that it holds, or one name of an import."""

    # Equal for two steps that do the same under the same conditions.
    key: str
    node: ast.stmt
    bound: frozenset[str]


def bodies_in(node: ast.Module | Definition, name: str = "", function: Body | None = None) -> Iterator[Body]:
    body = Body(name, node, function)
    yield body
    for statement, _ in statements_in(node, None):
        if isinstance(statement, Definition):
            inner_name = f"{name}.{statement.name}" if name else statement.name
            yield from bodies_in(statement, inner_name, body if isinstance(node, Function) else function)


def statements_in(node: ast.AST, conditions: str | None) -> Iterator[tuple[ast.stmt, str]]:
    """The statements of a body in order, each with the blocks around it, unless `conditions` is None."""
    for block in BLOCKS:
        for child in getattr(node, block, ()):
            is_statement = isinstance(child, ast.stmt)
            inner = conditions
            if conditions is not None:
                inner = f"{conditions} {block}" if is_statement else f"{conditions} {_spelled(child)}"
            if isinstance(child, ast.stmt):
                yield child, inner or ""
            if not isinstance(child, Definition):
                yield from statements_in(child, inner)


def steps_of(node: ast.Module | Definition) -> list[Step]:
    steps = []
    for statement, conditions in statements_in(node, ""):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            source = f"{getattr(statement, 'level', '')} {getattr(statement, 'module', '')}"
            for alias in statement.names:
                bound = frozenset([alias.asname or alias.name.partition(".")[0]]) - {"*"}
                steps.append(Step(f"{conditions} {source} {ast.dump(alias)}", statement, bound))
        elif isinstance(statement, Function):
            # Its header is part of its own shape.
            steps.append(Step(f"{conditions} def {statement.name}", statement, frozenset([statement.name])))
        elif not is_filler(statement):
            has_blocks = hasattr(statement, "body") or hasattr(statement, "cases")
            is_named = isinstance(statement, ast.ClassDef) or not has_blocks
            bound = frozenset(bound_by(statement) if is_named else ())
            steps.append(Step(f"{conditions} {_spelled(statement)}", statement, bound))
    return steps


def changed_steps(node: ast.Module | Definition, namesakes: Sequence[Body]) -> list[Step]:
    """List the steps of a body that its `namesakes` in the other version don't have."""
    steps = steps_of(node)
    old_keys = [step.key for old in namesakes for step in steps_of(old.node)]
    if not isinstance(node, Function):
        # Sorting a module's imports or moving a constant changes no value.
        kept = set(old_keys)
        return [step for step in steps if step.key not in kept]
    matcher = difflib.SequenceMatcher(None, old_keys, [step.key for step in steps], autojunk=False)
    changed = []
    for kind, _, _, start, end in matcher.get_opcodes():
        if kind != "equal":
            changed += steps[start:end]
    return changed


def shape_of_body(node: ast.Module | Definition) -> list[str]:
    return [_spelled(node), *(step.key for step in steps_of(node))]


def header_of(node: ast.AST) -> list[ast.AST]:
    """The parts of a statement that are outside its blocks and its annotations."""
    left_out = [getattr(node, "annotation", None), getattr(node, "returns", None)]
    for block in BLOCKS:
        left_out += getattr(node, block, ())
    identities = set(map(id, left_out))
    return [child for child in ast.iter_child_nodes(node) if id(child) not in identities]


def _spelled(node: ast.AST) -> str:
    """A statement, a handler or a `case` as text, without its blocks."""
    parts = [type(node).__name__]
    for field, value in ast.iter_fields(node):
        if field not in BLOCKS:
            values = value if isinstance(value, list) else [value]
            parts += [
                field,
                *(ast.dump(item) if isinstance(item, ast.AST) else repr(item) for item in values),
            ]
    return " ".join(parts)
