"""Asking for a change, and making a checked candidate of the reply."""

import re
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from specloom.core.candidate import Candidate
from specloom.core.checks import Diagnose, Job, Outcome, Pytest
from specloom.core.diagnosis import Diagnosis
from specloom.core.exchange import Message, Reply, Request
from specloom.core.finding import Finding, Source
from specloom.core.patch import Patch
from specloom.core.task import Example, Task
from specloom.prompts import render
from specloom.python.codebase import Codebase
from specloom.python.members import case_at
from specloom.python.redaction import Redaction
from specloom.python.syntax import mentioned
from specloom.replies.files.applying import applied
from specloom.replies.files.edits import UnusableReplyError
from specloom.runtime.context import Context
from specloom.strategies.changes.briefing import Briefing
from specloom.strategies.changes.special_cases import special_case_in
from specloom.strategies.shared.verify import FAULTS, checked
from specloom.strategies.shared.writing import PROGRAM_TOKENS

Candidates = Generator[Candidate, None, None]
LONGEST_DIFF_SHOWN = 3_000
NOTHING = Candidate(Patch(), "")


@dataclass(frozen=True)
class Assignment:
    """What a stage knows beyond its task."""

    codebase: Codebase
    # The only files that may change. With none, any source file may.
    named: Sequence[str] = ()
    # The start of each file that the user added, in words.
    attachments: str = ""
    # The change is to write every stub of the named file.
    fills_stubs: bool = False
    # What every try is built on.
    start: Patch = Patch()  # noqa: RUF009  (it is frozen)


@dataclass(frozen=True)
class Attempts:
    """Changes on top of `base`, from one briefing."""

    assignment: Assignment
    task: Task
    context: Context
    base: Candidate
    briefing: Briefing

    @property
    def codebase(self) -> Codebase:
        return self.assignment.codebase.with_patch(self.base.patch)

    @property
    def redaction(self) -> Redaction:
        return Redaction.of([*map(self.codebase.text, self.briefing.files), self.briefing.failure])

    def request(
        self, only: str = "", setback: str = "", opening: str = "", fresh: bool = False, instruction: str = ""
    ) -> Request:
        """`only` narrows the task to one block, which begins with `opening` where a reply can be prefilled.

        `instruction` asks for something other than code.
        """
        briefing, options, redaction = self.briefing, self.context.options, self.redaction
        text = render(
            "change",
            **vars(self.assignment),
            files=briefing.files,
            fixed=[path for path in briefing.files if self.codebase.refusal(path)],
            map=briefing.map,
            failure=briefing.failure,
            request=self.task.requirement,
            examples=[each.text for each in self.task.shown_examples if not isinstance(each.check, Pytest)],
            setback=setback,
            only=only,
            instruction=instruction,
        )
        prefix = f"```python\n{opening}" if only and self.context.model.continues_reply else ""
        return Request(
            (Message("user", redaction.hidden(text)),),
            prefix=redaction.hidden(prefix),
            temperature=options.resample_temperature if fresh else options.temperature,
            top_p=options.top_p,
            max_tokens=options.output_cap(self.context.model, PROGRAM_TOKENS),
            stop=("\n```\n",) if prefix else (),
        )

    def ask(self, request: Request, purpose: str, path: str = "") -> Candidate:
        return self.checked(self.unchecked(request, self.context.ask(request, purpose), path))

    def sample(self, requests: Sequence[Request], purpose: str, path: str = "") -> Candidates:
        with closing(self.context.ask_each(requests, purpose)) as replies:
            for request, reply in zip(requests, replies, strict=True):
                yield self.checked(self.unchecked(request, reply, path))

    def unchecked(self, request: Request, reply: Reply, path: str = "") -> Candidate:
        """`path` is the file of a reply that was prefilled."""
        key, text = (
            self.context.key_of_reply(reply.text),
            self.redaction.restored(request.prefix + reply.text),
        )
        if reply.truncated:
            return _flawed(Outcome.TRUNCATED, FAULTS[Outcome.TRUNCATED], key)
        try:
            changed = applied(
                f"{path}\n{text}" if request.prefix else text, self.codebase, self.briefing.asked
            )
        except UnusableReplyError as error:
            return _flawed(Outcome.SYNTAX, self.redaction.hidden(str(error)), key)
        return (
            candidate_of(changed, key)
            if changed.changed
            else _flawed(Outcome.EMPTY, "It undoes the change.", key)
        )

    def checked(self, candidate: Candidate) -> Candidate:
        if candidate.flaw:
            return candidate
        codebase = self.assignment.codebase.with_patch(candidate.patch)
        if line := special_case_in(codebase, self._tests_in_words(), self.task.requirement):
            candidate = candidate.with_findings(
                Source.HARD_CODING, [Finding(Source.HARD_CODING, Outcome.WRONG, got=line)]
            )
        return checked(candidate, self.task, self.context)

    def setback(self, candidate: Candidate, is_undone: bool) -> str:
        """What the model is told of its last try."""
        if candidate.flaw:
            return "Your last reply could not be applied, so nothing of it was. " + candidate.flaw.got
        cause = f"it fails {candidate.failure.detail}" if candidate.failure else ""
        if not cause and (special := candidate.against(Source.HARD_CODING)):
            cause = f"`{special.got}` only answers the tests. It must work for every input"
        if is_undone:
            diff = candidate.code[:LONGEST_DIFF_SHOWN].rstrip()
            return f"This change was tried and undone, since {cause}:\n```diff\n{diff}\n```"
        return f"The files above hold your change so far. It is not finished, since {cause}."

    def names_used_by(self, example: Example) -> set[str]:
        if not isinstance(example.check, Pytest):
            return set(re.findall(r"\w+", example.text))
        return mentioned(
            *(each.node for node in example.check.nodes if (each := case_at(self.codebase, node)))
        )

    def _tests_in_words(self) -> str:
        checks = [each.check for each in self.task.examples]
        files = {
            node.partition("::")[0] for each in checks if isinstance(each, Pytest) for node in each.nodes
        }
        texts = [self.codebase.text(path) for path in sorted(files) if self.codebase.is_test(path)]
        return "\n".join([*texts, *(each.text for each in self.task.examples), self.briefing.failure])


def candidate_of(codebase: Codebase, reply: str = "") -> Candidate:
    diff = codebase.diff.encode(errors="replace").decode()
    return Candidate(codebase.patch, diff, diff, reply=reply)


def diagnosis_of(candidate: Candidate, nodes: Sequence[str], context: Context) -> Diagnosis:
    (result,) = context.run(Job(candidate.code, (Diagnose(tuple(nodes)),)), "diagnose", candidate)
    return TypeAdapter(Diagnosis).validate_json(result.output)


def failing_tests(candidate: Candidate, task: Task) -> list[str]:
    """All the task's, for a candidate that wasn't run. Where it passes those, the one that it breaks."""
    results = candidate.found(Source.EXAMPLE) or [None] * len(task.examples)
    nodes = [
        result.test.partition("[")[0]
        if result and result.test and each.check.nodes[1:]
        else each.check.nodes[0]
        for each, result in zip(task.examples, results, strict=True)
        if isinstance(each.check, Pytest) and not (result.passed if result else each.check.nodes[1:])
    ]
    broken = candidate.against(Source.FINAL_RUN)
    return nodes or ([broken.test.partition("[")[0]] if broken and "::" in broken.test else [])


def _flawed(outcome: Outcome, cause: str, reply: str) -> Candidate:
    return replace(NOTHING, findings=(Finding(Source.REPLY, outcome, got=cause),), reply=reply)
