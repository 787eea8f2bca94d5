"""Varying plain data: numbers, texts and the built-in containers. A variant keeps the value's type."""

from __future__ import annotations

import math
import re
import string
from dataclasses import dataclass
from random import Random
from typing import Any

from .trees import is_temporary_path

SCALARS = (type(None), bool, int, float, str, bytes)
SIZED = (str, bytes, list, tuple)
CONTAINERS = (list, tuple, set, frozenset, dict)
TOKEN = re.compile(r"(?s)[^\W\d_]+|\d+|.")
ODD_TEXTS = (
    " ",
    "  ",
    "\n",
    "\t",
    "\r\n",
    "é",
    "ß",
    "İ",
    "字",
    "٣",
    "\x00",
    "0",
    "00",
    "1",
    "z",
    "Z",
    "a",
    "A",
)
# Code that newly strips, expands, splits, escapes, folds or measures a text does something to this one.
AWKWARD_TEXT = '\t<a & "B">\n\x1b[1m\u00e9\u5b57\x1b[0m '
ROUND_NUMBERS = (2, 3, 5, 7, 12, 24, 31, 60, 64, 128, 256, 365, 1024, 3600, 86400)
LARGEST_SMALL, LONGEST_TEXT, MOST_ITEMS, DEEPEST = 40, 2_000, 200, 6


@dataclass
class Ingredients:
    """What variants are made from. In each list, what is more likely to matter comes first."""

    # From the changed code, and from the code around it.
    numbers: list[float]
    texts: list[str]
    # The call's other arguments, and what other calls pass for this one.
    own_numbers: list[float]
    own_texts: list[str]
    # What the changed code was seen to work on.
    focus: list[str]


def is_plain(value: Any, depth: int = 0) -> bool:
    kind = type(value)
    if kind in SCALARS:
        # Code that spelt out a temporary path would mean nothing on the other side.
        return kind not in (str, bytes) or (len(value) <= LONGEST_TEXT and not is_temporary_path(value))
    if kind not in CONTAINERS or len(value) > MOST_ITEMS or depth > DEEPEST:
        return False
    return all(is_plain(item, depth + 1) for item in items_of(value))


def items_of(container: Any) -> list[Any]:
    """List the items in an order that is the same in every process. A dict's are its pairs."""
    if isinstance(container, dict):
        return list(container.items())
    return sorted(container, key=repr) if isinstance(container, (set, frozenset)) else list(container)


def write_plain(value: Any) -> str:
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return f"float('{value}')"
    if kind is dict:
        return (
            "{" + ", ".join(f"{write_plain(key)}: {write_plain(item)}" for key, item in value.items()) + "}"
        )
    if kind not in CONTAINERS:
        return repr(value)
    items = "".join(f"{write_plain(item)}, " for item in items_of(value))
    if kind is tuple:
        return f"({items})"
    return f"[{items}]" if kind is list else f"{kind.__name__}([{items}])"


def at_boundary(value: Any, number: float) -> Any:
    """Give a number in a value's own type, or make the value that long, or else leave it as it is."""
    kind = type(value)
    if kind in (int, float):
        return kind(number)
    length = int(number)
    if kind in SIZED and value and 0 <= length <= (LONGEST_TEXT if kind in (str, bytes) else MOST_ITEMS):
        return (value * (1 + length // len(value)))[:length]
    return value


class Varier:
    def __init__(self, ingredients: Ingredients, random: Random) -> None:
        self._ingredients, self._random = ingredients, random

    def vary(self, value: Any) -> Any:
        kind = type(value)
        if kind is bool:
            return not value
        if kind is int:
            return self._vary_integer(value)
        if kind is float:
            return self._vary_float(value)
        if kind in SIZED and value and self._ingredients.numbers and self._chance(0.08):
            return at_boundary(
                value, self._favour_early(self._ingredients.numbers) + self._random.choice([-1, 0, 1])
            )
        if kind is str:
            return self._vary_text(value)[:LONGEST_TEXT]
        if kind is bytes:
            return self._vary_text(value.decode("latin-1")).encode("latin-1", "replace")[:LONGEST_TEXT]
        return self._vary_container(value) if kind in CONTAINERS else value

    def invent(self) -> Any:
        """Make a scalar, where there is none to vary."""
        return self._vary_integer(1) if self._chance(0.5) else self._word()

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _favour_early(self, options: list[Any]) -> Any:
        return options[int(len(options) * self._random.random() ** 2)]

    def _known_number(self) -> float | None:
        pools = [pool for pool in (self._ingredients.numbers, self._ingredients.own_numbers) if pool]
        return self._favour_early(self._favour_early(pools)) if pools else None

    def _vary_integer(self, number: int) -> int:
        choice, known = self._random.choice, self._known_number()
        if known is not None and self._chance(0.35):
            return choice([1, 1, 1, 1, -1, 2, 10]) * int(known) + choice([0, 0, 1, -1])
        if self._chance(0.2):
            round_number = choice([10 ** self._random.randint(1, 6), choice(ROUND_NUMBERS)])
            if self._chance(0.2):
                round_number = choice([10 ** self._random.randint(7, 36), 2 ** choice([31, 32, 53, 63, 64])])
            return choice([1, 1, 1, -1]) * (round_number + choice([0, -1, -1, 1]))
        small = self._random.randint(-3, LARGEST_SMALL)
        return choice(
            [0, 0, 1, -1, 2, -number, number + 1, number - 1, number * 2, number // 2, small, small]
        )

    def _vary_float(self, number: float) -> float:
        choice, known = self._random.choice, self._known_number()
        if self._chance(0.06) or not math.isfinite(number):
            return choice([math.inf, -math.inf, math.nan, 0.0, 1e-9, 1e18])
        if known is not None and self._chance(0.2):
            return known + choice([0.0, 0.0, 0.001, -0.001])
        if self._chance(0.3):
            return choice(
                [-number, number / 2, number / 10, number / 1000, number * 10, round(number + 0.1, 9)]
            )
        return round(self._vary_integer(int(number)) + choice([0.0, 0.0, 0.5, 0.25, -0.001, -0.04, 0.005]), 9)

    def _word(self) -> str:
        """Pick a piece of text to put in."""
        ingredients, choice = self._ingredients, self._random.choice
        if ingredients.texts and self._chance(0.55):
            return str(self._favour_early(ingredients.texts))
        if ingredients.own_texts and self._chance(0.4):
            text = self._favour_early(ingredients.own_texts)
            return str(text if self._chance(0.4) else choice(TOKEN.findall(text) or [""]))
        return choice(ODD_TEXTS) if self._chance(0.5) else choice(string.punctuation)

    def _vary_text(self, text: str) -> str:
        pieces = [piece for piece in self._ingredients.focus if piece in text and piece != text]
        if pieces and self._chance(0.6):
            piece = self._favour_early(pieces)
            # A neighbour may be what matters, such as the mark before a word.
            start = self._random.choice([found.start() for found in re.finditer(re.escape(piece), text)])
            start, end = (
                max(0, start - self._random.choice([0, 0, 1, 2])),
                start + len(piece) + self._random.choice([0, 0, 1]),
            )
            return text[:start] + self._edit_text(text[start:end]) + text[end:]
        if self._chance(0.2):
            text = self._edit_text(text)
        return self._edit_text(text)

    def _edit_text(self, text: str) -> str:
        choice, tokens, word = self._random.choice, TOKEN.findall(text), self._word()
        if not tokens or self._chance(0.12):
            return word
        if self._chance(0.1):
            return choice(
                ["", text.upper(), text.lower(), text.title(), text * 2, text * 12, text[:-1], text[1:]]
            )
        if self._ingredients.own_texts and self._chance(0.12):
            other = self._favour_early(self._ingredients.own_texts)
            cut, other_cut = self._random.randint(0, len(text)), self._random.randint(0, len(other))
            return str(
                choice(
                    [other, other + word, other + other[-1:], text[:cut] + other[other_cut:], text + other]
                )
            )
        if self._chance(0.25):
            mark = choice([token for token in tokens if not token.isalnum()] or [" "])
            return choice(
                [text + word, word + text, text + mark + word, word + mark + text, word + text + word]
            )

        index = self._random.randrange(len(tokens))
        end = min(len(tokens), index + choice([1, 1, 1, 2, 2, 3, 4]))
        piece = "".join(tokens[index:end])
        if tokens.count(tokens[index]) > 1 and self._chance(0.1):
            # A name must change wherever it stands, and so must a pair of marks.
            other = self._vary_token(tokens[index])
            return "".join(other if token == tokens[index] else token for token in tokens)
        if self._chance(0.4):
            end, replacement = index + 1, self._vary_token(tokens[index])
        else:
            replacement = choice(["", piece * 2, word, word, word + piece, piece + word])
        return "".join([*tokens[:index], replacement, *tokens[end:]])

    def _vary_token(self, token: str) -> str:
        """Give another token of the same sort, so that a text with a format stays valid."""
        choice = self._random.choice
        if token.isascii() and token.isdigit() and len(token) < 19:
            varied = abs(self._vary_integer(int(token)))
            return choice([str(varied), f"{varied:0{len(token)}}", f"0{token}", "9" * len(token)])
        word = self._word()
        if token.isspace() and self._chance(0.5):
            return choice(["\t", "\n", " ", "  ", "\r\n", "\n\n"])
        if not token.isalpha():
            return word if word and not word.isalnum() else choice(string.punctuation + " \n")
        if word.isalpha():
            return word
        letters = string.ascii_uppercase if token.isupper() else string.ascii_lowercase
        index = self._random.randrange(len(token))
        letter = choice([letters[0], letters[-1], choice(letters), token[index].swapcase(), token[index] * 2])
        return choice(
            [token[:index] + letter + token[index + 1 :]] * 3 + [token.upper(), token.lower(), token[0]]
        )

    def _vary_container(self, container: Any) -> Any:
        kind, items, choice = type(container), items_of(container), self._random.choice
        if not items:
            return kind([(self._word(), self.invent())] if kind is dict else [self.invent()])
        index = self._random.randrange(len(items))
        item = items[index]
        if kind is dict:
            varied = (
                (self.vary(item[0]), item[1]) if self._chance(0.35) else (item[0], self._vary_item(item[1]))
            )
        else:
            varied = self._vary_item(item)
        before, after = items[:index], items[index + 1 :]
        if self._chance(0.5):
            return kind([*before, varied, *after])
        shuffled = self._random.sample(items, len(items))
        shorter = [[], [item], [*before, *after], before]
        longer = [
            [*items, varied],
            [varied, *items],
            [*items, item],
            [*before, item, item, *after],
            items * 3,
        ]
        return kind(choice([*shorter, *longer, shuffled, items[::-1]])[:MOST_ITEMS])

    def _vary_item(self, item: Any) -> Any:
        return self.invent() if item is None else self.vary(item)
