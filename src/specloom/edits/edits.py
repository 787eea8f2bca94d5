"""The edits that a reply holds: blocks of code, the hunks of a diff, and SEARCH/REPLACE blocks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from specloom.core.cached import cached_property
from specloom.python.indents import unindented
from specloom.python.line_changes import lines_of
from specloom.python.syntax import parse
from specloom.replies.diffs import hunks_in
from specloom.replies.search_blocks import lines_and_blocks
from specloom.replies.segments import FENCE, Segment, answer_in, split_at_fences

PATH = r"(?:[A-Za-z]:)?[\w./\\~-]*\w\.[A-Za-z]\w{0,9}|(?:[\w.-]+/)*(?:[A-Z]\w+file|\.\w+)"
# With nothing else on its line but a label, a remark in brackets, or Markdown.
PATH_ALONE = re.compile(
    rf"[\s#*_`>=\[-]*(?:\d+[.)][\s*`]*)?(?:(?i:(?:new |updated )?file(?:name)?|path)[\s*]*:[\s*`]*)?"
    rf"({PATH})[\s*`:=\]-]*(?:\([\w ,-]{{0,40}}\)[\s*:]*)?"
)
PATH_IN_FENCE = re.compile(rf"(?<![\w./\\~-])({PATH})(?![\w.])")
PATH_IN_COMMENT = re.compile(r"(?m)^#[ =-]*(?:(?i:file(?:name)?|path): *)?([\w./-]+\.py)[ :=-]*(?:\(.*\))?\n")
FILE_HEADER = re.compile(r"(?m)^--- (\S+).*\n\+\+\+ (\S+).*\n")
HUNK_HEADER = re.compile(r"(?m)^@@(?: -(\d+))?.*\n")
NO_FILE = "/dev/null"
LONGEST_PATH_LINE = 300


class UnusableReplyError(Exception):
    """Its message tells the model what to do instead."""


@dataclass(frozen=True)
class Block:
    """Whole definitions, or a whole file."""

    path: str
    segment: Segment
    text: str

    @cached_property
    def code(self) -> str:
        """At the left margin, for a method that came indented."""
        return self.text if parse(self.text) else unindented(self.text)


@dataclass(frozen=True)
class Replacement:
    path: str
    old: Sequence[str]
    new: Sequence[str]
    # Where a diff says that `old` begins. It decides only between places that match.
    line: int = 0
    # For each line of `new` that a diff keeps, its place in `old`.
    kept: tuple[tuple[int, int], ...] = ()


def edits_in(reply: str) -> list[Block | Replacement]:
    """An edit's path is empty where the reply doesn't give one."""
    answer, replacements = _without_search_blocks(answer_in(reply))
    segments = [each for each in split_at_fences(answer) if each.text.strip() or each.heading]
    if replacements or any(each.fenced for each in segments):
        segments = [each for each in segments if each.fenced or FILE_HEADER.search(each.text)]
    # A fence is left empty where it held a SEARCH block.
    filled = [each for each in segments if each.text.strip() or not replacements]
    return [*(edit for each in filled for edit in _edits_of(each)), *replacements]


def _without_search_blocks(answer: str) -> tuple[str, list[Replacement]]:
    rest: list[str] = []
    found: list[Replacement] = []
    path = ""
    for part in lines_and_blocks(answer):
        if isinstance(part, str):
            rest.append(part)
            continue
        if part.new is None:
            raise UnusableReplyError(
                "A SEARCH block lacks its `>>>>>>> REPLACE`, or has not just one `=======`."
            )
        above = [at for at in range(len(rest))[-4:] if rest[at].strip() and not FENCE.match(rest[at])]
        if above and (named := _path_alone(rest[above[-1]])):
            path, rest[above[-1]] = named, ""
        path = (rest and _path_in_fence(rest[-1])) or path
        found.append(Replacement(path, part.old, part.new))
    return "\n".join(rest), found


def _edits_of(segment: Segment) -> Iterator[Block | Replacement]:
    path, text = (
        _path_in_fence(segment.fence) or _path_alone(segment.heading),
        segment.text.strip("\n") + "\n",
    )
    is_marked = FILE_HEADER.search(text) or HUNK_HEADER.search(text) or segment.label in ("diff", "patch")
    if is_marked and (segment.is_python or FILE_HEADER.match(text)) and not parse(text):
        yield from _hunks_of(text, path)
        return
    pieces = PATH_IN_COMMENT.split(text) if segment.is_python else [text]
    if pieces[0].strip() or not pieces[1:]:
        yield Block(path, segment, text if text.strip() else "")
    else:
        for named, code in zip(pieces[1::2], pieces[2::2], strict=True):
            yield Block(path if path.endswith(named) else named, segment, code)


def _hunks_of(text: str, path: str) -> Iterator[Replacement]:
    first, *files = FILE_HEADER.split(text)
    sections = list(zip(files[::3], files[1::3], files[2::3], strict=True)) or [(path, path, first)]
    for old_path, new_path, body in sections:
        old_path, new_path = (re.sub(r"^[ab]/", "", each) for each in (old_path, new_path))
        if old_path not in (NO_FILE, new_path):
            raise UnusableReplyError(f"{old_path} can't be deleted or renamed. Change only what is in it.")
        unnumbered, *parts = HUNK_HEADER.split(body)
        for line, hunk_text in [(None, unnumbered), *zip(parts[::2], parts[1::2], strict=True)]:
            for hunk in hunks_in(lines_of(hunk_text.rstrip("\n"))):
                yield _replacement_of(hunk, new_path, int(line or 0))


def _replacement_of(hunk: Sequence[str], path: str, line: int) -> Replacement:
    old: list[str] = []
    new: list[str] = []
    kept = []
    for each in hunk:
        kept += [(len(new), len(old))] * (each[0] == " ")
        old += [each[1:]] * (each[0] != "+")
        new += [each[1:]] * (each[0] != "-")
    # A hunk with no old line goes after the line that it names.
    return Replacement(path, old, new, line + (not old and line > 0), tuple(kept))


def _path_alone(line: str) -> str:
    found = PATH_ALONE.fullmatch(line) if len(line) <= LONGEST_PATH_LINE else None
    return found[1] if found else ""


def _path_in_fence(line: str) -> str:
    found = PATH_IN_FENCE.search(line) if len(line) <= LONGEST_PATH_LINE and FENCE.match(line) else None
    return found[1] if found else ""
