"""What kind of value an argument is, as far as its annotation and its examples show."""

import ast
import copy
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from specloom.python.definitions import last_name
from specloom.python.syntax import literal_in
from specloom.spec.examples.values import VALUE_BUILDERS

Kind = Literal["int", "float", "str", "bytes", "list", "tuple", "set", "dict", "form", "choice", "union"]
SCALARS: dict[type, Kind] = {int: "int", float: "float", str: "str", bytes: "bytes"}
COLLECTIONS: dict[type, Kind] = {ast.List: "list", ast.Tuple: "tuple", ast.Set: "set", ast.Dict: "dict"}
# Beside classes, the calls whose arguments are data.
BUILDERS = {*VALUE_BUILDERS, "array", "defaultdict", "deque"}
HOLE = "__hole__"
BRACKETS = {"list": "[{}]", "tuple": "({})", "set": "{{{}}}", "dict": "{{{}}}"}
MOST_DEPTH = 8


@dataclass(frozen=True)
class Shape:
    kind: Kind
    # A collection's items, a dict's keys and values, what goes into a form's holes, or a union's options.
    parts: tuple["Shape", ...] = ()
    # The examples' values, the lengths of their collections, or the code of each choice.
    seen: tuple[Any, ...] = ()
    # A form's code, such as `Item(__hole__, count=__hole__)`.
    form: str = ""
    is_sorted: bool = False

    @property
    def options(self) -> tuple["Shape", ...]:
        return self.parts if self.kind == "union" else (self,)


BOOLEANS, NONE = Shape("choice", seen=("False", "True")), Shape("choice", seen=("None",))


def any_of(shapes: Sequence[Shape | None]) -> Shape | None:
    options = tuple(dict.fromkeys(option for each in shapes if each for option in each.options))
    return Shape("union", options) if options[1:] else next(iter(options), None)


def literal_of(node: ast.expr) -> Any:
    """`...` for what is no literal."""
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return ...


@dataclass(frozen=True)
class ShapeReader:
    # Drops what the examples have in common but may not need: order, and rows of one length.
    is_wide: bool
    # The function's words speak of order, so examples that are sorted are not so by chance.
    expects_order: bool = False
    # For each variable of an example's set-up, those that could stand in its place.
    alike: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def shape_of(self, samples: Sequence[ast.expr], declared: Shape | None, depth: int = 0) -> Shape | None:
        options = declared.options if declared else ()
        listed = {code for each in options if each.kind == "choice" for code in each.seen}
        groups: dict[tuple[Kind, str], list[ast.expr]] = defaultdict(list)
        for node in (each for each in samples if ast.unparse(each) not in listed):
            groups[_kind_of(node) if depth < MOST_DEPTH else ("choice", "")].append(node)
        by_kind = {(each.kind, each.form): each for each in options}
        found = [self._shape(key[0], nodes, by_kind.get(key), depth + 1) for key, nodes in groups.items()]
        # A tuple with a type for each place is declared as a form.
        covered = {*groups, *((each.kind, each.form) for each in found if each.kind != "choice")}
        return any_of(
            [
                *found,
                *(each for each in options if each.kind == "choice" or (each.kind, each.form) not in covered),
            ]
        )

    def _shape(self, kind: Kind, nodes: list[ast.expr], declared: Shape | None, depth: int) -> Shape:
        if kind in SCALARS.values():
            return Shape(kind, seen=tuple(dict.fromkeys(map(literal_of, nodes))))
        if kind == "choice":
            codes = [code for node in nodes for code in self._choices(ast.unparse(node))]
            return Shape(kind, seen=tuple(dict.fromkeys(codes)))
        inner: Sequence[Shape | None] = declared.parts if declared else ()
        if kind == "form" or self._is_fixed(kind, nodes, declared, depth):
            places = list(zip(*map(_parts_of, nodes), strict=True))
            inner = inner if kind == "form" else [*inner[-1:]] * len(places)
            return self._composed("form", places, inner, depth, form=_form_of(nodes[0]))
        items = [each for node in nodes for each in _parts_of(node)]
        keys = [each for node in nodes for each in getattr(node, "keys", ())]
        lengths = tuple(len(_parts_of(node)) for node in nodes)
        is_sorted = (
            self.expects_order and not self.is_wide and all(map(_is_sorted, nodes)) and max(lengths) > 2
        )
        places = [tuple(keys), tuple(items)] if kind == "dict" else [tuple(items)]
        return self._composed(kind, places, inner, depth, seen=lengths, is_sorted=is_sorted)

    def _composed(
        self,
        kind: Kind,
        places: Sequence[Sequence[ast.expr]],
        inner: Sequence[Shape | None],
        depth: int,
        **rest: Any,
    ) -> Shape:
        """A collection of which nothing is known but that it may be empty has no parts."""
        parts = [
            self.shape_of(samples, inner[at] if inner else None, depth) for at, samples in enumerate(places)
        ]
        return Shape(kind, tuple(filter(None, parts)) if all(parts) else (), **rest)

    def _choices(self, code: str) -> tuple[str, ...]:
        return BOOLEANS.seen if code in BOOLEANS.seen else self.alike.get(code, (code,))

    def _is_fixed(self, kind: Kind, nodes: list[ast.expr], declared: Shape | None, depth: int) -> bool:
        """A row or a record, whose places each have a meaning, rather than a collection."""
        parts = _parts_of(nodes[0])
        if not parts or kind == "set" or len(set(map(_form_of, nodes))) > 1:
            return False
        is_mixed = len({_kind_of(each)[0].replace("float", "int") for each in parts}) > 1
        if kind == "dict":
            has_names = all(isinstance(literal_of(key), str) for key in getattr(nodes[0], "keys", ()))
            return has_names and not declared and (is_mixed or len(set(map(ast.dump, nodes))) > 1)
        if kind == "tuple":
            return not declared and (is_mixed or len(parts) == 2 or len(nodes) > 1)
        is_square = len(parts) > 2 and all(
            isinstance(each, ast.List) and len(each.elts) == len(parts) for each in parts
        )
        return not self.is_wide and (is_square or (depth > 1 and len(nodes) > 1))


def _kind_of(node: ast.expr) -> tuple[Kind, str]:
    if kind := SCALARS.get(type(literal_of(node))):
        return kind, ""
    is_unpacked = any(isinstance(each, ast.Starred) for each in ast.iter_child_nodes(node))
    if is_unpacked or None in getattr(node, "keys", ()):
        return "choice", ""
    match node:
        case ast.Call(func=ast.Name(id="set"), args=[]):
            return "set", ""
        case ast.Call(func=callee) if (name := last_name(callee)) in BUILDERS or re.match(r"_*[A-Z]", name):
            return "form", _form_of(node)
    return COLLECTIONS.get(type(node), "choice"), ""


def _parts_of(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return [*node.args, *(each.value for each in node.keywords)]
    return list(node.values if isinstance(node, ast.Dict) else getattr(node, "elts", ()))


def _form_of(node: ast.expr) -> str:
    empty, holes = copy.copy(node), [ast.Name(HOLE)] * len(_parts_of(node))
    if isinstance(node, ast.Call):
        keywords = [ast.keyword(each.arg, ast.Name(HOLE)) for each in node.keywords]
        vars(empty).update(args=holes[: len(node.args)], keywords=keywords)
    else:
        vars(empty)["values" if isinstance(node, ast.Dict) else "elts"] = holes
    return ast.unparse(empty)


def _is_sorted(node: ast.expr) -> bool:
    items = list(map(literal_of, _parts_of(node)))
    kinds = set(map(type, items))
    return (
        isinstance(node, ast.List | ast.Tuple)
        and (kinds <= {int, float} or kinds == {str})
        and items == sorted(items)
    )


def written_collection(kind: str, items: Sequence[tuple[str, ...]], is_sorted: bool = False) -> str:
    """Write a collection from the code of its items. Each item of a dict is a key and a value."""
    if kind in ("set", "dict"):
        items = list({item[0]: item for item in items}.values())
    codes = [": ".join(item) for item in items]
    if is_sorted:
        codes.sort(key=_value_of)
    if kind == "set" and not codes:
        return "set()"
    comma = "," if kind == "tuple" and len(codes) == 1 else ""
    return BRACKETS[kind].format(", ".join(codes) + comma)


def filled(form: str, parts: Sequence[str]) -> str:
    return "".join(piece + part for piece, part in zip(form.split(HOLE), [*parts, ""], strict=True))


def _value_of(code: str) -> tuple[bool, object]:
    """An annotation may add other kinds to those of the examples, which are then kept apart."""
    value = literal_in(code) if re.match(r"-?\d|['\"]", code) else code
    return isinstance(value, str), value
