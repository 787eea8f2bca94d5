"""The parts of Markdown that stand around examples: fences, paragraphs, bullets, emphasis and links."""

import re
from collections.abc import Iterator, Sequence

from specloom.spec.examples.values import STRING, straighten

FENCE = re.compile(r"[ \t]*+(`{3,}+|~{3,}+)[^`]*+$")
BULLET = re.compile(r"[ \t]*+(?:>[ \t]++)*(?:(?:[-*+•]|\d{1,3}[.)])[ \t]++)?")
MARKUP = re.compile(
    rf"({STRING})|`|(?<!\w)\*\*|\*\*(?!\w)|</?(?:b|strong|code|pre|p|br ?/?)>|\\(?=[\[\]|_*])"
)
# A URL, or the target of a link: in brackets after its text, or on a line of its own. It may hold `name(`.
ADDRESS = r"""(?:[^\s()<>`'"]|\([^\s()]*+\))++"""
ADDRESSES = re.compile(
    rf"""(?<![\w'"])(?:[a-z]++://|www\.){ADDRESS}"""
    rf"""|(?<=\]\()(?=[^\s()]*[/#]){ADDRESS}(?=[ )])"""
    r"""|^ {0,3}\[[^\]\n]++\]: *+\S*[/#]\S*+""",
    re.MULTILINE,
)


def without_links(text: str) -> str:
    """Take out URLs and the targets of links. One that begins a string may be an argument, and stays."""
    return ADDRESSES.sub(" ", text)


def unmarked(line: str) -> str:
    """What a reader sees of the line, with plain quotes."""
    bullet = BULLET.match(line)
    assert bullet
    return MARKUP.sub(r"\1", straighten(line[bullet.end() :])).strip()


def visible_lines(text: str) -> list[str]:
    return [unmarked(line) if line and not FENCE.match(line) else "" for line in text.split("\n")]


def blocks(lines: Sequence[str]) -> Iterator[range]:
    """The numbers of the lines inside each fence, and of those in each paragraph outside."""
    start, fence = 0, ""
    for number, line in enumerate(lines):
        mark = found[1][0] if (found := FENCE.match(line)) else ""
        if mark == fence if fence else mark or not line.strip():
            if start < number:
                yield range(start, number)
            start, fence = number + 1, "" if fence else mark
    if start < len(lines):
        yield range(start, len(lines))
