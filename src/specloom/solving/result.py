"""A finished draft as the `Solution` that the user gets: its status, examples, notes and cost."""

from dataclasses import replace
from pathlib import Path

from specloom.core.draft import Draft
from specloom.core.finding import Source
from specloom.core.solution import ExampleResult, Solution
from specloom.method import Method
from specloom.project.opening import Workspace
from specloom.runtime.context import Context
from specloom.strategies.evidence.verdict import caveats, doubted_examples, loose_ends, verdict


def solution_of(
    draft: Draft, method: Method, context: Context, workspace: Workspace, run: Path, seconds: float
) -> Solution:
    status, reason = verdict(draft)
    results = draft.best.found(Source.EXAMPLE) if draft.best else ()
    examples = [
        ExampleResult(example.label, example.origin, False, "not run") for example in draft.task.examples
    ]
    for index, result in enumerate(results):
        examples[index] = replace(
            examples[index], passed=result.passed, detail=replace(result, test="").detail
        )
    notes = [
        f"{note.stage}: " + note.text
        for note in context.notes
        if note.topic != "step" or note.stage == "escalate"
    ]
    return Solution(
        status=status,
        reason=reason,
        code=draft.best.code if draft.best and draft.best.added else "",
        examples=tuple(examples),
        model=method.model.info.name,
        strategy=method.strategy,
        isolation=workspace.isolation,
        calls=context.cost.calls,
        cached_calls=context.cost.cached_calls,
        prompt_tokens=context.cost.prompt_tokens,
        completion_tokens=context.cost.completion_tokens,
        seconds=round(seconds, 2),
        run=run,
        files=(),
        notes=tuple(
            dict.fromkeys(
                [
                    *doubted_examples(draft),
                    *caveats(draft),
                    *loose_ends(draft),
                    *workspace.notes,
                    *notes,
                    *context.warnings,
                ]
            )
        ),
    )
