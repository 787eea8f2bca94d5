"""One side of a comparison with a reference: see `behaviour/references.py`.

Both sides have the same project, and take their starts from the function. The old side then calls the
reference in the function's place.
"""

from __future__ import annotations

import ast
import contextlib
import enum
import inspect
import itertools
import json
import os
from dataclasses import dataclass, field
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, Callable

from ..line_coverage import is_within
from . import builds
from .arguments import Arguments, name_arguments, spread
from .recipes import MODULES, RECEIVER, Recipe
from .session import Session
from .starts import LiveStart, functions_for, start_of
from .trees import parts_within

Data = dict[str, Any]
# The path of an edit that replaces the whole call. Its expression is a written call as JSON.
WHOLE_CALL = "<call>"
ALIAS = "__reference__"
DEEPEST_ADOPTED, MOST_ADOPTED = 6, 5_000


def run_without_pytest(plan: Data, report: int) -> None:
    """Explore a plan's written starts, and write each message to the file `report` as a line of JSON."""
    # The code under test may patch these.
    dumps, write, root = json.dumps, os.write, os.getcwd()

    def say(message: Data) -> None:
        write(report, dumps(message).encode() + b"\n")

    session = session_for(plan, root, is_within(root), say)
    session.remember_constructions()
    session.explore_written_calls()


def session_for(plan: Data, root: str, is_own: Callable[[str], bool], say: Callable[[Data], None]) -> Session:
    return (ReferenceSession if "reference" in plan else Session)(plan, root, is_own, say)


class ReferenceSession(Session):
    def __init__(
        self, plan: Data, root: str, is_own: Callable[[str], bool], say: Callable[[Data], None]
    ) -> None:
        # The reference's file may lie outside the project. It joins the traced ones once it is loaded.
        super().__init__(plan, root, lambda file: is_own(file) or file in self._plan["paths"], say)
        self._settings: Data = plan["reference"]
        self._function: FunctionType | None = None
        self._names: Data = {}
        self._reference: Reference | None = None

    def _import(self, file: str) -> ModuleType:
        module = super()._import(file)
        self._load(functions_for(self._functions[0], module)[0])
        return module

    def _load(self, function: FunctionType) -> None:
        """Make the names that calls are evaluated with. On the old side, the reference's classes win."""
        if self._function:
            return
        self._function, self._names = function, {**MODULES, **function.__globals__}
        exec(self._settings["imports"], self._names)
        if self._settings["loading"]:
            folder = os.getcwd()
            os.chdir(self._root)
            self._reference = Reference(self._settings, self._names, self._functions[0])
            os.chdir(folder)
            self._plan["paths"].append(self._reference.file)

    def _explore(self, order: Data, make_start: Callable[[], LiveStart]) -> None:
        def from_test() -> LiveStart:
            start = make_start()
            self._load(start.function)
            if self._reference:
                start.arguments = self._reference.adopt(start.arguments)
            return self._compared(start)

        def from_code() -> LiveStart:
            assert self._function
            start = self._compared(start_of(self._functions[0], self._function))
            # Of listed calls, the first whose arguments can be built sets the time limit for all.
            recipes = [*order["recipes"], *(request["recipe"] for request in order["requests"])]
            listed = [json.loads(recipe[0][1]) for recipe in recipes if _is_whole_call(recipe)]
            for written in (order["written"], *listed):
                with contextlib.suppress(Exception):
                    start.arguments = start.evaluate(written)
                    return start
            raise ValueError("no arguments could be built")

        super()._explore(order, from_code if order["test"] is None else from_test)

    def _compared(self, start: LiveStart) -> ComparedStart:
        compared = ComparedStart(start.spec, start.function, start.decorated, start.owner, start.arguments)
        compared.scope, compared.reference = self._names, self._reference
        compared.view = self._settings["view"]
        return compared


class Reference:
    """The reference, once it is loaded into the `names` of the function's module."""

    def __init__(self, settings: Data, names: Data, spec: Data) -> None:
        before = dict(names)
        exec(settings["loading"], names)
        self._name, self._kind = settings["name"], spec["kind"]
        self._owner_name = spec["name"].rpartition(".")[0]
        self._target = names[ALIAS]
        # Its file's own versions of classes, by their names.
        self.classes = {
            name: value
            for name, value in names.items()
            if isinstance(value, type) and name != ALIAS and before.get(name) is not value
        }
        self._twins: dict[type, Any] = {
            before[name]: twin for name, twin in self.classes.items() if isinstance(before.get(name), type)
        }
        for kind in self.classes.values():
            builds.remember_constructions(SimpleNamespace(__name__=kind.__module__, kind=kind))  # type: ignore[arg-type]
        function = inspect.getattr_static(self._target, self._name) if self._owner_name else self._target
        for wrapper in ("__func__", "fget", "func"):
            function = getattr(function, wrapper, function)
        self.file = getattr(getattr(inspect.unwrap(function), "__code__", None), "co_filename", "")

    def call(self, start: LiveStart, arguments: Arguments) -> Any:
        callee = self._target
        if RECEIVER in arguments:
            callee = getattr(arguments[RECEIVER], self._name)
        elif self._owner_name and self._kind != "constructor":
            callee = getattr(callee, self._name)
        if self._kind == "property":
            return callee
        positional, keywords = spread(start.signature, arguments)
        if keywords:
            # It may have other names for the same places.
            theirs = inspect.signature(callee).parameters
            ours = start.signature.parameters
            renamed = {
                own: other for own, other in zip(ours, theirs) if own not in theirs and other not in ours
            }
            keywords = {renamed.get(key, key): value for key, value in keywords.items()}
        return callee(*positional, **keywords)

    def adopt(self, arguments: Arguments) -> Arguments:
        """Turn a test's objects into ones of the reference's own classes. Raises where that can't be."""
        adopted = dict(arguments)
        for name, value in arguments.items():
            if isinstance(value, enum.Enum) and type(value) in self._twins:
                adopted[name] = self._twins[type(value)][value.name]
            for _, part in itertools.islice(parts_within(value, name, DEEPEST_ADOPTED, True), MOST_ADOPTED):
                if any(isinstance(item, enum.Enum) and type(item) in self._twins for item in _held_by(part)):
                    raise TypeError("the reference would not know this enum")
                if type(part) in self._twins:
                    object.__setattr__(part, "__class__", self._twins[type(part)])
        self.require_own_receiver(adopted)
        return adopted

    def require_own_receiver(self, arguments: Arguments) -> None:
        if RECEIVER in arguments and not isinstance(arguments[RECEIVER], self._target):
            raise TypeError("the object is not of the reference's class")

    def with_own_class(self, tree: ast.Module) -> ast.Module:
        """Put the reference's class in the place of the function's, wherever some code names that."""
        owner = self._owner_name

        class Renamer(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> Any:
                if isinstance(node, (ast.Name, ast.Attribute)) and ast.unparse(node) == owner:
                    return ast.copy_location(ast.Name(ALIAS, node.ctx), node)
                return self.generic_visit(node)

        return Renamer().visit(tree) if owner else tree


@dataclass
class ComparedStart(LiveStart):
    scope: Data = field(default_factory=dict)
    reference: Reference | None = None
    # An expression in `it`, such as `sorted(it)`, for the part of the result that counts.
    view: str = ""

    @property
    def names(self) -> Data:
        return self.scope

    def call(self, arguments: Arguments) -> Any:
        result = self.reference.call(self, arguments) if self.reference else super().call(arguments)
        return eval(self.view, {"it": result}) if self.view else result

    def arguments_for(self, recipe: Recipe) -> Arguments:
        if _is_whole_call(recipe):
            return self.evaluate(json.loads(recipe[0][1]))
        return super().arguments_for(recipe)

    def evaluate(self, written: Data) -> Arguments:
        """Build the arguments of a written call."""
        names = {**self.scope, "__arguments__": lambda *rest, **keywords: (rest, keywords)}
        call = f"__given__ = {written['receiver'] or None}, __arguments__({written['arguments']})"
        tree = ast.parse(f"{written['setup']}\n{call}")
        for statement in (self.reference.with_own_class(tree) if self.reference else tree).body:
            exec(compile(ast.Module([statement], []), "<example>", "exec"), names)
            if self.reference and isinstance(statement, ast.ImportFrom):
                names.update(self.reference.classes)
        receiver, given = names["__given__"]
        arguments = {RECEIVER: receiver} if written["receiver"] else {}
        arguments.update(name_arguments(self.signature, *given))
        if self.reference:
            self.reference.require_own_receiver(arguments)
        return arguments


def _is_whole_call(recipe: Recipe) -> bool:
    return bool(recipe) and recipe[0][0] == [WHOLE_CALL]


def _held_by(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, (list, tuple, set, frozenset)):
        return list(value)
    return list(getattr(value, "__dict__", {}).values())
