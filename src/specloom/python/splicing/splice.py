"""Putting a reply's code into a file: which of its statements go in, and where."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from specloom.core.finding import Omission
from specloom.core.task import Task
from specloom.python.definitions import (
    binders_in,
    bound_by,
    find_owner,
    is_filler,
    is_method,
    last_name,
    namesakes,
    role_of,
)
from specloom.python.definitions import find_definition as find_definition
from specloom.python.line_changes import LineChange
from specloom.python.scopes import Imported, Module, one_statement_a_line, uses_in
from specloom.python.splicing.clashes import fit_imports
from specloom.python.splicing.copies import (
    CONSTRUCTORS,
    NewCode,
    attributes_set,
    form,
    is_asked_for,
    originals_of,
    repeats,
)
from specloom.python.splicing.effects import FINDS_MEMBERS, registers
from specloom.python.splicing.placement import add_statements
from specloom.python.splicing.rewrite import Rewriter
from specloom.python.syntax import Definition, Function, defines, is_stub, mentioned
from specloom.python.tidy import Import, is_main_guard


@dataclass(frozen=True)
class Splice:
    changes: Sequence[LineChange] = ()
    # For the top of the file, once the changes are made.
    imports: Sequence[Imported] = ()
    omissions: Sequence[Omission] = ()


def splice(file: Module, code: str, task: Task, importable: Mapping[str, str]) -> Splice:
    """What puts `code`'s definition of the task's name into `file`, with all that it needs."""
    reply = one_statement_a_line(Module(code))
    if not namesakes(reply.tree.body, task.name):
        return Splice()
    shown = set(re.findall(r"(?m)^(?:async )?(?:def|class) (\w+)", task.surroundings)) & file.binders.keys()
    offered = {**importable, **dict.fromkeys(shown, "")}
    placed = _Placer(Rewriter(file, reply, task), task, importable).place()
    fitted = fit_imports(reply, file, placed.delivered, offered)
    if fitted.code != reply.text:
        placed = _Placer(Rewriter(file, Module(fitted.code), task), task, importable).place()
    return Splice(
        placed.changes, fitted.imports, tuple(dict.fromkeys([*placed.omissions, *fitted.omissions]))
    )


@dataclass
class _Placer:
    out: Rewriter
    task: Task
    importable: Mapping[str, str]
    # The reply's statements that are not applied, each with the file's own and the class that it is in.
    copies: list[tuple[ast.stmt, Sequence[ast.stmt], str]] = field(default_factory=list)

    def place(self) -> Rewriter:
        file, task = self.out.file, self.task
        home = find_owner(file.tree, task.name, task.owner) if task.owner else None
        known = _members(file, home) if home else {}
        targets, members, statements = self._sorted(home)
        statements = [node for node in statements if self._is_new(node)]
        members = [node for node in members if self._is_new_member(node, home, known)]
        headings = [node for node in self.out.reply.tree.body if home and defines(node, home.name)][-1:]
        for node in headings:
            assert home
            self.out.merge_headings(home, node)
        marks = [ast.Expr(each) for node in headings for each in node.decorator_list]
        used = self._used([*targets, *marks], statements, members, home)
        self.copies += [(node, (), task.owner) for node in members if node not in used]
        added = self._rewrite_targets(targets, home)
        if home:
            new = [*added, *(each for each in members if each in used)]
            self.out.add_members(home, sorted(new, key=lambda each: not bound_by(each) & {*CONSTRUCTORS}))
        helpers = [node for node in statements if node in used]
        add_statements(self.out, task.owner or task.name, helpers, [] if home else added)
        new_code = NewCode(task, [*targets, *used], {**file.binders, **known})
        self.out.omissions += [each for copy in self.copies for each in new_code.omissions(*copy)]
        return self.out

    def _sorted(self, home: Definition | None) -> tuple[list[Definition], list[ast.stmt], list[ast.stmt]]:
        """The definitions of the wanted name, the other members of its class, and the rest but imports."""
        targets, members, statements = [], list[ast.stmt](), []
        reply = self.out.reply.tree
        called = {use.name for use in uses_in(reply) if use.function} if home else set()
        for node in reply.body:
            if isinstance(node, Definition) and node.name == self.task.name:
                targets.append(node)
            elif home and isinstance(node, ast.ClassDef) and node.name == home.name:
                members += [each for each in node.body if not is_filler(each)]
            elif home and is_method(node) and not bound_by(node) & called:
                members.append(node)
            elif not isinstance(node, Import) and not is_filler(node):
                statements.append(node)
        return targets, members, statements

    def _is_new(self, node: ast.stmt) -> bool:
        file = self.out.file
        if is_main_guard(node):
            guards = list(filter(is_main_guard, file.tree.body))
            if guards and form(node) not in map(form, guards):
                text = "The reply's `__main__` guard was left out, as the file has its own."
                self.out.omissions.append(Omission(text, needed=True))
            return not guards
        names = bound_by(node)
        # `_` is the usual name of a function that only its decorator keeps.
        if not names or isinstance(node, ast.AugAssign) or (defines(node, "_") and node.decorator_list):
            return form(node) not in [form(each) for each in file.tree.body if type(each) is type(node)]
        if names & file.taken:
            self.copies.append((node, originals_of(node, file), ""))
        elif isinstance(node, Definition) and node.name in self.importable:
            text = f"The reply's own `{node.name}` was left out: the project's is imported instead."
            self.out.omissions += [Omission(text)] * (not is_stub(node))
        else:
            return True
        return False

    def _is_new_member(
        self, node: ast.stmt, home: Definition | None, known: Mapping[str, Sequence[ast.stmt]]
    ) -> bool:
        assert home
        originals = [each for name in bound_by(node) for each in known.get(name, ())]
        if originals or not bound_by(node):
            self.copies.append((node, originals or home.body, home.name))
            return False
        if isinstance(node, ast.AnnAssign) and bound_by(node) <= attributes_set(home):
            # It only describes what the constructor sets.
            return False
        return not is_stub(node)

    def _used(
        self,
        targets: Sequence[ast.stmt],
        statements: Sequence[ast.stmt],
        members: Sequence[ast.stmt],
        home: Definition | None,
    ) -> list[ast.stmt]:
        """All that is new, except what serves only the parts that are left out."""
        left_out = mentioned(*(copy for copy, _, _ in self.copies), *members)
        mentions = {node: mentioned(node) for node in [*targets, *statements, *members]}
        providers: dict[str, list[ast.stmt]] = {}
        # A base class or a decorator may make the constructor, which the model can't see.
        is_plain = isinstance(home, ast.ClassDef) and not home.bases and not home.decorator_list
        for node in [*statements, *members]:
            makes = attributes_set(node) if is_plain and getattr(node, "name", "") in CONSTRUCTORS else set()
            for name in bound_by(node) | makes:
                providers.setdefault(name, []).append(node)
        needs = {name for node in statements for name in mentions[node] - bound_by(node)} | left_out
        waiting = [*targets, *(node for node in statements if not bound_by(node) & needs)]
        # As in `__radd__ = __add__`.
        waiting += [
            node for node in members if not isinstance(node, Function) and self.task.name in mentions[node]
        ]
        waiting += [node for name in providers if is_asked_for(name, self.task) for node in providers[name]]
        # A base class, or code that computes names, may call a member that nothing here names.
        in_class = mentioned(*targets, *members, *filter(None, [home]))
        is_open = not is_plain or bool(in_class & FINDS_MEMBERS)
        waiting += [
            node
            for node in members
            if not bound_by(node) & {*CONSTRUCTORS} and (is_open or registers(node, set()))
        ]
        waiting += [node for node in statements if registers(node, {*providers, *self.task.known})]
        used = set()
        while waiting:
            used.add(node := waiting.pop())
            waiting += [each for name in mentions[node] for each in providers.pop(name, ())]
        return [node for node in [*statements, *members] if node in used]

    def _rewrite_targets(self, targets: Sequence[Definition], home: Definition | None) -> list[ast.stmt]:
        """Gives those that have no place in the file yet."""
        file, task = self.out.file, self.task
        existing = namesakes((home or file.tree).body, task.name)
        if not existing:
            return [*targets]
        old = find_definition(file.tree, task.name, task.owner)
        by_role = {role_of(node): node for node in targets}
        if old and role_of(old) not in by_role and "" in by_role and _takes_as_many(old, by_role[""]):
            # A setter that was written without its decorator.
            by_role[role_of(old)] = by_role.pop("")
        overloads = [node for node in targets if role_of(node) == "overload"]
        if not any(role_of(node) == "overload" for node in existing):
            self.out.insert_before(existing[0], overloads)
        elif {*map(_signature, overloads)} - {*map(_signature, existing)}:
            self.out.omissions.append(
                Omission("The reply's overloads were left out, as the file has its own.")
            )
        for role, new in by_role.items():
            own = (
                [old]
                if old and role == role_of(old)
                else [each for each in existing if role_of(each) == role]
            )
            if role == "overload":
                continue
            if not own:
                self.out.insert_after(existing[-1], [new])
            elif own[-1] is old or is_stub(own[-1]) or not (repeats(new, own) or (old and is_stub(old))):
                self.out.replace(own[-1], new)
            else:
                self.copies.append((new, own, task.owner))
        return []


def _members(file: Module, home: Definition) -> dict[str, list[ast.stmt]]:
    """Its own, and those that it inherits from classes of the file."""
    members: dict[str, list[ast.stmt]] = {}
    classes = [home]
    for node in classes:
        members = binders_in(node.body) | members
        bases = [
            each for base in getattr(node, "bases", ()) for each in file.binders.get(last_name(base), ())
        ]
        classes += [each for each in bases if isinstance(each, ast.ClassDef) and each not in classes]
    return members


def _signature(node: Definition) -> str:
    return ast.unparse(node.args) if isinstance(node, Function) else ""


def _takes_as_many(old: Definition, new: Definition) -> bool:
    return (
        isinstance(old, Function) and isinstance(new, Function) and len(old.args.args) == len(new.args.args)
    )
