"""SEARCH/REPLACE blocks in a reply."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from specloom.replies.segments import answer_in

SEARCH, DIVIDER, REPLACE = map(re.compile, (r"<{5,9} ?SEARCH\b.*", r"={5,9}", r">{5,9} ?REPLACE\b.*"))
USUAL_DIVIDER = "======="


@dataclass(frozen=True)
class SearchBlock:
    old: Sequence[str]
    # None where the block doesn't end, or it isn't clear where its old lines do.
    new: Sequence[str] | None


def lines_and_blocks(answer: str) -> Iterator[str | SearchBlock]:
    lines = iter(answer.split("\n"))
    for line in lines:
        yield _block(lines) if SEARCH.fullmatch(line.strip()) else line


def as_diffs(reply: str) -> str:
    """With each block as a hunk, in a fence of its own after the rest."""
    parts = list(lines_and_blocks(answer_in(reply))) if "SEARCH" in reply else []
    hunks = [
        "\n".join(
            [
                "```diff",
                "@@ @@",
                *(f"-{line}" for line in each.old),
                *(f"+{line}" for line in each.new),
                "```",
            ]
        )
        for each in parts
        if isinstance(each, SearchBlock) and each.new is not None
    ]
    return "\n".join([*(each for each in parts if isinstance(each, str)), *hunks]) if hunks else reply


def _block(lines: Iterator[str]) -> SearchBlock:
    inside: list[str] = []
    for line in lines:
        if REPLACE.fullmatch(line.strip()):
            break
        inside.append(line)
    else:
        return SearchBlock(inside, None)
    # A heading may be underlined in the same way.
    dividers = [at for at, line in enumerate(inside) if DIVIDER.fullmatch(line.strip())]
    dividers = [at for at in dividers if inside[at] == USUAL_DIVIDER] or dividers
    return (
        SearchBlock(inside[: dividers[0]], inside[dividers[0] + 1 :])
        if len(dividers) == 1
        else SearchBlock(inside, None)
    )
