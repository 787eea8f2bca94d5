"""A review as text, as Markdown, and as GitHub's annotations.

Names and values come from the code under review, so each format keeps them from meaning anything in it.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from specloom.cli.display import harmless
from specloom.cli.verdict import STYLES
from specloom.core.behaviour import Difference
from specloom.core.review import BlamedTest, OtherFile, Review, ReviewedChange
from specloom.core.wording import counted, listed

# GitHub's names for how much an annotation matters.
Level = Literal["error", "warning", "notice"]
LEVELS: dict[str, Level] = {"failed": "error", "unverified": "warning", "verified": "notice"}
LEVEL_STYLES = {"error": "bold red", "warning": "bold yellow", "notice": "bold"}
# A module that can't be imported breaks every test of the project, and JSON has them all.
MOST_TESTS_SHOWN = 10
# Markdown reads no markup, link or mention into such a word.
PLAIN_WORD = re.compile(r"\(?[A-Za-z0-9][A-Za-z0-9',-]*\)?[.,;:]?")


@dataclass(frozen=True)
class Item:
    """One thing that a review found, in any format."""

    level: Level
    label: str
    # A definition, a test or a file. Its file comes before any `::`.
    subject: str
    line: int = 0
    details: Sequence[str] = ()


def as_text(review: Review) -> Iterator[tuple[str, str]]:
    """Yield each line, with its style for a terminal."""
    for item in _items_of(review):
        yield f"{item.label:<9}{one_line(item.subject)}", LEVEL_STYLES[item.level]
        for detail in item.details:
            yield f"{'':<9}{detail}", ""
    gap = "\n" if review.changes or review.other_files or review.broken or review.weakened else ""
    yield f"{gap}{review.status}: {one_line(review.reason)}", STYLES[review.status]
    for note in review.notes:
        yield f"  note   {one_line(note)}", ""
    for file in review.files:
        yield f"  wrote  {one_line(str(file))}", ""


def as_markdown(review: Review) -> str:
    blocks = [f"### specloom review: {review.status}", _as_markdown_words(f"Reason: {review.reason}")]
    for item in _items_of(review):
        blocks.append(f"**{item.label}** {_as_code_span(item.subject)}")
        if item.details:
            text = "\n".join(item.details)
            fence = _ticks_around(text, 3)
            blocks.append(f"{fence}text\n{text}\n{fence}")
    if review.notes:
        blocks.append("\n".join(f"- {_as_markdown_words(f'Note: {note}')}" for note in review.notes))
    return "\n\n".join(blocks)


def as_annotations(review: Review) -> str:
    """Give one workflow command a line. GitHub shows only the first few of each level."""
    summary = "\n".join([review.reason, *review.notes])
    commands = [_as_command(LEVELS[review.status], {"title": f"specloom review: {review.status}"}, summary)]
    for item in _items_of(review):
        if item.label != "same":
            file = posixpath.normpath(posixpath.join(review.project, item.subject.partition("::")[0]))
            properties = {"file": file, "line": str(item.line or 1), "title": f"{item.label}: {item.subject}"}
            commands.append(_as_command(item.level, properties, "\n".join(item.details) or item.label))
    return "\n".join(commands)


def difference_lines(difference: Difference) -> list[str]:
    lines = _labelled("call", difference.call)
    if difference.built_by:
        lines += _labelled("from", difference.built_by)
    return [*lines, *_labelled("old", difference.old), *_labelled("new", difference.new)]


def one_line(text: str) -> str:
    return harmless(text).replace("\n", "\\n")


def _items_of(review: Review) -> list[Item]:
    """List what was found, with what matters most at the end, which is where a terminal's reader is."""
    order = ["same", "added", "unknown", "removed", "differs"]
    changes = sorted(review.changes, key=lambda change: order.index(change.behaviour))
    return [
        *map(_item_of_change, changes),
        *map(_item_of_file, review.other_files),
        *_items_of_tests("warning", "weakened", review.weakened),
        *_items_of_tests("error", "broken", review.broken),
    ]


def _item_of_change(change: ReviewedChange) -> Item:
    details = difference_lines(change.differences[0]) if change.differences else []
    if change.behaviour == "same" and change.calls:
        details += _labelled("on", counted(change.calls, "call"))
    if change.reason:
        details += _labelled("why", change.reason)
    if not change.is_edited:
        details += _labelled("note", "it wasn't edited, but uses something that was")
    if change.untested_lines:
        details += _labelled("note", f"no passing test runs {_as_ranges(change.untested_lines)}")
    if change.pinned_by:
        details += _labelled("test", f"{listed(change.pinned_by, 1)}, failing on the old code")
    if change.is_intended is not None:
        details += _labelled("you", "intended it" if change.is_intended else "didn't intend it")
    is_settled = change.behaviour == "same" or change.pinned_by or change.is_intended
    return Item("notice" if is_settled else "warning", change.behaviour, change.target, change.line, details)


def _item_of_file(file: OtherFile) -> Item:
    details = _labelled("note", f"not compared, since {file.reason}")
    if file.pinned_by:
        details += _labelled("test", f"{listed(file.pinned_by, 1)}, failing with the old file")
    return Item("notice" if file.pinned_by else "warning", "changed", file.path, details=details)


def _items_of_tests(level: Level, label: str, tests: Sequence[BlamedTest]) -> Iterator[Item]:
    for number, test in enumerate(tests[:MOST_TESTS_SHOWN], 1):
        failure = f"it was {test.fate}, and its old text fails: {test.failure}" if test.fate else test.failure
        details = _labelled("why", failure)
        if number == MOST_TESTS_SHOWN < len(tests):
            details += _labelled("and", f"{len(tests) - number:,} more, which --json lists")
        yield Item(level, label, test.node, test.line, details)


def _labelled(label: str, text: str) -> list[str]:
    """Every line starts with a mark of ours, so that none can pass for a command in a workflow's log."""
    first, *rest = harmless(text).split("\n")
    return [f"{label:<6}{first}", *(f"{'  |':<6}{line}" for line in rest)]


def _as_ranges(lines: Sequence[str]) -> str:
    """Shorten `a.py:3, a.py:4, a.py:9` to `lines 3-4, 9`."""
    ranges: list[list[int]] = []
    for number in sorted({int(line.rpartition(":")[2]) for line in lines}):
        if ranges and ranges[-1][1] == number - 1:
            ranges[-1][1] = number
        else:
            ranges.append([number, number])
    texts = [str(first) if first == last else f"{first}-{last}" for first, last in ranges]
    return f"{'line' if len(lines) == 1 else 'lines'} {', '.join(texts)}"


def _as_markdown_words(text: str) -> str:
    """Show as code each word that is more than letters, such as a file's name."""
    words = []
    for word in harmless(text).split():
        if PLAIN_WORD.fullmatch(word):
            words.append(word)
        else:
            code = word.rstrip(".,;:") or word
            words.append(_as_code_span(code) + word.removeprefix(code))
    return " ".join(words)


def _as_code_span(text: str) -> str:
    ticks, padding = _ticks_around(text, 1), " " if "`" in text else ""
    return f"{ticks}{padding}{one_line(text)}{padding}{ticks}"


def _ticks_around(text: str, fewest: int) -> str:
    """More backticks than the text has in a row."""
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall(r"`+", text))])


def _as_command(level: Level, properties: dict[str, str], message: str) -> str:
    def escape(text: str) -> str:
        return harmless(text).replace("%", "%25").replace("\n", "%0A")

    escaped = {
        name: escape(value).replace(":", "%3A").replace(",", "%2C") for name, value in properties.items()
    }
    return f"::{level} {','.join(f'{name}={value}' for name, value in escaped.items())}::{escape(message)}"
