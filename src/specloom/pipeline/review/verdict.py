"""The status of a review, and its reason."""

from collections.abc import Sequence

from specloom.core.review import OtherFile, ReviewedChange
from specloom.core.solution import Status
from specloom.core.wording import counted, listed
from specloom.pipeline.review.blame import Blame


def judge_review(
    changes: Sequence[ReviewedChange], other_files: Sequence[OtherFile], blame: Blame, same_behaviour: bool
) -> tuple[Status, str]:
    """Decide the status. `verified` needs each change to be the same, pinned by a test, or confirmed."""
    failures = []
    if blame.broken:
        failures.append(f"the change breaks {listed([test.node for test in blame.broken])}")
    differing = [change for change in changes if change.behaviour in ("differs", "removed")]
    if same_behaviour and differing:
        failures.append(f"the behaviour of {_names(differing)} is not the same")
    doubts = _find_doubts(changes, other_files, blame, same_behaviour)
    gave_way = []
    if blame.weakened:
        gave_way.append(
            f"the old text of {listed([test.node for test in blame.weakened])} fails on the new code"
        )

    if failures:
        unparsed = [
            f"{file.path} wasn't compared, since {file.reason}"
            for file in other_files
            if file.path.endswith(".py")
        ]
        return "failed", "; ".join([*failures, *unparsed[:1]])
    is_all_same = not other_files and all(change.behaviour == "same" for change in changes)
    if doubts or (gave_way and is_all_same):
        return "unverified", "; ".join([*doubts, *gave_way])
    return "verified", "; ".join([_what_was_shown(changes, other_files), *gave_way])


def _find_doubts(
    changes: Sequence[ReviewedChange], other_files: Sequence[OtherFile], blame: Blame, same_behaviour: bool
) -> list[str]:
    doubts = [blame.doubt] if blame.doubt else []
    unintended = [change for change in changes if change.is_intended is False]
    if unintended:
        doubts.append(f"you didn't intend the change in {_names(unintended)}")

    unsettled = [change for change in changes if not _is_settled(change, same_behaviour)]
    causes = [change for change in changes if change.is_edited and change.behaviour in ("differs", "unknown")]
    if causes:
        # What only uses a changed definition follows from it, and needs no test of its own.
        unsettled = [change for change in unsettled if change.is_edited]
    for behaviour, words in (
        ("differs", "no test pins the new behaviour of {}"),
        ("removed", "the change removes {}"),
        ("added", "no new test runs {}"),
        ("unknown", "the behaviour of {} is unknown"),
    ):
        group = [change for change in unsettled if change.behaviour == behaviour and change not in unintended]
        if group:
            doubts.append(words.format(_names(group)))

    unpinned = [file for file in other_files if same_behaviour or not file.pinned_by]
    if len(unpinned) == 1:
        doubts.append(f"{unpinned[0].path} wasn't compared, since {unpinned[0].reason}")
    elif unpinned:
        doubts.append(f"{listed([file.path for file in unpinned])} weren't compared")
    return doubts


def _is_settled(change: ReviewedChange, same_behaviour: bool) -> bool:
    if change.behaviour == "same":
        return True
    # A test that fails on the old code can't show that the behaviour was kept.
    if same_behaviour and change.behaviour != "added":
        return False
    return bool(change.pinned_by or change.is_intended)


def _what_was_shown(changes: Sequence[ReviewedChange], other_files: Sequence[OtherFile]) -> str:
    same = sum(change.behaviour == "same" for change in changes)
    pinned = sum(bool(change.pinned_by) for change in changes) + len(other_files)
    confirmed = sum(bool(change.is_intended and not change.pinned_by) for change in changes)
    shown = []
    if same:
        shown.append(f"{counted(same, 'definition')} {'behaves' if same == 1 else 'behave'} as before")
    if pinned:
        shown.append(f"tests that fail on the old code pin {counted(pinned, 'change')}")
    if confirmed:
        shown.append(f"you confirmed {counted(confirmed, 'change')}")
    return ", and ".join(shown) or "no definition changed, and no test broke"


def _names(changes: Sequence[ReviewedChange]) -> str:
    return listed([change.target for change in changes])
