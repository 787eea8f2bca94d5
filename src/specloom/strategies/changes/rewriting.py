"""Having a model write a suspect function again from one of its lines on, without seeing the rest.

A small model that is shown a faulty line mostly copies it.
"""

import ast
import itertools
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from specloom.core.diagnosis import Diagnosis, LineEdit
from specloom.core.exchange import Message, Reply, Request
from specloom.python.definitions import below_docstring
from specloom.python.indents import leading, shifted_out
from specloom.python.line_changes import LineChange, changed_lines, changes_between
from specloom.python.members import Member
from specloom.python.syntax import Function, parse
from specloom.strategies.changes.attempts import Attempts, Candidates
from specloom.strategies.changes.line_edits import SmallEdit
from specloom.strategies.changes.searching import tried
from specloom.strategies.changes.suspects import lines_of_suspect
from specloom.strategies.shared.writing import FUNCTION_TOKENS, most_samples

MOST_LINES, LINE_TOKENS, SECONDS_FOR_TRIALS = 12, 48, 10.0
# Replies whose edits are tried together, since each search starts pytest.
REPLIES_A_SEARCH = 8


def rewrite(attempts: Attempts, diagnosis: Diagnosis, only_lines: bool) -> Candidates:
    """`only_lines`: one line at a time. Otherwise to the function's end, and in turn from its first line."""
    suspect, context = attempts.focus[0], attempts.context
    member = suspect.member
    if not (member and isinstance(member.node, Function) and (body := below_docstring(member.node))):
        return
    starts = {each.lineno for statement in body for each in ast.walk(statement) if isinstance(each, ast.stmt)}
    lines = [each for each in lines_of_suspect(diagnosis, suspect) if each in starts - {member.node.lineno}][
        :MOST_LINES
    ]
    lines = (
        lines
        if only_lines
        else [line for each in lines or [0] for line in (body[0].lineno, each) if line > member.node.lineno]
    )
    code = shifted_out(attempts.codebase.text(member.path), member.node).split("\n")
    prompt = _without_body(attempts, member, body[0].lineno)
    requests = [_request(attempts, prompt, member, code, line, only_lines) for line in lines]
    # Asked a second time, a greedy request is sampled.
    requests = [
        *itertools.islice(itertools.cycle(requests), 2 * len(lines) if only_lines else most_samples(context))
    ]
    seen: set[LineEdit] = set()
    with closing(context.ask_each(requests, "rewrite")) as replies:
        # The budget may end the replies early.
        answered = zip(requests, replies, strict=False)
        while batch := _next_batch(answered, attempts):
            texts = [attempts.redaction.restored(text) for text in batch]
            edits = {
                each.edit: each for text in texts for each in _edits(attempts, member, code, text, only_lines)
            }
            fresh = [each for edit, each in edits.items() if edit not in seen]
            seen |= edits.keys()
            yield from tried(attempts, diagnosis, fresh, SECONDS_FOR_TRIALS, context.key_of_reply(batch[-1]))


def _next_batch(answered: Iterator[tuple[Request, Reply]], attempts: Attempts) -> list[str]:
    """Replies that were paid for are tried even if the budget ends among them."""
    texts = []
    with attempts.context.while_affordable("rewrite"):
        for request, reply in itertools.islice(answered, REPLIES_A_SEARCH):
            texts.append(request.prefix.removeprefix("```python\n") + reply.text)
    return texts


def _without_body(attempts: Attempts, member: Member, start: int) -> Message:
    briefing, lines = attempts.briefing, attempts.codebase.module(member.path).lines
    body = "\n".join(lines[start - 1 : member.lines[-1]])
    files = {path: text.replace(body, f"{leading(body)}...") for path, text in briefing.files.items()}
    # The traceback quotes the lines too.
    own = tuple(f"    {line.strip()}" for line in body.split("\n") if line.strip())
    failure = "\n".join(line for line in briefing.failure.split("\n") if not line.startswith(own))
    asking = replace(attempts, only=f"Write `{member.name}` so that the test passes.")
    return asking.prompt(briefing=replace(briefing, files=files, failure=failure))


def _request(
    attempts: Attempts, prompt: Message, member: Member, code: Sequence[str], line: int, only_line: bool
) -> Request:
    at = line - member.lines[0]
    # One space short, since a tokenizer joins the last one to the word that follows.
    opening = "\n".join([*code[:at], leading(code[at]).removesuffix(" ")])
    request = attempts.request(prompt, opening)
    cap = attempts.context.options.output_cap(
        attempts.context.model, LINE_TOKENS if only_line else FUNCTION_TOKENS
    )
    stop = ("\n",) if only_line else request.stop
    return replace(request, max_tokens=cap, stop=stop, until_defined="" if only_line else member.own_name)


def _edits(
    attempts: Attempts, member: Member, code: Sequence[str], text: str, only_line: bool
) -> Iterator[SmallEdit]:
    """Each difference alone and then all of them. A lone line may also go in above the old one."""
    new = text.partition("\n```")[0].rstrip().split("\n")
    if only_line:
        at = len(new) - 1
        options = [[LineChange(at, at + 1, new[at:])], [LineChange(at, at, new[at:])]]
    else:
        header = member.node.lineno - member.lines[0] + 1
        ends = (
            at for at, line in enumerate(new) if at > header and line[:1] not in ("", " ", "\t", ")", "#")
        )
        changes = changes_between(code, "\n".join(new[: next(ends, len(new))]).rstrip().split("\n"))
        options = [*([each] for each in changes), changes]
    old = attempts.codebase.module(member.path).lines[member.lines[0] - 1 : member.lines[-1]]
    margin = leading(old[0])
    for changes in filter(None, options):
        lines = changed_lines(code, changes)
        if lines != code and parse("\n".join(lines)):
            moved = [
                replace(each, lines=[textwrap.indent(line, margin) for line in each.lines])
                for each in changes
            ]
            yield SmallEdit(
                LineEdit(member.path, member.lines[0], len(old), tuple(changed_lines(old, moved))), ""
            )
