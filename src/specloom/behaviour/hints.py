"""What the code says about inputs worth trying: its constants, its patterns and the types it tests for."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from specloom.behaviour.declarations import Declaration
from specloom.behaviour.edits import Edit
from specloom.behaviour.literals import (
    constants_in,
    pattern_texts,
    quoted_in_new_comments,
)
from specloom.behaviour.showing import literal_in
from specloom.behaviour.statements import SIDES, Side
from specloom.behaviour.subjects import CallSubject, Subjects
from specloom.behaviour.users import Users
from specloom.inputs.shapes import literal_of
from specloom.inputs.starting_calls import values_for
from specloom.python.definitions import is_filler, last_name
from specloom.python.members import Member
from specloom.python.steps import header_of
from specloom.python.syntax import BUILTINS, mentioned

MOST_NUMBERS, MOST_TEXTS, MOST_VALUES = 40, 120, 24
LINES_OF_A_LONG_TABLE, MOST_VARIABLES, MOST_HELPERS = 12, 4, 12
# A parameter that the tests give so many types may well be meant for any.
TYPES_OF_A_POLYMORPHIC = 3
# How much more often an argument is varied if a changed line names it, or the function's other lines do.
NAMED_BY_CHANGE, NAMED_BY_FUNCTION = 3.0, 1.0
# Code that uses one of these, or the name of its own class, may treat a subclass otherwise.
ABOUT_A_CLASS = ("type", "cls", "__class__", "isinstance", "issubclass")
# Values of the types that code tests for. `it` is the value that the test passed.
VALUES_OF_TYPE: dict[str, tuple[str, ...]] = {
    "str": ("str(it)", "'ab'", "''"),
    "bytes": ("str(it).encode()", "b'ab'"),
    "bytearray": ("bytearray(b'ab')",),
    "int": ("int(it)", "3", "0"),
    "float": ("float(it)", "1.5"),
    "bool": ("True", "False"),
    "complex": ("1j",),
    "list": ("list(it)", "[it]", "[]"),
    "tuple": ("tuple(it)", "(it,)", "()"),
    "set": ("set(it)", "{it}"),
    "frozenset": ("frozenset(it)",),
    "range": ("range(3)",),
    "slice": ("slice(1, 3)", "slice(None, None, -1)"),
    "type": ("type(it)",),
    "Decimal": ("decimal.Decimal(str(it))", "decimal.Decimal('1.50')"),
    "Fraction": ("fractions.Fraction(it)", "fractions.Fraction(1, 3)"),
    "date": ("datetime.date(2024, 2, 29)",),
    "time": ("datetime.time(9, 30)",),
    "datetime": (
        "datetime.datetime(2024, 2, 29, 9, 30)",
        "datetime.datetime(2024, 2, 29, tzinfo=datetime.timezone.utc)",
    ),
    "timedelta": ("datetime.timedelta(seconds=90)", "datetime.timedelta(days=-2)"),
    "OrderedDict": ("collections.OrderedDict(it)",),
    "Iterator": ("iter(it)",),
    **dict.fromkeys(("dict", "Mapping", "MutableMapping"), ("dict(it)", "{'a': it}", "{}")),
    **dict.fromkeys(("Iterable", "Sequence", "Collection"), ("tuple(it)", "[it]")),
    **dict.fromkeys(("Path", "PurePath", "PathLike", "fspath"), ("pathlib.Path(it)",)),
}


class Hints:
    """Gathers, for each subject, what `inside/calls/proposing.py` varies its calls with."""

    def __init__(self, subjects: Subjects) -> None:
        self._subjects, self._edits = subjects, subjects.edits
        self._one_sided = sorted(
            {edit.latest.own_name for edit in self._edits.all if edit.is_one_sided}
            | {*self._edits.renamed, *self._edits.renamed.values()}
        )

    def for_subject(self, subject: CallSubject) -> dict[str, object]:
        edits = [edit for edit in (subject.edit, *subject.uses) if edit]
        old, new = (self._changed_nodes(edits, side) for side in SIDES)
        declarations = list(dict.fromkeys([*(edit.latest for edit in edits), subject.new.declaration]))
        own = _nodes_of(declarations)
        changed_names = _names_in([*new, *old])

        constants = dict.fromkeys(
            [*quoted_in_new_comments(edits), *self._constants_for(old, new, own, declarations)]
        )
        words = dict.fromkeys(_names_in(own), NAMED_BY_FUNCTION) | dict.fromkeys(
            changed_names, NAMED_BY_CHANGE
        )
        values = self._values_for(subject, [*own, *_nodes_in([subject.old.node])])
        # A library's type that only the new code names may be one that it has learnt to take.
        new_kinds = _values_of_types(set(_names_in(new)).difference(_names_in(old), BUILTINS))
        for name in set(subject.new.declaration.parameter_names).intersection(changed_names):
            if new_kinds and name not in ("self", "cls"):
                values.setdefault(name, new_kinds)

        parameters = [node for member in self._members_for(subject) for node in ast.walk(member.node)]
        class_words = {*ABOUT_A_CLASS, *(owner.name for owner in subject.new.declaration.owners)}
        return {
            "numbers": [value for value in constants if not isinstance(value, str)][:MOST_NUMBERS],
            "texts": [value for value in constants if isinstance(value, str)][:MOST_TEXTS],
            "words": words,
            "kinds": _values_of_types(changed_names),
            "values": values,
            "tested": _values_tested_in([*new, *old]),
            "annotated": [node.arg for node in parameters if isinstance(node, ast.arg) and _has_type(node)],
            "asks_about_class": not class_words.isdisjoint(changed_names),
            "environment": list(dict.fromkeys(_variables_read_in(own)))[:MOST_VARIABLES],
            "polymorphic": [],
            "one_sided": self._one_sided,
        }

    def _changed_nodes(self, edits: Sequence[Edit], side: Side) -> list[ast.AST]:
        """List the nodes of some edits' changed statements on one side, and of their whole values."""
        nodes: list[ast.AST] = []
        for edit in edits:
            for statement in self._subjects.statements_of(edit):
                if statement.side == side:
                    nodes += _header_nodes(statement.node)
            declaration = (edit.old, edit.new)[side]
            if declaration and not declaration.functions:
                nodes += _nodes_in(declaration.parts)
        return nodes

    def _constants_for(
        self, old: list[ast.AST], new: list[ast.AST], own: list[ast.AST], declarations: Sequence[Declaration]
    ) -> Iterator[str | float]:
        """Yield constants, the likeliest to matter first: one side's, the change's, and then the rest."""
        of_old, of_new = dict.fromkeys(constants_in(old)), dict.fromkeys(constants_in(new))
        yield from (value for value in of_new if value not in of_old)
        yield from (value for value in of_old if value not in of_new)
        used, changed_names = self._used_by(declarations), set(_names_in([*new, *old]))
        named = [other for other in used if other.kind == "value" and other.own_name in changed_names]
        yield from pattern_texts([*new, *old, *_nodes_of(named)])
        yield from constants_in(_nodes_of(named))
        yield from of_new
        yield from constants_in(own)
        around = _nodes_of(used)
        yield from pattern_texts(own + around)
        yield from constants_in(around)

    def variables_for(self, subject: CallSubject) -> list[Declaration]:
        """List the values of modules and classes that a subject's call may change, in either version."""
        variables = []
        for version, code in ((self._edits.old, subject.old), (self._edits.new, subject.new)):
            reached = [code.declaration]
            for declaration in reached:
                for used in _used_directly(declaration, version):
                    if used.kind == "value" and _may_change(used, declaration):
                        variables.append(used)
                    elif used.functions and used not in reached and len(reached) < MOST_HELPERS:
                        reached.append(used)
        return list({variable.target: variable for variable in variables}.values())

    def _used_by(self, declarations: Sequence[Declaration]) -> list[Declaration]:
        used = [
            other for declaration in declarations for other in _used_directly(declaration, self._edits.new)
        ]
        used.sort(key=lambda other: other.kind != "value")
        return [other for other in dict.fromkeys(used) if other not in declarations][:MOST_HELPERS]

    def _members_for(self, subject: CallSubject) -> list[Member]:
        """List the functions whose parameters a recipe may name: its object's constructor, and itself."""
        declaration, members = subject.new.declaration, []
        if subject.new.is_closure:
            return []
        owner = declaration.owner_name
        constructor = declaration.neighbours.get(f"{owner}.__init__")
        constructor = constructor or self._edits.new.inherited(declaration.path, owner, "__init__")
        if constructor and constructor.functions and constructor.path == declaration.path:
            members.append(Member(constructor.path, constructor.functions[-1], constructor.owners))
        return [*members, subject.new.member]

    def _values_for(self, subject: CallSubject, nodes: Iterable[ast.AST]) -> dict[str, list[str]]:
        """Collect values that the code means to take, by the name of the parameter or attribute."""
        values: dict[str, list[str]] = defaultdict(list)
        for member in self._members_for(subject):
            values.update(values_for(self._edits.new.codebase, member))
        for name, codes in _values_tested_in(nodes).items():
            values[name] += codes
        return {
            name: list(dict.fromkeys(codes))[:MOST_VALUES] for name, codes in values.items() if name and codes
        }


def add_seen_values(hints: Mapping[str, Any], seen: Mapping[str, Sequence[str]]) -> dict[str, object]:
    """Add what the tests pass for each parameter."""
    known = hints["values"]
    values = {
        name: list(dict.fromkeys([*seen.get(name, ()), *known.get(name, ())])) for name in [*known, *seen]
    }
    kinds = {name: {type(literal_in(code)) for code in codes} for name, codes in seen.items()}
    polymorphic = [
        name
        for name, own in kinds.items()
        if len(own) >= TYPES_OF_A_POLYMORPHIC and name not in hints["annotated"]
    ]
    return {
        **hints,
        "polymorphic": polymorphic,
        "values": {name: codes for name, codes in values.items() if codes},
    }


def add_texts(hints: Mapping[str, Any], texts: Sequence[str]) -> dict[str, object]:
    return {**hints, "texts": list(dict.fromkeys([*texts, *hints["texts"]]))[:MOST_TEXTS]}


def _used_directly(declaration: Declaration, version: Users) -> Iterator[Declaration]:
    for name in sorted(declaration.names_used):
        used = declaration.neighbours.get(name)
        if used and used.kind == "import":
            used = version.declaration_meant(declaration.path, name)
        if used:
            yield used
    owners = [declaration.owner_name, *sorted(declaration.names_used)]
    for owner in owners:
        is_class = owner in declaration.neighbours and declaration.neighbours[owner].kind == "class"
        for name in sorted(declaration.attributes_used) if is_class else ():
            if f"{owner}.{name}" in declaration.neighbours:
                yield declaration.neighbours[f"{owner}.{name}"]


def _may_change(value: Declaration, user: Declaration) -> bool:
    """Tell whether a function may change a value. A long table that it only reads isn't watched."""
    if len(value.text) < LINES_OF_A_LONG_TABLE:
        return True
    nodes = list(_nodes_in(user.parts))
    looked_into: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, ast.Compare):
            looked_into.update(node.comparators)
        elif (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)) or (
            isinstance(node, ast.Attribute) and hasattr(MappingProxyType, node.attr)
        ):
            looked_into.add(node.value)
    uses = [node for node in nodes if isinstance(node, ast.expr) and last_name(node) == value.own_name]
    return not looked_into.issuperset(uses)


def _values_tested_in(nodes: Iterable[ast.AST]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = defaultdict(list)
    for node in nodes:
        name, codes = _values_tested_by(node)
        if name and codes:
            values[name] += codes
    return values


def _values_tested_by(node: ast.AST) -> tuple[str, list[str]]:
    """Read a test of a variable, such as `x is None` or `isinstance(x, str)`, as values for it."""
    match node:
        case ast.Call(func=ast.Name(id="isinstance"), args=[variable, kinds]):
            return last_name(variable), _values_of_types(mentioned(kinds))
        case ast.Compare(
            left=variable,
            ops=[ast.Is() | ast.IsNot() | ast.Eq() | ast.NotEq()],
            comparators=[ast.Constant() as value],
        ):
            return last_name(variable), [ast.unparse(value)]
        case ast.Compare(
            left=variable,
            ops=[ast.In() | ast.NotIn()],
            comparators=[ast.Tuple() | ast.List() | ast.Set() as options],
        ):
            return last_name(variable), [
                ast.unparse(option) for option in options.elts if isinstance(option, ast.Constant)
            ]
        case ast.BoolOp(op=ast.Or(), values=[variable, default]) if literal_of(default) is not ...:
            return last_name(variable), ["None"]
    return "", []


def _variables_read_in(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Name the environment variables that some code reads."""
    for node in nodes:
        match node:
            case (
                ast.Call(func=reader, args=[ast.Constant(value=str(name)), *_])
                | ast.Subscript(value=reader, slice=ast.Constant(value=str(name)))
            ):
                if name.isidentifier() and not mentioned(reader).isdisjoint({"environ", "getenv"}):
                    yield name


def _has_type(parameter: ast.arg) -> bool:
    return parameter.annotation is not None and last_name(parameter.annotation) not in ("Any", "object")


def _nodes_in(parts: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk code in the order that it is written, without its docstrings, annotations and messages."""
    waiting = list(parts)[::-1]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Raise) or (isinstance(node, ast.stmt) and is_filler(node)):
            continue
        yield node
        annotations = (getattr(node, "annotation", None), getattr(node, "returns", None))
        waiting += [child for child in ast.iter_child_nodes(node) if child not in annotations][::-1]


def _nodes_of(declarations: Iterable[Declaration]) -> list[ast.AST]:
    return list(_nodes_in([part for declaration in declarations for part in declaration.parts]))


def _values_of_types(names: Iterable[str]) -> list[str]:
    return [code for name in sorted(names) for code in VALUES_OF_TYPE.get(name, ())]


def _header_nodes(statement: ast.stmt | ast.expr) -> list[ast.AST]:
    return [] if isinstance(statement, ast.expr | ast.Raise) else list(_nodes_in(header_of(statement)))


def _names_in(nodes: Iterable[ast.AST]) -> list[str]:
    """An attribute's private name is usually that of a constructor's parameter with an underscore."""
    names = [last_name(node) for node in nodes if isinstance(node, ast.Name | ast.Attribute)]
    return list(dict.fromkeys([*names, *(name.lstrip("_") for name in names)]))
