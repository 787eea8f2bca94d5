"""Mending code without the model, by trying many small edits: a sandbox run costs a thousandth of a call.

An edit that passes may do so by chance, so it is only a lead. See `Candidate.is_lead`.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from specloom.core.candidate import Candidate
from specloom.core.checks import Job, Outcome, Trials
from specloom.core.diagnosis import Diagnosis
from specloom.core.draft import Draft
from specloom.core.finding import Source
from specloom.core.task import Task
from specloom.python.codebase import Codebase
from specloom.python.edits import EditedProgram
from specloom.python.line_changes import LineChange, changed_lines, changes_between, lines_of
from specloom.python.syntax import literal_in
from specloom.python.tidy import assemble
from specloom.replies.extract import Extracted
from specloom.runtime.context import Context
from specloom.spec.examples.parser import call_and_value
from specloom.spec.jobs import job_for
from specloom.strategies.auto.auto_fixes import auto_fix
from specloom.strategies.auto.rungs import Candidates
from specloom.strategies.auto.small_edits import SmallEdit, edit_function, edit_program
from specloom.strategies.changes.suspects import lines_of_suspect, suspects_of
from specloom.strategies.changes.view import diagnose
from specloom.strategies.shared.verify import build_on, check_candidate, verify

# An edit that makes a loop endless must not hold the search up.
EDIT_SECONDS = 0.1
# With fewer examples or test cases, too many wrong edits pass.
ENOUGH_EXAMPLES = 3
MOST_SUSPECTS, MOST_EDITS, MOST_CHECKED = 5, 600, 3
# Edits that pass every case of their trial, among which to choose.
ENOUGH_PASSES = 6
# Where a large model has failed, a small edit is unlikely to be right.
SECONDS_IN_A_PROJECT = {"small": 20.0, "large": 5.0}


def auto_fix_candidate(candidate: Candidate, task: Task, context: Context) -> Candidate:
    """Put a program's imports, names and `return` right, where that does better."""
    edit = auto_fix(candidate.added, task, bool(candidate.failure)) if task.kind == "function" else None
    if not edit:
        return candidate
    fixed = _apply_to_program(edit, candidate, task, context)
    return fixed if fixed.rank > candidate.rank or not fixed.failure else candidate


def patch_program(candidate: Candidate, task: Task, context: Context) -> Candidate | None:
    """Find one small edit with which a program passes every example."""
    failure, failed = candidate.failure, candidate.failed_example
    if not failure or failed is None or failure.outcome not in (Outcome.WRONG, Outcome.RAISED):
        return None
    job = job_for(task, candidate.code)
    watching = replace(job, checks=(job.checks[failed],), observe="lines")
    (watched,) = context.run(watching, "observe", candidate)
    edits = edit_program(candidate.added, watched.called, _expected_type(task, failed))

    failing_first = (job.checks[failed], *job.checks[:failed], *job.checks[failed + 1 :])
    quick = replace(job, checks=failing_first, seconds=EDIT_SECONDS, stop_at_failure=True)
    found = context.search(
        candidate, [replace(quick, program=assemble(task.preamble, edit.code)) for edit in edits]
    )
    if found is None:
        return None
    patched = _apply_to_program(edits[found], candidate, task, context)
    # A benchmark gives no verdict: its hidden tests judge the patch like any other answer.
    return None if patched.failure else replace(patched, is_searched=task.has_final_run)


def examples_suffice(task: Task) -> bool:
    """Whether a patch is worth keeping. Three examples, not all alike, catch most coincidences."""
    expected = {(call_and_value(example) or ("", example.text))[1] for example in task.examples}
    return len(task.examples) >= ENOUGH_EXAMPLES and len(expected) > 1


def patch_project(draft: Draft, context: Context) -> Candidates:
    """Try small edits of the code that the draft's failing test points at."""
    diagnoses = diagnose(draft, context)
    if not diagnoses:
        return
    edits = _edit_suspects(context.codebase_with(draft.base.patch), diagnoses[0])
    seconds = SECONDS_IN_A_PROJECT[context.policy.model_class]
    for edit, candidate in try_edits(
        list(itertools.islice(edits, MOST_EDITS)), diagnoses[0], seconds, draft, context
    ):
        history = _add_to_history(draft.base, edit.description)
        lead = check_candidate(replace(candidate, auto_fixes=history, is_searched=True), draft.task, context)
        yield lead
        # One lead is enough, and each further one would cost a run of the tests.
        if lead.examples_passed > draft.base.examples_passed and not lead.against(Source.FINAL_RUN):
            return


def try_edits(
    edits: Sequence[SmallEdit], diagnosis: Diagnosis, seconds: float, draft: Draft, context: Context
) -> Iterator[tuple[SmallEdit, Candidate]]:
    """Try edits in one run of pytest, and give the best few that mend the diagnosed test, unchecked."""
    if not (edits and diagnosis.cases):
        return
    base, codebase = draft.base, context.codebase_with(draft.base.patch)
    cases = (*diagnosis.cases, *diagnosis.other_cases)
    trials = Trials(tuple(small.edit for small in edits), cases, ENOUGH_PASSES)
    (result,) = context.run(Job(base.code, (trials,), seconds=seconds), "trials", base)
    # There may have been no time for the last ones.
    passes = dict(zip(edits, result.trial_passes, strict=False))

    def demerit(small: SmallEdit) -> tuple[int, bool, int]:
        return -passes[small], small.is_bold, _size_of(small, codebase)

    mending = [small for small in passes if passes[small] >= len(diagnosis.cases)]
    for small in sorted(mending, key=demerit)[:MOST_CHECKED]:
        edit = small.edit
        change = LineChange(edit.line - 1, edit.line - 1 + edit.count, edit.lines)
        lines = changed_lines(lines_of(codebase.text(edit.file)), [change])
        candidate = build_on(base, codebase.with_text(edit.file, "\n".join(lines) + "\n"), "")
        if candidate.patch:
            yield small, candidate


def _edit_suspects(codebase: Codebase, diagnosis: Diagnosis) -> Iterator[SmallEdit]:
    """Give the cautious edits of every suspect, then the bold ones if there are cases to judge by."""
    suspects = [suspect for suspect in suspects_of(codebase, diagnosis) if not codebase.refusal(suspect.path)]
    has_evidence = len(diagnosis.cases) + len(diagnosis.other_cases) >= ENOUGH_EXAMPLES
    for is_bold in (False, True) if has_evidence else (False,):
        for suspect in suspects[:MOST_SUSPECTS]:
            if suspect.member:
                yield from edit_function(
                    codebase, suspect.member, lines_of_suspect(diagnosis, suspect), is_bold
                )


def _size_of(small: SmallEdit, codebase: Codebase) -> int:
    """Count the words that an edit changes, so that a long name is no larger a change than a short one."""
    edit = small.edit
    old_lines = codebase.module(edit.file).lines[edit.line - 1 : edit.line - 1 + edit.count]
    changes = changes_between("\n".join(old_lines).split(), "\n".join(edit.lines).split())
    return sum(max(change.end - change.start, len(change.lines)) for change in changes)


def _apply_to_program(edit: EditedProgram, candidate: Candidate, task: Task, context: Context) -> Candidate:
    edited = verify(Extracted(edit.code), task, context, candidate.reply)
    edited = edited.with_findings(Source.OMISSION, candidate.found(Source.OMISSION))
    return replace(edited, rung=candidate.rung, auto_fixes=_add_to_history(candidate, edit.description))


def _add_to_history(candidate: Candidate, description: str) -> str:
    return f"{candidate.auto_fixes}; {description}" if candidate.auto_fixes else description


def _expected_type(task: Task, index: int) -> type | None:
    sides = call_and_value(task.examples[index])
    expected = literal_in(sides[1]) if sides else ...
    return None if expected is ... else type(expected)
