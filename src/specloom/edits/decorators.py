"""A block's decorators together with those that the definition had. None of the old ones is lost."""

import ast
from collections.abc import Sequence

from specloom.python.copies import form
from specloom.python.definitions import METHOD_KINDS, last_name


def merge_decorators(old: Sequence[ast.expr], new: Sequence[ast.expr], keeps_kind: bool) -> list[ast.expr]:
    """Give the block's decorators in its order, with each old one that it lacks in its old place.

    With `keeps_kind`, the old signature stays, so a static method can't become a class method.
    """
    versions = _old_versions(old, new)
    order = [versions.get(decorator, decorator) for decorator in new]
    lacking = [decorator for decorator in old if decorator not in order]
    for at, decorator in enumerate(old):
        if decorator in lacking:
            order.insert(order.index(old[at - 1]) + 1 if at else 0, decorator)
    if lacking:
        # Other decorators expect a function, which `property` and its like don't give.
        order.sort(key=lambda decorator: not (decorator in new and name_of(decorator) in METHOD_KINDS))
    for decorator, version in versions.items():
        is_other_kind = name_of(decorator) != name_of(version) and not keeps_kind
        if is_other_kind or not _arguments(decorator) <= _arguments(version):
            order[order.index(version)] = decorator
    return order


def lacking_decorators(old: Sequence[ast.expr], new: Sequence[ast.expr]) -> list[ast.expr]:
    """Find the old decorators of which the block has no version."""
    shown = _old_versions(old, new).values()
    return [decorator for decorator in old if decorator not in shown]


def words_for(decorator: ast.expr) -> set[str]:
    """Give the words by which a request may speak of a decorator, such as "cache" for `lru_cache`."""
    name = name_of(decorator)
    if name in METHOD_KINDS:
        return set()
    return {name, name.rpartition("_")[2], _identity(decorator)[1]} - {""}


def name_of(decorator: ast.expr) -> str:
    return last_name(decorator.func if isinstance(decorator, ast.Call) else decorator)


def _old_versions(old: Sequence[ast.expr], new: Sequence[ast.expr]) -> dict[ast.expr, ast.expr]:
    """Match each new decorator with the old one that it repeats, or else with one that it changes."""
    versions: dict[ast.expr, ast.expr] = {}
    for key in (form, _identity):
        for decorator in new:
            free = [other for other in old if other not in versions.values() and key(other) == key(decorator)]
            if free and decorator not in versions:
                versions[decorator] = free[0]
    return versions


def _identity(decorator: ast.expr) -> tuple[str, str]:
    """`option("--loud")` and `option("--quiet")` are two decorators. `retry(3)` and `retry(5)` are one."""
    match decorator:
        case ast.Call(args=[ast.Constant(value=str(subject)), *_]):
            return name_of(decorator), subject
        case ast.Call(args=[ast.Name(id=subject), *_]) if not subject.isupper():
            return name_of(decorator), subject
    return ("", "method") if name_of(decorator) in METHOD_KINDS else (name_of(decorator), "")


def _arguments(decorator: ast.expr) -> set[object]:
    if not isinstance(decorator, ast.Call):
        return set()
    return {*enumerate(map(form, decorator.args)), *map(form, decorator.keywords)}
