"""One attempt's events, as the steps that a reader follows."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal

from specloom.benchmarking.summary import AttemptResult
from specloom.core.checks import Outcome
from specloom.core.digest import digest
from specloom.core.events import Asked, Consulted, Event, Kept, Noted, Posed, Ran
from specloom.grading.judge import UNTESTED

LONGEST_TEXT = 20_000
WRITING = ("write", "repair", "rewrite")
NOT_RUN = "not run: it has no usable code, or there was no example"
REWRITTEN = "tried as small edits, together with other rewrites"
TITLES = {
    "paraphrase": "Restated requirement",
    "walkthrough": "Walk-through",
    "conclude": "Walk-through's result",
    "check": "Review of the walk-through",
    "explain": "Explanation",
    "diagnose": "Diagnosis",
    "decompose": "Proposed functions",
    "inputs": "Proposed calls",
}


@dataclass
class Step:
    title: str
    text: str = ""
    form: Literal["prose", "code", "diff"] = "prose"
    # Whether it passed the visible examples, and else the first that it failed. None where there were none.
    passed: bool | None = None
    failure: str = ""
    # In words, for each step that offers code.
    verdict: str = ""
    kept: bool = False
    cost: str = ""
    prompt: str = ""
    # For a requirement: which turn it poses, from 1.
    turn: int | None = None


@dataclass
class Function:
    name: str
    uses: Sequence[str]
    passed: bool | None = None
    detail: str = ""
    failed_first: bool = False


class Story:
    def __init__(self, with_prompts: bool = True) -> None:
        self.steps: list[Step] = []
        self.functions: dict[str, Function] = {}
        self._with_prompts = with_prompts
        self._program, self._current = "", ""
        # By key, the replies whose code has not been seen to run yet, each with its purpose.
        self._unchecked: dict[str, tuple[str, Step]] = {}
        # The last reply since the task was posed. A run that doesn't name its reply is taken to check this.
        self._latest = ""
        # The step that first had each program, by its digest, and each reply, by its key.
        self._origins: dict[str, Step] = {}
        # This turn's tries by their text, and the one that was kept.
        self._tries: dict[str, tuple[int, Step]] = {}
        self._try_count = 0
        self._kept: Step | None = None

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Story":
        story = cls()
        for event in events:
            story.add(event)
        return story

    def add(self, event: Event) -> None:
        match event:
            case Posed(name=name, text=text, uses=uses):
                self._current, self._program, self._latest = name, "", ""
                self._tries, self._try_count, self._kept = {}, 0, None
                if name:
                    self.functions[name] = Function(name, uses)
                turn = sum(bool(step.turn) for step in self.steps) + 1
                which = f" of {name}" if name else f", turn {turn}" if turn > 1 else ""
                self._step(f"Requirement{which}", text).turn = turn
            case Asked():
                self._asked(event)
            case Ran(purpose="check" | "load" | "final"):
                self._checked(event)
            case Ran(results=results):
                for result in results:
                    if result.trace:
                        self._step("Trace of the failing example", result.trace, "code")
            case Consulted(shown=shown, answer=answer):
                self._step(
                    "Question", f"{shown}\nAnswer: {'accepted' if answer == shown else answer or 'skipped'}"
                )
            case Noted(stage=stage, text=text):
                self._step(f"Note on {stage}", text)
            case Kept(program=program, reply=reply):
                self._keep(self._origins.get(program) or self._origins.get(reply))

    def judged(self, result: AttemptResult) -> None:
        """Hidden tests have the last word on a benchmark's tree. In a single turn they see only its root."""
        functions, outcomes = list(self.functions.values()), result.turn_outcomes
        if len(outcomes) == len(functions):
            for function, outcome, detail in zip_longest(functions, outcomes, result.turn_details):
                # An older run has only the first failure's detail.
                _mark(function, outcome, detail or result.detail.partition(f"in {function.name}: ")[2])
        elif self._current in self.functions:
            _mark(self.functions[self._current], result.outcome, result.detail)

    @property
    def tree(self) -> list[Function]:
        """Empty for a single function."""
        functions = list(self.functions.values())
        first = next((each for each in functions if each.passed is False), None)
        return [replace(each, failed_first=each is first) for each in functions if len(functions) > 1]

    def _step(self, title: str, text: str, form: Literal["prose", "code", "diff"] = "prose") -> Step:
        self.steps.append(Step(title, clipped(text), form))
        return self.steps[-1]

    def _asked(self, event: Asked) -> None:
        is_code, reply = event.purpose in WRITING, event.reply
        text = (event.request.prefix if event.request.messages else "") + reply.text
        title = TITLES.get(event.purpose, event.purpose.capitalize())
        step = self._step(title, text.removeprefix("```python\n"), "code" if is_code else "prose")
        facts = [
            f"{reply.prompt_tokens:,} + {reply.completion_tokens:,} tokens",
            reply.reasoning_tokens and f"{reply.reasoning_tokens:,} of reasoning",
            reply.truncated and "cut off",
            reply.served_by,
        ]
        step.cost = ", ".join(str(each) for each in facts if each)
        step.prompt = clipped(event.request.text) if self._with_prompts else ""
        self._latest = event.key
        if is_code:
            self._unchecked[event.key] = (event.purpose, step)
            self._origins[event.key] = step
            unrun = REWRITTEN if event.purpose == "rewrite" else NOT_RUN
            self._number(step, text, "cut off, so not run" if reply.truncated else unrun)

    def _number(self, step: Step, text: str, unrun: str) -> None:
        """Its verdict stands until it runs. A repeated try may never run."""
        self._try_count += 1
        number, first = self._tries.setdefault(text, (self._try_count, step))
        step.title = f"Try {self._try_count}: {step.title.lower()}"
        if first is step:
            step.verdict = unrun
        else:
            step.title += f", the same as try {number}"
            step.passed, step.failure, step.verdict = first.passed, first.failure, first.verdict

    def _keep(self, step: Step | None) -> None:
        """A stronger model's try may replace the first one's."""
        if self._kept:
            self._kept.kept = False
        if step:
            step.kept, self._kept = True, step

    def _checked(self, event: Ran) -> None:
        if reply := self._unchecked.pop(event.reply or self._latest, None):
            purpose, step = reply
        elif digest(event.program) in self._origins:
            purpose, step = "again", self._step("The same program, on further tests", "")
        else:
            purpose, step = "auto-fix", self._step("Changed without the model", "")
        # The program of `fix` and `edit` is a diff already.
        if event.program.startswith("--- ") and purpose != "again":
            step.text, step.form = clipped(event.program), "diff"
        elif purpose in ("repair", "auto-fix") and self._program:
            lines = difflib.unified_diff(self._program.split("\n"), event.program.split("\n"), lineterm="")
            step.text, step.form = clipped("\n".join(list(lines)[2:])), "diff"
        elif purpose != "again":
            step.text, step.form = clipped(event.program), "code"
        failure = next((each for each in event.results if not each.passed), None)
        step.passed, step.failure = not failure, f"{failure.outcome}: {failure.detail}" if failure else ""
        step.verdict = "failed" if failure else "passed what it was shown"
        if event.purpose == "load" and not failure:
            step.passed, step.verdict = None, "only loaded: there was no example to try"
        self._program = event.program
        self._origins.setdefault(digest(event.program), step)
        if function := self.functions.get(self._current):
            function.passed = function.passed or step.passed
            function.detail = "" if function.passed else step.failure or step.verdict


def _mark(function: Function, outcome: Outcome, detail: str) -> None:
    function.passed = None if detail == UNTESTED else outcome is Outcome.PASSED
    function.detail = detail if outcome is Outcome.PASSED else f"{outcome}: {detail}".removesuffix(": ")


def clipped(text: str) -> str:
    return (
        text.strip("\n")
        if len(text) <= LONGEST_TEXT
        else f"{text[:LONGEST_TEXT]}\n... the run folder has the rest"
    )
