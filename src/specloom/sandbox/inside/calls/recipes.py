"""Varying a call: finding the places in its arguments that can vary, proposing edits, and applying them.

A recipe is a list of edits, each a path, an expression and its doubt. A path begins with an argument's name
and goes on through containers, `Build`s and `.attributes`. The expression may use `it`, the value that was
there. A path that begins with `EARLIER` stands for a call to make first, and its expression is the method.
One that begins with `ENVIRONMENT` sets a variable.
"""

from __future__ import annotations

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import heapq
import math
import pathlib
from collections.abc import Iterator
from json import dumps
from random import Random
from typing import Any

from .arguments import KEYWORDS, REST, Arguments
from .builds import build_of, constructions, make_as_subclass, with_attributes
from .trees import attributes_of, is_temporary_path
from .variants import SIZED, Material, Varier, at_boundary, is_plain, items_of, write_plain

Data = dict[str, Any]
Recipe = list[list[Any]]
EARLIER, ENVIRONMENT, RECEIVER = "<earlier>", "<environment>", "self"
# In place of an expression: the same object, but of a subclass that adds nothing.
SUBCLASSED = "<subclass>"
# How far an edit strays from what the tests pass. It keeps the type; or the code names the new one, as in an
# annotation; or it sets a public attribute from outside; or nothing says that such an input is allowed.
SAME_TYPE, NAMED_TYPE, SET_FROM_OUTSIDE, OTHER_TYPE = range(4)
DEEPEST, MOST_PLACES, MOST_ITEMS, MOST_EDITS = 5, 300, 4, 5
MOST_BOUNDARIES = 2
MODULES = {module.__name__: module for module in (collections, datetime, decimal, fractions, pathlib)}
# At any time, one of these two zones has another date than this machine.
THIS_HOUR = tuple(
    f"datetime.datetime.now(datetime.timezone(datetime.timedelta(hours={hours})))"
    ".replace(minute=0, second=0, microsecond=0)"
    for hours in (14, -12)
)
OTHER_ROWS = ("it.iloc[:0]", "it.iloc[:1]", "it.iloc[::-1]", "it.iloc[1:]", "it.iloc[[0, 0, -1]]")
# The frame with a value missing in one column.
WITH_A_GAP = "it.assign(**{{it.columns[-{0}]: it.iloc[:, -{0}].shift()}})"
WHOLE_VARIANTS = {
    "DataFrame": (*OTHER_ROWS, *(WITH_A_GAP.format(column) for column in range(4))),
    "Series": (*OTHER_ROWS, "it.shift()", "it * 0", "-it"),
    "ndarray": ("it[:0]", "it[:1]", "it[::-1]", "it * 0", "-it"),
    "list": ("it[:0]", "it[:1]", "it[1:]", "it[:-1]", "it[::-1]", "it + it[:1]", "it + it"),
    "tuple": ("it[:0]", "it[:1]", "it[1:]", "it[:-1]", "it[::-1]", "it + it[:1]"),
    "dict": ("{}", "dict(list(it.items())[1:])", "dict(list(it.items())[:1])", "dict(reversed(it.items()))"),
    "datetime": (
        "it.replace(tzinfo=None)",
        "it.replace(tzinfo=datetime.timezone.utc)",
        "it.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=-9, minutes=-30)))",
        "it.replace(month=12, day=31, hour=23, minute=59, second=59)",
        "it.replace(year=2024, month=2, day=29)",
        *THIS_HOUR,
    ),
    "date": (
        "it.replace(month=12, day=31)",
        "it.replace(year=2024, month=2, day=29)",
        "it.today()",
        *THIS_HOUR,
    ),
}
# For a parameter that has no annotation.
RELATED_TYPES = {
    int: ("float(it)", "it + 0.5"),
    float: ("int(it)",),
    list: ("tuple(it)",),
    tuple: ("list(it)",),
}


@dataclasses.dataclass
class ArgumentPlace:
    """A part of a call's arguments that an edit may replace."""

    path: list[Any]
    value: Any
    weight: float
    doubt: int = SAME_TYPE

    @property
    def can_be_subclassed(self) -> bool:
        return id(self.value) in constructions or dataclasses.is_dataclass(self.value)

    @property
    def name(self) -> str:
        return str(self.path[-1]).lstrip(".")


def places_in(arguments: Arguments, defaults: Arguments, words: dict[str, float]) -> list[ArgumentPlace]:
    """List the places, the outermost first. `words` gives more weight to the names that the code uses."""
    places = []
    for name, value in {**defaults, **arguments}.items():
        places.append(
            ArgumentPlace([name], value, words.get(name, 1.0) * (1.0 if name in arguments else 0.5))
        )
    for place in places:
        if len(places) > MOST_PLACES:
            break
        if (
            len(place.path) < DEEPEST
            and not is_plain(place.value)
            and type(place.value) is not decimal.Decimal
        ):
            places += _places_within(place, words)
    return [place for place in places if not is_temporary_path(place.value)]


def _places_within(outer: ArgumentPlace, words: dict[str, float]) -> Iterator[ArgumentPlace]:
    build = build_of(outer.value)
    doubt = outer.doubt
    if build and type(outer.value).__name__ == "DataFrame":
        # With other columns, it would be another sort of frame.
        columns = [(label, cells) for label, cells in build.parts["0"].items() if type(label) in (str, int)]
        for label, cells in columns[: MOST_PLACES // 10]:
            yield ArgumentPlace([*outer.path, "0", label], cells, 2 * outer.weight / len(columns), doubt)
        return
    if build:
        parts: dict[Any, Any] = {**build.defaults, **build.parts}
        if build.original is not None:
            doubt = SET_FROM_OUTSIDE
        # A constructor that is given None often fills in a value that shows what it takes.
        for name, item in attributes_of(outer.value).items():
            if parts.get(name.lstrip("_"), ...) is None and is_plain(item):
                parts[name.lstrip("_")] = item
    elif type(outer.value) is dict:
        parts = {key: item for key, item in outer.value.items() if type(key) in (str, int)}
    elif type(outer.value) in (list, tuple):
        parts = dict(enumerate(outer.value[:MOST_ITEMS]))
    else:
        return
    for key, item in list(parts.items())[: MOST_PLACES // 10]:
        weight = outer.weight / len(parts) * (0.3 if build and key not in build.parts else 1.0)
        if key in words:
            weight = max(weight, words[key] * 0.7 ** len(outer.path) / 2)
        yield ArgumentPlace([*outer.path, key], item, weight, doubt)
    # What has become of an object since it was made is lost by making it again.
    for name, item in attributes_of(outer.value).items() if id(outer.value) in constructions else ():
        if name in words and name not in parts and len(outer.path) == 1 and is_plain(item):
            yield ArgumentPlace(
                [*outer.path, f".{name}"],
                item,
                words[name] / 4,
                OTHER_TYPE if name[0] == "_" else SET_FROM_OUTSIDE,
            )


class Proposer:
    """Draws recipes. Each place has its own random numbers, so one that a side lacks upsets no other."""

    def __init__(
        self, places: list[ArgumentPlace], hints: Data, methods: list[str], names: Data, seed: str
    ) -> None:
        variables = [ArgumentPlace([ENVIRONMENT, name], "1", 0.5) for name in hints["environment"]]
        self._places = [*places, *variables, ArgumentPlace([EARLIER], None, 0.6 if methods else 0.15)]
        self._hints, self._methods, self._names, self._seed = hints, methods, names, seed
        # Places where a large number has made a call hang.
        self.kept_small: set[str] = set()
        # For each place, how often it was edited alone, and how often that had an effect.
        self._tries: dict[str, list[int]] = {}
        scalars = [scalar for place in places if is_plain(place.value) for scalar in _scalars_in(place.value)]
        self._numbers = [item for item in scalars if type(item) in (int, float) and math.isfinite(item)][:40]
        self._texts = [item for item in scalars if type(item) is str and item][:40]
        self._numbers += [len(place.value) for place in places[:8] if type(place.value) in (str, list, tuple)]

    def propose(self, parent: Recipe, turn: int, count: int) -> list[Recipe]:
        """Draw recipes that each differ from `parent` by one more edit."""
        key, race = f"{self._seed} {dumps(parent)} {turn}", []
        edited = [edit[0] for edit in parent]
        for index, place in enumerate(self._places):
            if len(parent) < MOST_EDITS or place.path in edited:
                random = Random(f"{key} {place.path}")
                weight = place.weight * (2 if place.path in edited else self._promise_of(place))
                race.append((random.expovariate(weight), index, weight, random))
        heapq.heapify(race)
        recipes: list[Recipe] = []
        for _ in range(3 * count):
            if not race or len(recipes) == count:
                break
            arrival, index, weight, random = heapq.heappop(race)
            recipe = self._edit(parent, self._places[index], random)
            if recipe and recipe not in recipes:
                recipes.append(recipe)
            heapq.heappush(race, (arrival + random.expovariate(weight), index, weight, random))
        return recipes

    def boundaries(self) -> list[Recipe]:
        """List the edits that are likeliest to matter: the change's first constants, where the code looks."""
        words, recipes = self._hints["words"], []
        named = sorted(self._places[:-1], key=lambda place: (-words.get(place.name, 0), -place.weight))
        numbers = [
            number + step for step in (0, 1, -1) for number in self._hints["numbers"][:MOST_BOUNDARIES]
        ]
        for place in [place for place in named if type(place.value) in (int, float, decimal.Decimal, *SIZED)][
            :2
        ]:
            value = place.value
            if type(value) is decimal.Decimal:
                codes = [f"decimal.Decimal('{number}')" for number in numbers]
            else:
                values = [at_boundary(value, number) for number in numbers] if is_plain(value) else []
                for text in self._hints["texts"][:MOST_BOUNDARIES] if type(value) is str else ():
                    values += [text, value + text, text + value, ""]
                codes = [write_plain(varied) for varied in values if varied != value]
            recipes += [[[place.path, code, place.doubt]] for code in dict.fromkeys(codes)]
        return recipes

    def learn(self, recipe: Recipe, has_effect: bool) -> None:
        """Note whether a recipe of one edit made the call do anything other than the start's."""
        tries = self._tries.setdefault(
            str(recipe[0][0][:1] if recipe[0][0][0] == EARLIER else recipe[0][0]), [0, 0]
        )
        tries[0] += 1
        tries[1] += has_effect

    def _promise_of(self, place: ArgumentPlace) -> float:
        """Give less weight to a place whose edits have had no effect, or that has no proper value."""
        tries, effects = self._tries.get(str(place.path), (0, 0))
        is_named = self._hints["words"].get(place.name, 0) > 1
        promise = max(0.5 if is_named else 0.1, min(1.0, (2 * effects + 1) / (tries + 1)))
        return promise / 3 if place.value is None and place.name not in self._hints["values"] else promise

    def _edit(self, parent: Recipe, place: ArgumentPlace, random: Random) -> Recipe | None:
        if place.path == [EARLIER]:
            return self._add_earlier_call(parent, random)
        value, doubt, others = place.value, place.doubt, []
        for edit in parent:
            if edit[0] != place.path:
                others.append(edit)
                continue
            if "it" not in edit[1] or edit[1][0] in "'\"[({":
                value, doubt = _plain_value_of(edit[1], value), edit[2]
        try:
            code, own_doubt = self._draw_code(place, value, random)
        except (TypeError, ValueError, OverflowError):
            return None
        if not code or (is_plain(place.value) and code == write_plain(place.value)):
            return None
        return [*others, [place.path, code, max(doubt, own_doubt)]]

    def _add_earlier_call(self, parent: Recipe, random: Random) -> Recipe | None:
        """Call another method first, or the function itself with one argument changed."""
        number = sum(edit[0][0] == EARLIER for edit in parent)
        method = random.choice(["", *self._methods]) if random.random() < 0.6 else ""
        arguments = [place for place in self._places[:-1] if len(place.path) == 1 and place.name != RECEIVER]
        edits = (
            self._edit([], random.choice(arguments), random) if arguments and random.random() < 0.7 else []
        )
        doubt = max([SAME_TYPE, *(edit[2] for edit in edits or [])])
        return [*parent, [[EARLIER, number, edits or []], method, doubt]]

    def _draw_code(self, place: ArgumentPlace, value: Any, random: Random) -> tuple[str, int]:
        hints, kind = self._hints, type(value)
        if place.path[0] == ENVIRONMENT:
            return repr(Varier(self._material_for([]), random).vary(value).replace("\0", "")), SAME_TYPE
        known = hints["values"].get(place.name, [])
        can_vary = (is_plain(value) and value is not None) or kind.__name__ in (*WHOLE_VARIANTS, "Decimal")
        if known and random.random() < (0.2 if can_vary else 0.7):
            return random.choice(known), NAMED_TYPE
        if place.name not in (REST, KEYWORDS, RECEIVER) and place.name not in hints["annotated"]:
            if hints["kinds"] and random.random() < 0.1:
                return random.choice(hints["kinds"]), OTHER_TYPE
            if len(place.path) == 1 and random.random() < 0.06:
                return random.choice(["None", *RELATED_TYPES.get(kind, ())]), OTHER_TYPE
        if hints["asks_about_class"] and place.can_be_subclassed and random.random() < 0.3:
            return SUBCLASSED, NAMED_TYPE
        if isinstance(value, enum.Enum):
            return f"type(it)[{random.choice(list(kind.__members__))!r}]", SAME_TYPE
        varier = Varier(self._material_for(known), random)
        if kind is decimal.Decimal and value.is_finite():
            number = varier.vary(float(value) if random.random() < 0.5 else int(value))
            return f"decimal.Decimal('{number}')" if math.isfinite(number) else "", SAME_TYPE
        if value is None:
            if place.name in hints["annotated"] and known:
                return "", SAME_TYPE
            return write_plain(random.choice([True, False, varier.invent(), varier.invent()])), OTHER_TYPE
        if not is_plain(value):
            return random.choice(WHOLE_VARIANTS.get(kind.__name__, ("",))), SAME_TYPE
        varied = varier.vary(value)
        if type(varied) in (int, float) and abs(varied) > 100 and dumps(place.path) in self.kept_small:
            return "", SAME_TYPE
        is_invented = not value and kind in (list, tuple, set, dict) and place.name not in hints["values"]
        code = write_plain(varied)
        is_not_finite = "float('" in code and "float('" not in write_plain(value)
        return code, OTHER_TYPE if is_invented or is_not_finite else SAME_TYPE

    def _material_for(self, known: list[str]) -> Material:
        texts = _texts_among(tuple(known))
        return Material(self._hints["numbers"], self._hints["texts"], self._numbers, [*self._texts, *texts])


def sets_attribute(edit: list[Any]) -> bool:
    return len(edit[0]) == 2 and str(edit[0][1]).startswith(".")


def apply_edits(arguments: Arguments, defaults: Arguments, edits: Recipe, names: Data) -> Arguments:
    """Give edited arguments, and leave the old ones as they are. Raises whatever a constructor does."""
    arguments = dict(arguments)
    # An object is made before its attributes are set.
    for path, code, _ in sorted(edits, key=sets_attribute):
        if path[0] not in (EARLIER, ENVIRONMENT):
            value = arguments[path[0]] if path[0] in arguments else defaults[path[0]]
            arguments[path[0]] = _replace(value, path[1:], code, names)
    return arguments


def _replace(value: Any, path: list[Any], code: str, names: Data) -> Any:
    if not path and code == SUBCLASSED:
        return make_as_subclass(value)
    if not path:
        return eval(code, names, {**MODULES, "it": value})
    key, build = path[0], build_of(value)
    if build and str(key).startswith("."):
        return with_attributes(value, {key[1:]: _replace(getattr(value, key[1:]), path[1:], code, names)})
    if build:
        part = build.parts[key] if key in build.parts else build.defaults[key]
        return build.make({**build.parts, key: _replace(part, path[1:], code, names)})
    items = dict(value) if type(value) is dict else list(value)
    items[key] = _replace(value[key], path[1:], code, names)
    return type(value)(items)


@functools.cache
def _texts_among(codes: tuple[str, ...]) -> list[str]:
    values = [_plain_value_of(code, "") for code in codes if code[0] in "'\""]
    return [value for value in values if value and type(value) is str]


def _plain_value_of(code: str, otherwise: Any) -> Any:
    try:
        value = eval(code, {})
    except Exception:
        return otherwise
    return value if is_plain(value) else otherwise


def _scalars_in(value: Any) -> Iterator[Any]:
    if type(value) in (list, tuple, set, frozenset, dict):
        for item in items_of(value)[:8]:
            yield from _scalars_in(item)
    else:
        yield value
