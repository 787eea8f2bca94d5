"""Observed values as a user reads them."""

import ast
import re
from collections.abc import Mapping

from specloom.behaviour.mismatches import is_compound
from specloom.behaviour.observations import Tree
from specloom.inputs.shapes import literal_of
from specloom.python.syntax import parse_expression

LONGEST_SHOWN, CONTEXT = 300, 40
BRACKETS = {"list": "[{}]", "tuple": "({})", "set": "{{{}}}", "iterator": "iter([{}])"}


def show_tree(tree: Tree) -> str:
    """Write a value much as Python would, without its private attributes."""
    if not is_compound(tree):
        return "nothing" if tree is None else str(tree)
    kind, parts = tree
    if kind in ("DataFrame", "Series", "ndarray", "Index"):
        return _show_array(kind, parts)
    items = {key[1:-1]: show_tree(part) for key, part in parts.items() if re.fullmatch(r"(?s)\[.*\]", key)}
    is_sequence = list(items) == [*map(str, range(len(items) - 1)), *list(items)[-1:]] and kind != "dict"
    is_sequence = is_sequence and list(items)[-1:] in ([], ["..."], [str(len(items) - 1)])
    inside = ", ".join(items.values() if is_sequence else (f"{key}: {item}" for key, item in items.items()))
    if kind == "dict":
        return f"{{{inside}}}"
    if kind in BRACKETS and (items or kind != "set"):
        return BRACKETS[kind].format(inside + ("," if kind == "tuple" and len(items) == 1 else ""))
    if "." in kind:
        return str(kind)
    fields = literal_in(parts.get(".__match_args__"))
    if isinstance(fields, tuple):
        named = [f"{name}={item}" for name, item in zip(fields, items.values(), strict=False)]
        return f"{kind}({', '.join(named)})"
    shown = [f"[{inside}]" if is_sequence else f"{{{inside}}}"] if items else []
    for key, part in parts.items():
        if not key:
            shown.append(show_tree(part))
        elif key[1:-1] not in items and not key.startswith("._"):
            shown.append(f"{key.removeprefix('.')}={show_tree(part)}")
    return f"{kind}({', '.join(shown)})" if shown or kind in ("set", "frozenset") else f"<{kind} object>"


def _show_array(kind: str, parts: Mapping[str, Tree]) -> str:
    """A frame is shown by its columns' values. Its index is shown only if it isn't the usual one."""
    values = {
        key.removesuffix(".tolist()"): show_tree(part)
        for key, part in parts.items()
        if key.endswith(".tolist()")
    }
    if kind == "DataFrame":
        shown = [
            "{" + ", ".join(f"{key[1:-1]}: {text}" for key, text in values.items() if key[0] == "[") + "}"
        ]
    else:
        shown = [*values.values(), f"dtype={show_tree(parts.get('.dtype.name'))}"]
    index: Tree = parts.get(".index")
    labels = literal_in(index[1].get(".tolist()")) if is_compound(index) else []
    if isinstance(labels, list) and labels != list(range(len(labels))):
        shown.append(f"index={labels}")
    return f"{kind}({', '.join(shown)})"


def shorten_pair(old: str, new: str) -> tuple[str, str]:
    """Shorten two texts around the place where they begin to differ."""
    if max(len(old), len(new)) <= LONGEST_SHOWN:
        return old, new
    common = next(
        (index for index, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]),
        min(len(old), len(new)),
    )
    start = max(0, common - CONTEXT)
    head = "..." if start else ""
    return head + clip(old[start:], LONGEST_SHOWN), head + clip(new[start:], LONGEST_SHOWN)


def clip(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}..."


def literal_in(tree: Tree) -> object:
    """Give the plain value that a tree stands for, or else `...`."""
    node = parse_expression(show_tree(tree))
    is_whole = node and not any(
        isinstance(part, ast.Constant) and part.value is ... for part in ast.walk(node)
    )
    return literal_of(node) if node and is_whole else ...
