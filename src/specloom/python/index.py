"""What a project defines, and which of it a task is likely to need.

Headers are found by pattern rather than by parsing, which is much faster and survives a
file that doesn't parse.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

HEADER = re.compile(
    r"^((?:async )?(?:def|class) (\w+)(?s:.{0,800}?)):[ \t]*(?:\.\.\.|pass)?(?:#.*)?(?=\n)"
    r"""(?:\s*[rRuU]?(?:\"\"\"|''')\s*(.*))?""",
    re.MULTILINE,
)
FILLER = frozenset(
    "a an and any are as at be by class def each for from function given if in int into is it its"
    " list none of on or"
    " return self str that the this to with".split()
)
MOST_ENTRIES = 12
# Of the best match's score. A weaker one costs seconds to read, and only distracts.
WEAKEST_SHARE = 0.3


@dataclass(frozen=True)
class Entry:
    name: str
    # As it is shown: the header, and the first line of the docstring.
    outline: str
    # Empty for the target's own file.
    module: str = ""


def entries_in(text: str, module: str = "") -> Iterator[Entry]:
    for found in HEADER.finditer(text):
        header = " ".join(found[1].split())
        summary = re.split(r"\"\"\"|'''", found[3] or "")[0].strip()[:120]
        yield Entry(found[2], f"{header}: ...{f'  # {summary}' if summary else ''}", module)


def words_in(text: str) -> set[str]:
    parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)
    return {
        re.sub(r"(?<=\w{3})(?:ing|ed|es|e|s)$", "", part.lower())
        for part in parts
        if part.lower() not in FILLER
    } - FILLER


def most_relevant(entries: Sequence[Entry], wanted: str, room: int) -> list[Entry]:
    """Those that `wanted` names, then by the rare words that they share with it, in `room` characters."""
    asked, named = words_in(wanted), set(re.findall(r"\w+", wanted))
    shared = [words_in(entry.outline) & asked for entry in entries]
    frequency = Counter(word for words in shared for word in words)

    def score(index: int) -> float:
        entry = entries[index]
        in_name = words_in(entry.name)
        weight = sum(
            math.log(1 + len(entries) / frequency[word]) * (1 + (word in in_name)) for word in shared[index]
        )
        return weight * (1 if entry.module else 2)

    scores = {index: score(index) for index, words in enumerate(shared) if words}
    chosen: dict[str, Entry] = {}
    floor = WEAKEST_SHARE * max(scores.values(), default=0)
    for index in sorted(scores, key=lambda index: (entries[index].name not in named, -scores[index])):
        entry = entries[index]
        if (
            (scores[index] >= floor or entry.name in named)
            and entry.name not in chosen
            and len(entry.outline) < room
        ):
            chosen[entry.name] = entry
            room -= len(entry.outline) + 1
    return list(chosen.values())[:MOST_ENTRIES]
