"""The code that `solve` took from a reply, put into its file: one definition, and all that it needs.

The merger would apply every statement. This chooses those that the task may change, and names the others.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from specloom.core.finding import Omission
from specloom.core.task import Task
from specloom.edits.meanings import Namespace, changed_meanings
from specloom.edits.merging import Merge, Merged, MergeOptions, bases_of, label_of, merge_block
from specloom.edits.pairing import key_of
from specloom.edits.placing import functions_among, needed_to_load
from specloom.python.copies import (
    CONSTRUCTORS,
    NewCode,
    attributes_set,
    form,
    is_asked_for,
    originals_of,
    repeats,
)
from specloom.python.definitions import (
    below_docstring,
    binders_in,
    bound_by,
    find_definition,
    find_owner,
    is_filler,
    is_method,
    last_name,
    namesakes,
    role_of,
)
from specloom.python.effects import FINDS_MEMBERS, registers
from specloom.python.gaps import has_gap, is_gap
from specloom.python.indents import shifted_out
from specloom.python.scopes import Module, uses_in
from specloom.python.syntax import Definition, Function, defines, first_line, is_stub, mentioned, module_of
from specloom.python.tidy import Import, is_main_guard
from specloom.replies.diffs import EXACT_MARK


def put_definition(file: Module, code: str, task: Task, importable: Mapping[str, str]) -> Merged:
    """Merge `code`'s definition of the task's name into a file.

    `importable` holds the import for each of the project's functions that the model was offered.
    """
    if not namesakes(module_of(code).body, task.name):
        return Merged(file.text)
    shown = set(re.findall(r"(?m)^(?:async )?(?:def|class) (\w+)", task.surroundings)) & file.binders.keys()
    old = find_definition(file.tree, task.name, task.owner)
    options = MergeOptions(
        # The background also holds the code that is to be replaced.
        request=f"{task.requirement}\n{task.background.partition('```')[0]}",
        keeps_stubs=True,
        offered={**importable, **dict.fromkeys(shown, "")},
    )
    return merge_block(file, code, options, lambda merge: _Choice(merge, task, importable, old).put())


def hidden_names(old: Module, text: str) -> list[Omission]:
    """Tell of each name that would mean something else to the rest of the file, once it is `text`."""
    faults = changed_meanings(Namespace(old), Namespace(Module(text, old.name)))
    return [Omission(f"In the file, {fault}.", needed=True) for fault in faults]


@dataclass
class _Choice:
    merge: Merge
    task: Task
    importable: Mapping[str, str]
    old: Definition | None
    # The reply's statements that are not applied, each with the file's own and the class that it is in.
    copies: list[tuple[ast.stmt, Sequence[ast.stmt], str]] = field(default_factory=list)
    # The reply's version of the wanted definition with the file's, once it has been put in its place.
    settled: dict[ast.stmt, ast.stmt] = field(default_factory=dict)

    def put(self) -> None:
        merge, task, file = self.merge, self.task, self.merge.file
        owner = find_owner(file.tree, task.name, task.owner) if task.owner else None
        home = owner if isinstance(owner, ast.ClassDef) else None
        known = _members_of(file, home) if home else {}
        targets, members, statements = self._sort_statements(home)
        statements = [node for node in statements if self._is_new(node)]
        members = [node for node in members if home and self._is_new_member(node, home, known)]
        decorators = self._merge_heading(home) if home else []
        used = self._used([*targets, *decorators], statements, members, home)
        self.copies += [(node, (), task.owner) for node in members if node not in used]
        chosen = self._choose_targets(targets, home or file.tree)
        helpers = [node for node in statements if node in used]
        if home:
            added = [node for node in members if node in used]
            constructors = [node for node in added if bound_by(node) & {*CONSTRUCTORS}]
            attributes = [
                node for node in added if not isinstance(node, Function) and task.name not in mentioned(node)
            ]
            others = [node for node in added if node not in (*constructors, *attributes)]
            merge.put(home, [*attributes, *constructors, *chosen, *others], self.settled)
            merge.put(file.tree, _helpers_first(helpers, [home], home.name), {home: home})
        else:
            merge.put(file.tree, _helpers_first(helpers, chosen, task.name), self.settled)
        new_code = NewCode(task, [*targets, *used], {**file.binders, **known})
        for copy in self.copies:
            merge.omissions += new_code.omissions(*copy)

    def _sort_statements(
        self, home: ast.ClassDef | None
    ) -> tuple[list[Definition], list[ast.stmt], list[ast.stmt]]:
        """Give the wanted definitions, the other members of their class, and the rest but imports."""
        targets, members, statements = list[Definition](), list[ast.stmt](), list[ast.stmt]()
        tree = self.merge.block.tree
        called = {use.name for use in uses_in(tree) if use.function} if home else set()
        for node in tree.body:
            if defines(node, self.task.name):
                targets.append(node)
            elif home and isinstance(node, ast.ClassDef) and node.name == home.name:
                members += [member for member in node.body if not is_filler(member)]
            elif home and is_method(node) and not bound_by(node) & called:
                members.append(node)
            elif not isinstance(node, Import) and not is_filler(node):
                statements.append(node)
        return targets, members, statements

    def _is_new(self, node: ast.stmt) -> bool:
        file, names = self.merge.file, bound_by(node)
        if is_main_guard(node):
            guards = list(filter(is_main_guard, file.tree.body))
            if guards and form(node) not in map(form, guards):
                self.merge.leave_out("`__main__` guard", "the file has its own")
            return not guards
        if not names or isinstance(node, ast.AugAssign) or (defines(node, "_") and node.decorator_list):
            return all(form(node) != form(old) for old in file.tree.body if type(old) is type(node))
        if names & file.taken:
            self.copies.append((node, originals_of(node, file), ""))
            return False
        if isinstance(node, Definition) and node.name in self.importable:
            if not is_stub(node):
                text = f"The reply's own `{node.name}` was left out: the project's is imported instead."
                self.merge.omissions.append(Omission(text))
            return False
        return True

    def _is_new_member(
        self, node: ast.stmt, home: ast.ClassDef, known: Mapping[str, Sequence[ast.stmt]]
    ) -> bool:
        originals = [old for name in bound_by(node) for old in known.get(name, ())]
        if originals or not bound_by(node):
            self.copies.append((node, originals or home.body, home.name))
            return False
        if isinstance(node, ast.AnnAssign) and bound_by(node) <= attributes_set(home):
            # It only describes what the constructor sets.
            return False
        return not is_stub(node)

    def _merge_heading(self, home: ast.ClassDef) -> list[ast.stmt]:
        """Give a method's class the reply's decorators, but not its bases. Give them as statements."""
        versions = [node for node in self.merge.block.tree.body if defines(node, home.name)]
        if not versions or not isinstance(versions[-1], ast.ClassDef):
            return []
        self.merge.decorate(home, versions[-1], is_whole=False)
        for base in bases_of(versions[-1]):
            if base not in bases_of(home):
                self.merge.leave_out(f"base class `{base}`", "the class's own heading stays")
        return [ast.Expr(decorator) for decorator in versions[-1].decorator_list]

    def _used(
        self,
        targets: Sequence[ast.stmt],
        statements: Sequence[ast.stmt],
        members: Sequence[ast.stmt],
        home: ast.ClassDef | None,
    ) -> list[ast.stmt]:
        """Find all that is new, except what serves only the parts that are left out."""
        mentions = {node: mentioned(node) for node in [*targets, *statements, *members]}
        # A base class or a decorator may make the constructor, which the model can't see.
        is_plain = bool(home and not home.bases and not home.decorator_list)
        providers: dict[str, list[ast.stmt]] = {}
        for node in [*statements, *members]:
            names = bound_by(node)
            if is_plain and names & {*CONSTRUCTORS}:
                names |= attributes_set(node)
            for name in names:
                providers.setdefault(name, []).append(node)
        served = mentioned(*(copy for copy, _, _ in self.copies), *members)
        for node in statements:
            served |= mentions[node] - bound_by(node)
        waiting = list(targets)
        for node in statements:
            if not bound_by(node) & served or registers(node, {*providers, *self.task.known}):
                waiting.append(node)
        # A base class, or code that computes names, may call a member that nothing here names.
        is_open = not is_plain or bool(mentioned(*targets, *members, *filter(None, [home])) & FINDS_MEMBERS)
        for node in members:
            is_alias = not isinstance(node, Function) and self.task.name in mentions[node]
            if is_alias or (not bound_by(node) & {*CONSTRUCTORS} and (is_open or registers(node, set()))):
                waiting.append(node)
        for name, nodes in providers.items():
            if is_asked_for(name, self.task):
                waiting += nodes
        used = set()
        while waiting:
            node = waiting.pop()
            used.add(node)
            for name in mentions[node]:
                waiting += providers.pop(name, ())
        return [node for node in [*statements, *members] if node in used]

    def _choose_targets(
        self, targets: Sequence[Definition], scope: ast.Module | ast.ClassDef
    ) -> list[ast.stmt]:
        """Choose among the reply's definitions of the wanted name: overloads, a getter and a setter."""
        merge, old = self.merge, self.old
        existing = namesakes(scope.body, self.task.name)
        by_role = {role_of(node): node for node in targets if role_of(node) != "overload"}
        if old and role_of(old) not in by_role and "" in by_role and _takes_as_many(old, by_role[""]):
            # A setter that was written without its decorator.
            by_role[role_of(old)] = by_role.pop("")
        chosen: list[ast.stmt] = [node for node in targets if role_of(node) == "overload"]
        if any(role_of(node) == "overload" for node in existing):
            if {*map(_signature, chosen)} - {*map(_signature, existing)}:
                merge.omissions.append(
                    Omission("The reply's overloads were left out, as the file has its own.")
                )
            chosen = []
        for role, new in by_role.items():
            own = [node for node in existing if role_of(node) == role]
            if old and role == role_of(old):
                self._replace_wanted(old, new)
                self.settled[new] = old
                chosen.append(new)
            elif not own or is_stub(own[-1]) or not (repeats(new, own) or (old and is_stub(old))):
                chosen.append(new)
            else:
                self.copies.append((new, own, self.task.owner))
        return chosen

    def _replace_wanted(self, old: Definition, new: Definition) -> None:
        """Merge the definition that was asked for. One that a diff made is put in as it stands."""
        merge = self.merge
        is_exact = EXACT_MARK in merge.block.lines[merge.block.start_with_comments(new) : first_line(new)]
        if is_stub(old):
            merge.replace(old, new)
        elif all(map(is_gap, below_docstring(new))):
            merge.leave_out(f"`{new.name}`", "it has no body")
        elif is_exact and shifted_out(merge.file.text, old) in self.task.background:
            merge.overwrite(old, new)
        elif is_exact:
            merge.leave_out("diff", f"the model saw only a part of `{old.name}`")
        else:
            merge.replace(old, new, is_wanted=True)
            if (
                isinstance(old, ast.ClassDef)
                and isinstance(new, ast.ClassDef)
                and not has_gap(merge.block, new)
            ):
                written = set(map(key_of, new.body))
                for member in old.body:
                    if bound_by(member) and key_of(member) not in written:
                        merge.note_staying(label_of(member), old, bound_by(member))


def _helpers_first(helpers: Sequence[ast.stmt], targets: Sequence[ast.stmt], name: str) -> list[ast.stmt]:
    """Order statements so that helpers come above the definition `name`, unless they need it to load."""
    above, below, later = [], [], {name}
    for node in helpers:
        if is_main_guard(node) or needed_to_load(node, functions_among(helpers)) & later:
            below.append(node)
            later |= bound_by(node)
        else:
            above.append(node)
    return [*above, *targets, *below]


def _members_of(file: Module, home: ast.ClassDef) -> dict[str, list[ast.stmt]]:
    """Find a class's own members, and those that it inherits from classes of the file."""
    members: dict[str, list[ast.stmt]] = {}
    classes = [home]
    for node in classes:
        members = binders_in(node.body) | members
        for base in node.bases:
            bases = file.binders.get(last_name(base), ())
            classes += [found for found in bases if isinstance(found, ast.ClassDef) and found not in classes]
    return members


def _signature(node: ast.stmt) -> str:
    return ast.unparse(node.args) if isinstance(node, Function) else ""


def _takes_as_many(old: Definition, new: Definition) -> bool:
    return (
        isinstance(old, Function) and isinstance(new, Function) and len(old.args.args) == len(new.args.args)
    )
