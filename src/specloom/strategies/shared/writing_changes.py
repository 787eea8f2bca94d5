"""Asking for a change to a project. `writing.py` hands over to this for a task of that kind."""

import itertools
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from specloom.core.candidate import Candidate, Plan
from specloom.core.checks import Outcome
from specloom.core.draft import Draft
from specloom.core.exchange import Message, Reply, Request
from specloom.core.finding import Source
from specloom.runtime.context import Context
from specloom.strategies.changes.view import ChangeView, views_of
from specloom.strategies.shared.asking import PROGRAM_TOKENS, Conversation, prompt
from specloom.strategies.shared.verify import FAULTS, apply_change, check_change, unusable

LONGEST_DIFF_SHOWN = 3_000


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
    request = change_request(view, (change_prompt(view, draft, setback, plan),), context, fresh=fresh)
    return check_change(_apply(request, context.ask(request, purpose), view, draft, context), draft, context)


def rewrite_change(draft: Draft, context: Context, conversation: Conversation) -> Candidate:
    """Ask for the change at the end of a conversation, whose last message is told the forms of a reply."""
    view = views_of(draft, context)[0]
    forms = prompt("reply_forms", draft, only=view.only, may_look=False).content
    last = Message("user", f"{conversation[-1].content}\n\n{forms}")
    request = change_request(view, (*conversation[:-1], last), context)
    return check_change(_apply(request, context.ask(request, "repair"), view, draft, context), draft, context)


def draw_changes(draft: Draft, context: Context, count: int) -> Generator[Candidate, None, None]:
    """Sample the change `count` times, from each view in turn."""
    views = views_of(draft, context)
    asks = [
        (view, change_request(view, (change_prompt(view, draft),), context, fresh=True)) for view in views
    ]
    turns = list(itertools.islice(itertools.cycle(asks), count))
    with closing(context.ask_each([request for _, request in turns], "write")) as replies:
        for (view, request), reply in zip(turns, replies, strict=True):
            yield check_change(_apply(request, reply, view, draft, context), draft, context)


def change_prompt(view: ChangeView, draft: Draft, setback: str = "", plan: Plan | None = None) -> Message:
    """Write the prompt for one try. `setback` tells of an earlier one."""
    shown = replace(draft, task=replace(draft.task, surroundings=view.text))
    return prompt("change", shown, setback=setback, plan=plan, only=view.only, may_look=False)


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
        return "Your last reply could not be applied, so nothing of it was. " + candidate.flaw.got
    diff = candidate.code[:LONGEST_DIFF_SHOWN].rstrip()
    return f"This change was tried and undone, since {_why_unfinished(candidate)}:\n```diff\n{diff}\n```"


def tell_of_kept(candidate: Candidate) -> str:
    """Tell the model what is still wrong with the try that the files hold."""
    return f"The files above hold your change so far. It is not finished, since {_why_unfinished(candidate)}."


def _why_unfinished(candidate: Candidate) -> str:
    if candidate.failure:
        return f"it fails {candidate.failure.detail}"
    special_case = candidate.against(Source.HARD_CODING)
    if special_case:
        code = f"`{special_case.got}`" if special_case.got else "it"
        return f"{code} only answers the tests. It must work for every input"
    return "it is incomplete"


def _apply(request: Request, reply: Reply, view: ChangeView, draft: Draft, context: Context) -> Candidate:
    key = context.key_of_reply(reply.text)
    if reply.truncated:
        return unusable(Outcome.TRUNCATED, FAULTS[Outcome.TRUNCATED], key)
    # A block that was begun for the model is for the file in focus.
    heading = f"{view.focus[0].path}\n" if request.prefix else ""
    return apply_change(heading + request.prefix + reply.text, view, draft, key)
