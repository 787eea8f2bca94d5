"""A finished draft as the `Solution` that the user gets: its status, examples, notes and cost."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from specloom.core.draft import Draft
from specloom.core.finding import Source
from specloom.core.solution import ExampleResult, Solution, Status
from specloom.evidence.assessment import Assessment, assessed
from specloom.evidence.verdict import claim_row
from specloom.grading.notes import cut_off_notes
from specloom.method import Method
from specloom.runtime.context import Context


def solution_of(
    draft: Draft,
    verdict: tuple[Status, str],
    notes: Sequence[str],
    method: Method,
    context: Context,
    isolation: str,
    run: Path,
    started: float,
) -> Solution:
    """`started` is by the monotonic clock."""
    status, reason = verdict
    assessment = Assessment() if "probe" in method.skip else assessed(draft, context)
    failure = draft.best.failure if draft.best else None
    results = draft.best.found(Source.EXAMPLE) if draft.best else ()
    unrun = "not run" if draft.best and draft.best.added else "no attempt passed it"
    examples = [ExampleResult(example.label, example.origin, False, unrun) for example in draft.task.examples]
    for index, result in enumerate(results):
        examples[index] = replace(
            examples[index], passed=result.passed, detail=replace(result, test="").detail
        )
    noted = [
        f"{note.stage}: " + note.text
        for note in context.notes
        if note.topic != "step" or note.stage == "escalate"
    ]
    if status == "failed":
        noted += cut_off_notes(context.cost.truncated_calls, context.cost.calls, "replies")
        noted += ["The same command goes on from here, and may spend as much again."] * context.is_cut_short
    return Solution(
        status=status,
        reason=reason,
        code=draft.best.code if draft.best and draft.best.added else "",
        examples=(*examples, *map(claim_row, draft.best.claims if draft.best else ())),
        model=method.model.info.name,
        strategy=method.strategy,
        isolation=isolation,
        calls=context.cost.calls,
        cached_calls=context.cost.cached_calls,
        prompt_tokens=context.cost.prompt_tokens,
        completion_tokens=context.cost.completion_tokens,
        seconds=round(time.monotonic() - started, 2),
        run=run,
        files=(),
        notes=tuple(dict.fromkeys([*notes, *noted, *context.warnings])),
        counterexample=failure.counterexample if failure else None,
        strength=assessment.strength,
        unconfirmed=assessment.unconfirmed,
        reasoning_tokens=context.cost.reasoning_tokens,
        cost=context.cost.dollars,
    )
