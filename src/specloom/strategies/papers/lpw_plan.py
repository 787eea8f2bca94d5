"""LPW's first phase: a plan that has been walked through the visible examples and checked."""

from dataclasses import replace

from specloom.core.draft import Draft, Plan
from specloom.replies.outlines import reaches, read_plan, read_verdict
from specloom.runtime.context import Context
from specloom.spec.examples.example import call_and_value
from specloom.strategies.shared.asking import PREPARATION_SHARE, Conversation, answered, ask_in_words, prompt
from specloom.strategies.shared.writing import write_candidate

SAMPLED_PLANS = 6
KEPT_PLANS = 3
# As many as a prompt shows.
WALKED_EXAMPLES = 8


def plan(draft: Draft, context: Context) -> Draft:
    """Plan and revise until one verifies. Where none does, the one that got furthest is still used."""
    tried: list[Plan] = []
    objection = ""
    with context.while_affordable("plan", PREPARATION_SHARE):
        for _ in range(context.options.rounds):
            if not (steps := propose_plan(draft, context, tried[-1].steps if tried else "", objection)):
                break
            tried.append(Plan(steps))
            tried[-1], objection = _examine(steps, draft, context)
            if not objection:
                return replace(draft, plans=(tried[-1],))
    return _best_unverified(tried, draft, context)


def sample_plans(draft: Draft, context: Context) -> Draft:
    """SLPW: independent plans, of which the first few that verify are kept."""
    tried: dict[str, Plan] = {}
    kept: list[Plan] = []
    with context.while_affordable("plan", PREPARATION_SHARE):
        for number in range(SAMPLED_PLANS):
            steps = propose_plan(draft, context, fresh=number > 0)
            if not steps or steps in tried:
                continue
            tried[steps] = Plan(steps)
            tried[steps], objection = _examine(steps, draft, context)
            kept += [] if objection else [tried[steps]]
            if len(kept) == KEPT_PLANS:
                break
    return replace(draft, plans=tuple(kept)) if kept else _best_unverified([*tried.values()], draft, context)


def write_from_plans(draft: Draft, context: Context) -> Draft:
    """A program for each plan, until one passes."""
    for each in draft.plans:
        with context.while_affordable("write"):
            draft = draft.with_candidate(write_candidate(draft, context, each))
        if draft.solved:
            break
    return draft if draft.candidates else draft.with_candidate(write_candidate(draft, context))


def _best_unverified(tried: list[Plan], draft: Draft, context: Context) -> Draft:
    if not tried:
        context.fall_back("plan", "no plan could be read, so the code was written without one")
        return draft
    context.fall_back("walkthrough", "no plan verified, so the code follows the one that got furthest")
    return replace(draft, plans=(max(tried, key=lambda each: len(each.walkthroughs)),))


def propose_plan(
    draft: Draft, context: Context, failed: str = "", objection: str = "", fresh: bool = False
) -> str:
    message = prompt("plan", draft, failed_plan=failed, objection=objection)
    return read_plan(ask_in_words(context, "plan", (message,), 200, "1.", fresh))


def _walk_through(opening: Conversation, case: str, expected: str, draft: Draft, context: Context) -> str:
    conversation: Conversation = (*opening, prompt("walkthrough", draft, case=case))
    # Begun any other way, a small model repeats its plan and copies the expected result.
    walkthrough = ask_in_words(context, "walkthrough", conversation, 200, "After step 1, the values are:")
    # A small model often trails off, and would then pass without ever naming a result.
    if reaches(f"returns {expected}", expected) and reaches(walkthrough, expected) is None:
        conversation += (answered(walkthrough), prompt("conclude", draft, case=case))
        walkthrough += (
            "\n" + ask_in_words(context, "conclude", conversation, 40, "It returns").partition("\n")[0]
        )
    return walkthrough


def _examine(steps: str, draft: Draft, context: Context) -> tuple[Plan, str]:
    """The plan with its walk-throughs, and the objection to it, if any."""
    if "walkthrough" in context.options.skip or not draft.task.examples:
        return Plan(steps), ""
    opening = (prompt("plan", draft, failed_plan="", objection=""), answered(steps))
    walkthroughs: list[str] = []
    for example in draft.task.examples[:WALKED_EXAMPLES]:
        case, expected = call_and_value(example) or (example.text, "")
        walkthrough = _walk_through(opening, case, expected, draft, context)
        if reaches(walkthrough, expected) is False:
            objection = f"For {case} it should give {expected}, but it went:\n{walkthrough}"
            return Plan(steps, tuple(walkthroughs)), objection
        walkthroughs.append(walkthrough)
    if "check" not in context.options.skip:
        message = prompt("check", draft, plan=steps, walkthroughs=walkthroughs)
        review = ask_in_words(context, "check", (message,), 60, "Verdict:")
        if (verdict := read_verdict(review)) is False:
            return Plan(steps), f"A review of its walk-through found: {review}"
        if verdict is None:
            context.fall_back("check", "the verdict could not be read, so the walk-throughs stand unchecked")
    return Plan(steps, tuple(walkthroughs)), ""
