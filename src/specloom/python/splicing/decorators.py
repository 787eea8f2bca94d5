"""A reply's decorators together with those that the definition had."""

import ast
import re
from collections.abc import Iterator, Sequence

from specloom.core.finding import Omission
from specloom.core.task import Task
from specloom.python.definitions import METHOD_KINDS, last_name
from specloom.python.splicing.copies import form, is_asked_for
from specloom.python.syntax import Definition

REMOVAL = r"(?i)(?<!not )(?<!n't )(?<!never )\b(?:remove|drop|delete|get rid of|take off|stop using)"


def merged(old: Sequence[ast.expr], new: Sequence[ast.expr], keeps_kind: bool) -> list[ast.expr]:
    """The reply's in its order, and each old one that it doesn't show below the one that it followed.

    With `keeps_kind`, the old signature stays, so a static method can't become a class method.
    """
    shown: dict[ast.expr, ast.expr] = {}
    for key in (form, _identity):
        for each in (each for each in new if each not in shown):
            if match := next(
                (one for one in old if one not in shown.values() and key(each) == key(one)), None
            ):
                shown[each] = match
    order = [shown.get(each, each) for each in new]
    for at, each in enumerate(old):
        if each not in order:
            order.insert(order.index(old[at - 1]) + 1 if at else 0, each)
    # Other decorators expect a function, which `property` and its like don't give.
    if any(each not in new for each in order if each not in shown.values()):
        order.sort(key=lambda each: not (each in new and _name(each) in METHOD_KINDS))
    changed = {
        match: each
        for each, match in shown.items()
        if (_name(each) != _name(match) and not keeps_kind) or not _arguments(each) <= _arguments(match)
    }
    return [changed.get(each, each) for each in order]


def unwanted(decorator: ast.expr, new: Definition, task: Task) -> bool:
    """The reply lacks it, and the requirement says to remove it, as in "drop the cache" for `lru_cache`."""
    name = _name(decorator)
    if not name or name in map(_name, new.decorator_list):
        return False
    words = rf"(?:[\w.]+\.)?(?:{name}|{name.rpartition('_')[2]})"
    return bool(
        re.search(
            rf"{REMOVAL} (?:the |its )?`?@?{words}`?(?: decorator| and| from|[.,;]|$)", task.requirement
        )
    )


def kept_unshown(decorators: Sequence[ast.expr], new: Definition, task: Task) -> Iterator[Omission]:
    """The reply may have meant to remove them. The kind of a method is no such choice."""
    shown = set(map(_identity, new.decorator_list))
    for each in decorators:
        name, (_, subject) = _name(each), _identity(each)
        is_named = is_asked_for(name, task) or any(
            re.search(rf"{REMOVAL}.*{re.escape(part)}", task.requirement)
            for part in [*name.split("_"), subject]
            if len(part) > 2
        )
        if _identity(each) not in shown:
            text = f"`@{ast.unparse(each)}` stays on `{new.name}`, although the reply doesn't have it."
            yield Omission(text, needed=is_named and name not in METHOD_KINDS)


def _name(decorator: ast.expr) -> str:
    return last_name(decorator.func if isinstance(decorator, ast.Call) else decorator)


def _identity(decorator: ast.expr) -> tuple[str, str]:
    """`option("--loud")` and `option("--quiet")` are two decorators. `retry(3)` and `retry(5)` are one."""
    match decorator:
        case ast.Call(args=[ast.Constant(value=str(subject)), *_]):
            return _name(decorator), subject
        case ast.Call(args=[ast.Name(id=subject), *_]) if not subject.isupper():
            return _name(decorator), subject
    return ("", "method") if _name(decorator) in METHOD_KINDS else (_name(decorator), "")


def _arguments(decorator: ast.expr) -> set[object]:
    if not isinstance(decorator, ast.Call):
        return set()
    return {*enumerate(map(form, decorator.args)), *map(form, decorator.keywords)}
