"""Choosing the functions to call on both sides: those that changed, and those that use what changed."""

import ast
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from specloom.behaviour.declarations import Declaration, declarations_of, is_special
from specloom.behaviour.edits import Edit, Edits
from specloom.behaviour.statements import (
    NEW,
    ChangedStatement,
    Side,
    changed_statements,
)
from specloom.core.cached import cached_property
from specloom.python.definitions import last_name, role_of
from specloom.python.members import Member
from specloom.python.steps import bodies_in
from specloom.python.syntax import Function, first_line

# For one edit. A changed value has nothing but its users to show it, so it gets more.
MOST_CALLERS, MOST_READERS, MOST_USERS_SEEN, MOST_LENDERS = 5, 12, 200, 3


@dataclass(frozen=True)
class Code:
    """One version of a function."""

    declaration: Declaration
    node: Function
    # The method that overrides it in the new version. It is then called on that method's class.
    override: Declaration | None = None

    @property
    def is_closure(self) -> bool:
        return self.node not in self.declaration.nodes

    @property
    def member(self) -> Member:
        return Member(self.declaration.path, self.node, self.declaration.owners)

    @property
    def called_as(self) -> Declaration:
        return self.override or self.declaration

    @cached_property
    def kind(self) -> str:
        """Say how it is called, as `inside/calls/starts.py` knows it."""
        marks = {last_name(mark) for mark in self.node.decorator_list}
        if self.is_closure or not self.declaration.owners:
            return "closure" if self.is_closure else "function"
        if self.node.name == "__init__":
            return "constructor"
        if "classmethod" in marks or self.node.name in ("__init_subclass__", "__class_getitem__"):
            return "class method"
        if "staticmethod" in marks or self.node.name == "__new__":
            return "static method"
        if role_of(self.node) == "setter":
            return "setter"
        return "property" if any(mark.endswith("property") for mark in marks) else "method"

    @property
    def spec(self) -> dict[str, object]:
        name = self.called_as.name + (f".{self.node.name}" if self.is_closure else "")
        code = {"code_file": self.declaration.path, "line": first_line(self.node)}
        return {**code, "file": self.called_as.path, "name": name, "kind": self.kind}


@dataclass(eq=False)
class CallSubject:
    """A function that is called on both sides."""

    number: int
    old: Code
    new: Code
    # Its own edit, if its code changed.
    edit: Edit | None = None
    # The edits of what it uses.
    uses: list[Edit] = field(default_factory=list)
    # The methods whose calls by the tests have an object that this one could be called on.
    lenders: list["CallSubject"] = field(default_factory=list)
    # Its class changed as a whole, so its object is asked everything even where its state is the same.
    shows_class: bool = False
    # It is called only since the tests come to a change through it.
    is_entrance: bool = False

    @property
    def target(self) -> str:
        return self.new.declaration.target

    @property
    def is_compared(self) -> bool:
        """False for one that is only watched, to lend its object."""
        return bool(self.edit or self.uses)

    def on(self, side: Side) -> Code:
        return self.new if side == NEW else self.old


class Subjects:
    """Works out what to call, and what those calls must run."""

    def __init__(self, edits: Edits, is_wanted: Callable[[str], bool]) -> None:
        self.edits = edits
        self.all: list[CallSubject] = []
        self._by_node: dict[Function, CallSubject] = {}
        self._edit_of = {edit.latest.target: edit for edit in edits.all if not edit.proof}
        open_edits = [edit for edit in edits.all if not edit.proof]
        self._statements_by_edit = {edit: list(changed_statements(edit)) for edit in open_edits}
        self.statements = [statement for own in self._statements_by_edit.values() for statement in own]
        self._subjects_of: dict[Edit, list[CallSubject]] = defaultdict(list)
        self._subjects_using: dict[Edit, list[CallSubject]] = defaultdict(list)
        open_edits = [edit for edit in open_edits if is_wanted(edit.latest.path)]
        for edit in open_edits:
            for subject in self._add_both(self._counterpart_of(edit), edit.new, edit):
                subject.edit = edit
                self._subjects_of[edit].append(subject)
        for edit in open_edits:
            self._add_users(edit)
        for subject in [subject for subject in self.all if subject.is_compared]:
            self._add_lenders(subject)

    def add_stand_in(self, edit: Edit) -> CallSubject:
        """Add a function that is compared with other code, which is called in its place on the old side."""
        assert edit.new
        (subject, *_) = self._add_both(edit.new, edit.new, None)
        subject.edit = edit
        # Nothing that the two share counts as unchanged.
        statements = [*changed_statements(Edit(edit.old, None)), *changed_statements(Edit(None, edit.new))]
        self._statements_by_edit[edit] = [replace(statement, edit=edit) for statement in statements]
        self.statements += self._statements_by_edit[edit]
        self._add_lenders(subject)
        return subject

    def add_entrance(self, callers: Sequence[tuple[str, int]], edits: Collection[Edit]) -> CallSubject | None:
        """Add the outermost of some callers that is no test, as a user of the edits, unless it is one."""
        codebase = self.edits.new.codebase
        for path, line in callers:
            if path not in codebase.paths or codebase.is_test(path):
                continue
            for declaration in declarations_of(codebase, path).values():
                if [first_line(node) for node in declaration.functions] != [line]:
                    continue
                old, edit = self.edits.old_version_of(declaration), self.edit_of(declaration)
                subject = next(iter(self._add_both(old, declaration, edit)), None)
                if not subject or (subject.is_compared and not subject.is_entrance):
                    return None
                subject.is_entrance = True
                subject.uses += [edit for edit in edits if edit not in subject.uses]
                return subject
        return None

    def stands_alone(self, edit: Edit) -> bool:
        """Tell whether a function must behave as before in itself.

        A private one needn't if it has changed together with a caller, which then answers for both. Users may
        hold an object of a private class, so its public methods count for as long as they are called alike.
        """
        declaration = edit.latest
        if self.edits.new.is_public(declaration):
            return True
        is_public_method = declaration.owners and (
            is_special(declaration.own_name) or declaration.own_name[0] != "_"
        )
        if is_public_method and edit.old and edit.old.parameter_names == declaration.parameter_names:
            return True
        return not self._has_edited_user(edit)

    def share_of(self, subject: CallSubject) -> float:
        """Say how much time a subject deserves. The users of an edit get less if that is called itself."""
        if subject.edit:
            return 1.0
        if subject.is_entrance:
            return 0.5
        shares = [
            (0.4 if self._subjects_of[edit] else 1.5) / len(self._subjects_using[edit])
            for edit in subject.uses
        ]
        return min(1.0, sum(shares))

    def users_of(self, edit: Edit) -> list[Declaration]:
        """List what uses an edit's declaration in the new version, or used it in the old if it is gone."""
        return self.edits.new.of(edit.new) if edit.new else self.edits.old.of(edit.latest)

    def subjects_of(self, edit: Edit) -> list[CallSubject]:
        """List the subjects that are an edit's own functions."""
        return self._subjects_of[edit]

    def subjects_using(self, edit: Edit) -> list[CallSubject]:
        return self._subjects_using[edit]

    def functions_using(self, edit: Edit) -> list[Declaration]:
        users = [*self.users_of(edit), *(subject.new.declaration for subject in self._subjects_using[edit])]
        return [user for user in dict.fromkeys(users) if user.functions]

    def statements_of(self, edit: Edit) -> list[ChangedStatement]:
        return self._statements_by_edit.get(edit, [])

    def edit_of(self, declaration: Declaration) -> Edit | None:
        return self._edit_of.get(declaration.target)

    def _has_edited_user(self, edit: Edit) -> bool:
        return any(self.edit_of(user) for user in self.users_of(edit))

    def _counterpart_of(self, edit: Edit) -> Declaration | None:
        """A new method takes the place of the one that its class inherited."""
        new = edit.new
        if edit.old or not (new and new.owners):
            return edit.old
        return self.edits.old.inherited(new.path, new.owner_name, new.own_name)

    def _add_both(
        self, old: Declaration | None, new: Declaration | None, edit: Edit | None
    ) -> list[CallSubject]:
        if not (old and new) or (edit and not self.stands_alone(edit)):
            return []
        subjects = []
        for old_node, new_node in _paired_functions(old, new, with_closures=bool(edit)):
            if new_node not in self._by_node:
                old_code = Code(old, old_node, new if edit and not edit.old else None)
                self._by_node[new_node] = CallSubject(len(self.all), old_code, Code(new, new_node))
                self.all.append(self._by_node[new_node])
            subjects.append(self._by_node[new_node])
        return subjects

    def _add_users(self, edit: Edit) -> None:
        """Follow an edit to the functions that use it, through values, imports and private functions."""
        declaration = edit.latest
        room = MOST_CALLERS if declaration.kind == "function" else MOST_READERS
        reached = self._first_users(edit)
        if edit.is_one_sided and reached and all(map(self.edit_of, reached)) and not _changes_class(edit):
            # It only serves other edits, whose own users are followed.
            room = len(reached)
        seen = {declaration.target, *(user.target for user in reached)}
        for user in reached:
            if room <= 0 or len(seen) > MOST_USERS_SEEN:
                break
            own_edit = self.edit_of(user)
            subjects = self._add_both(self.edits.old_version_of(user), user, own_edit)
            for subject in subjects:
                subject.uses.append(edit)
                self._subjects_using[edit].append(subject)
                subject.shows_class |= _changes_class(edit) and user.owner_name == _class_of(declaration)
            room -= bool(subjects)
            if not (subjects and self.edits.new.is_public(user)):
                further = [other for other in self.edits.new.of(user) if other.target not in seen]
                seen.update(other.target for other in further)
                reached += further

    def _first_users(self, edit: Edit) -> list[Declaration]:
        declaration, version = edit.latest, self.edits.new
        users = version.of(declaration)
        if not edit.new:
            # What used it has changed, and may have moved.
            edited = [self.edit_of(user) for user in self.edits.old.of(declaration)]
            users += [other.new for other in edited if other and other.new]
        if declaration.kind == "statements":
            values = [declaration.neighbours.get(name) for name in sorted(declaration.names_used)]
            users += [value for value in values if value and value.kind != "import"]
        if _changes_class(edit) or (declaration.owners and is_special(declaration.own_name)):
            methods = [
                one for one in version.members_of(declaration.path, _class_of(declaration)) if one.functions
            ]
            methods.sort(key=lambda method: (method.own_name != "__init__", method.has_private_name))
            if _changes_class(edit):
                users = [*methods[:MOST_CALLERS], *users]
            owner = declaration.neighbours.get(_class_of(declaration))
            users += version.of(owner) if owner and owner is not declaration else []
        return list(dict.fromkeys(users))

    def _add_lenders(self, subject: CallSubject) -> None:
        declaration = subject.new.declaration
        if subject.new.kind not in ("method", "property", "setter"):
            return
        methods = [
            one
            for one in self.edits.new.members_of(declaration.path, declaration.owner_name)
            if one.functions
        ]
        methods.sort(key=lambda method: (method.own_name != "__init__", method.has_private_name))
        for method in [method for method in methods if method.name != declaration.name][:MOST_LENDERS]:
            for lender in self._add_both(self.edits.old_version_of(method), method, None):
                if lender.new.kind in ("constructor", "method", "property"):
                    subject.lenders.append(lender)


def _class_of(declaration: Declaration) -> str:
    return declaration.name if declaration.kind == "class" else declaration.owner_name


def _changes_class(edit: Edit) -> bool:
    """Tell whether an edit may alter how Python itself treats a class's objects."""
    declaration = edit.latest
    if declaration.kind == "class":
        return bool(edit.old and edit.new)
    is_one_sided = edit.is_one_sided or declaration.kind != "function"
    return bool(declaration.owners) and is_special(declaration.own_name) and is_one_sided


def _paired_functions(
    old: Declaration, new: Declaration, with_closures: bool
) -> Iterator[tuple[Function, Function]]:
    old_nodes = [node for node in old.functions if role_of(node) != "deleter"]
    new_nodes = [node for node in new.functions if role_of(node) != "deleter"]
    if len(old_nodes) != len(new_nodes):
        # Of several with one role, the last is in force.
        old_by_role = {role_of(node): node for node in old_nodes}
        new_nodes = [
            node
            for node in {role_of(node): node for node in new_nodes}.values()
            if role_of(node) in old_by_role
        ]
        old_nodes = [old_by_role[role_of(node)] for node in new_nodes]
    for old_node, new_node in zip(old_nodes, new_nodes, strict=True):
        yield old_node, new_node
        if with_closures:
            yield from _paired_closures(old_node, new_node)


def _paired_closures(old: Function, new: Function) -> list[tuple[Function, Function]]:
    """Pair the inner functions that changed. Where none did, one of them shows what the outer code set up."""
    old_closures = _closures_of(old)
    pairs = [(old_closures[name], node) for name, node in _closures_of(new).items() if name in old_closures]
    return [pair for pair in pairs if ast.dump(pair[0]) != ast.dump(pair[1])] or pairs[-1:]


def _closures_of(function: Function) -> dict[str, Function]:
    """Find the inner functions that others get to call, as when they are returned."""
    nodes = list(ast.walk(function))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    passed_on = {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}
    passed_on.update(
        node.name
        for owner in nodes
        if isinstance(owner, ast.ClassDef)
        for node in owner.body
        if isinstance(node, Function)
    )
    inner = [(body.name, body.node) for body in bodies_in(function) if body.name]
    return {name: node for name, node in inner if isinstance(node, Function) and node.name in passed_on}
