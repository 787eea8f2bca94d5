"""Mending several failing tests one fault at a time: which fault is next, and which try to build on."""

from collections.abc import Container, Hashable
from dataclasses import dataclass, replace

from specloom.core.candidate import Candidate
from specloom.core.draft import Draft
from specloom.core.finding import Source
from specloom.evidence.hard_coding.finding import check_hard_coding
from specloom.runtime.context import Context
from specloom.strategies.changes.suspects import suspects_of
from specloom.strategies.changes.view import diagnose


@dataclass(frozen=True)
class Fault:
    # A test that fails, and the file and name of the code that it most points at.
    test: str
    place: tuple[str, str]


def next_fault(draft: Draft, context: Context, given_up: Container[Hashable]) -> Fault | None:
    """Choose a failing test. Those that point at a place which was given up most likely share its fault."""
    codebase = context.codebase_with(draft.base.patch)
    for diagnosis in diagnose(replace(draft, failing_test=""), context):
        place = ("", "")
        for suspect in suspects_of(codebase, diagnosis)[:1]:
            place = (suspect.path, suspect.member.name if suspect.member else "")
        if place not in given_up:
            return Fault(diagnosis.node, place)
    return None


def has_progress(draft: Draft, context: Context) -> bool:
    """Whether the model has mended some more tests. What a search mended is used only where it hasn't."""
    progress = best_progress(draft, context)
    return progress is not None and progress.auto_fixes == draft.base.auto_fixes


def best_progress(draft: Draft, context: Context) -> Candidate | None:
    """Find a try that passes all that the draft's base does and more, by honest means."""
    passed_before = _tests_passed_by(draft.base)
    advances = []
    for candidate in draft.candidates:
        passed = _tests_passed_by(candidate)
        # One that passes them all is either done, or at fault in some other way.
        is_advance = passed > passed_before and len(passed) < len(draft.task.examples)
        if is_advance and not check_hard_coding(candidate, draft, context).against(Source.HARD_CODING):
            advances.append(candidate)
    by_model = [candidate for candidate in advances if candidate.auto_fixes == draft.base.auto_fixes]
    return next(iter(by_model or advances), None)


def _tests_passed_by(candidate: Candidate) -> set[int]:
    return {index for index, finding in enumerate(candidate.found(Source.EXAMPLE)) if finding.passed}
