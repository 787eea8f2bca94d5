"""Fixing a program without the model: a sandbox run costs a thousandth of a call."""

import ast
from dataclasses import replace

from specloom.core.candidate import Candidate
from specloom.core.checks import Outcome
from specloom.core.finding import Source
from specloom.core.task import Task
from specloom.python.edits import EditedProgram
from specloom.python.tidy import assemble
from specloom.replies.extract import Extracted
from specloom.runtime.context import Context
from specloom.spec.examples.parser import call_and_value
from specloom.spec.jobs import job_for
from specloom.strategies.auto.auto_fixes import auto_fix
from specloom.strategies.auto.mutations import small_edits
from specloom.strategies.shared.verify import verify

# An edit that makes a loop endless must not hold the search up.
EDIT_SECONDS = 0.1
ENOUGH_EXAMPLES = 3


def auto_fixed(candidate: Candidate, task: Task, context: Context) -> Candidate:
    """With its imports, its names and its `return` put right, where that does better."""
    edit = auto_fix(candidate.added, task, bool(candidate.failure)) if task.kind == "function" else None
    if not edit:
        return candidate
    fixed = _applied(edit, candidate, task, context)
    return fixed if fixed.rank > candidate.rank or not fixed.failure else candidate


def patched(candidate: Candidate, task: Task, context: Context) -> Candidate | None:
    """One small edit that passes every example. It may be a coincidence: see `examples_suffice`."""
    failure, failed = candidate.failure, candidate.failed_example
    if not failure or failed is None or failure.outcome not in (Outcome.WRONG, Outcome.RAISED):
        return None
    job = job_for(task, candidate.code)
    watching = replace(job, checks=(job.checks[failed],), observe="lines")
    (watched,) = context.run(watching, "observe", candidate)
    edits = small_edits(candidate.added, watched.called, _expected_type(task, failed))
    checks = (job.checks[failed], *job.checks[:failed], *job.checks[failed + 1 :])
    quick = replace(job, checks=checks, seconds=EDIT_SECONDS, stop_at_failure=True)
    found = context.search(
        candidate, [replace(quick, program=assemble(task.preamble, each.code)) for each in edits]
    )
    patch = None if found is None else _applied(edits[found], candidate, task, context)
    return patch if patch and not patch.failure else None


def examples_suffice(task: Task) -> bool:
    """Search finds coincidences, which three examples, not all expecting the same, mostly catch."""
    expected = {(call_and_value(example) or ("", example.text))[1] for example in task.examples}
    return len(task.examples) >= ENOUGH_EXAMPLES and len(expected) > 1


def _applied(edit: EditedProgram, candidate: Candidate, task: Task, context: Context) -> Candidate:
    history = "; ".join(filter(None, [candidate.auto_fixes, edit.description]))
    edited = verify(Extracted(edit.code), task, context, candidate.reply)
    edited = edited.with_findings(Source.OMISSION, candidate.found(Source.OMISSION))
    return replace(edited, rung=candidate.rung, auto_fixes=history)


def _expected_type(task: Task, index: int) -> type | None:
    try:
        return type(ast.literal_eval((call_and_value(task.examples[index]) or ("", ""))[1]))
    except (ValueError, TypeError, SyntaxError):
        return None
