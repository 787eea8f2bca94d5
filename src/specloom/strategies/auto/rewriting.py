"""Having a model write a suspect function again from one of its lines on, without seeing the rest.

A small model that is shown a faulty line mostly copies it.
"""

import ast
import itertools
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from specloom.core.cached import cached_property
from specloom.core.diagnosis import Diagnosis, LineEdit
from specloom.core.draft import Draft
from specloom.core.exchange import Message, Reply, Request
from specloom.python.definitions import below_docstring
from specloom.python.indents import leading, shifted_out
from specloom.python.line_changes import LineChange, changed_lines, changes_between
from specloom.python.members import Member
from specloom.python.syntax import Function, parse
from specloom.runtime.context import Context
from specloom.strategies.auto.patch_search import try_edits
from specloom.strategies.auto.rungs import Candidates
from specloom.strategies.auto.small_edits import SmallEdit
from specloom.strategies.changes.suspects import lines_of_suspect
from specloom.strategies.changes.view import ChangeView, diagnose, views_of
from specloom.strategies.shared.verify import check_candidate
from specloom.strategies.shared.writing import FUNCTION_TOKENS, most_samples
from specloom.strategies.shared.writing_changes import change_prompt, change_request

MOST_LINES, LINE_TOKENS, SECONDS_FOR_TRIALS = 12, 48, 10.0
# Replies whose edits are tried together, since each trial starts pytest.
REPLIES_A_TRIAL = 8


def rewrite_suspects(draft: Draft, context: Context) -> Candidates:
    """Rewrite each suspect a line at a time, and then the likeliest from each line to its end."""
    diagnoses = diagnose(draft, context)
    if not (diagnoses and context.model.continues_reply):
        return
    rewriters = []
    for view in views_of(draft, context):
        member = view.focus[0].member if view.only else None
        if member and isinstance(member.node, Function) and below_docstring(member.node):
            rewriters.append(
                _Rewriter(view, member, below_docstring(member.node), diagnoses[0], draft, context)
            )
    for rewriter in rewriters:
        yield from rewriter.candidates(is_one_line=True)
    if rewriters:
        yield from rewriters[0].candidates(is_one_line=False)


@dataclass(frozen=True)
class _Rewriter:
    """Asks for new lines of one suspect function, and tries them on the failing test."""

    view: ChangeView
    member: Member
    # Its statements, without the docstring.
    body: Sequence[ast.stmt]
    diagnosis: Diagnosis
    draft: Draft
    context: Context

    @cached_property
    def _code(self) -> list[str]:
        """The function's lines, at the left margin."""
        return shifted_out(self.view.codebase.text(self.member.path), self.member.node).split("\n")

    def candidates(self, is_one_line: bool) -> Candidates:
        context, prompt = self.context, self._prompt_without_body()
        distinct = [self._request(prompt, line, is_one_line) for line in self._starting_lines(is_one_line)]
        # Asked a second time, a greedy request is sampled.
        count = 2 * len(distinct) if is_one_line else most_samples(context)
        requests = list(itertools.islice(itertools.cycle(distinct), count))
        seen: set[LineEdit] = set()
        with closing(context.ask_each(requests, "rewrite")) as replies:
            # The budget may end the replies early.
            answered = zip(requests, replies, strict=False)
            while texts := self._next_batch(answered):
                edits = []
                for text in texts:
                    for edit in self._edits_in(text, is_one_line):
                        if edit not in seen:
                            seen.add(edit)
                            edits.append(SmallEdit(edit, ""))
                reply = context.key_of_reply(texts[-1])
                for _, candidate in try_edits(edits, self.diagnosis, SECONDS_FOR_TRIALS, self.draft, context):
                    yield check_candidate(replace(candidate, reply=reply), self.draft.task, context)

    def _starting_lines(self, is_one_line: bool) -> list[int]:
        """List the suspect lines that begin a statement. A longer rewrite takes turns with the whole body."""
        nodes = [node for statement in self.body for node in ast.walk(statement)]
        header = self.member.node.lineno
        starts = {node.lineno for node in nodes if isinstance(node, ast.stmt) and node.lineno > header}
        suspect_lines = lines_of_suspect(self.diagnosis, self.view.focus[0])
        lines = [line for line in suspect_lines if line in starts][:MOST_LINES]
        if is_one_line:
            return lines
        first = self.body[0].lineno
        in_turn = [start for line in lines for start in (first, line)] or [first]
        return [line for line in in_turn if line > header]

    def _next_batch(self, answered: Iterator[tuple[Request, Reply]]) -> list[str]:
        """Replies that were paid for are tried even if the budget ends among them."""
        texts = []
        with self.context.while_affordable("rewrite"):
            for request, reply in itertools.islice(answered, REPLIES_A_TRIAL):
                texts.append(request.prefix.removeprefix("```python\n") + reply.text)
        return texts

    def _prompt_without_body(self) -> Message:
        briefing, lines = self.view.briefing, self.view.codebase.module(self.member.path).lines
        body = "\n".join(lines[self.body[0].lineno - 1 : self.member.lines[-1]])
        files = {path: text.replace(body, f"{leading(body)}...") for path, text in briefing.files.items()}
        # The traceback quotes the lines too.
        quoted = tuple(f"    {line.strip()}" for line in body.split("\n") if line.strip())
        failure = "\n".join(line for line in briefing.failure.split("\n") if not line.startswith(quoted))
        blind = replace(briefing, files=files, failure=failure)
        only = f"Write `{self.member.name}` so that the test passes."
        return change_prompt(replace(self.view, briefing=blind, only=only), self.draft, self.context)

    def _request(self, prompt: Message, line: int, is_one_line: bool) -> Request:
        index = line - self.member.lines[0]
        # One space short, since a tokenizer joins the last one to the word that follows.
        opening = "\n".join([*self._code[:index], leading(self._code[index]).removesuffix(" ")])
        request = change_request(self.view, (prompt,), self.context, opening)
        cap = self.context.options.output_cap(
            self.context.model, LINE_TOKENS if is_one_line else FUNCTION_TOKENS
        )
        if is_one_line:
            return replace(request, max_tokens=cap, stop=("\n",))
        return replace(request, max_tokens=cap, until_defined=self.member.own_name)

    def _edits_in(self, text: str, is_one_line: bool) -> Iterator[LineEdit]:
        """Give each difference alone, and then all of them. A lone line may also go in above the old one."""
        member, new_lines = self.member, text.partition("\n```")[0].rstrip().split("\n")
        if is_one_line:
            last = len(new_lines) - 1
            options = [
                [LineChange(last, last + 1, new_lines[last:])],
                [LineChange(last, last, new_lines[last:])],
            ]
        else:
            differences = changes_between(self._code, self._function_in(new_lines))
            options = [*([difference] for difference in differences), differences]

        old_lines = self.view.codebase.module(member.path).lines[member.lines[0] - 1 : member.lines[-1]]
        margin = leading(old_lines[0])
        for changes in options:
            lines = changed_lines(self._code, changes)
            if lines == self._code or not parse("\n".join(lines)):
                continue
            indented = [
                replace(change, lines=[textwrap.indent(line, margin) for line in change.lines])
                for change in changes
            ]
            yield LineEdit(
                member.path, member.lines[0], len(old_lines), tuple(changed_lines(old_lines, indented))
            )

    def _function_in(self, lines: Sequence[str]) -> list[str]:
        """Cut a reply's lines off where something else begins at the left margin."""
        header = self.member.node.lineno - self.member.lines[0] + 1
        kept = []
        for index, line in enumerate(lines):
            if index > header and line[:1] not in ("", " ", "\t", ")", "#"):
                break
            kept.append(line)
        return "\n".join(kept).rstrip().split("\n")
