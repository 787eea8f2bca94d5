"""Comparing what two versions did on one call. Every command's comparison comes down to `find_mismatches`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from specloom.behaviour.observations import Observed, ObservedError, Tree
from specloom.sandbox.inside.equality import nearly_equal

Aspect = Literal["outcome", "result", "effect", "change", "sharing"]
# What lies past a limit, which is taken to be equal to anything.
CUT = "..."
# The old code met a limit of the machine, so what it would have given isn't known.
OUT_OF_ROOM = frozenset({"RecursionError", "MemoryError"})
# No expression leads to one of their items.
UNINDEXED = frozenset({"set", "frozenset", "iterator", "awaitable", "async iterator", "context manager"})
# Two of them may be equal, although one of the two lacks a part that the other has.
ATTRIBUTE = "."
# What `==` takes for one: these classes and their bases, booleans and numbers, and the keys 2.0 and 2.
BASE_KINDS = {
    "frozenset": "set",
    **dict.fromkeys(("Counter", "OrderedDict", "defaultdict", "mappingproxy"), "dict"),
}
NUMBERS = {"False": "0", "True": "1"}
WHOLE_KEY = re.compile(r"\[(-?\d+)\.0\]")


@dataclass(frozen=True)
class Rules:
    """What counts as the same."""

    # The new name of each class that the change renames.
    renamed: Mapping[str, str] = field(default_factory=dict)
    # The old side is other code, which says only what the right answers are. Its crashes show nothing, an
    # exception may be a subclass with any message, and values need only be equal: see `_as_equal_sees`.
    is_for_reference: bool = False
    # With a reference, only a function that has no result is judged by its effects.
    has_result: bool = True
    # The variables of the function's module, which a reference needn't share.
    variables: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Mismatch:
    aspect: Aspect
    # An expression that begins with `result`, a parameter or a variable. An effect's begins with its sort.
    path: str
    old: Tree
    new: Tree
    # No caller sees it directly, so it matters only if a later call shows it.
    is_private: bool = False
    # The later call that showed it, and that call's place among them. The path is then of that call.
    later: tuple[int, str] | None = None

    @property
    def place(self) -> tuple[object, ...]:
        return self.aspect, self.path, self.later and self.later[1]


def is_compound(tree: Tree) -> bool:
    return (
        isinstance(tree, list) and len(tree) == 2 and isinstance(tree[0], str) and isinstance(tree[1], dict)
    )


def can_be_compared(old: Observed, new: Observed) -> bool:
    """Tell whether the old version gave an answer to hold the new one to."""
    if old.ended in ("unmade", "hung", "died") or new.ended == "unmade":
        return False
    return not (old.error and old.error.kind in OUT_OF_ROOM)


def find_mismatches(old: Observed, new: Observed, rules: Rules) -> list[Mismatch]:
    """List all that differs between two observations of a call, the most evident first."""
    if rules.is_for_reference:
        if old.is_crash:
            return []
        old, new = (_as_a_reference_counts(observed, rules) for observed in (old, new))
    if old.ended != new.ended or (
        old.error and new.error and not _is_same_error(old.error, new.error, rules)
    ):
        return [Mismatch("outcome", "result", _outcome_of(old), _outcome_of(new))]
    if old.is_crash and new.is_crash:
        # How far each got before it crashed is nobody's promise.
        return []
    mismatches = list(compare_trees(old.result, new.result, Mismatch("result", "result", None, None), rules))
    for sort in dict.fromkeys([*old.effects, *new.effects]):
        start = Mismatch("effect", sort, None, None)
        mismatches += compare_trees(old.effects.get(sort), new.effects.get(sort), start, rules)
    mismatches += _compare_changes(old, new, rules)
    if old.shared is not None and new.shared is not None:
        for path in dict.fromkeys([*old.shared, *new.shared]):
            if (path in old.shared) != (path in new.shared):
                mismatches.append(Mismatch("sharing", path, old.shared.get(path), new.shared.get(path)))
    if old.later is not None and new.later is not None:
        mismatches += _compare_later_calls(old, new, rules)
    if rules.is_for_reference:
        return [mismatch for mismatch in mismatches if not mismatch.is_private]
    return mismatches


def compare_trees(old: Tree, new: Tree, at: Mismatch, rules: Rules) -> Iterator[Mismatch]:
    """Yield a mismatch like `at` for each innermost part of two values that differs."""
    # Two dicts are equal in any order, but their texts aren't.
    if (old == new and str(old) == str(new)) or CUT in (old, new):
        return
    whole = replace(at, old=old, new=new)
    if rules.is_for_reference:
        old, new = _as_equal_sees(old, new), _as_equal_sees(new, old)
        if old == new:
            return
    if isinstance(old, int | float) and isinstance(new, int | float) and nearly_equal(new, old):
        return
    if not (is_compound(old) and is_compound(new)) or new[0] not in (old[0], rules.renamed.get(old[0])):
        yield whole
        return
    (kind, old_parts), (_, new_parts) = old, new
    old_items, new_items = (
        [key for key in parts if not key.startswith(ATTRIBUTE)] for parts in (old_parts, new_parts)
    )
    is_cut = CUT in (old_parts.get("[...]"), new_parts.get("[...]"))
    # A frame's columns are among its attributes too.
    if old_items != new_items and not is_cut and kind != "DataFrame":
        yield whole
        return
    inner: list[Mismatch] = []
    for key in dict.fromkeys([*old_parts, *new_parts]):
        is_one_sided = key not in old_parts or key not in new_parts
        if is_one_sided and not key.startswith(ATTRIBUTE):
            continue
        # An attribute that one side lacks may be a property there, or nobody's concern.
        is_optional = is_one_sided and not rules.is_for_reference
        is_private = at.is_private or is_optional or (key.startswith("._") and not key.startswith(".__"))
        part = replace(at, path=at.path + key, is_private=is_private)
        inner += compare_trees(old_parts.get(key), new_parts.get(key), part, rules)
    if (kind in UNINDEXED or "" in old_parts) and any(not mismatch.is_private for mismatch in inner):
        yield whole
    else:
        yield from inner


def _as_a_reference_counts(observed: Observed, rules: Rules) -> Observed:
    """Drop the parts of an observation that a reference says nothing about."""
    observed = replace(observed, shared=None, error=observed.error and replace(observed.error, message=""))
    observed = replace(observed, result=awaited(observed.result))
    if observed.error:
        return replace(observed, result=None, effects={}, changes={})
    if rules.has_result:
        return replace(observed, effects={}, changes={})
    changes = {
        path: trees for path, trees in observed.changes.items() if not _is_within(path, rules.variables)
    }
    return replace(observed, changes=changes)


def awaited(tree: Tree) -> Tree:
    """Give what a coroutine returned. Any other value stays as it is."""
    return tree[1].get("") if is_compound(tree) and tree[0] == "awaitable" else tree


def _is_within(path: str, names: frozenset[str]) -> bool:
    return any(path == name or path.startswith((f"{name}.", f"{name}[")) for name in names)


def _as_equal_sees(tree: Tree, other: Tree) -> Tree:
    """Reduce the top of a tree to what `==` would go by, beside `other`. Any two classes count as one."""
    if not is_compound(tree):
        number = NUMBERS.get(tree, tree) if isinstance(tree, str) else tree
        is_whole = isinstance(number, str) and re.fullmatch(r"-?\d{1,300}", number)
        return int(number) if is_whole and _holds_float(other) else number
    kind, parts = tree
    for key in ("", ".tolist()"):
        if key in parts and kind not in UNINDEXED:
            return _as_equal_sees(parts[key], other)
    kind = "tuple" if ".__match_args__" in parts else BASE_KINDS.get(kind, kind)
    items = {
        WHOLE_KEY.sub(r"[\1]", key): part for key, part in parts.items() if not key.startswith(ATTRIBUTE)
    }
    if "[...]" in items:
        items[".__len__()"] = parts[".__len__()"]
        if not _begin_alike(tree, other):
            # The digest of the further items would tell 2 from 2.0, and one order from another.
            items["[...]"] = CUT
    if kind == "dict":
        return [kind, dict(sorted(items.items()))]
    if kind in ("list", "tuple", "deque", *UNINDEXED):
        return [kind, items]
    return tree if "." in kind else ["object", parts]


def _holds_float(tree: Tree) -> bool:
    """Tell a float, also as a subclass or a library's scalar."""
    if is_compound(tree):
        return any(isinstance(tree[1].get(key), float) for key in ("", ".tolist()"))
    return isinstance(tree, float)


def _begin_alike(tree: Tree, other: Tree) -> bool:
    """Tell whether two long collections have the very same first items, in one order."""
    if not is_compound(other):
        return False
    own, others = ([pair for pair in parts.items() if pair[0] != "[...]"] for _, parts in (tree, other))
    return own == others


def _is_same_error(old: ObservedError, new: ObservedError, rules: Rules) -> bool:
    """Messages count where the project wrote one of them. Python's own may name anything."""
    if rules.is_for_reference:
        return old.kind in new.classes
    if new.kind not in (old.kind, rules.renamed.get(old.kind)):
        return False
    return old.message == new.message or not (old.is_meant or new.is_meant)


def _outcome_of(observed: Observed) -> Tree:
    if observed.error:
        return f"raises {observed.error.kind}" + (
            f": {observed.error.message}" if observed.error.message else ""
        )
    return {"hung": "hangs", "died": "ends the process"}.get(observed.ended, observed.result)


def _compare_changes(old: Observed, new: Observed, rules: Rules) -> Iterator[Mismatch]:
    """Where only one side changed something, the other has left it as it was before."""
    for path in dict.fromkeys([*old.changes, *new.changes]):
        old_after = old.changes[path][1] if path in old.changes else new.changes[path][0]
        new_after = new.changes[path][1] if path in new.changes else old.changes[path][0]
        is_private = path.startswith("_") or "._" in path or None in (old_after, new_after)
        is_private = is_private and not path.startswith("database.")
        yield from compare_trees(
            old_after, new_after, Mismatch("change", path, None, None, is_private), rules
        )


def _compare_later_calls(old: Observed, new: Observed, rules: Rules) -> Iterator[Mismatch]:
    """Pair the calls by their text and their turn. What the new version has lost is a mismatch."""
    waiting: dict[str, list[Observed]] = {}
    for label, answer in new.later or ():
        waiting.setdefault(label, []).append(answer)
    for place, (label, old_answer) in enumerate(old.later or ()):
        if waiting.get(label):
            new_answer = waiting[label].pop(0)
        elif "(" not in label and old_answer.ended == "returned" and label not in waiting:
            new_answer = Observed("raised", error=ObservedError(["AttributeError"], "builtins", "", False))
        else:
            continue
        if old_answer.is_crash and new_answer.is_crash:
            continue
        for mismatch in find_mismatches(old_answer, new_answer, rules):
            if not mismatch.is_private:
                yield replace(mismatch, later=(place, label))
