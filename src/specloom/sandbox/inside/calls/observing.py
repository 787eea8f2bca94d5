"""Making one call, and noting all that a caller could observe. `behaviour/observations.py` reads the row."""

from __future__ import annotations

import collections
import contextlib
import copy
import inspect
import itertools
import random
import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any, Callable

from ..exceptions import is_raised_by_statement
from .arguments import Arguments, spread
from .effects import Effects
from .later_calls import LaterCall, calls_in_module, calls_on_object, fill_arguments, methods_of
from .recipes import EARLIER, RECEIVER, Recipe, apply_edits, sets_attribute
from .starts import Start
from .trees import (
    CALLABLES,
    Tree,
    attributes_of,
    changes_between,
    is_library_collection,
    library_of,
    parts_within,
    steady_text,
    tree_of,
)
from .variants import SCALARS
from .writing import CodeWriter

Data = dict[str, Any]
MOST_ITEMS_READ, MOST_EVENTS, MOST_OBJECTS_ASKED = 200, 50_000, 4
PARTS_OF_AN_ARGUMENT, OBJECTS_IN_AN_ARGUMENT = 600, 3
MUTABLE = (list, dict, set, bytearray, collections.deque)
_clock = time.perf_counter


class LineTracer:
    """Notes the lines that run in some files, and each step from one line to the next."""

    def __init__(self, files: list[str]) -> None:
        self._numbers = {file: number for number, file in enumerate(files)}
        # A file's number, the line before and the line. A lambda that is entered has its line as a negative.
        self.steps: set[tuple[int, int, int]] = set()
        self._events = 0

    def __enter__(self) -> None:
        self._events = 0
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def __exit__(self, *error: object) -> None:
        sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        number = self._numbers.get(frame.f_code.co_filename)
        if number is None:
            return None
        previous = 0
        if frame.f_code.co_name == "<lambda>":
            self.steps.add((number, 0, -frame.f_code.co_firstlineno))

        def on_line(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal previous
            self.steps.add((number, previous, frame.f_lineno or 0))
            previous = frame.f_lineno or 0
            self._events += 1
            if self._events > MOST_EVENTS:
                sys.settrace(None)
            return on_line

        return on_line


class Observer:
    """Makes calls in a fork. `variables` gives the module state that is watched, by its name."""

    def __init__(
        self,
        start: Start,
        hints: Data,
        effects: Effects,
        files: list[str],
        variables: Callable[[], Data],
        is_own: Callable[[str], bool],
    ) -> None:
        self._start, self._hints, self._effects = start, hints, effects
        self._files, self._variables, self._is_own = files, variables, is_own
        # A call has left something behind that the next one would see.
        self.is_spoilt = False
        self._unedited: dict[str, Tree] = {}

    def observe(self, recipe: Recipe, asks_later: bool) -> Data:
        """Give the call's row. Its `steps` trace the call, and `prepared` the calls around it."""
        start, tracer, preparation = self._start, LineTracer(self._files), LineTracer(self._files)
        state_at_first = self._trees_of({})
        try:
            self._effects.listen()
            with preparation:
                arguments = self._prepare(recipe)
        except BaseException:
            self._effects.restore_files()
            return {"ended": "unmade"}

        before = self._trees_before(arguments, recipe)
        self._effects.begin()
        with tracer:
            row, result = self._outcome_of(lambda: start.call(arguments))
        row["effects"] = self._effects.end()
        row["queries"] = self._effects.queries()
        after = self._trees_of(arguments)
        row["changes"] = self._effects.database_changes()
        has_left_state = self._effects.has_changed_database or "actions" in row["effects"]
        for name, tree in after.items():
            row["changes"].update(changes_between(before.get(name), tree, name))
            has_left_state |= name not in arguments and tree != state_at_first.get(name)
        has_touched_arguments = row["changes"] or any(edit[0][0] == EARLIER for edit in recipe)
        self.is_spoilt |= (
            has_left_state or start.is_used_up or bool(has_touched_arguments and start.is_shared)
        )

        if asks_later:
            with preparation:
                row["later"] = self._ask_later(result, arguments, set(row["changes"]))
        elif row["ended"] == "returned":
            row["shared"] = self._find_shared(result, arguments)
        self._effects.restore_files()
        return {**row, "steps": tracer.steps, "prepared": preparation.steps}

    def time(self, recipe: Recipe) -> Data:
        """Give the seconds that a call takes, with nothing watching it."""
        self.is_spoilt = self._start.is_shared
        arguments = self._prepare(recipe)
        started = _clock()
        _finish(self._start.call(arguments), None)
        return {"ended": "returned", "seconds": _clock() - started}

    def write(self, recipe: Recipe) -> Data:
        """Write a recipe's call as code. `is_code` says that this builds the very same arguments."""
        start, writer = self._start, CodeWriter()
        assignments = [[path[0], path[1], code] for path, code, _ in filter(sets_attribute, recipe)]
        recipe = [edit for edit in recipe if not sets_attribute(edit)]
        arguments = start.arguments_for(recipe)
        # An edit's own expression may be much shorter than the value that it makes.
        own = {
            path[0]: code
            for path, code, _ in recipe
            if len(path) == 1 and "range(" in code and "it" not in code
        }
        codes = {name: own.get(name) or writer.write(value) for name, value in arguments.items()}
        earlier = [
            [method or start.spec["name"].rpartition(".")[2], writer.write_arguments(positional, keywords)]
            for method, _, positional, keywords in self._earlier_calls(recipe, arguments)
        ]
        names = {name: _Variable(name) for name in arguments if name.isidentifier()}
        positional, keywords = spread(start.signature, {**arguments, **names})
        given = [(None, value) for value in positional] + list(keywords.items())
        layout = [
            [key, str(value) if isinstance(value, _Variable) else writer.write(value)] for key, value in given
        ]
        callee = start.owner if start.owner is not None else start.function
        head = writer.write_name(callee) if RECEIVER not in arguments or start.owner is None else ""
        row = {"ended": "returned", "codes": codes, "earlier": earlier, "layout": layout, "head": head}
        row["assignments"] = assignments
        return {**row, "imports": list(writer.imports), "is_code": _builds_again(writer, codes, arguments)}

    def _prepare(self, recipe: Recipe) -> Arguments:
        start = self._start
        _seed_randomness()
        arguments = start.arguments_for(recipe)
        for method, edited, positional, keywords in self._earlier_calls(recipe, arguments):
            with contextlib.suppress(Exception):
                if method:
                    _finish(getattr(arguments[RECEIVER], method)(*positional, **keywords), MOST_ITEMS_READ)
                else:
                    _finish(start.call(edited), MOST_ITEMS_READ)
        return arguments

    def _earlier_calls(
        self, recipe: Recipe, arguments: Arguments
    ) -> Iterator[tuple[str, Arguments, Any, Any]]:
        """Yield each one's method, its arguments by name, and those laid out for the call."""
        start = self._start
        for path, method, _ in recipe:
            if path[0] != EARLIER:
                continue
            edited = apply_edits(arguments, start.defaults, path[2], start.names)
            if method:
                function = methods_of(arguments[RECEIVER], self._is_own, [])[method]
                yield method, edited, *fill_arguments(function, True, edited, self._hints)
            else:
                yield method, edited, *spread(start.signature, edited)

    def _trees_before(self, arguments: Arguments, recipe: Recipe) -> dict[str, Tree]:
        """An argument that the recipe leaves alone is as it was for the last call."""
        edited = {path[0] for path, _, _ in recipe}
        kept = set() if EARLIER in edited else arguments.keys() - edited
        known = {name: tree for name, tree in self._unedited.items() if name in kept}
        trees = {
            **self._trees_of({name: arguments[name] for name in arguments if name not in known}),
            **known,
        }
        self._unedited.update({name: trees[name] for name in kept if name in trees})
        return trees

    def _trees_of(self, arguments: Arguments) -> dict[str, Tree]:
        values = self._variables()
        values.update({name: value for name, value in arguments.items() if type(value) not in SCALARS})
        return {
            name: tree_of(value, PARTS_OF_AN_ARGUMENT, OBJECTS_IN_AN_ARGUMENT)
            for name, value in values.items()
        }

    def _outcome_of(self, call: Callable[[], Any]) -> tuple[Data, Any]:
        try:
            result = call()
            kind, finished, error = _finish(result, MOST_ITEMS_READ)
        except BaseException as raised:
            return self._describe_error(raised), None
        tree = tree_of(finished)
        if kind == "iterator" or is_library_collection(result):
            tree = [kind, tree[1]]
        elif kind:
            tree = [kind, {"": tree}]
        row = {"ended": "returned", "result": tree}
        if error is not None:
            # An iterator that fails part of the way has both.
            row.update(self._describe_error(error))
        return row, finished

    def _describe_error(self, error: BaseException) -> Data:
        try:
            message = steady_text(str(error))
        except Exception:
            message = ""
        is_meant = isinstance(error, SystemExit) or is_raised_by_statement(error, self._is_own)
        classes = [kind.__name__ for kind in type(error).__mro__[:-1]]
        error_row = {
            "classes": classes,
            "module": type(error).__module__,
            "message": message,
            "is_meant": is_meant,
        }
        return {"ended": "raised", "error": error_row}

    def _find_shared(self, result: Any, arguments: Arguments) -> dict[str, str]:
        """Find the result's mutable parts that are also an argument's, or part of the next call's result."""
        own: dict[int, str] = {}
        for label, part in itertools.islice(parts_within(result, "result", 2), 50):
            is_array = library_of(part) in ("numpy", "pandas") and getattr(part, "ndim", 0) > 0
            is_argument = part is result and any(part is value for value in arguments.values())
            if isinstance(part, MUTABLE) or is_array or (is_argument and attributes_of(part)):
                own.setdefault(id(part), label)
        if not own:
            return {}
        shared: dict[str, str] = {}
        for name, value in arguments.items():
            for label, part in itertools.islice(parts_within(value, name, 2), 100):
                if id(part) in own:
                    shared.setdefault(own[id(part)], label)
        with contextlib.suppress(BaseException):
            self._effects.begin()
            again = _finish(self._start.call(arguments), MOST_ITEMS_READ)[1]
            for _, part in itertools.islice(parts_within(again, "", 2), 50):
                if id(part) in own:
                    shared.setdefault(own[id(part)], "the next call's result")
        # What lies inside a shared part says nothing more.
        return {
            label: other for label, other in shared.items() if not any(map(label[:-1].startswith, shared))
        }

    def _ask_later(self, result: Any, arguments: Arguments, changed: set[str]) -> list[list[Any]]:
        self.is_spoilt = True
        answers = []
        for label, call in self._later_calls(result, arguments, changed):
            self._effects.begin()
            row, _ = self._outcome_of(call)
            answers.append([label, {**row, "effects": self._effects.end()}])
        return answers

    def _later_calls(self, result: Any, arguments: Arguments, changed: set[str]) -> Iterator[LaterCall]:
        objects: dict[int, tuple[str, Any]] = {}
        for name, value in {"result": result, **arguments}.items():
            for label, part in itertools.islice(parts_within(value, name, 2), 20):
                is_asked = (
                    name == "result" or label == name or any(path.startswith(label) for path in changed)
                )
                if is_asked and (attributes_of(part) or (isinstance(part, CALLABLES) and name == "result")):
                    objects.setdefault(id(part), (label, part))
        for label, part in list(objects.values())[:MOST_OBJECTS_ASKED]:
            yield from calls_on_object(label, part, arguments, self._hints, self._is_own)
        variables = {name.rpartition(".")[2] for name in self._variables()}
        yield from calls_in_module(self._start.names, variables, arguments, self._hints)
        if self._start.spec["kind"] != "constructor":
            yield "the same call again", lambda: self._start.call(arguments)


class _Variable(str):
    """Stands for an argument while a call is laid out."""


def _builds_again(writer: CodeWriter, codes: dict[str, str], arguments: Arguments) -> bool:
    if writer.has_gap:
        return False
    names: Data = {}
    try:
        exec("\n".join(writer.imports), names)
        return all(_same_state(eval(code, names), arguments[name]) for name, code in codes.items())
    except Exception:
        return False


def _same_state(made: Any, original: Any) -> bool:
    return bool(tree_of(made) == tree_of(original) or copy.copy(made) == original)


def _seed_randomness() -> None:
    random.seed(0)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(0)


def _finish(result: Any, most_items: int | None) -> tuple[str, Any, BaseException | None]:
    """Do what a caller would to get at a lazy result. Gives its kind, its value, and what cut it short."""
    if inspect.iscoroutine(result):
        return "awaitable", _await(result), None
    if inspect.isasyncgen(result):
        return "async iterator", _await(_read_async(result, most_items)), None
    if is_library_collection(result):
        return type(result).__name__, list(itertools.islice(result, most_items)), None
    if library_of(result) == "contextlib" and hasattr(result, "__enter__"):
        with result as entered:
            return "context manager", entered, None
    if not (hasattr(type(result), "__next__") and hasattr(type(result), "__iter__")) or hasattr(
        result, "read"
    ):
        return "", result, None
    items: list[Any] = []
    try:
        for item in itertools.islice(result, most_items):
            items.append(item)
    except Exception as error:
        return "iterator", items, error
    return "iterator", items, None


async def _read_async(iterator: Any, most_items: int | None) -> list[Any]:
    items = []
    async for item in iterator:
        items.append(item)
        if len(items) == most_items:
            break
    return items


def _await(coroutine: Any) -> Any:
    import asyncio

    # The test that was forked may have been inside a loop of its own.
    asyncio._set_running_loop(None)
    return asyncio.run(coroutine)
