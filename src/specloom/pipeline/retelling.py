"""The earlier turns of a conversation, as the model is told of them."""

import os
from collections.abc import Sequence

from specloom.core.wording import counted, listed
from specloom.pipeline.history import Turn

# Any one text of a turn, such as a pasted traceback, takes up to this share of the room.
SHARE_OF_A_TEXT = 5
MOST_FILES_NAMED = 10
CUT = " [...]"


def retell_turns(turns: Sequence[Turn], request: str, room: int) -> tuple[str, ...]:
    """Put the turns before `request` into at most `room` characters, the oldest first.

    What was said comes before any diff, and a newer turn before an older one.
    """
    turns = _without_repeats(turns, request)
    # The line that tells of those left out needs room too.
    room -= len(_tell_of_left_out(len(turns)))
    told: list[str] = []
    for turn in reversed(turns):
        words = _tell(turn, room // SHARE_OF_A_TEXT)
        if told and sum(map(len, told)) + len(words) > room:
            break
        told.append(_clip(words, room))

    spare = room - sum(map(len, told))
    for index, turn in enumerate(reversed(turns[len(turns) - len(told) :])):
        diff = _show_diff(turn.diff, spare)
        told[index] += diff
        spare -= len(diff)

    if len(told) < len(turns):
        told.append(_tell_of_left_out(len(turns) - len(told)))
    return tuple(reversed(told))


def _without_repeats(turns: Sequence[Turn], request: str) -> list[Turn]:
    """Leave out a turn that only lacked the user's leave, if the same request follows it.

    The prompt is then as it was, so `--force` or `--accept-tests` writes the very change that was shown.
    """
    following = [*(turn.request for turn in turns), request][1:]
    kept = []
    for turn, next_request in zip(turns, following, strict=True):
        if turn.backup or turn.status == "failed" or turn.request != next_request:
            kept.append(turn)
    return kept


def _tell(turn: Turn, longest: int) -> str:
    """Tell all of a turn but its diff."""
    request = "Make the failing tests pass." if turn.command == "fix" else turn.request.strip()
    lines = [f"The user asked: {_clip(request, longest)}"]
    if turn.given.examples:
        lines.append(f"With the examples: {_clip('; '.join(turn.given.examples), longest)}")
    for question, answer in turn.answers:
        lines += [f"You asked: {_clip(question, longest)}", f"The user answered: {_clip(answer, longest)}"]
    if turn.message:
        lines.append(f"You said: {_clip(turn.message, longest)}")
    if turn.question:
        lines.append(f"You asked: {_clip(turn.question, longest)}")

    if turn.backup:
        paths = [os.path.relpath(file.path, turn.project) for file in turn.backup.files]
        lines.append(f"Your change was written, to {_clip(listed(paths, MOST_FILES_NAMED), longest)}.")
    elif turn.question:
        lines.append("Nothing was written, since that had no answer yet.")
    elif turn.status == "verified":
        lines.append("Your change was not written, since it was a dry run. The files are as they were.")
    else:
        reason = _clip(turn.reason.rstrip("."), longest)
        lines.append(
            f"Your change was not written, so the files are as they were. It was {turn.status}: {reason}."
        )
    return "\n".join(lines)


def _show_diff(diff: str, room: int) -> str:
    """Fence as many whole lines of a diff as fit."""
    opening, closing = "\n````diff\n", "````"
    room -= len(opening) + len(closing)
    shown = diff.rstrip("\n") + "\n"
    if len(shown) > room:
        shown = shown[: max(0, room - len(CUT) - 1)].rpartition("\n")[0]
        shown = shown and f"{shown}\n{CUT.strip()}\n"
    return opening + shown + closing if shown.strip() else ""


def _tell_of_left_out(count: int) -> str:
    return f"({counted(count, 'turn')} before these left out.)"


def _clip(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: max(0, longest - len(CUT))] + CUT
