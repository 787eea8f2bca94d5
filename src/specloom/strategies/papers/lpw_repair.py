"""LPW's second phase: repair that sets a real execution trace beside the plan's walk-through."""

import math
from dataclasses import dataclass, replace

from specloom.core.candidate import Candidate
from specloom.core.draft import Draft
from specloom.python.syntax import without_docstrings
from specloom.runtime.context import Context
from specloom.spec.jobs import job_for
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
                    (each for each in reversed(draft.candidates) if not each.flaw), draft.candidates[-1]
                )
                draft = draft.with_candidate(_repaired(latest, draft, context, self.explains))
        return draft


@dataclass(frozen=True)
class RepairMostPromising:
    """SLPW: UCB1 picks the line of programs to repair, rewarded by the share of examples passed."""

    explains: bool = True

    def __call__(self, draft: Draft, context: Context) -> Draft:
        lines = [[candidate] for candidate in draft.candidates]

        def upper_bound(line: list[Candidate]) -> float:
            reward = sum(each.examples_passed for each in line) / max(1, len(draft.task.examples)) / len(line)
            return reward + math.sqrt(2 * math.log(len(draft.candidates)) / len(line))

        with context.while_affordable("repair"):
            for _ in range(context.options.rounds):
                if draft.solved or not lines:
                    break
                line = max(lines, key=upper_bound)
                line.append(_repaired(line[-1], draft, context, self.explains))
                draft = draft.with_candidate(line[-1])
        return draft


def repaired_at_once(candidate: Candidate, draft: Draft, context: Context) -> Candidate:
    """One call that shows the code, its failure and its trace."""
    code = without_docstrings(candidate.added) or "# no code"
    message = prompt("diagnose", draft, code=code, at_once=True, **_evidence(candidate, draft, context))
    return rewrite(draft.task, context, (message,))


def _repaired(candidate: Candidate, draft: Draft, context: Context, explains: bool) -> Candidate:
    code = without_docstrings(candidate.added) or "# no code"
    conversation: Conversation = ()
    if explains:
        conversation = (prompt("explain", draft, code=code),)
        conversation += (answered(ask_in_words(context, "explain", conversation, 120)),)
    evidence = _evidence(candidate, draft, context)
    conversation += (prompt("diagnose", draft, code="" if conversation else code, at_once=False, **evidence),)
    conversation += (answered(ask_in_words(context, "diagnose", conversation, 120)), prompt("repair", draft))
    return replace(rewrite(draft.task, context, conversation), plan=candidate.plan)


def _evidence(candidate: Candidate, draft: Draft, context: Context) -> dict[str, str]:
    failure, plan = candidate.failure, candidate.plan
    assert failure
    evidence = {"failure": failure.detail, "trace": "", "walkthrough": "", "plan": plan.steps if plan else ""}
    if (failed := candidate.failed_example) is not None:
        job = job_for(draft.task, candidate.code)
        tracing = replace(job, checks=(job.checks[failed],), observe="trace")
        (traced,) = context.run(tracing, "observe", candidate)
        evidence["trace"] = traced.trace
        if plan and failed < len(plan.walkthroughs):
            evidence["walkthrough"] = plan.walkthroughs[failed]
    return evidence
