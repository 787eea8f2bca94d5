"""A program that grows by steps: each runs as it is written, and is tried again or backed out of."""

import re
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace

from specloom.core.candidate import Candidate
from specloom.core.checks import CheckResult, Effects, Job, Outcome
from specloom.core.draft import Draft
from specloom.core.finding import Finding, Source
from specloom.core.patch import Patch
from specloom.core.task import Task
from specloom.replies.extract import extract, with_imports
from specloom.replies.steps import asks_for_output, names_asked_for
from specloom.runtime.context import Context
from specloom.strategies.shared.asking import PROGRAM_TOKENS, prompt
from specloom.strategies.shared.writing import (
    PrefillVariant,
    code_request,
    draw,
    write_candidate,
)

STEP_SECONDS = 5.0
RETRIES = 3
REWRITES = 6


@dataclass(frozen=True)
class Rewrite:
    """Whole programs for all the steps so far, where a step failed or shows a result to agree on."""

    # Whether a step that passed needs a second program to agree with it.
    votes: bool = True

    def __call__(self, draft: Draft, context: Context) -> Draft:
        wants_second = self.votes and asks_for_output(draft.task.requirement)
        # Asked for all the steps at once as a comment, a model seldom writes a program that runs.
        can_help = draft.task.kind == "step" and draft.candidates and context.model.chats
        if not can_help or (draft.solved and not wants_second):
            return draft
        with (
            context.within_allowance(),
            context.while_affordable("rewrite"),
            closing(_rewrites(draft, context)) as others,
        ):
            for candidate in others:
                draft = draft.with_candidate(candidate)
                if (best := draft.best) and draft.solved and (not wants_second or draft.support(best) > 1):
                    break
        return draft


def checked_step(draft: Draft, context: Context) -> Draft:
    task = draft.task
    before = effects_of(task.preamble, context)
    draft = draft.with_candidate(_checked(write_candidate(draft, context), "greedy", before, task, context))
    # No new line can help a program that has crashed already.
    if draft.solved or not before.passed:
        return draft
    with (
        context.while_affordable("resample"),
        closing(draw(draft, context, [PrefillVariant()] * RETRIES)) as samples,
    ):
        for candidate in samples:
            if (draft := draft.with_candidate(_checked(candidate, "samples", before, task, context))).solved:
                break
    return draft


def effects_of(program: str, context: Context, candidate: Candidate | None = None) -> CheckResult:
    return context.run(Job(program, (Effects(),), seconds=STEP_SECONDS), "observe", candidate)[0]


def _rewrites(draft: Draft, context: Context) -> Generator[Candidate, None, None]:
    whole = replace(draft.task, preamble="", max_tokens=PROGRAM_TOKENS // 2)
    requests = [
        code_request(whole, context, (prompt("steps", draft),), "", fresh=at > 0) for at in range(REWRITES)
    ]
    with closing(context.ask_each(requests, "rewrite")) as replies:
        for request, reply in zip(requests, replies, strict=True):
            found = extract(request.prefix + reply.text, whole, reply.truncated)
            if not found.fault:
                code = with_imports(found.code, "")
                candidate = Candidate(Patch.alone(code), code, code, reply=context.key_of_reply(reply.text))
                yield _checked(candidate, "rewrite", CheckResult(Outcome.PASSED), draft.task, context)


def _checked(candidate: Candidate, rung: str, before: CheckResult, task: Task, context: Context) -> Candidate:
    candidate = replace(candidate, rung=rung)
    if candidate.flaw:
        return candidate
    after = effects_of(candidate.code, context, candidate)
    code = re.sub(r"(?m)^\s*#.*", "", candidate.code)
    missing = [name for name in names_asked_for(task.requirement) if not re.search(rf"\b{name}\b", code)]
    if not after.passed:
        finding = Finding.of(Source.REPLY, after)
    elif missing or not candidate.added.strip():
        finding = Finding(
            Source.REPLY, Outcome.WRONG, got=f"it doesn't define {', '.join(missing) or 'anything'}"
        )
    elif asks_for_output(task.requirement) and after.output == before.output:
        finding = Finding(Source.REPLY, Outcome.WRONG, got="it prints nothing")
    else:
        finding = Finding(Source.PROBE, Outcome.PASSED, got=after.got)
    return candidate.with_findings(finding.source, [finding])
