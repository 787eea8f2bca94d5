"""The definitions of a project's files, and which of them use which."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from specloom.core.cached import cached_property
from specloom.python.codebase import Codebase
from specloom.python.definitions import bound_by, last_name, run_on_import
from specloom.python.scopes import Imported, Module, imported_by, uses_in
from specloom.python.syntax import Definition, Function, first_line, last_line, mentioned
from specloom.python.tidy import Import

# Through how many modules a name is followed, as each imports it from the next.
MOST_HOPS = 4


@dataclass(frozen=True)
class Member:
    """A statement of a module or a class. What is inside a function belongs to that function."""

    path: str
    node: ast.stmt
    owners: tuple[ast.ClassDef, ...] = ()

    @cached_property
    def own_name(self) -> str:
        return self.node.name if isinstance(self.node, Definition) else min(bound_by(self.node), default="")

    @cached_property
    def name(self) -> str:
        return ".".join([*(each.name for each in self.owners), self.own_name])

    @cached_property
    def lines(self) -> range:
        return range(first_line(self.node), last_line(self.node) + 1)

    @cached_property
    def own_lines(self) -> range:
        """Its lines. A class's end above its first definition, which is a member of its own."""
        for node in self.node.body if isinstance(self.node, ast.ClassDef) else ():
            if isinstance(node, Definition):
                return range(self.lines.start, first_line(node))
        return self.lines

    @property
    def owner(self) -> "Member | None":
        return Member(self.path, self.owners[-1], self.owners[:-1]) if self.owners else None


def members_of(codebase: Codebase, path: str) -> list[Member]:
    """A class comes before its own members."""
    return _members(codebase.module(path), path)


@lru_cache(maxsize=128)
def _members(module: Module, path: str) -> list[Member]:
    def within(body: Sequence[ast.stmt], owners: tuple[ast.ClassDef, ...]) -> Iterator[Member]:
        for node in run_on_import(body):
            if not isinstance(node, Import):
                yield Member(path, node, owners)
            if isinstance(node, ast.ClassDef):
                yield from within(node.body, (*owners, node))

    return list(within(module.tree.body, ()))


def member_at(codebase: Codebase, path: str, line: int) -> Member | None:
    """The innermost, or else the statement of the module that holds the line, such as an import."""
    for member in reversed(members_of(codebase, path)):
        if line in member.lines:
            return member
    statements = (Member(path, node) for node in codebase.module(path).tree.body)
    return next((statement for statement in statements if line in statement.lines), None)


def member_named(codebase: Codebase, path: str, name: str) -> Member | None:
    """Its last definition, rather than a later `name = wrap(name)`."""
    found = [each for each in reversed(members_of(codebase, path)) if each.name == name]
    return max(found, key=lambda each: isinstance(each.node, Definition), default=None)


def case_at(codebase: Codebase, node: str) -> Member | None:
    """By pytest's node id. A doctest's is the definition that holds it."""
    file, *names = node.partition("[")[0].split("::")
    if not names or not file.endswith(".py") or file not in codebase.paths:
        return None
    name = ".".join(names)
    found = [
        each for each in members_of(codebase, file) if each.own_name and f".{name}".endswith(f".{each.name}")
    ]
    # A test may be inherited.
    inherited = [each for each in members_of(codebase, file) if each.own_name == names[-1]]
    return max(found or inherited, key=lambda each: len(each.name), default=None)


def touched(codebase: Codebase, path: str) -> list[Member]:
    """Those that hold a changed line."""
    lines = [line for span in codebase.new_lines(path) for line in span]
    return list(filter(None, dict.fromkeys(member_at(codebase, path, line) for line in lines)))


def imports_of(module: Module) -> list[Imported]:
    """Wherever they stand, so also inside functions and for type checkers."""
    return _imports(module)


@lru_cache(maxsize=128)
def _imports(module: Module) -> list[Imported]:
    # An import is a statement, so expressions, which are most of a tree, needn't be searched.
    nodes: list[ast.AST] = [module.tree]
    for node in nodes:
        nodes += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
    return imported_by(*nodes)


def resolve(codebase: Codebase, path: str, name: str, hops: int = MOST_HOPS) -> Member | str:
    """What a global name of a file stands for: a member, a module's path, or nothing."""
    if own := member_named(codebase, path, name):
        return own
    for each in imports_of(codebase.module(path)) if hops else ():
        if each.name != name and each.member != "*":
            continue
        if not each.member:
            return codebase.file_of(each.module if each.alias else name, path)
        wanted, home = (name if each.member == "*" else each.member), codebase.file_of(each.module, path)
        found = home and resolve(codebase, home, wanted, hops - 1)
        if found := found or codebase.file_of(f"{each.module}.{wanted}", path):
            return found
    return ""


def used_by(codebase: Codebase, member: Member) -> list[Member]:
    """The project's definitions and constants that it names, in its signature first."""
    attributes = {each.value: each for each in ast.walk(member.node) if isinstance(each, ast.Attribute)}
    found = []
    for use in sorted(uses_in(member.node), key=lambda use: (use.node.lineno, use.node.col_offset)):
        node, meant = use.node, resolve(codebase, member.path, use.name)
        while meant and isinstance(meant, str) and node in attributes:
            node = attribute = attributes[node]
            meant = resolve(codebase, meant, attribute.attr) or codebase.file_of(f".{attribute.attr}", meant)
        if isinstance(meant, Member) and meant != member:
            found.append(meant)
    return list(dict.fromkeys(found))


def types_around(codebase: Codebase, members: Sequence[Member]) -> list[Member]:
    """Their classes and what they use outside the tests, then the bases and field types of those."""
    near = [each for member in members for each in (member.owner, *used_by(codebase, member)) if each]
    near = [each for each in dict.fromkeys(near) if not codebase.is_test(each.path)]
    further = []
    for each in near:
        node = each.node
        parts = (
            [*node.bases, *(one for one in node.body if isinstance(one, ast.AnnAssign))]
            if isinstance(node, ast.ClassDef)
            else []
        )
        parts += [node.returns] if isinstance(node, Function) and node.returns else []
        further += [resolve(codebase, each.path, name) for name in sorted(mentioned(*parts))]
    classes = [each for each in further if isinstance(each, Member) and isinstance(each.node, ast.ClassDef)]
    return [each for each in dict.fromkeys([*near, *classes]) if each not in members]


def files_imported_by(codebase: Codebase, path: str) -> set[str]:
    names = (name for each in imports_of(codebase.module(path)) for name in modules_in(each))
    return {codebase.file_of(name, path) for name in names} - {"", path}


def modules_in(imported: Imported) -> list[str]:
    """List the modules that an import may load. What it takes from a package may be a module too."""
    if not imported.member:
        return [imported.module]
    separator = "" if imported.module.endswith(".") else "."
    return [imported.module, f"{imported.module}{separator}{imported.member}"]


def support_of(codebase: Codebase, test: Member) -> list[Member]:
    """A test's fixtures and set-up, and the helpers and data that they all use."""
    found = [test]
    for each in found:
        helpers = [used for used in used_by(codebase, each) if codebase.is_test(used.path)]
        found += [new for new in (*_fixtures_of(codebase, each, test), *helpers) if new not in found]
    return found[1:]


def _fixtures_of(codebase: Codebase, user: Member, test: Member) -> Iterable[Member]:
    if not isinstance(user.node, Function) or (user != test and not _fixture_mark(user)):
        return ()
    marks = [each for mark in user.node.decorator_list for each in ast.walk(mark)]
    asked = {each.arg for each in (*user.node.args.args, *user.node.args.kwonlyargs)}
    asked |= {each.value for each in marks if isinstance(each, ast.Constant) and isinstance(each.value, str)}
    folders = test.path.split("/")[:-1]
    files = [*("/".join([*folders[:at], "conftest.py"]) for at in range(len(folders) + 1)), test.path]
    nearest = {}
    for each in (each for path in files if path in codebase.paths for each in members_of(codebase, path)):
        mark, is_in_reach = _fixture_mark(each), each.owners in ((), test.owners)
        options = {one.arg: getattr(one.value, "value", None) for one in getattr(mark, "keywords", ())}
        name = options.get("name") or each.own_name
        is_set_up = each.path == test.path and (options.get("autouse") or name in ("setUp", "setup_method"))
        if is_in_reach and each != user and (is_set_up or (mark and name in asked)):
            nearest[name] = each
    return nearest.values()


def _fixture_mark(member: Member) -> ast.expr | None:
    marks: list[ast.expr] = getattr(member.node, "decorator_list", [])
    return next((each for each in marks if last_name(getattr(each, "func", each)) == "fixture"), None)
