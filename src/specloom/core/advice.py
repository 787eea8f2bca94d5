"""Messages that name settings, so that each front end can spell them its own way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import wraps
from string import Formatter
from typing import Any, ParamSpec, Self, TypeVar, cast

from specloom.core.errors import SpecloomError

Data = TypeVar("Data")
Arguments = ParamSpec("Arguments")
SHORT_FLAGS = {
    "continue_": "--continue",
    "examples": "-e",
    "k": "-k",
    "output": "-o",
    "properties": "--property",
}


@dataclass(frozen=True)
class Setting:
    """A setting or an argument, by its Python keyword."""

    name: str
    value: str = ""

    def as_flag(self) -> str:
        flag = SHORT_FLAGS.get(self.name, "--" + self.name.replace("_", "-"))
        return f"{flag} {self.value}" if self.value else flag

    def as_keyword(self) -> str:
        return f"`{self.name}={self.value}`" if self.value else f"`{self.name}`"


class Advice(str):
    """As plain text it has flags, since commands show what is stored. `+` keeps its settings apart."""

    parts: tuple[str | Setting, ...]

    def __new__(cls, *parts: str | Setting) -> Self:
        text = super().__new__(
            cls, "".join(each if isinstance(each, str) else each.as_flag() for each in parts)
        )
        text.parts = parts
        return text

    def __str__(self) -> str:
        # So that `str(error)` keeps the settings too.
        return self

    def __add__(self, other: str) -> "Advice":
        return Advice(self, other)

    def __radd__(self, other: str) -> "Advice":
        return Advice(other, self)


def advice(template: str, /, **values: object) -> Advice:
    """Each `{name}` is a setting, shown with its value if one is given. Add a user's own text with `+`."""
    parts: list[str | Setting] = []
    for text, name, _, _ in Formatter().parse(template):
        parts += [text, Setting(name, str(values.get(name, "")))] if name else [text]
    return Advice(*parts)


def worded(value: Data, spell: Callable[[Setting], str]) -> Data:
    """Text, or JSON data that holds text, with each setting as `spell` gives it."""

    def visit(part: Any) -> Any:
        match part:
            case Setting():
                return spell(part)
            case Advice():
                return "".join(map(visit, part.parts))
            case dict():
                return {key: visit(each) for key, each in part.items()}
            case list() | tuple():
                return type(part)(map(visit, part))
        return part

    return cast(Data, visit(value))


@contextmanager
def errors_in_keywords() -> Iterator[None]:
    try:
        yield
    except SpecloomError as error:
        error.args = worded(error.args, Setting.as_keyword)
        raise


def in_keywords(function: Callable[Arguments, Data]) -> Callable[Arguments, Data]:
    """For a public function: its errors, and the dataclass that it returns, name keywords."""

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Data:
        with errors_in_keywords():
            result: Any = function(*arguments, **keywords)
        return cast(Data, replace(result, **worded(vars(result), Setting.as_keyword)))

    return call
