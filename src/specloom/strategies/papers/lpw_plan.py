"""LPW's first phase: a plan that has been walked through the visible examples and checked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from specloom.core.candidate import Plan
from specloom.core.draft import Draft
from specloom.replies.outlines import reaches, read_plan, read_verdict
from specloom.runtime.context import Context
from specloom.spec.examples.parser import call_and_value
from specloom.strategies.papers.lpw_length import length_for, needs_brevity
from specloom.strategies.shared.asking import PREPARATION_SHARE, Conversation, answered, ask_in_words, prompt
from specloom.strategies.shared.writing import write_candidate

# Gives the plan with what was learnt of it, and an objection to it, if any.
Review = Callable[[Plan, Draft, Context], tuple[Plan, str]]
SAMPLED_PLANS = 6
KEPT_PLANS = 3
# As many as a prompt shows.
WALKED_EXAMPLES = 8


@dataclass(frozen=True)
class RevisePlan:
    """Plan and revise until one verifies. Where none does, the one that got furthest is still used."""

    reviews: Sequence[Review]

    def __call__(self, draft: Draft, context: Context) -> Draft:
        tried: list[Plan] = []
        objection = ""
        with context.while_affordable("plan", PREPARATION_SHARE):
            for _ in range(context.options.rounds):
                failed = tried[-1].steps if tried else ""
                steps = propose_plan(draft, context, failed, objection, is_brief=needs_brevity(context))
                if not steps:
                    break
                tried.append(Plan(steps))
                tried[-1], objection = _reviewed(steps, self.reviews, draft, context)
                if not objection:
                    return replace(draft, plans=(tried[-1],))
        return _best_unverified(tried, draft, context)


@dataclass(frozen=True)
class SamplePlans:
    """SLPW: independent plans, of which the first few that verify are kept."""

    reviews: Sequence[Review]

    def __call__(self, draft: Draft, context: Context) -> Draft:
        tried: dict[str, Plan] = {}
        kept: list[Plan] = []
        with context.while_affordable("plan", PREPARATION_SHARE):
            for number in range(SAMPLED_PLANS):
                steps = propose_plan(draft, context, fresh=number > 0, is_brief=needs_brevity(context))
                if not steps or steps in tried:
                    continue
                tried[steps] = Plan(steps)
                tried[steps], objection = _reviewed(steps, self.reviews, draft, context)
                kept += [] if objection else [tried[steps]]
                if len(kept) == KEPT_PLANS:
                    break
        return (
            replace(draft, plans=tuple(kept)) if kept else _best_unverified([*tried.values()], draft, context)
        )


def write_from_plans(draft: Draft, context: Context) -> Draft:
    """A program for each plan, until one passes."""
    for plan in draft.plans:
        with context.while_affordable("write"):
            draft = draft.with_candidate(write_candidate(draft, context, plan))
        if draft.solved:
            break
    return draft if draft.candidates else draft.with_candidate(write_candidate(draft, context))


def _best_unverified(tried: list[Plan], draft: Draft, context: Context) -> Draft:
    if not tried:
        context.fall_back("plan", "no plan could be read, so the code was written without one")
        return draft
    context.fall_back("walkthrough", "no plan verified, so the code follows the one that got furthest")
    return replace(draft, plans=(max(tried, key=lambda plan: len(plan.walkthroughs)),))


def propose_plan(
    draft: Draft,
    context: Context,
    failed: str = "",
    objection: str = "",
    fresh: bool = False,
    is_brief: bool = True,
) -> str:
    """Ask for numbered steps, or for better ones than the `failed` plan. Gives "" if none can be read."""
    message = prompt("plan", draft, failed_plan=failed, objection=objection, is_brief=is_brief)
    return read_plan(ask_in_words(context, "plan", (message,), length_for(is_brief, 200), "1.", fresh))


def _walkthrough_of(opening: Conversation, case: str, expected: str, draft: Draft, context: Context) -> str:
    is_brief = needs_brevity(context)
    conversation: Conversation = (*opening, prompt("walkthrough", draft, case=case, is_brief=is_brief))
    length = length_for(is_brief, 200)
    # Begun any other way, a small model repeats its plan and copies the expected result.
    walkthrough = ask_in_words(context, "walkthrough", conversation, length, "After step 1, the values are:")
    # A small model often trails off, and would then pass without ever naming a result.
    if reaches(f"returns {expected}", expected) and reaches(walkthrough, expected) is None:
        conversation += (answered(walkthrough), prompt("conclude", draft, case=case))
        walkthrough += (
            "\n" + ask_in_words(context, "conclude", conversation, 40, "It returns").partition("\n")[0]
        )
    return walkthrough


def _reviewed(steps: str, reviews: Sequence[Review], draft: Draft, context: Context) -> tuple[Plan, str]:
    plan, objection = Plan(steps), ""
    for review in reviews if draft.task.examples else ():
        plan, objection = review(plan, draft, context)
        if objection:
            break
    return plan, objection


def walk_through(plan: Plan, draft: Draft, context: Context) -> tuple[Plan, str]:
    """The model follows the plan by hand on each example, and must reach the expected result."""
    request = prompt("plan", draft, failed_plan="", objection="", is_brief=needs_brevity(context))
    opening = (request, answered(plan.steps))
    for example in draft.task.examples[:WALKED_EXAMPLES]:
        case, expected = call_and_value(example) or (example.text, "")
        walkthrough = _walkthrough_of(opening, case, expected, draft, context)
        if reaches(walkthrough, expected) is False:
            return plan, f"For {case} it should give {expected}, but it went:\n{walkthrough}"
        plan = replace(plan, walkthroughs=(*plan.walkthroughs, walkthrough))
    return plan, ""


def check_walkthroughs(plan: Plan, draft: Draft, context: Context) -> tuple[Plan, str]:
    """A second opinion on their intermediate values."""
    is_brief = needs_brevity(context)
    message = prompt("check", draft, plan=plan.steps, walkthroughs=plan.walkthroughs, is_brief=is_brief)
    review = ask_in_words(context, "check", (message,), length_for(is_brief, 60), "Verdict:")
    if (verdict := read_verdict(review)) is False:
        return Plan(plan.steps), f"A review of its walk-through found: {review}"
    if verdict is None:
        context.fall_back("check", "the verdict could not be read, so the walk-throughs stand unchecked")
    return plan, ""
