"""Making one call, and noting all that a caller could observe. `behaviour/observations.py` reads the row."""

from __future__ import annotations

import contextlib
import copy
import itertools
import os
import random
import sys
import time
from collections.abc import Iterator
from typing import Any, Callable

from ..exceptions import is_raised_by_statement
from .arguments import Arguments, spread
from .effects import EffectWatcher
from .later_calls import LaterCall, calls_in_module, calls_on_object, fill_arguments, methods_of
from .lines import LineTracer, TracedFiles
from .outcomes import finish, outcome_of
from .recipes import EARLIER, ENVIRONMENT, RECEIVER, Recipe, apply_edits, sets_attribute
from .sharing import find_shared
from .starts import LiveStart
from .trees import (
    CALLABLES,
    Tree,
    attributes_of,
    changes_between,
    parts_within,
    tree_of,
)
from .variants import SCALARS
from .writing import CodeWriter

Data = dict[str, Any]
MOST_OBJECTS_ASKED = 4
PARTS_OF_AN_ARGUMENT, OBJECTS_IN_AN_ARGUMENT = 600, 3
_clock = time.perf_counter


class CallObserver:
    """Makes calls in a fork. `variables` gives the module state that is watched, by its name."""

    def __init__(
        self,
        start: LiveStart,
        hints: Data,
        effects: EffectWatcher,
        files: TracedFiles,
        variables: Callable[[], Data],
        is_own: Callable[[str], bool],
        named: dict[int, tuple[str, str]],
    ) -> None:
        self._named = named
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
            row, result = outcome_of(lambda: start.call(arguments), self._is_own)
        row["effects"] = self._effects.end()
        row["queries"] = self._effects.queries()
        after = self._trees_of(arguments)
        row["changes"] = self._effects.database_changes()
        has_left_state = self._effects.has_changed_database or "actions" in row["effects"]
        for name, tree in after.items():
            row["changes"].update(changes_between(before.get(name), tree, name))
            has_left_state |= name in state_at_first and tree != state_at_first[name]
        has_touched_arguments = row["changes"] or any(edit[0][0] == EARLIER for edit in recipe)
        self.is_spoilt |= (
            has_left_state or start.is_used_up or bool(has_touched_arguments and start.is_shared)
        )

        if asks_later:
            with preparation:
                row["later"] = self._ask_later(result, arguments, set(row["changes"]))
        elif row["ended"] == "returned":
            self._effects.listen()
            row["shared"] = find_shared(result, arguments, lambda: finish(start.call(arguments))[1])
        self._effects.restore_files()
        return {**row, "steps": tracer.steps, "prepared": preparation.steps}

    def time(self, recipe: Recipe) -> Data:
        """Give the seconds that a call takes, with nothing watching it."""
        self.is_spoilt = self._start.is_shared
        arguments = self._prepare(recipe)
        started = _clock()
        finish(self._start.call(arguments), None)
        return {"ended": "returned", "seconds": _clock() - started}

    def write(self, recipe: Recipe) -> Data:
        """Write a recipe's call as code. `is_code` says that this builds the very same arguments."""
        start, writer = self._start, CodeWriter(self._named)
        assignments = [[path[0], path[1], code] for path, code, _ in filter(sets_attribute, recipe)]
        recipe = [edit for edit in recipe if not sets_attribute(edit)]
        arguments = start.arguments_for(recipe)
        # An edit's own expression may be much shorter than the value that it makes.
        own = {
            path[0]: code
            for path, code, _ in recipe
            if len(path) == 1 and "range(" in code and "it" not in code
        }
        codes = {name: own.get(name) or writer.write_briefly(value) for name, value in arguments.items()}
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
        settings = [
            ["os", f".environ[{path[1]!r}]", code] for path, code, _ in recipe if path[0] == ENVIRONMENT
        ]
        row["module"] = start.function.__module__
        row["assignments"] = assignments + settings
        # A test that set a variable would leave it set, and no name leads to a bare function.
        writer.has_gap |= bool(settings) or start.is_bare
        return {**row, "imports": list(writer.imports), "is_code": _builds_again(writer, codes, arguments)}

    def _prepare(self, recipe: Recipe) -> Arguments:
        start = self._start
        _seed_randomness()
        for path, code, _ in recipe:
            if path[0] == ENVIRONMENT:
                os.environ[path[1]], self.is_spoilt = eval(code), True
        arguments = start.arguments_for(recipe)
        for method, edited, positional, keywords in self._earlier_calls(recipe, arguments):
            try:
                if method:
                    finish(getattr(arguments[RECEIVER], method)(*positional, **keywords))
                else:
                    finish(start.call(edited))
            except Exception as error:
                # After a refusal an object must still work. After a crash it needn't.
                if not is_raised_by_statement(error, self._is_own):
                    raise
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
        kept = {name for name in kept if not callable(arguments[name])}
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
        for name, value in arguments.items():
            if issubclass(type(value), CALLABLES):
                values.update(_state_of_callback(name, value))
        return {
            name: tree_of(value, PARTS_OF_AN_ARGUMENT, OBJECTS_IN_AN_ARGUMENT)
            for name, value in values.items()
        }

    def _ask_later(self, result: Any, arguments: Arguments, changed: set[str]) -> list[list[Any]]:
        self.is_spoilt = True
        answers, holders = [], {**arguments, "result": result}
        state = self._trees_of(holders)
        for label, call in self._later_calls(result, arguments, changed):
            self._effects.begin()
            row, _ = outcome_of(call, self._is_own)
            row["effects"] = self._effects.end()
            # Looking at an attribute is taken to change nothing.
            if label.endswith(")"):
                before, state = state, self._trees_of(holders)
                row["has_changed_state"] = state != before
            answers.append([label, row])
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
        yield from calls_in_module(self._start.function, variables, arguments, self._hints)
        if self._start.spec["kind"] != "constructor":
            yield "the same call again", lambda: self._start.call(arguments)


class _Variable(str):
    """Stands for an argument while a call is laid out."""


def _state_of_callback(name: str, callback: Any) -> Data:
    """Find the containers that a function which was passed in may fill, as one that logs its calls does."""
    state = {f"{name}'s object": getattr(callback, "__self__", None)}
    for variable, cell in zip(
        getattr(getattr(callback, "__code__", None), "co_freevars", ()),
        getattr(callback, "__closure__", None) or (),
    ):
        with contextlib.suppress(ValueError):
            state[f"{name}'s {variable}"] = cell.cell_contents
    return {label: value for label, value in state.items() if type(value) in (list, dict, set)}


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
