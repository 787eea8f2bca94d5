"""Trying many small edits on the suspect lines at once, and checking the few that pass."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import replace

from specloom.core.checks import Job, Trials
from specloom.core.diagnosis import Diagnosis
from specloom.python.line_changes import LineChange, changed_lines, changes_between, lines_of
from specloom.strategies.changes.attempts import Attempts, Candidates, candidate_of
from specloom.strategies.changes.line_edits import SmallEdit, small_edits
from specloom.strategies.changes.suspects import lines_of_suspect, suspects_of

MOST_SUSPECTS, MOST_EDITS, MOST_CHECKED = 5, 600, 3
# Edits that pass every case of their trial, among which to choose.
ENOUGH_PASSES = 6
# A large model is likely to be right in less time than a long search takes.
SECONDS = {"small": 20.0, "large": 5.0}
# With fewer, too many wrong edits pass.
CASES_FOR_BOLD_EDITS = 3


def search(attempts: Attempts, diagnosis: Diagnosis) -> Candidates:
    codebase, context = attempts.codebase, attempts.context
    editable = [each for each in suspects_of(codebase, diagnosis) if not codebase.refusal(each.path)][
        :MOST_SUSPECTS
    ]
    has_evidence = len(diagnosis.cases) + len(diagnosis.other_cases) >= CASES_FOR_BOLD_EDITS
    edits = (
        edit
        for is_bold in (False, True)[: 1 + has_evidence]
        for each in editable
        if each.member and diagnosis.cases
        for edit in small_edits(codebase, each.member, lines_of_suspect(diagnosis, each), is_bold)
    )
    yield from tried(
        attempts, diagnosis, [*itertools.islice(edits, MOST_EDITS)], SECONDS[context.policy.model_class]
    )


def tried(
    attempts: Attempts, diagnosis: Diagnosis, edits: Sequence[SmallEdit], seconds: float, reply: str = ""
) -> Candidates:
    """Those that mend the diagnosed test and break none beside it. The smallest of the best comes first."""
    if not (edits and diagnosis.cases):
        return
    codebase, base = attempts.codebase, attempts.base
    trials = Trials(
        tuple(each.edit for each in edits), (*diagnosis.cases, *diagnosis.other_cases), ENOUGH_PASSES
    )
    (result,) = attempts.context.run(Job(base.code, (trials,), seconds=seconds), "trials", base)
    counts = dict(zip(edits, json.loads(result.output), strict=False))

    def merit(each: SmallEdit) -> tuple[int, bool, int]:
        old = codebase.module(each.edit.file).lines[each.edit.line - 1 :][: each.edit.count]
        return -counts[each], each.is_bold, _distance("\n".join(old), "\n".join(each.edit.lines))

    for each in sorted((each for each in counts if counts[each] >= len(diagnosis.cases)), key=merit)[
        :MOST_CHECKED
    ]:
        edit = each.edit
        lines = changed_lines(
            lines_of(codebase.text(edit.file)),
            [LineChange(edit.line - 1, edit.line - 1 + edit.count, edit.lines)],
        )
        candidate = candidate_of(codebase.with_text(edit.file, "\n".join(lines) + "\n"), reply)
        history = "; ".join(filter(None, [base.auto_fixes, each.description]))
        if candidate.patch:
            yield attempts.checked(replace(candidate, auto_fixes=history))


def _distance(old: str, new: str) -> int:
    """In words, so that a long name is no larger a change than a short one."""
    changes = changes_between(old.split(), new.split())
    return sum(max(each.end - each.start, len(each.lines)) for each in changes)
