"""The call that exploring starts from: which function, called in which way, with which arguments."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import sys
from collections.abc import Container, Iterator
from dataclasses import dataclass
from types import FrameType, FunctionType, ModuleType
from typing import Any

from ..live_code import functions_of
from . import builds
from .arguments import KEYWORDS, REST, Arguments, defaults_of, name_arguments, name_of, signature_of, spread
from .copies import Copier
from .places import ArgumentPlace
from .recipes import MODULES, RECEIVER, Recipe, apply_edits
from .trees import library_of, parts_within, tree_of

Data = dict[str, Any]
# The kinds of function whose first parameter is not among a call's own arguments.
WITH_RECEIVER = ("method", "class method", "property", "setter", "constructor")
MOST_ITEMS_READ = 200


@dataclass
class LiveStart:
    """`arguments` has the object of a method under `RECEIVER`."""

    # As the plan describes it: its `kind`, its code's `path` and `line`, and its dotted `name` in `home`.
    spec: Data
    # The bare function, and what its name stands for, with the decorators. None to call the bare one.
    function: FunctionType
    decorated: Any
    owner: Any
    arguments: Arguments
    # None where no copy of the arguments can be made.
    _copier: Copier | None = None

    def __post_init__(self) -> None:
        self.signature = signature_of(self.function, self.spec["kind"] in WITH_RECEIVER)
        self.defaults = defaults_of(self.signature)
        # The arguments can't be copied, and hold an iterator or a file, which any call may move on unseen.
        self.is_used_up = False

    @property
    def names(self) -> Data:
        return self.function.__globals__

    @property
    def is_private(self) -> bool:
        name = self.function.__name__
        return name.startswith("_") and not name.endswith("__")

    @property
    def is_bare(self) -> bool:
        """Whether the function is called without its decorators."""
        return self.decorated is None and (self.spec["kind"] != "constructor" or RECEIVER in self.arguments)

    @property
    def is_shared(self) -> bool:
        """Whether a call that changes its arguments may change those of the next call too."""
        return self._copier is None or self._copier.shares_state

    def call(self, arguments: Arguments) -> Any:
        kind = self.spec["kind"]
        positional, keywords = spread(self.signature, arguments)
        if kind == "constructor" and RECEIVER not in arguments:
            return self.owner(*positional, **keywords)
        if self.decorated is None:
            first = [arguments.get(RECEIVER, self.owner)] if kind in WITH_RECEIVER else []
            return self.function(*first, *positional, **keywords)
        if self.owner is None:
            return self.decorated(*positional, **keywords)
        receiver = arguments.get(RECEIVER)
        if kind == "setter":
            return self.decorated.__set__(receiver, *positional)
        bound = self.decorated.__get__(receiver, self.owner if receiver is None else type(receiver))
        return bound if kind == "property" else bound(*positional, **keywords)

    def arguments_for(self, recipe: Recipe) -> Arguments:
        fresh = self.fresh_arguments()
        edited = apply_edits(fresh, self.defaults, recipe, self.names)
        if self.is_private:
            # A private function may count on what its callers have done to an object, which a new one lacks.
            for argument in {
                path[0] for path, _, _ in recipe if path[1:] and not str(path[1]).startswith(".")
            }:
                build = (
                    builds.build_of(fresh[argument])
                    if id(fresh.get(argument)) in builds.constructions
                    else None
                )
                if build and type(edited[argument]) is type(fresh[argument]):
                    builds.carry_over_state(fresh[argument], build, edited[argument])
        return edited

    def fresh_arguments(self) -> Arguments:
        """Give a copy of the arguments. Where none can be made, give the arguments themselves."""
        if self._copier is None:
            return self.arguments
        arguments, constructions = self._copier.copy()
        for construction in constructions:
            builds.constructions[id(construction[0])] = construction
        return dict(arguments)

    def prepare_copies(self, places: list[ArgumentPlace], named: Container[int]) -> None:
        """Find out whether a copy of the arguments is quick and true."""
        known = [builds.constructions.get(id(place.value)) for place in places]
        try:
            self._copier = Copier((self.arguments, list(filter(None, known))), named)
            if tree_of(self.fresh_arguments(), 500) != tree_of(self.arguments, 500):
                self._copier = None
        except Exception:
            self._copier = None
        for value in self.arguments.values() if self._copier is None else ():
            for _, part in itertools.islice(parts_within(value, "", 2, private=True), MOST_ITEMS_READ):
                self.is_used_up |= hasattr(type(part), "__next__")

    def read_iterators(self) -> Arguments:
        """Put an iterator that can be copied and varied in place of each short one. Give what each holds."""
        held = {}
        for name, value in list(self.arguments.items()):
            if hasattr(value, "__next__") and library_of(value) in ("builtins", "itertools"):
                held[name] = items = list(itertools.islice(value, MOST_ITEMS_READ))
                if len(items) == MOST_ITEMS_READ:
                    self.arguments[name] = itertools.chain(items, value)
                else:
                    self.arguments[name] = iter(items)
        return held


def start_from_frame(spec: Data, frame: FrameType) -> LiveStart:
    """Take the call that a test is making, at the top of the function."""
    given = dict(frame.f_locals)
    found = functions_for(spec, sys.modules.get(frame.f_globals.get("__name__", "")))
    function = max(found, key=lambda candidate: _cells_in_common(candidate, given))
    start = start_of(spec, function)
    for parameter in start.signature.parameters.values():
        name, value = name_of(parameter), given[parameter.name]
        if value is not parameter.default and (name not in (REST, KEYWORDS) or value):
            start.arguments[name] = value
    if spec["kind"] in WITH_RECEIVER:
        receiver = given[frame.f_code.co_varnames[0]]
        if spec["kind"] == "class method":
            if start.owner not in (None, *receiver.__mro__):
                raise LookupError("the test calls it on a class that only shares a base with this one")
            start.owner = receiver
        elif spec["kind"] != "constructor" or type(receiver) is not start.owner:
            start.arguments = {RECEIVER: receiver, **start.arguments}
    return start


def start_from_code(spec: Data, written: Data, module: ModuleType, receiver: Any = None) -> LiveStart:
    """Evaluate a written call with the names of its module."""
    function = functions_for(spec, module)[0]
    start = start_of(spec, function)
    names = {**MODULES, **vars(module), "__arguments__": lambda *rest, **keywords: (rest, keywords)}
    exec(written["setup"], names)
    if receiver is not None or written["receiver"]:
        start.arguments[RECEIVER] = eval(written["receiver"], names) if receiver is None else receiver
    given = eval(f"__arguments__({written['arguments']})", names)
    start.arguments.update(name_arguments(start.signature, *given))
    return start


def look_up(module: Any, dotted: str) -> Any:
    """Find what a name stands for, without running a descriptor. Raises `AttributeError` if it is missing."""
    head, *rest = dotted.split(".")
    found = getattr(module, head)
    for name in rest:
        if name.startswith("__") and not name.endswith("__"):
            name = f"_{found.__name__.lstrip('_')}{name}"
        found = inspect.getattr_static(found, name)
    return found


def start_of(spec: Data, function: FunctionType) -> LiveStart:
    module = _home_of(spec, function)
    owner = decorated = None
    with contextlib.suppress(AttributeError):
        if spec["kind"] != "closure":
            owner = look_up(module, spec["name"].rpartition(".")[0]) if "." in spec["name"] else None
            decorated = look_up(module, spec["name"])
    is_usable = hasattr(decorated, "__get__") if owner else callable(decorated)
    return LiveStart(
        spec, function, decorated if is_usable and function in _wrapped_by(decorated) else None, owner, {}
    )


def functions_for(spec: Data, module: ModuleType | None) -> list[FunctionType]:
    """Find the live functions that have the code which the plan describes."""

    def fits(function: Any) -> bool:
        code = function.__code__ if isinstance(function, FunctionType) else None
        place = (spec["path"], spec["line"], spec["name"].rpartition(".")[2])
        return bool(code and (code.co_filename, code.co_firstlineno, code.co_name) == place)

    with contextlib.suppress(AttributeError):
        named = list(filter(fits, _wrapped_by(look_up(module, spec["name"]))))
        if named:
            return named
    # This is slow, but finds those that have no name.
    return list(filter(fits, functions_of([spec["path"]])))


def _home_of(spec: Data, function: FunctionType) -> ModuleType | None:
    """Find the module that has the function's name. An inherited method's code may be in another."""
    if spec["home"] == spec["path"]:
        return sys.modules.get(function.__globals__.get("__name__", ""))
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    return next((module for module in modules if vars(module).get("__file__") == spec["home"]), None)


def _wrapped_by(outer: Any, depth: int = 0) -> Iterator[Any]:
    """Yield something, and each function that it stands in for, as a decorator's result does."""
    yield outer
    inner = [getattr(outer, name, None) for name in ("__func__", "__wrapped__", "fget", "fset", "func")]
    for cell in outer.__closure__ or () if isinstance(outer, FunctionType) else ():
        with contextlib.suppress(ValueError):
            inner.append(cell.cell_contents)
    for item in inner if depth < 5 else ():
        if callable(item):
            yield from _wrapped_by(item, depth + 1)


def _cells_in_common(function: FunctionType, variables: Data) -> int:
    count = 0
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):
            count += cell.cell_contents is variables.get(name)
    return count
