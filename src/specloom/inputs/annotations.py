"""The shape that an annotation declares. It is read from the source, so nothing is imported."""

import ast
from dataclasses import dataclass, field

from specloom.inputs.shapes import BOOLEANS, HOLE, NONE, SCALARS, Kind, Shape, ShapeReader, any_of, literal_of
from specloom.python.codebase import Codebase
from specloom.python.definitions import last_name
from specloom.python.members import Member, imports_of, resolve
from specloom.python.syntax import Function, defines, mentioned, parse_expression

INT, STR = Shape("int"), Shape("str")
SIMPLE: dict[str, Shape] = {
    **{kind: Shape(kind) for kind in SCALARS.values()},
    **dict.fromkeys(("Any", "object", "Hashable"), Shape("union", (INT, STR))),
    "bool": BOOLEANS,
}
CONTAINERS: dict[str, Kind] = {
    **dict.fromkeys(("list", "List", "Sequence", "MutableSequence", "Iterable", "Collection"), "list"),
    **dict.fromkeys(("set", "Set", "AbstractSet", "MutableSet"), "set"),
    **dict.fromkeys(("dict", "Dict", "Mapping", "MutableMapping"), "dict"),
    **dict.fromkeys(("tuple", "Tuple"), "tuple"),
}
# Each is made from another container.
CONVERTED: dict[str, tuple[str, Kind]] = {
    **dict.fromkeys(("frozenset", "FrozenSet"), ("frozenset", "set")),
    "Iterator": ("iter", "list"),
    "deque": ("{}", "list"),
}
# The arguments of some classes of the standard library, as an example would give them.
LIBRARY = {
    "date": "2024, 2, 14",
    "datetime": "2024, 2, 14, 9, 30",
    "timedelta": "days=1, hours=12",
    "Decimal": "'12.50'",
    "Fraction": "3, 4",
    "complex": "1, 2",
    **dict.fromkeys(("Path", "PurePath", "PurePosixPath"), "'docs/notes.txt'"),
}
ENUMS = {"Enum", "IntEnum", "StrEnum", "Flag", "IntFlag"}
# A class that holds one of its own kind is nested this often.
MOST_RECURSIONS, MOST_DEPTH = 2, 5


@dataclass
class AnnotationReader:
    codebase: Codebase
    # Calls are evaluated with this file's names.
    path: str
    # For each class that the file has no name for when it runs, its import.
    imports: dict[str, str] = field(default_factory=dict)
    _members: dict[tuple[str, str], Member | None] = field(default_factory=dict)

    def shape_of(self, node: ast.expr | None, path: str, within: tuple[Member, ...] = ()) -> Shape | None:
        """Read an annotation in the file `path`. None where no value can be made."""
        match node:
            case ast.Constant(value=None):
                return NONE
            case ast.Constant(value=str(quoted)):
                return self.shape_of(parse_expression(quoted), path, within)
            case ast.BinOp(op=ast.BitOr()):
                return any_of([self.shape_of(side, path, within) for side in (node.left, node.right)])
            case ast.Subscript(value=generic, slice=ast.Tuple(elts=arguments)):
                return self._named(generic, arguments, path, within)
            case ast.Subscript(value=generic, slice=argument):
                return self._named(generic, [argument], path, within)
            case ast.Name() | ast.Attribute():
                return self._named(node, [], path, within)
        return None

    def instance_of(self, member: Member, within: tuple[Member, ...] = ()) -> Shape | None:
        """Give the shape of a call of the class, or of a member of the enum."""
        node = member.node
        assert isinstance(node, ast.ClassDef)
        bases, name = mentioned(*node.bases), self._reachable(member)
        if bases & ENUMS:
            members = [line.targets[0] for line in node.body if isinstance(line, ast.Assign)]
            names = [
                f"{name}.{target.id}"
                for target in members
                if isinstance(target, ast.Name) and target.id[0] != "_"
            ]
            return Shape("choice", seen=tuple(names)) if names else None
        if bases & {"Protocol", "ABC"} or (fields := self._fields_of(member, within)) is None:
            return None
        if "TypedDict" in bases:
            form = "{" + ", ".join(f"{key!r}: {HOLE}" for key in fields) + "}"
        else:
            form = f"{name}({', '.join(f'{key}={HOLE}' for key in fields)})"
        return Shape("form", tuple(fields.values()), form=form)

    def _named(
        self, node: ast.expr, arguments: list[ast.expr], path: str, within: tuple[Member, ...]
    ) -> Shape | None:
        name = last_name(node)
        if member := self._member(node, path):
            if within.count(member) >= MOST_RECURSIONS or len(within) > MOST_DEPTH:
                return None
            return self._declared_by(member, (*within, member))
        if name == "Literal":
            return Shape("choice", seen=tuple(map(ast.unparse, arguments)))
        parts = [self.shape_of(argument, path, within) for argument in arguments]
        if name in ("Optional", "Union", "Annotated", "Final"):
            return any_of([*parts, NONE] if name == "Optional" else parts if name == "Union" else parts[:1])
        if name in LIBRARY:
            sample = parse_expression(f"{self._spelled(node, path)}({LIBRARY[name]})")
            return ShapeReader(is_wide=False).shape_of([sample] if sample else [], None)
        if name in CONVERTED:
            callee, kind = CONVERTED[name]
            inner = _container(kind, parts)
            return Shape("form", (inner,), form=f"{callee.format(self._spelled(node, path))}({HOLE})")
        if CONTAINERS.get(name) == "tuple" and arguments and not _is_ellipsis(arguments[-1]):
            form = ast.unparse(ast.Tuple([ast.Name(HOLE)] * len(parts)))
            return Shape("form", tuple(filter(None, parts)), form=form) if all(parts) else None
        return _container(CONTAINERS[name], parts) if name in CONTAINERS else SIMPLE.get(name)

    def _member(self, node: ast.expr, path: str) -> Member | None:
        """Find what a name stands for in the project. It is remembered, since each search reads a file."""
        key = (ast.unparse(node), path)
        if key not in self._members:
            self._members[key] = self._resolve(node, path)
        return self._members[key]

    def _resolve(self, node: ast.expr, path: str) -> Member | None:
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            home = resolve(self.codebase, path, node.value.id)
            found = home and isinstance(home, str) and resolve(self.codebase, home, node.attr)
        else:
            found = isinstance(node, ast.Name) and resolve(self.codebase, path, node.id)
        return found if isinstance(found, Member) else None

    def _declared_by(self, member: Member, within: tuple[Member, ...]) -> Shape | None:
        """Read the definition of a class, an alias, a `NewType` or a `TypeVar`."""
        if isinstance(member.node, ast.ClassDef):
            return self.instance_of(member, within)
        match getattr(member.node, "value", None):
            case ast.Call(func=callee, args=[_, *kinds], keywords=keywords):
                kinds += [keyword.value for keyword in keywords if keyword.arg == "bound"]
                shape = any_of([self.shape_of(kind, member.path, within) for kind in kinds])
                return {"TypeVar": shape if kinds else INT, "NewType": shape}.get(last_name(callee))
            case value:
                return self.shape_of(value, member.path, within)

    def _fields_of(self, member: Member, within: tuple[Member, ...]) -> dict[str, Shape] | None:
        """Read the parameters of a class's `__init__`, or else its fields. None if one can't be filled."""
        node = member.node
        assert isinstance(node, ast.ClassDef)
        fields: dict[str, Shape] = {}
        init = next((method for method in node.body if defines(method, "__init__")), None)
        if isinstance(init, Function):
            declared = [(given.arg, given.annotation, default) for given, default in parameters_of(init)[1:]]
        else:
            bases = (self._member(base, member.path) for base in node.bases)
            for base in (base for base in bases if base and isinstance(base.node, ast.ClassDef)):
                if (
                    base in (*within, member)
                    or (inherited := self._fields_of(base, (*within, member))) is None
                ):
                    return None
                fields |= inherited
            takes_fields = node.decorator_list or node.bases
            declared = [
                (ast.unparse(line.target), line.annotation, line.value)
                for line in (node.body if takes_fields else ())
                if isinstance(line, ast.AnnAssign) and is_argument(line)
            ]
        for name, annotation, default in declared:
            if shape := self.shape_of(annotation, member.path, within):
                fields[name] = shape
            elif default is None:
                return None
        return fields

    def _spelled(self, node: ast.expr, path: str) -> str:
        root = ast.unparse(node).partition(".")[0]
        found = [line for line in imports_of(self.codebase.module(path)) if line.name == root]
        if found and not self._is_bound(root):
            self.imports[root] = str(found[0])
        return ast.unparse(node)

    def _reachable(self, member: Member) -> str:
        """Spell a class's name, and note its import if the file lacks one."""
        root = member.name.partition(".")[0]
        if not self._is_bound(root):
            self.imports[root] = f"from {self.codebase.module_name(member.path)} import {root}"
        return member.name

    def _is_bound(self, name: str) -> bool:
        return name in self.codebase.module(self.path).binders


def parameters_of(function: Function) -> list[tuple[ast.arg, ast.expr | None]]:
    """List the parameters, each with its default, without `*args` and `**kwargs`."""
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults]
    return [*zip([*positional, *arguments.kwonlyargs], [*defaults, *arguments.kw_defaults], strict=True)]


def _container(kind: Kind, parts: list[Shape | None]) -> Shape:
    """Make a container's shape. It has no parts where the items' type isn't given, or can't be made."""
    wanted = parts[: 2 if kind == "dict" else 1]
    is_known = wanted and all(wanted) and (kind != "dict" or wanted[1:])
    return Shape(kind, tuple(filter(None, wanted)) if is_known else ())


def _is_ellipsis(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is ...


def is_argument(node: ast.AnnAssign) -> bool:
    """Tell whether a field of a dataclass is a parameter of its constructor."""
    options = {keyword.arg: literal_of(keyword.value) for keyword in getattr(node.value, "keywords", ())}
    return "ClassVar" not in mentioned(node.annotation) and options.get("init") is not False
