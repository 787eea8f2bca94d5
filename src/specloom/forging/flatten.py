"""One function of a package, with all that it needs from any module, as a program that stands alone."""

import ast
import copy
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import resolve_name

from specloom.core.cached import cached_property
from specloom.forging.material import DroppedError
from specloom.python.statements import Statement, statements_in
from specloom.python.syntax import BUILTINS, Definition, Function, names_in
from specloom.python.tidy import Import, changed_by, is_main_guard, sets_up

MAX_STATEMENTS = 60
UNSTEADY = {
    "the clock": "time. .now .today .utcnow",
    "randomness": "random. secrets. .uuid1 .uuid4 .urandom",
    "the world outside": "subprocess. socket. tempfile. shutil. locale. gettext. threading."
    " .environ .getenv .getcwd .listdir .exists .expanduser .abspath .argv open. input.",
    "global state": "globals. .__subclasses__",
}
# A module's name, and a name in it.
Key = tuple[str, str]


@dataclass(frozen=True)
class Reference:
    """A function as a program that stands alone."""

    program: str
    # Where each of the program's top-level names came from.
    origins: dict[str, Key]


@dataclass(frozen=True)
class Module:
    name: str
    text: str
    is_package: bool

    @cached_property
    def providers(self) -> dict[str, list[Statement]]:
        found: dict[str, list[Statement]] = {}
        for statement in (each for top in statements_in(self.text) for each in self._branch_taken(top)):
            if statement.node and not is_main_guard(statement.node) and not _only_tidies(statement.node):
                for name in sets_up(statement, {}):
                    # A later definition takes the place of an earlier one, or of its overloads.
                    earlier = (
                        []
                        if isinstance(statement.node, Definition | Import) and name != "*"
                        else found.get(name, [])
                    )
                    found[name] = [*earlier, statement]
        return found

    def _branch_taken(self, statement: Statement) -> list[Statement]:
        """Of a `try` around imports, the part that runs where only the standard library is installed."""
        node = statement.node
        if not (
            isinstance(node, ast.Try)
            and node.handlers
            and "Import" in ast.unparse(node.handlers[0]).partition("\n")[0]
        ):
            return [statement]
        at_hand = {*sys.stdlib_module_names, self.name.partition(".")[0]}
        works = all(self.package_of(each) in at_hand for each in node.body if isinstance(each, Import))
        return statements_in(
            ast.unparse(ast.Module([*node.body, *node.orelse] if works else node.handlers[0].body, []))
        )

    def package_of(self, node: Import) -> str:
        return (self.source_of(node) if isinstance(node, ast.ImportFrom) else node.names[0].name).partition(
            "."
        )[0]

    def source_of(self, node: ast.ImportFrom) -> str:
        package = self.name if self.is_package else self.name.rpartition(".")[0]
        try:
            return resolve_name("." * node.level + (node.module or ""), package)
        except ImportError:
            raise DroppedError("it has an import that can't be followed") from None


class Flattener:
    """Copies one function out of a project's modules, with all that it needs. Each is used once."""

    def __init__(self, modules: Mapping[str, Module]) -> None:
        self._origins: dict[str, Key] = {}
        self._modules = modules
        self._names: dict[Key, str] = {}
        self._imports: dict[str, str] = {}
        self._copied: dict[int, ast.stmt | None] = {}

    def flatten(self, module: str, name: str) -> Reference:
        self._local_name((module, name))
        body = [ast.unparse(ast.fix_missing_locations(node)) for node in self._copied.values() if node]
        return Reference("\n".join([*sorted(self._imports.values()), *body]) + "\n", self._origins)

    def _home(self, key: Key, depth: int = 0) -> Key | str:
        """Where a name is really defined, or the name of the project's module that it stands for."""
        module = self._modules[key[0]]
        nodes = [each.node for each in module.providers.get(key[1]) or module.providers.get("*", [])]
        for node in nodes if depth < 20 else ():
            for alias in node.names if isinstance(node, Import) else ():
                if isinstance(node, ast.ImportFrom) and (alias.asname or alias.name) in (key[1], "*"):
                    source, name = module.source_of(node), key[1] if alias.name == "*" else alias.name
                    if (
                        source in self._modules
                        and name in self._modules[source].providers
                        and source != key[0]
                    ):
                        return self._home((source, name), depth + 1)
                    if f"{source}.{name}" in self._modules:
                        return f"{source}.{name}"
                    if source in self._modules and alias.name != "*":
                        return self._home((source, name), depth + 1)
                elif (alias.asname or alias.name.partition(".")[0]) == key[1] and alias.name in self._modules:
                    return alias.name if alias.asname else key[1]
        return key

    def _local_name(self, key: Key) -> str:
        if key in self._names:
            return self._names[key]
        module, name = self._modules[key[0]], key[1]
        statements = module.providers.get(name, [])
        if not statements:
            if name not in BUILTINS or name.startswith("__"):
                raise DroppedError("it uses a name whose definition can't be found")
            return name
        if isinstance(node := statements[0].node, Import):
            self._import(node, name, module)
            # What the module does to the imported thing, as in `mimetypes.add_type(...)`.
            for statement in statements[1:]:
                if not _holds_definition(statement):
                    self._copy(statement, module)
            return name
        local = f"{name}_{module.name.rpartition('.')[2]}" if name in self._origins else name
        self._names[key], self._origins[local] = local, key
        self._copy_interpreter_settings(module)
        for statement in statements:
            self._copy(statement, module)
        return local

    def _copy_interpreter_settings(self, module: Module) -> None:
        """Copy settings such as `getcontext().prec = 50`, from a module and the packages above it."""
        parent = self._modules.get(module.name.rpartition(".")[0])
        if parent:
            self._copy_interpreter_settings(parent)
        for statement in module.providers.get("*", []):
            if not isinstance(statement.node, Import):
                self._copy(statement, module)

    def _import(self, node: Import, name: str, module: Module) -> None:
        single = copy.copy(node)
        single.names = [each for each in node.names if (each.asname or each.name.partition(".")[0]) == name]
        _check_import(single, module)
        self._imports[name] = ast.unparse(single)

    def _copy(self, statement: Statement, module: Module) -> None:
        if id(statement) in self._copied:
            return
        if len(self._copied) >= MAX_STATEMENTS:
            raise DroppedError("it is too large")
        self._copied[id(statement)] = None
        assert statement.node
        node = _bare(copy.deepcopy(statement.node))
        binds, reads = names_in(ast.unparse(node))
        changes = changed_by(statement) - binds if isinstance(node, Definition) else set()
        if any(isinstance(each, ast.Global) for each in ast.walk(node)) or (
            changes and _stores_into(node, changes)
        ):
            raise DroppedError("it depends on global state")
        for inner in ast.walk(node):
            if isinstance(inner, Import):
                _check_import(inner, module)
        _check_steady(
            {
                *(f".{each.attr}" for each in ast.walk(node) if isinstance(each, ast.Attribute)),
                *(f"{name}." for name in reads & BUILTINS),
            }
        )
        node = self._renamed(node, binds | reads, module)
        if isinstance(node, Definition):
            node.name = self._local_name((module.name, node.name))
        # After what it needs, which was copied meanwhile.
        del self._copied[id(statement)]
        self._copied[id(statement)] = node

    def _renamed(self, node: ast.stmt, names: set[str], module: Module) -> ast.stmt:
        flattener = self

        def home(part: ast.AST) -> Key | str | None:
            if isinstance(part, ast.Name):
                return flattener._home((module.name, part.id)) if part.id in names else None
            if isinstance(part, ast.Attribute) and isinstance(owner := home(part.value), str):
                inner = f"{owner}.{part.attr}"
                return inner if inner in flattener._modules else flattener._home((owner, part.attr))
            return None

        class Rename(ast.NodeTransformer):
            def visit(self, part: ast.AST) -> ast.AST:
                if isinstance(found := home(part), str):
                    raise DroppedError("it has an import that can't be followed")
                return (
                    ast.Name(flattener._local_name(found), ast.Load()) if found else self.generic_visit(part)
                )

        Rename().visit(node)
        return node


def _only_tidies(node: ast.stmt) -> bool:
    """Whether a statement only deletes names, which a reference may as well keep."""
    return isinstance(node, ast.Delete) and all(isinstance(target, ast.Name) for target in node.targets)


def _holds_definition(statement: Statement) -> bool:
    """Whether it defines a function or class, whose calls needn't happen on import."""
    assert statement.node
    return any(isinstance(part, Definition) for part in ast.walk(statement.node))


def _bare(node: ast.stmt) -> ast.stmt:
    """Without decorators, beneath which calls were recorded, or annotations, which would drag types in."""
    if isinstance(node, ast.AnnAssign) and node.value:
        return ast.copy_location(ast.Assign([node.target], node.value), node)
    if isinstance(node, Function):
        node.decorator_list = []
    for part in ast.walk(node):
        if isinstance(part, Function):
            part.returns = None
        elif isinstance(part, ast.arg):
            part.annotation = None
    return node


def _stores_into(node: ast.stmt, names: set[str]) -> bool:
    changing = ("append", "add", "update", "setdefault", "pop", "clear", "extend", "insert", "remove")
    return any(
        isinstance(part.value, ast.Name)
        and part.value.id in names
        and (isinstance(part.ctx, ast.Store) or getattr(part, "attr", "") in changing)
        for part in ast.walk(node)
        if isinstance(part, ast.Subscript | ast.Attribute)
    )


def _check_import(node: Import, module: Module) -> None:
    if (package := module.package_of(node)) == module.name.partition(".")[0]:
        raise DroppedError("it has an import that can't be followed")
    if package not in sys.stdlib_module_names:
        raise DroppedError("it needs a package outside the standard library", package)
    _check_steady({f"{package}.", *(f".{each.name}" for each in node.names)})


def _check_steady(uses: set[str]) -> None:
    for what, signs in UNSTEADY.items():
        if found := uses & {*signs.split()}:
            raise DroppedError(f"it depends on {what}", min(found).strip("."))
