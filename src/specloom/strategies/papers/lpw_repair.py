"""LPW's second phase: repair that sets a real execution trace beside the plan's walk-through."""

import math
from dataclasses import dataclass, replace

from specloom.core.candidate import Candidate
from specloom.core.draft import Draft
from specloom.python.syntax import without_docstrings
from specloom.runtime.context import Context
from specloom.spec.jobs import job_for
from specloom.strategies.changes.view import trace_file
from specloom.strategies.papers.lpw_length import length_for, needs_brevity
from specloom.strategies.shared.asking import Conversation, answered, ask_in_words, prompt
from specloom.strategies.shared.writing import rewrite


@dataclass(frozen=True)
class Repair:
    """Each round repairs the latest program, and runs the repair."""

    # Whether the model first explains its program.
    explains: bool = True

    def __call__(self, draft: Draft, context: Context) -> Draft:
        with context.while_affordable("repair"):
            for _ in range(context.options.rounds):
                if draft.solved or not draft.candidates:
                    break
                latest = next(
                    (tried for tried in reversed(draft.candidates) if not tried.flaw), draft.candidates[-1]
                )
                draft = draft.with_candidate(_repair(latest, draft, context, self.explains))
        return draft


@dataclass(frozen=True)
class RepairMostPromising:
    """SLPW: UCB1 picks the line of programs to repair, rewarded by the share of examples passed."""

    explains: bool = True

    def __call__(self, draft: Draft, context: Context) -> Draft:
        lines = [[candidate] for candidate in draft.candidates]

        def upper_bound(line: list[Candidate]) -> float:
            reward = (
                sum(tried.examples_passed for tried in line) / max(1, len(draft.task.examples)) / len(line)
            )
            return reward + math.sqrt(2 * math.log(len(draft.candidates)) / len(line))

        with context.while_affordable("repair"):
            for _ in range(context.options.rounds):
                if draft.solved or not lines:
                    break
                line = max(lines, key=upper_bound)
                line.append(_repair(line[-1], draft, context, self.explains))
                draft = draft.with_candidate(line[-1])
        return draft


def repair_at_once(candidate: Candidate, draft: Draft, context: Context) -> Candidate:
    """Repair a candidate in one call that shows its code, its failure and its trace."""
    evidence = _evidence(candidate, draft, context)
    message = prompt("diagnose", draft, code=_code_of(candidate), at_once=True, **evidence)
    return rewrite(draft, context, (message,))


def _repair(candidate: Candidate, draft: Draft, context: Context, explains: bool) -> Candidate:
    code = _code_of(candidate)
    is_brief = needs_brevity(context)
    length = length_for(is_brief, 120)
    conversation: Conversation = ()
    if explains:
        conversation = (prompt("explain", draft, code=code, is_brief=is_brief),)
        conversation += (answered(ask_in_words(context, "explain", conversation, length)),)
    evidence = _evidence(candidate, draft, context)
    unseen_code = "" if explains else code
    conversation += (
        prompt("diagnose", draft, code=unseen_code, at_once=False, is_brief=is_brief, **evidence),
    )
    diagnosis = ask_in_words(context, "diagnose", conversation, length)
    conversation += (answered(diagnosis), prompt("repair", draft))
    return replace(rewrite(draft, context, conversation), plan=candidate.plan)


def _code_of(candidate: Candidate) -> str:
    """Give the program as a prompt shows it. For a change, that is its diff."""
    return without_docstrings(candidate.added) or "# no code"


def _evidence(candidate: Candidate, draft: Draft, context: Context) -> dict[str, str]:
    failure, plan = candidate.failure, candidate.plan
    assert failure
    evidence = {"failure": failure.detail, "trace": "", "walkthrough": "", "plan": plan.steps if plan else ""}
    failed = candidate.failed_example
    if failed is None:
        return evidence

    job = job_for(draft.task, candidate.code)
    job = replace(job, checks=(job.checks[failed],), observe="trace")
    if draft.task.kind == "change":
        sources = [path for path in candidate.patch.to_bytes() if path.endswith(".py")]
        evidence["trace"] = trace_file(sources[0], job.checks[0], candidate, context) if sources else ""
    else:
        evidence["trace"] = context.run(job, "observe", candidate)[0].trace
    if plan and failed < len(plan.walkthroughs):
        evidence["walkthrough"] = plan.walkthroughs[failed]
    return evidence
