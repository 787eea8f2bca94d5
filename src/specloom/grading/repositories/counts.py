"""What the verdicts on many patches add up to, beside their score."""

from collections.abc import Iterable, Mapping
from typing import Literal

from specloom.core.wording import counted

# How a patch that resolves its task behaves, beside the real patch.
Likeness = Literal["same", "differs", "unknown"]
LIKENESSES: tuple[Likeness, ...] = ("same", "differs", "unknown")
NOT_APPLIED = "the patch doesn't apply: "


def count_likenesses(words: Iterable[str]) -> dict[str, int] | None:
    """Count the patches that were compared with the real one. Gives None if none was."""
    found = list(filter(None, words))
    return {word: found.count(word) for word in LIKENESSES} if found else None


def likenesses_in_words(counts: Mapping[str, int]) -> str:
    return (
        f"of {sum(counts.values())} resolved, {counts['differs']} behaved otherwise than the real patch,"
        f" {counts['same']} the same, and for {counts['unknown']} that is unknown"
    )


def note_unapplied(details: Iterable[tuple[str, str]]) -> str:
    """Name the patches that don't apply, from each task's id and its verdict's detail."""
    unapplied = [(task, detail) for task, detail in details if detail.startswith(NOT_APPLIED)]
    if not unapplied:
        return ""
    task, detail = unapplied[0]
    return f"{counted(len(unapplied), 'prediction')} failed without a run. In {task}, {detail}"
