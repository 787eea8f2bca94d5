"""Asking for a change, and making a checked candidate of the reply."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from specloom.core.cached import cached_property
from specloom.core.candidate import Candidate
from specloom.core.checks import Diagnose, Job, Outcome, Pytest
from specloom.core.diagnosis import Diagnosis
from specloom.core.draft import Draft
from specloom.core.exchange import Message, Reply, Request
from specloom.core.finding import Finding, Source
from specloom.core.patch import Patch
from specloom.core.task import Task
from specloom.edits.applying import NoChangeError, apply_reply
from specloom.edits.edits import UnusableReplyError
from specloom.evidence.special_cases import special_case_in
from specloom.prompts import render
from specloom.python.codebase import Codebase
from specloom.python.redaction import Redaction
from specloom.runtime.context import Context
from specloom.strategies.changes.briefing import Briefing, Focus, briefing_for, room_in
from specloom.strategies.changes.locating import looked_up
from specloom.strategies.shared.verify import FAULTS, checked
from specloom.strategies.shared.writing import PROGRAM_TOKENS, most_samples

Candidates = Generator[Candidate, None, None]
LONGEST_DIFF_SHOWN, MOST_LOOK_UPS, MOST_REPEATS = 3_000, 2, 4
NOTHING = Candidate(Patch(), "")


@dataclass(frozen=True)
class Assignment:
    """What a stage knows beyond its task."""

    codebase: Codebase
    # The only files that may change. With none, any source file may.
    named: Sequence[str] = ()
    # The start of each file that the user added, in words.
    attachments: str = ""
    is_fix: bool = False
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
    focus: Sequence[Focus]
    # The failing tests, and why the first few fail.
    tests: Sequence[str]
    diagnoses: Sequence[Diagnosis]
    # For a small model, which is held to one block for the first file in focus: what to write there.
    only: str = ""

    @cached_property
    def codebase(self) -> Codebase:
        return self.assignment.codebase.with_patch(self.base.patch)

    @cached_property
    def briefing(self) -> Briefing:
        room = room_in(self.context) - len(self.assignment.attachments)
        wish = "" if self.assignment.is_fix else self.task.requirement
        return briefing_for(
            self.codebase, self.focus, self.tests, self.diagnoses, wish, room, is_large(self.context)
        )

    @cached_property
    def redaction(self) -> Redaction:
        return Redaction.of([*map(self.codebase.text, self.briefing.files), self.briefing.failure])

    def prompt(self, setback: str = "", instruction: str = "", briefing: Briefing | None = None) -> Message:
        """`instruction` asks for something other than code."""
        briefing = briefing or self.briefing
        text = render(
            "change",
            **vars(briefing),
            attachments=self.assignment.attachments,
            named=self.assignment.named,
            fixed=list(filter(self.codebase.refusal, briefing.files)),
            task=self.task,
            examples=[each.text for each in self.task.shown_examples if not isinstance(each.check, Pytest)],
            setback=setback,
            only=self.only,
            instruction=instruction,
        )
        return Message("user", self.redaction.hidden(text))

    def request(self, prompt: Message | None = None, opening: str = "", fresh: bool = False) -> Request:
        """With `only`, the block is begun with `opening` where the model allows."""
        options, model = self.context.options, self.context.model
        prefix = f"```python\n{opening}" if self.only and model.continues_reply else ""
        return Request(
            (prompt or self.prompt(),),
            prefix=self.redaction.hidden(prefix),
            temperature=options.resample_temperature if fresh else options.temperature,
            top_p=options.top_p,
            max_tokens=options.output_cap(model, PROGRAM_TOKENS),
            stop=("\n```\n",) if prefix else (),
        )

    def ask(self, purpose: str, setback: str = "", fresh: bool = False) -> tuple[Candidate, "Attempts"]:
        """Not yet checked. The model may first ask to see more, which the attempts that come with it show."""
        attempts = self
        for _ in range(MOST_LOOK_UPS + 1):
            reply = self.context.ask(
                request := attempts.request(attempts.prompt(setback), fresh=fresh), purpose
            )
            candidate, wanted = attempts.unchecked(request, reply), looked_up(self.codebase, reply.text)
            if not candidate.flaw or {*wanted} <= {*attempts.focus[: len(wanted)]}:
                break
            attempts = replace(attempts, focus=[*dict.fromkeys([*wanted, *attempts.focus])])
        return candidate, attempts

    def unchecked(self, request: Request, reply: Reply) -> Candidate:
        key, text = self.context.key_of_reply(reply.text), request.prefix + reply.text
        if reply.truncated:
            return _flawed(Outcome.TRUNCATED, FAULTS[Outcome.TRUNCATED], key)
        heading = f"{self.focus[0].path}\n" if request.prefix else ""
        try:
            return candidate_of(
                apply_reply(heading + self.redaction.restored(text), self.codebase, self.briefing.asked), key
            )
        except UnusableReplyError as error:
            outcome = Outcome.EMPTY if isinstance(error, NoChangeError) else Outcome.SYNTAX
            return _flawed(outcome, self.redaction.hidden(str(error)), key)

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

    def _tests_in_words(self) -> str:
        checks = [each.check for each in self.task.examples]
        files = {
            node.partition("::")[0] for each in checks if isinstance(each, Pytest) for node in each.nodes
        }
        texts = [self.codebase.text(path) for path in sorted(files) if self.codebase.is_test(path)]
        return "\n".join([*texts, *(each.text for each in self.task.examples), self.briefing.failure])


def is_large(context: Context) -> bool:
    return context.policy.model_class == "large"


def samples(
    briefed: Sequence[Attempts], purpose: str, count: int | None, first_is_greedy: bool
) -> Candidates:
    """From each briefing in turn. With no `count`, as many as the budget allows."""
    context = briefed[0].context
    turns = [briefed[number % len(briefed)] for number in range(count or most_samples(context))]
    prompts = {id(each): each.prompt() for each in briefed}
    requests = [
        each.request(prompts[id(each)], fresh=bool(number) or not first_is_greedy)
        for number, each in enumerate(turns)
    ]
    with closing(context.ask_each(requests, purpose)) as replies:
        for attempts, request, reply in zip(turns, requests, replies, strict=True):
            yield attempts.checked(attempts.unchecked(request, reply))


def climb(
    draft: Draft,
    context: Context,
    rung: str,
    candidates: Candidates,
    is_enough: Callable[[Candidate], bool],
    is_plain: bool = False,
) -> Draft:
    """Until one is enough or the budget ends. Unless it `is_plain`, a rung that repeats itself ends too."""
    repeats = 0
    with context.while_affordable(rung), closing(candidates):
        for candidate in candidates:
            is_seen = any(
                (each.patch, each.flaw) == (candidate.patch, candidate.flaw) for each in draft.candidates
            )
            draft, repeats = draft.with_candidate(replace(candidate, rung=rung)), (repeats + 1) * is_seen
            if is_enough(candidate):
                break
            if repeats >= MOST_REPEATS and not is_plain:
                context.note("step", rung, "it only repeats itself, so it was dropped")
                break
    return draft


def candidate_of(codebase: Codebase, reply: str = "") -> Candidate:
    diff = codebase.diff.encode(errors="replace").decode()
    return Candidate(codebase.patch, diff, diff, reply=reply)


def diagnoses_of(candidate: Candidate, nodes: Sequence[str], context: Context) -> list[Diagnosis]:
    (result,) = context.run(Job(candidate.code, (Diagnose(tuple(nodes)),)), "diagnose", candidate)
    return TypeAdapter(list[Diagnosis]).validate_json(result.output)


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
