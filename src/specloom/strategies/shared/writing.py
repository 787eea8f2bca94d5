"""Asking for code, once or until it passes."""

import re
import textwrap
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal

from specloom.core.candidate import Candidate, Plan
from specloom.core.draft import Draft
from specloom.core.exchange import ModelInfo, Reply, Request
from specloom.core.task import Task
from specloom.replies.extract import Extracted, extract, with_imports
from specloom.replies.steps import STEP_STOPS, as_comment, cut_step, step_prompt
from specloom.runtime.context import Context
from specloom.spec.stubs import signature_in
from specloom.strategies.shared.asking import PROGRAM_TOKENS, Conversation, prompt
from specloom.strategies.shared.verify import verify
from specloom.strategies.shared.writing_changes import (
    draw_changes,
    rewrite_change,
    tell_of_undone,
    write_change,
)

FUNCTION_TOKENS = 384
BASE_MODEL_STOPS = ("\nclass ", "\ndef ", "\n#", "\nif ", "\nprint", "\n```")
# Where the user's budget is in tokens or seconds, and replies cost neither.
MOST_SAMPLES = 200
DOCTEST = re.compile(r"(?m)^[ \t]*>>>.*(?:\n[ \t]*\S.*)*")


@dataclass(frozen=True)
class PrefillVariant:
    """Steers a sample: by prefilling the start of its body, or in words where a model takes no prefill."""

    start: str = ""
    words: str = ""
    # Or it puts the task another way. `restated`: in the message, with only the signature prefilled.
    # `raw`: as a file to continue, with no chat around it.
    framing: Literal["restated", "raw"] | None = None

    def suits(self, model: ModelInfo) -> bool:
        if self.framing == "raw":
            # A server may claim to continue text, and then refuse.
            return model.local and model.continues_text
        return self.framing is None or model.continues_reply


def write(draft: Draft, context: Context) -> Draft:
    """One call."""
    return draft.with_candidate(write_candidate(draft, context))


def resample(draft: Draft, context: Context) -> Draft:
    """Fresh samples until one passes the visible examples."""
    if draft.solved:
        return draft
    samples = draw(draft, context, [PrefillVariant()] * (most_samples(context) - len(draft.candidates)))
    is_change = draft.task.kind == "change"
    with context.within_allowance(is_change), context.while_affordable("resample"), closing(samples):
        for candidate in samples:
            if (draft := draft.with_candidate(candidate)).solved:
                break
    return draft


def most_samples(context: Context) -> int:
    options = context.options
    has_budget = options.max_tokens or options.max_seconds
    return options.max_calls or (MOST_SAMPLES if has_budget else context.policy.budgets.samples)


def draw(
    draft: Draft, context: Context, variants: Sequence[PrefillVariant]
) -> Generator[Candidate, None, None]:
    """A fresh sample for each variant, batched where the model allows."""
    if draft.task.kind == "change":
        yield from draw_changes(draft, context, len(variants))
        return
    made = {
        variant: _write_request(draft, context, None, True, variant) for variant in dict.fromkeys(variants)
    }
    requests = [made[variant] for variant in variants]
    with closing(context.ask_each(requests, "write")) as replies:
        for request, reply in zip(requests, replies, strict=True):
            yield _candidate(request, reply, draft.task, context)


def write_candidate(
    draft: Draft, context: Context, plan: Plan | None = None, fresh: bool = False
) -> Candidate:
    """Ask for the task's code once, and check it. `fresh` asks for a sample, where an earlier try failed."""
    if draft.task.kind == "change":
        setback = tell_of_undone(draft.candidates[-1]) if fresh and draft.candidates else ""
        return replace(write_change(draft, context, "write", setback, plan, fresh), plan=plan)
    request = _write_request(draft, context, plan, fresh, PrefillVariant())
    return replace(_candidate(request, context.ask(request, "write"), draft.task, context), plan=plan)


def write_beside(draft: Draft, context: Context, variants: Sequence[PrefillVariant]) -> Candidate:
    """A first try. Samples of these variants are started beside it, for `draw` to take up."""
    request = _write_request(draft, context, None, False, PrefillVariant())
    # Without a signature, a variant's request depends on the first try.
    known = [
        variant for variant in variants[: context.model.spare_batch] if draft.task.stub or not variant.start
    ]
    spares = [_write_request(draft, context, None, True, variant) for variant in known]
    return _candidate(request, context.ask_beside(request, spares, "write"), draft.task, context)


def rewrite(draft: Draft, context: Context, conversation: Conversation) -> Candidate:
    """Ask for the task's code at the end of a conversation about an earlier try, and check it."""
    task = draft.task
    if task.kind == "change":
        return rewrite_change(draft, context, conversation)
    request = code_request(task, context, conversation, _opening(task), fresh=False)
    return _candidate(request, context.ask(request, "repair"), task, context)


def _write_request(
    draft: Draft, context: Context, plan: Plan | None, fresh: bool, variant: PrefillVariant
) -> Request:
    task, starts = draft.task, context.model.continues_reply
    if context.options.completion:
        return _text_request(draft, context, fresh)
    if variant.framing and (head := _up_to_body(draft)):
        if variant.framing == "raw":
            return replace(_text_request(draft, context, fresh), until_defined=task.name)
        return _restated_request(draft, context, head)
    # A docstring of our making leads every sample the same way, so further ones start from a blank block.
    opening = "" if fresh and not _documented(task) else _opening(task)
    if variant.start and starts and (head := _up_to_body(draft)):
        # The start already makes it differ, and the likeliest way on from there is the best.
        opening, fresh = f"{head}\n{textwrap.indent(variant.start, _body_indent(head))}", False
    # A prompt that follows others about the task repeats how they began, which the server has cached.
    said_twice = plan or draft.refinement or task.stub.startswith("class")
    in_reply = bool(starts and opening and not said_twice)
    template = "step" if task.kind == "step" else "write"
    message = prompt(template, draft, plan=plan, in_reply=in_reply, variant="" if starts else variant.words)
    return code_request(task, context, (message,), opening, fresh)


def _restated_request(draft: Draft, context: Context, head: str) -> Request:
    task = draft.task
    signature = signature_in(task.stub or draft.signature)
    words, doctests = DOCTEST.subn("", task.requirement)
    examples = [replace(example, origin="argument") if doctests else example for example in task.examples]
    restated = replace(task, requirement=words.strip(), stub=signature, examples=tuple(examples))
    message = prompt("write", replace(draft, task=restated), plan=None, in_reply=True, variant="")
    # One space short, since a tokenizer joins the last one to the word that follows.
    opening = f"{task.preamble}\n\n{signature}\n{_body_indent(head).removesuffix(' ')}".lstrip("\n")
    return code_request(task, context, (message,), opening, fresh=True)


def code_request(
    task: Task, context: Context, conversation: Conversation, opening: str, fresh: bool
) -> Request:
    prefix = f"```python\n{opening}" if context.model.continues_reply else ""
    until = task.name if prefix and task.kind == "function" else ""
    stop = ("\n```\n",) if prefix and not until else ()
    return replace(
        _request(task, context, fresh), messages=conversation, prefix=prefix, stop=stop, until_defined=until
    )


def _candidate(request: Request, reply: Reply, task: Task, context: Context) -> Candidate:
    key = context.key_of_reply(reply.text)
    if not request.messages and task.kind == "step":
        return verify(Extracted(cut_step(reply.text)), task, context, key)
    extracted = extract(
        (request.prefix if request.messages else _opening(task)) + reply.text, task, reply.truncated
    )
    if request.until_defined and not extracted.fault:
        extracted = replace(extracted, code=with_imports(extracted.code, task.preamble, task.known))
    return verify(extracted, task, context, key)


def _up_to_body(draft: Draft) -> str:
    """The signature and docstring, if known. A task with no stub borrows the best program's signature."""
    opening = _opening(replace(draft.task, stub=draft.task.stub or draft.signature))
    return opening if opening.endswith(('"""', "'''")) else ""


def _body_indent(opening: str) -> str:
    return next(iter(re.findall(r"(?m)^([ \t]+)[rR]?(?:\"\"\"|''')", opening)[-1:]), "    ")


def _request(task: Task, context: Context, fresh: bool) -> Request:
    options = context.options
    is_long = task.kind == "program" or task.parts or task.stub.startswith("class")
    length = PROGRAM_TOKENS if is_long else FUNCTION_TOKENS
    return Request(
        temperature=options.resample_temperature if fresh else options.temperature,
        top_p=options.top_p,
        max_tokens=options.output_cap(context.model, task.max_tokens or length),
    )


def _opening(task: Task) -> str:
    """The part of the answer that is known already. Reading it costs a third of writing it."""
    if task.kind != "function":
        return ""
    preamble = f"{task.preamble}\n\n" if task.preamble else ""
    if task.parts or not task.name:
        return preamble + (f"def {task.parts[0].name}" if task.parts else "")
    if not task.stub:
        # Without the bracket, which a tokenizer would rather join to the first parameter.
        return f"{preamble}def {task.name}"
    if task.stub.startswith("class"):
        return preamble + task.stub.partition("\n")[0]
    return preamble + task.stub + ("" if _documented(task) else _summary(task))


def _documented(task: Task) -> bool:
    return '"""' in task.stub or "'''" in task.stub


def _summary(task: Task) -> str:
    """A one-line docstring, so that the model doesn't spend a paragraph on one."""
    text = re.sub(rf"\A\W*{re.escape(task.name)}\(.*?\)[^:\n]*[:\n]", "", task.requirement).strip()
    sentence = re.split(r"(?<=[.!?])\s+(?=[A-Z])|\n\s*\n|\n\s*>>>", text.lstrip("# "))[0]
    line = textwrap.shorten(sentence.replace("\\", "\\\\").replace('"', "'"), 200, placeholder=" ...")
    return f'\n    """{line[:1].upper()}{line[1:].rstrip(".")}."""' if line else ""


def _text_request(draft: Draft, context: Context, fresh: bool) -> Request:
    task = draft.task
    request = _request(task, context, fresh)
    if task.kind == "step":
        return replace(
            request, prefix=step_prompt(task.surroundings or task.preamble, task.requirement), stop=STEP_STOPS
        )
    described = "" if _documented(task) else as_comment(prompt("problem", draft, in_reply=True).content)
    single = task.kind == "function" and not task.parts
    return replace(
        request, prefix=described + _opening(task), stop=BASE_MODEL_STOPS if single else ("\n```",)
    )
