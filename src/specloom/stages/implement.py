"""Asking for code, once or until it passes."""

import math
import re
import textwrap
from dataclasses import replace

from specloom.context import Context
from specloom.core.draft import Candidate, Draft, Plan
from specloom.core.exchange import Request
from specloom.core.task import Task
from specloom.source.extract import Extracted, extract, with_imports
from specloom.source.steps import STEP_STOPS, as_comment, cut_step, step_prompt
from specloom.stages.asking import Conversation, prompt
from specloom.stages.verify import verify

FUNCTION_TOKENS = 384
PROGRAM_TOKENS = 768
BASE_MODEL_STOPS = ("\nclass ", "\ndef ", "\n#", "\nif ", "\nprint", "\n```")
# With no budget given, sampling ends after this many tokens, or this many samples.
LOCAL_ALLOWANCE = 3_000
HOSTED_ALLOWANCE = 30_000
DEFAULT_SAMPLES = 20


def write(draft: Draft, context: Context) -> Draft:
    """One call."""
    return draft.with_candidate(write_candidate(draft, context))


def resample(draft: Draft, context: Context) -> Draft:
    """Fresh samples until one passes the visible examples."""
    options = context.options
    budgeted = options.max_calls or options.max_tokens or options.max_seconds
    allowance = LOCAL_ALLOWANCE if context.model.local else HOSTED_ALLOWANCE
    last_token = math.inf if budgeted else context.cost.tokens + allowance
    last_sample = options.max_calls or (10 if budgeted else 1) * DEFAULT_SAMPLES
    with context.while_affordable("resample"):
        while not draft.solved and context.cost.tokens < last_token and len(draft.candidates) < last_sample:
            draft = draft.with_candidate(write_candidate(draft, context, fresh=True))
    return draft


def write_candidate(
    draft: Draft, context: Context, plan: Plan | None = None, fresh: bool = False
) -> Candidate:
    task = draft.task
    if context.options.completion:
        return verify(_continue_text(draft, context, fresh), task, context)
    # A docstring of our making leads every sample the same way, so further ones start from a blank block.
    opening = "" if fresh and not _documented(task) else _opening(task)
    # A prompt that follows others about the task repeats how they began, which the server has cached.
    said_twice = plan or draft.refinement or task.stub.startswith("class")
    in_reply = bool(context.model.continues_reply and opening and not said_twice)
    message = prompt("step" if task.kind == "step" else "write", draft, plan=plan, in_reply=in_reply)
    return replace(_ask_for_code(task, context, (message,), "write", opening, fresh), plan=plan)


def rewrite(task: Task, context: Context, conversation: Conversation) -> Candidate:
    return _ask_for_code(task, context, conversation, "repair", _opening(task), fresh=False)


def _ask_for_code(
    task: Task, context: Context, conversation: Conversation, purpose: str, opening: str, fresh: bool
) -> Candidate:
    prefix = f"```python\n{opening}" if context.model.continues_reply else ""
    until = task.name if prefix and task.kind == "function" else ""
    stop = ("\n```\n",) if prefix and not until else ()
    request = replace(_request(task, context, fresh), messages=conversation, prefix=prefix, stop=stop)
    reply = context.ask(replace(request, until_defined=until), purpose)
    extracted = extract(prefix + reply.text, task, reply.truncated)
    if until and not extracted.fault:
        extracted = Extracted(with_imports(extracted.code, task.preamble))
    return verify(extracted, task, context)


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


def _continue_text(draft: Draft, context: Context, fresh: bool) -> Extracted:
    task = draft.task
    request = _request(task, context, fresh)
    if task.kind == "step":
        prefix = step_prompt(task.preamble, task.requirement)
        reply = context.ask(replace(request, prefix=prefix, stop=STEP_STOPS), "write")
        return Extracted(cut_step(reply.text))
    described = "" if _documented(task) else as_comment(prompt("problem", draft, in_reply=True).content)
    single = task.kind == "function" and not task.parts
    request = replace(
        request, prefix=described + _opening(task), stop=BASE_MODEL_STOPS if single else ("\n```",)
    )
    reply = context.ask(request, "write")
    return extract(_opening(task) + reply.text, task, reply.truncated)
