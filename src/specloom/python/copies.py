"""A reply's copies of definitions that exist. None is applied, and one that differs is reported."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from specloom.core.cached import cached_property
from specloom.core.finding import Omission
from specloom.core.task import Task
from specloom.python.definitions import binders_in, bound_by, is_filler, run_on_import
from specloom.python.scopes import Module
from specloom.python.syntax import Definition, Function, is_stub, mentioned
from specloom.python.tidy import Import

NO_EFFECT = ("annotation", "returns", "type_comment", "kind")
CONSTRUCTORS = ("__init__", "__post_init__")


def form(node: ast.AST) -> tuple[object, ...]:
    """The same for code that differs only in layout, comments, docstrings and annotations."""
    parts: list[object] = []
    waiting: list[object] = [node]
    while waiting:
        each = waiting.pop()
        if isinstance(each, ast.AnnAssign) and each.value:
            each = ast.Assign([each.target], each.value)
        if isinstance(each, ast.AST):
            parts.append(type(each))
            waiting += [value for name, value in ast.iter_fields(each) if name not in NO_EFFECT]
        elif isinstance(each, list):
            kept = [item for item in each if not (isinstance(item, ast.stmt) and is_filler(item))]
            parts.append(len(kept))
            waiting += kept
        else:
            parts.append(repr(each))
    return tuple(parts)


def originals_of(copy: ast.stmt, file: Module) -> list[ast.stmt]:
    """The statements of the file that bind the same names."""
    names = bound_by(copy)
    if isinstance(copy, Definition | ast.Assign | ast.AnnAssign):
        return [each for name in sorted(names) for each in file.binders.get(name, ())]
    return [each for each in file.tree.body if bound_by(each) & names]


def repeats(copy: ast.stmt, originals: Sequence[ast.stmt]) -> bool:
    """Whether it says nothing new: it is unchanged, or parts of it are left to `...`."""
    match copy:
        case ast.Assign(value=value) | ast.AnnAssign(value=value) if value is None or _is_elided(value):
            return True
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return is_stub(copy) or any(_repeats_function(copy, each) for each in originals)
        case ast.If() | ast.Try() | ast.With():
            # Imports under a condition, of names that the file has.
            if all(isinstance(each, Import | ast.Pass) for each in run_on_import([copy])):
                return True
    return form(copy) in map(form, originals)


def _is_elided(value: ast.expr) -> bool:
    parts = (
        [value, *getattr(value, "elts", ()), *getattr(value, "args", ())]
        if not isinstance(value, ast.Lambda)
        else []
    )
    return bool(parts) and len(parts) <= 2 and getattr(parts[-1], "value", None) is ...


def _repeats_function(copy: Function, original: ast.stmt) -> bool:
    if not isinstance(original, Function) or type(copy) is not type(original):
        return False
    new, old = ([form(each) for each in node.body if not is_filler(each)] for node in (copy, original))
    elided = any(
        isinstance(each, ast.Expr) and _is_elided(each.value) and is_filler(each) for each in copy.body
    )
    return (
        form(copy.args) == form(original.args)
        and {*map(form, copy.decorator_list)} <= {*map(form, original.decorator_list)}
        and ({*new} <= {*old} if elided else new == old)
    )


def attributes_set(*nodes: ast.AST) -> set[str]:
    parts = (each for node in nodes for each in ast.walk(node))
    return {
        each.attr for each in parts if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store)
    }


def is_asked_for(name: str, task: Task) -> bool:
    """Whether the user's own words name it. The background also holds the code that is to be replaced."""
    words = f"{task.requirement}\n{task.background.partition('```')[0]}"
    return bool(re.search(rf"\b{re.escape(name)}\b", words))


@dataclass(frozen=True)
class NewCode:
    """What is delivered, against which the loss of a change is judged."""

    task: Task
    statements: Sequence[ast.stmt]
    # What binds each name that the new code can reach in the file.
    existing: Mapping[str, Sequence[ast.stmt]]

    @cached_property
    def reach(self) -> set[str]:
        """The names and attributes that it uses, itself or through the file's functions."""
        found = mentioned(*self.statements)
        waiting = list(found - {self.task.name, self.task.owner})
        while waiting:
            further = mentioned(*self.existing.get(waiting.pop(), ())) - found
            found |= further
            waiting += further - {self.task.name, self.task.owner}
        return found

    def omissions(self, copy: ast.stmt, originals: Sequence[ast.stmt], owner: str = "") -> Iterator[Omission]:
        """For a statement that is not applied, where `originals` bind its names now."""
        classes = [each for each in originals if isinstance(each, ast.ClassDef)]
        if isinstance(copy, ast.ClassDef) and classes and _same_heading(copy, classes[-1]):
            members = binders_in(classes[-1].body)
            for member in (each for each in copy.body if not is_filler(each)):
                old = [each for name in bound_by(member) for each in members.get(name, ())]
                yield from self.omissions(member, old or classes[-1].body * (not bound_by(member)), copy.name)
        elif not is_stub(copy) and not repeats(copy, originals):
            names = sorted(bound_by(copy)) or [ast.unparse(copy).partition("\n")[0]]
            label = ", ".join(f"`{owner}.{name}`" if owner else f"`{name}`" for name in names)
            what = f"change to {label}" if originals else label
            needed = any(self._needs(name, copy, originals, owner) for name in names)
            yield Omission(
                f"The reply's {what} was left out: only `{self.task.qualified_name}` is changed.", needed
            )

    def _needs(self, name: str, copy: ast.stmt, originals: Sequence[ast.stmt], owner: str) -> bool:
        added = {each for node in self.statements for each in bound_by(node)}
        # What was a stub worked no better before.
        worked = any(not is_stub(each) for each in originals)
        if name in self.reach or is_asked_for(name, self.task) or (worked and mentioned(copy) & added):
            return True
        kept = {form(each) for node in originals if isinstance(node, Definition) for each in node.body}
        changed = [each for each in getattr(copy, "body", ()) if form(each) not in kept]
        if owner and attributes_set(*changed) & self.reach:
            return True
        # Python calls a special method without its name being written.
        is_implicit = name.startswith("__") and name not in ("__repr__", "__str__") and bool(owner)
        return is_implicit and (owner in self.reach or (name not in CONSTRUCTORS and self._passes_self))

    @cached_property
    def _passes_self(self) -> bool:
        nodes = [each for node in self.statements for each in ast.walk(node)]
        dotted = {each.value for each in nodes if isinstance(each, ast.Attribute)}
        return any(isinstance(each, ast.Name) and each.id == "self" and each not in dotted for each in nodes)


def _same_heading(copy: ast.ClassDef, original: ast.ClassDef) -> bool:
    new, old = ({*map(form, [*node.bases, *node.decorator_list])} for node in (copy, original))
    return new <= old
