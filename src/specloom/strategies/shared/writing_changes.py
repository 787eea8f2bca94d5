"""Asking for a change to a project. `writing.py` hands over to this for a task of that kind."""

import itertools
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from specloom.core.candidate import Candidate, Plan
from specloom.core.draft import Draft
from specloom.core.exchange import Message, Request
from specloom.core.finding import Source
from specloom.core.task import Task
from specloom.runtime.context import Context
from specloom.strategies.changes.looks import show
from specloom.strategies.changes.view import ChangeView, failing_tests, views_of
from specloom.strategies.shared.asking import PROGRAM_TOKENS, Conversation, prompt
from specloom.strategies.shared.dialogue import NOT_APPLIED, Dialogue

LONGEST_DIFF_SHOWN = LONGEST_TEST_SHOWN = 3_000
MOST_TESTS_SHOWN = 3


def write_change(
    draft: Draft,
    context: Context,
    purpose: str,
    setback: str = "",
    plan: Plan | None = None,
    fresh: bool = False,
) -> Candidate:
    """Ask for the change once, and check it. The model may first ask to see more of the project."""
    view = views_of(draft, context)[0]
    request = change_request(
        view, (change_prompt(view, draft, context, setback, plan),), context, fresh=fresh
    )
    return Dialogue(draft, view, context, purpose).finish(request, context.ask(request, purpose))


def continue_change(earlier: Candidate, setback: str, draft: Draft, context: Context) -> Candidate:
    """Tell the model what is wrong, at the end of the conversation that led to an earlier try."""
    view = views_of(draft, context)[0]
    parts = [setback]
    told = "\n".join(message.content for message in earlier.conversation)
    for node in failing_tests(draft.base, draft.task)[:MOST_TESTS_SHOWN]:
        if "::" in node and f"def {node.rpartition('::')[2]}(" not in told:
            parts.append(show(node, view.codebase, LONGEST_TEST_SHOWN))
    if view.briefing.failure not in told:
        parts.append(view.briefing.failure)
    request = change_request(view, (*earlier.conversation, Message("user", "\n\n".join(parts))), context)
    return Dialogue(draft, view, context, "repair").finish(request, context.ask(request, "repair"))


def rewrite_change(draft: Draft, context: Context, conversation: Conversation) -> Candidate:
    """Ask for the change at the end of a conversation, whose last message is told the forms of a reply."""
    view = views_of(draft, context)[0]
    forms = prompt("reply_forms", draft, **_forms_for(view, context)).content
    last = Message("user", f"{conversation[-1].content}\n\n{forms}")
    request = change_request(view, (*conversation[:-1], last), context)
    return Dialogue(draft, view, context, "repair").finish(request, context.ask(request, "repair"))


def draw_changes(draft: Draft, context: Context, count: int) -> Generator[Candidate, None, None]:
    """Sample the change `count` times, from each view in turn."""
    views = views_of(draft, context)
    asks = [
        (view, change_request(view, (change_prompt(view, draft, context),), context, fresh=True))
        for view in views
    ]
    turns = list(itertools.islice(itertools.cycle(asks), count))
    with closing(context.ask_each([request for _, request in turns], "write")) as replies:
        for (view, request), reply in zip(turns, replies, strict=True):
            yield Dialogue(draft, view, context, "write").finish(request, reply)


def change_prompt(
    view: ChangeView, draft: Draft, context: Context, setback: str = "", plan: Plan | None = None
) -> Message:
    """Write the prompt for one try. `setback` tells of an earlier one."""
    shown = replace(draft, task=replace(draft.task, surroundings=view.text))
    answers = [(question, answer) for question, answer in context.answers if question not in draft.refinement]
    return prompt("change", shown, setback=setback, plan=plan, answers=answers, **_forms_for(view, context))


def _forms_for(view: ChangeView, context: Context) -> dict[str, object]:
    """Say which forms of a reply to tell of. A small model would look and ask for ever."""
    return {"only": view.only, "is_large": context.policy.model_class == "large"}


def change_request(
    view: ChangeView, conversation: Conversation, context: Context, opening: str = "", fresh: bool = False
) -> Request:
    """A view that asks for one block has it begun for the model, with `opening`, where the model allows."""
    options, model = context.options, context.model
    prefix = f"```python\n{opening}" if view.only and model.continues_reply else ""
    return Request(
        conversation,
        prefix=prefix,
        temperature=options.resample_temperature if fresh else options.temperature,
        top_p=options.top_p,
        max_tokens=options.output_cap(model, PROGRAM_TOKENS),
        stop=("\n```\n",) if prefix else (),
    )


def tell_of_undone(candidate: Candidate) -> str:
    """Tell the model why its last try is not in the files that it is shown."""
    if candidate.flaw and not candidate.patch:
        return NOT_APPLIED + candidate.flaw.got
    diff = candidate.code[:LONGEST_DIFF_SHOWN].rstrip()
    return f"This change was tried and undone, since {_why_unfinished(candidate)}:\n```diff\n{diff}\n```"


def tell_of_kept(candidate: Candidate, task: Task) -> str:
    """Tell the model what is still wrong with the try that the files hold."""
    gap = find_gap(candidate, task) if candidate.is_passing else ""
    if gap:
        return (
            f"The files now hold your change so far. {gap} If that can't be done, say why and give no code."
        )
    return f"The files now hold your change so far. It is not finished, since {_why_unfinished(candidate)}."


def find_gap(candidate: Candidate, task: Task) -> str:
    """Say what the model could still add to a requested change that passes. Gives "" if there is nothing."""
    for applied in candidate.found(Source.APPLIED):
        if not applied.passed:
            return f"But {applied.got}. Update that."
    if not task.wants_tests:
        return ""
    kept = {finding.test for finding in candidate.found(Source.OWN_TEST)}
    broken = [one for one in candidate.found(Source.OMISSION) if one.conclusive and one.test not in kept]
    if broken:
        return " ".join([*(finding.got for finding in broken), "Give each of those again, mended."])
    if not kept:
        return "But no test checks the request. Add one that fails on the old code."
    # No reply can mend a final run that couldn't be made, and without that no reach is known.
    reach = candidate.found(Source.REACH) if candidate.passed(Source.FINAL_RUN) else ()
    for finding in (*candidate.found(Source.OWN_PROOF), *reach):
        if not finding.passed:
            return f"But {finding.got.partition('. ')[0]}. Mend that."
    return ""


def _why_unfinished(candidate: Candidate) -> str:
    if candidate.failure:
        return f"it fails {candidate.failure.detail}"
    special_case = candidate.against(Source.HARD_CODING)
    if special_case:
        code = f"`{special_case.got}`" if special_case.got else "it"
        return f"{code} only answers the tests. It must work for every input"
    return "it is incomplete"
