"""Finding the old lines of a hunk or a SEARCH block in a file, and putting the new ones there."""

from collections.abc import Callable, Collection, Sequence

from specloom.edits.edits import Replacement, UnusableReplyError
from specloom.python.indents import leading
from specloom.python.line_changes import LineChange


def places_of(old: Sequence[str], lines: Sequence[str]) -> list[range]:
    """By the strictest match that there is. The loosest ignores indentation and blank lines."""
    loosenings: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip)
    for loosened in loosenings:
        wanted = [loosened(line) for line in old if line.strip()]
        filled = [at for at, line in enumerate(lines) if line.strip()]
        present = [loosened(lines[at]) for at in filled]
        starts = [at for at, line in enumerate(present) if wanted and line == wanted[0]]
        if found := [at for at in starts if present[at : at + len(wanted)] == wanted]:
            return [range(filled[at], filled[at + len(wanted) - 1] + 1) for at in found]
    return []


def change_for(edit: Replacement, lines: Sequence[str], path: str, shown: Collection[str]) -> LineChange:
    """Of several places, a diff must say which, or only one may lie under a header that was `shown`."""
    filled = [at for at, line in enumerate(edit.old) if line.strip()]
    if not filled:
        at = min(edit.line - 1, len(lines)) if edit.line else len(lines)
        return LineChange(at, at, edit.new)
    place = _only_place(edit, lines, path, shown)
    # Blank lines at either end belong to the place, as far as the file has them.
    start, end = place.start, place.stop
    while place.start - start < filled[0] and start and not lines[start - 1].strip():
        start -= 1
    while end - place.stop < len(edit.old) - 1 - filled[-1] and end < len(lines) and not lines[end].strip():
        end += 1
    given, actual = leading(edit.old[filled[0]]), leading(lines[place.start])
    new = [_moved(line, given, actual) for line in edit.new]
    present = dict(zip(filled, (line for line in lines[start:end] if line.strip()), strict=True))
    for at, source in edit.kept:
        new[at] = present.get(source, new[at])
    return LineChange(start, end, new)


def _only_place(edit: Replacement, lines: Sequence[str], path: str, shown: Collection[str]) -> range:
    places, start = places_of(edit.old, lines), next(filter(str.strip, edit.old)).strip()
    if not places:
        raise UnusableReplyError(
            f"The lines that begin with `{start}` are not in {path}. Copy the old lines exactly."
        )
    numbered = [each for each in places if each.start < edit.line + len(edit.old) and edit.line <= each.stop]
    seen = [each for each in places if _is_within(each, lines, shown)]
    for fitting in (places, numbered if edit.line else [], seen):
        if len(fitting) == 1:
            return fitting[0]
    raise UnusableReplyError(
        f"The lines that begin with `{start}` are in {path} {len(places)} times. Give more lines around them."
    )


def _is_within(place: range, lines: Sequence[str], shown: Collection[str]) -> bool:
    margin = len(leading(lines[place.start])) + 1
    for line in filter(str.strip, reversed(lines[: place.start + 1])):
        if len(leading(line)) < margin and not line.lstrip().startswith((")", "#")):
            margin = len(leading(line))
            if line in shown:
                return True
    return False


def _moved(line: str, given: str, actual: str) -> str:
    """From the margin at which the model quoted the old lines to the one that they have."""
    if given == actual or not line.strip():
        return line
    if actual.endswith(given):
        return actual.removesuffix(given) + line
    return (
        line.removeprefix(given.removesuffix(actual))
        if given.endswith(actual)
        else line.replace(given, actual, 1)
    )
