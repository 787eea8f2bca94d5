"""A value as plain JSON that another process can compare, made without running the value's own methods.

A tree is a float, a text such as `'a'` or `None`, or a list of a kind and its parts. Each part's key is what
one would write after the value to get at it, such as `[0]` or `.name`. Keys that begin with `._` are private.
"""

from __future__ import annotations

import collections
import enum
import functools
import io
import itertools
import math
import os
import re
import sys
import types
from collections.abc import Iterator
from hashlib import sha256
from json import dumps
from typing import Any

Tree = Any
# Stands for what lies past a limit, and is taken to be equal to anything.
CUT = "..."
# Further items of a container are folded into one digest.
MOST_ITEMS, LONGEST_TEXT, MOST_DECIMAL_BITS = 64, 2_000, 10_000
DEEPEST = 24
ATOMS = frozenset({type(None), bool, int, str, bytes, complex, range, slice, type(...), type(NotImplemented)})
SEQUENCES = (list, tuple, collections.deque)
SETS = (set, frozenset)
CALLABLES = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, functools.partial)
# The `repr` of their classes says all that there is to say.
SHOWN_BY_REPR = frozenset({"datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid", "zoneinfo"})
ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
# Folders whose names differ between the two sides, each with what to write instead.
folders: dict[str, str] = {}


def tree_of(value: Any, most_parts: int = 20_000, deepest_object: int = 5) -> Tree:
    return _TreeMaker(most_parts, deepest_object).make(value, 0)


def digest_of(tree: Tree) -> str:
    return sha256(dumps(tree).encode()).hexdigest()[:12]


def steady_text(text: str) -> str:
    """Take addresses and temporary folders out of a text, and shorten it. Two that differ still do."""
    if "0x" in text:
        text = ADDRESS.sub("", text)
    if os.sep in text:
        for folder, name in folders.items():
            text = text.replace(folder, name)
    if len(text) > LONGEST_TEXT:
        text = f"{text[:LONGEST_TEXT]}... ({len(text):,} characters, {digest_of(text)})"
    return text


def is_temporary_path(value: Any) -> bool:
    """Tell whether a text names a folder that the other side has under another name."""
    return type(value) is str and any(folder in value for folder, name in folders.items() if name)


def attributes_of(value: Any) -> dict[str, Any]:
    """Read what an object stores, the public attributes first."""
    try:
        found = dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        found = {}
    for name, slot in _slots_of(type(value)):  # type: ignore[arg-type]
        try:
            found[name] = slot.__get__(value)
        except AttributeError:
            continue
    names = sorted((name for name in found if type(name) is str), key=lambda name: (name[:1] == "_", name))
    return {name: found[name] for name in names}


def library_of(value: Any) -> str:
    return str(type(value).__module__).partition(".")[0]


def is_library_collection(value: Any) -> bool:
    """Tell whether a value is an installed library's own sort of collection, such as a Django query set.

    What it holds is all that matters, and only iterating shows that.
    """
    return _is_library_collection(type(value))  # type: ignore[arg-type]


@functools.cache
def _is_library_collection(kind: type) -> bool:
    is_sized = hasattr(kind, "__iter__") and hasattr(kind, "__len__") and not hasattr(kind, "keys")
    if not is_sized or issubclass(kind, (str, bytes, *SEQUENCES, *SETS)) or hasattr(kind, "__array__"):
        return False
    home = next(base.__module__ for base in kind.__mro__ if "__iter__" in vars(base) or base is object)
    return "-packages" in (getattr(sys.modules.get(home), "__file__", None) or "")


def parts_within(value: Any, label: str, depth: int = 3, private: bool = False) -> Iterator[tuple[str, Any]]:
    """Yield a value and the first few things that it holds, each with the expression that leads there."""
    waiting = collections.deque([(label, value, 0)])
    while waiting:
        label, value, level = waiting.popleft()
        kind = type(value)
        if kind in ATOMS or kind is float or issubclass(kind, (type, types.ModuleType, enum.Enum)):
            continue
        yield label, value
        if level == depth or library_of(value) in ("numpy", "pandas") or issubclass(kind, CALLABLES):
            continue
        if issubclass(kind, dict):
            inner = [(f"[{key!r}]", item) for key, item in _first(dict.items(value), 8) if type(key) in ATOMS]
        elif issubclass(kind, SEQUENCES):
            inner = [(f"[{index}]", item) for index, item in enumerate(_first(_stored_items(value), 8))]
        else:
            inner = [(f".{name}", item) for name, item in attributes_of(value).items()]
        for key, item in inner:
            if private or not key.startswith("._"):
                waiting.append((label + key, item, level + 1))


def changes_between(before: Tree, after: Tree, path: str) -> dict[str, list[Tree]]:
    """Find the attributes that differ between two trees of one object, each with its two trees or None."""
    # Two dicts are equal in any order, but their texts aren't.
    if before == after and str(before) == str(after):
        return {}
    if not (isinstance(before, list) and isinstance(after, list) and before[0] == after[0]):
        return {path: [before, after]}
    keys = list(dict.fromkeys([*before[1], *after[1]]))
    if not all(key.startswith(".") for key in keys):
        return {path: [before, after]}
    changes = {}
    for key in keys:
        changes.update(changes_between(before[1].get(key), after[1].get(key), path + key))
    return changes


class _TreeMaker:
    def __init__(self, most_parts: int, deepest_object: int) -> None:
        self._parts_left, self._deepest_object = most_parts, deepest_object
        self._around: set[int] = set()

    def make(self, value: Any, objects_around: int) -> Tree:
        kind = type(value)
        self._parts_left -= 1
        if kind in ATOMS:
            is_huge = kind is int and value.bit_length() > MOST_DECIMAL_BITS
            return steady_text(hex(value) if is_huge else repr(value))
        if kind is float:
            return value if math.isfinite(value) else f"float('{value}')"
        if self._parts_left < 0 or len(self._around) > DEEPEST or id(value) in self._around:
            return CUT
        self._around.add(id(value))
        try:
            return self._make_compound(value, objects_around)
        except Exception:
            return CUT
        finally:
            self._around.discard(id(value))

    def _make_compound(self, value: Any, objects_around: int) -> Tree:
        kind, library = type(value), library_of(value)
        if issubclass(kind, (type, types.ModuleType)):
            return f"<{'class' if issubclass(kind, type) else 'module'} {_public_name(value)}>"
        if issubclass(kind, enum.Enum):
            return [
                f"{_public_name(kind)}.{value._name_}",
                {".value": self.make(value._value_, objects_around)},
            ]
        if kind is re.Pattern:
            return steady_text(f"re.compile({value.pattern!r}, {value.flags})")
        if library in SHOWN_BY_REPR or (library == "logging" and hasattr(value, "getEffectiveLevel")):
            return steady_text(repr(value))
        if library in ("numpy", "pandas"):
            return self._make_numeric(value, objects_around)

        name, parts = _public_name(kind), self._items_of(value, objects_around)
        if issubclass(kind, CALLABLES):
            name, inner = "callable", _parts_of_callable(value)
        elif library == "unittest" and hasattr(kind, "mock_calls"):
            inner = {"mock_calls": [tuple(call) for call in value.mock_calls]}
        elif is_library_collection(value):
            inner = {f"_{key}": item for key, item in attributes_of(value).items()}
        elif hasattr(kind, "__next__") and library in ("builtins", "itertools"):
            return ["iterator", {}]
        else:
            inner = {**_parts_kept_in_c(value), **attributes_of(value)}
        if inner and objects_around >= self._deepest_object and not parts:
            return CUT
        for key, item in inner.items():
            parts[f".{key}"] = self.make(item, objects_around + 1)
        is_container = issubclass(kind, (dict, *SEQUENCES, *SETS))
        has_repr_in_c = isinstance(kind.__repr__, types.WrapperDescriptorType)
        if has_repr_in_c and kind.__repr__ is not object.__repr__ and not (parts or is_container):
            return steady_text(repr(value))
        return [name, parts]

    def _items_of(self, value: Any, objects_around: int) -> dict[str, Tree]:
        kind = type(value)
        if issubclass(kind, (dict, types.MappingProxyType)):
            is_plain = issubclass(kind, dict) and not issubclass(kind, collections.OrderedDict)
            pairs = []
            for key, item in self._while_there_is_room(dict.items(value) if is_plain else value.items()):
                key_tree = self.make(key, objects_around + 2)
                label = key_tree if isinstance(key_tree, str) else _label_of(key, key_tree)
                pairs.append((f"[{label}]", self.make(item, objects_around)))
            return _folded(pairs, len(value))
        if issubclass(kind, (*SEQUENCES, *SETS)):
            trees = [
                self.make(item, objects_around) for item in self._while_there_is_room(_stored_items(value))
            ]
            if issubclass(kind, SETS):
                trees.sort(key=lambda tree: dumps(_public_part(tree)))
            return _folded([(f"[{index}]", tree) for index, tree in enumerate(trees)], len(value))
        for plain, convert in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
            if issubclass(kind, plain):
                return {"": self.make(convert(value), objects_around)}
        return {}

    def _while_there_is_room(self, items: Any) -> Iterator[Any]:
        return itertools.takewhile(lambda _: self._parts_left > 0, items)

    def _make_numeric(self, value: Any, objects_around: int) -> Tree:
        name = type(value).__name__
        if name == "DataFrame":
            parts = {".columns.tolist()": value.columns.tolist(), ".index": value.index}
            for position in range(len(value.columns)):
                column = value.columns[position]
                key = f"[{column!r}]" if value.columns.is_unique else f".iloc[:, {position}]"
                parts[f"{key}.dtype.name"] = value.iloc[:, position].dtype.name
                parts[f"{key}.tolist()"] = value.iloc[: max(0, self._parts_left), position].tolist()
        elif hasattr(value, "tolist") and hasattr(value, "dtype"):
            parts = {".dtype.name": value.dtype.name, ".shape": value.shape}
            if value.size <= self._parts_left:
                parts[".tolist()"] = value.tolist()
            else:
                parts[".ravel().tolist()"] = value.ravel()[: max(0, self._parts_left)].tolist()
            if name == "Series":
                parts.update({".name": value.name, ".index": value.index})
            elif hasattr(value, "names"):
                name = "Index"
                parts[".names"] = list(value.names)
        else:
            return steady_text(repr(value))
        return [name, {key: self.make(item, objects_around) for key, item in parts.items()}]


def _first(items: Any, count: int) -> list[Any]:
    return list(itertools.islice(items, count))


def _stored_items(value: Any) -> Any:
    """Iterate as the built-in base class does, whatever a subclass would do instead."""
    base: Any = next(base for base in (*SEQUENCES, *SETS) if issubclass(type(value), base))
    return base.__iter__(value)


@functools.cache
def _slots_of(kind: type) -> list[tuple[str, Any]]:
    slots = []
    for base in kind.__mro__:
        if "__slots__" in vars(base):
            slots += [pair for pair in vars(base).items() if isinstance(pair[1], types.MemberDescriptorType)]
    return slots


def _public_name(kind: Any) -> str:
    """A private class may be renamed, so it is known by its first public base."""
    names = [base.__name__ for base in getattr(kind, "__mro__", [kind])]
    return str(next((name for name in names if not name.startswith("_")), names[0]))


def _parts_kept_in_c(value: Any) -> dict[str, Any]:
    kind = type(value)
    if issubclass(kind, BaseException):
        return {"args": value.args}
    if issubclass(kind, (io.StringIO, io.BytesIO)):
        return {"closed": True} if value.closed else {"getvalue()": value.getvalue(), "tell()": value.tell()}
    if issubclass(kind, collections.defaultdict):
        return {"default_factory": value.default_factory}
    if issubclass(kind, collections.deque):
        return {"maxlen": value.maxlen}
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return {"__match_args__": value._fields}
    return {}


def _parts_of_callable(value: Any) -> dict[str, Any]:
    """All of them are private, since only calling two functions can tell whether they differ."""
    if isinstance(value, functools.partial):
        return {"_function": value.func, "_arguments": (value.args, value.keywords)}
    parts = {"_name": getattr(value, "__qualname__", ""), "_module": getattr(value, "__module__", "")}
    # One that a module defines is compared for itself.
    if isinstance(value, types.FunctionType) and "<" in value.__code__.co_name + value.__qualname__:
        code = value.__code__
        constants = [constant for constant in code.co_consts if not isinstance(constant, types.CodeType)]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        parts["_code"] = (code.co_code.hex(), code.co_names, constants, value.__defaults__, cells)
    return parts


def _label_of(key: Any, tree: Tree) -> str:
    is_plain = type(key) is float or (type(key) is tuple and all(type(item) in ATOMS for item in key))
    if is_plain or isinstance(key, enum.Enum):
        return repr(key) if is_plain else str(tree[0])
    return f"<{_public_name(type(key))} {digest_of(_public_part(tree))}>"


def _folded(pairs: list[tuple[str, Tree]], length: int) -> dict[str, Tree]:
    parts = dict(pairs[:MOST_ITEMS])
    if length > len(parts):
        rest = [[key, _public_part(tree)] for key, tree in pairs[MOST_ITEMS:]]
        is_whole = len(pairs) == length and dumps(CUT) not in dumps(rest)
        parts["[...]"] = f"<{length:,} items in all, {digest_of(rest)}>" if is_whole else CUT
        parts[".__len__()"] = str(length)
    return parts


def _public_part(tree: Tree) -> Tree:
    """Leave out what needn't be the same on both sides: private parts, and the last digits of floats."""
    if isinstance(tree, float):
        return f"{tree + 0.0:.8g}"
    if not isinstance(tree, list):
        return tree
    return [tree[0], {key: _public_part(part) for key, part in tree[1].items() if not key.startswith("._")}]
