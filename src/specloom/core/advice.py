"""Messages that name settings. The command line spells a setting `--max-calls`, and Python `max_calls`."""

from collections.abc import Callable
from dataclasses import dataclass
from string import Formatter
from typing import Any, Self, TypeVar, cast

Data = TypeVar("Data")


@dataclass(frozen=True)
class Setting:
    """A setting or an argument, by its Python keyword."""

    name: str
    value: str = ""

    def __str__(self) -> str:
        return f"`{self.name}={self.value}`" if self.value else f"`{self.name}`"


class Advice(str):
    """Reads with Python's keywords. `+` keeps the settings in it, and an f-string keeps only the text."""

    parts: tuple[str | Setting, ...]

    def __new__(cls, *parts: str | Setting) -> Self:
        text = super().__new__(cls, "".join(map(str, parts)))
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
                return [*map(visit, part)]
        return part

    return cast(Data, visit(value))
