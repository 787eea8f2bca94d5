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
from specloom.core.wording import listed
from specloom.grading.judge import UNTESTED

Form = Literal["prose", "code", "diff"]
LONGEST_TEXT = 20_000
DIFF_STARTS = ("--- ", "diff --git ")
WRITING = ("write", "repair", "rewrite")
NOT_RUN = "not run: it has no usable code, or there was no example"
REWRITTEN = "tried as small edits, together with other rewrites"
SAME_AS = ", the same as try "
LOOKED = "not run: it asked to see more first"
FINAL_CHECK = "The same examples, and any tests of the project, on the files as they would be delivered."
# For a run of a program that an earlier step shows, by the run's purpose.
LATER_RUNS = {"final": "Final check of {}", "own tests": "The model's own tests on {}"}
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
    form: Form = "prose"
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
    # For a try: its number in the turn, from 1.
    number: int | None = None
    # The number of the earlier try that this step only repeats.
    repeats: int | None = None

    def mark_as_repeat(self, first: "Step") -> None:
        """Say, also in its title, which earlier try this one repeats. Given itself, it repeats none."""
        self.title = self.title.partition(SAME_AS)[0]
        self.repeats = None if first is self else first.repeats or first.number
        if self.repeats:
            self.title += f"{SAME_AS}{self.repeats}"


@dataclass
class Function:
    name: str
    uses: Sequence[str]
    passed: bool | None = None
    detail: str = ""
    failed_first: bool = False


class Story:
    """Takes an attempt's events in order, and builds its `steps` and its `tree` of functions."""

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
        # This turn's first try with each reply, and with each program that ran.
        self._tries_by_reply: dict[str, Step] = {}
        self._tries_by_program: dict[str, Step] = {}
        self._traces: set[str] = set()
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
            case Posed():
                self._add_requirement(event)
            case Asked():
                self._add_reply(event)
            case Ran(purpose="check" | "load" | "final"):
                self._add_run(event)
            case Ran(purpose="own tests", results=[result]) if result.tests_tried and result.tests_tried.own:
                self._add_run(event)
            case Ran(results=results):
                for result in results:
                    if result.trace and result.trace not in self._traces:
                        self._traces.add(result.trace)
                        self._add_step("Trace of the failing example", result.trace, "code")
            case Consulted(shown=shown, answer=answer):
                self._add_step(
                    "Question", f"{shown}\nAnswer: {'accepted' if answer == shown else answer or 'skipped'}"
                )
            case Noted(stage=stage, text=text):
                self._add_step(f"Note on {stage}", text)
                if stage == "look" and self._latest in self._unchecked:
                    self._unchecked[self._latest][1].verdict = LOOKED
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
        """List the functions, with the one that is known to have failed first. Empty for a lone function."""
        functions = list(self.functions.values())
        if len(functions) < 2:
            return []
        judged = [function for function in functions if function.passed is not None]
        first = next((function for function in judged if not function.passed), None)
        if first is None:
            return functions
        unjudged = self._unjudged_helpers(first)
        if unjudged:
            doubt = f"The fault may be in a helper that was not judged: {listed(unjudged)}."
            marked = replace(first, detail=f"{first.detail}\n{doubt}".strip())
        else:
            marked = replace(first, failed_first=len(judged) > 1)
        return [marked if function is first else function for function in functions]

    def _unjudged_helpers(self, function: Function) -> list[str]:
        """Name the functions with no verdict that this one uses, directly or through others."""
        names = [function.name]
        for name in names:
            uses = dict.fromkeys(self.functions[name].uses)
            names += [used for used in uses if used in self.functions and used not in names]
        return [name for name in names if self.functions[name].passed is None]

    def _add_step(self, title: str, text: str, form: Form = "prose") -> Step:
        self.steps.append(Step(title, clipped(text), form))
        return self.steps[-1]

    def _add_requirement(self, event: Posed) -> None:
        """Begin a turn, whose tries are counted from 1."""
        self._current, self._program, self._latest = event.name, "", ""
        self._tries_by_reply, self._tries_by_program, self._traces = {}, {}, set()
        self._try_count, self._kept = 0, None
        turn = sum(bool(step.turn) for step in self.steps) + 1
        title = "Requirement"
        if event.name:
            self.functions[event.name] = Function(event.name, event.uses)
            title += f" of {event.name}"
        elif turn > 1:
            title += f", turn {turn}"
        self._add_step(title, event.text).turn = turn

    def _add_reply(self, event: Asked) -> None:
        reply = event.reply
        text = (event.request.prefix if event.request.messages else "") + reply.text
        title = TITLES.get(event.purpose, event.purpose.capitalize())
        step = self._add_try(event, title, text) if event.purpose in WRITING else self._add_step(title, text)
        facts = [
            f"{reply.prompt_tokens:,} + {reply.completion_tokens:,} tokens",
            reply.reasoning_tokens and f"{reply.reasoning_tokens:,} of reasoning",
            reply.truncated and "cut off",
            reply.served_by,
        ]
        step.cost = ", ".join(str(fact) for fact in facts if fact)
        step.prompt = clipped(event.request.text) if self._with_prompts else ""
        self._latest = event.key

    def _add_try(self, event: Asked, title: str, text: str) -> Step:
        """Add a reply that should hold code. Its verdict stands until it runs, as a repeat may not."""
        self._try_count += 1
        code = text.removeprefix("```python\n")
        step = self._add_step(f"Try {self._try_count}: {title.lower()}", code, "code")
        step.number = self._try_count
        self._unchecked[event.key] = (event.purpose, step)
        self._origins[event.key] = step
        first = self._tries_by_reply.setdefault(text, step)
        if first is not step:
            step.mark_as_repeat(first)
            step.passed, step.failure, step.verdict = first.passed, first.failure, first.verdict
        elif event.reply.truncated:
            step.verdict = "cut off, so not run"
        else:
            step.verdict = REWRITTEN if event.purpose == "rewrite" else NOT_RUN
        return step

    def _keep(self, step: Step | None) -> None:
        """A stronger model's try may replace the first one's."""
        if self._kept:
            self._kept.kept = False
        if step:
            step.kept, self._kept = True, step

    def _add_run(self, event: Ran) -> None:
        """Give a run's verdict to the try that it checks, or else to a step of its own."""
        unchecked = self._unchecked.pop(event.reply or self._latest, None)
        origin = self._origins.get(digest(event.program))
        if unchecked:
            purpose, step = unchecked
            # Replies in different words may hold one program, and one reply may edit different code.
            step.mark_as_repeat(self._tries_by_program.setdefault(event.program, step))
            self._show_program(step, event.program, as_diff=purpose == "repair" and not step.repeats)
        elif origin:
            subject = f"try {origin.number}" if origin.number else "the changed program"
            title = LATER_RUNS.get(event.purpose, "A further check of {}").format(subject)
            step = self._add_step(title, FINAL_CHECK if event.purpose == "final" else "")
            step.repeats = origin.number if event.repeated else None
        else:
            step = self._add_step("Changed without the model", "")
            self._show_program(step, event.program, as_diff=True)
        step.passed, step.verdict, step.failure = _verdict_on(event)
        self._program = event.program
        self._origins.setdefault(digest(event.program), step)
        function = self.functions.get(self._current)
        if function:
            function.passed = function.passed or step.passed
            function.detail = "" if function.passed else step.failure or step.verdict

    def _show_program(self, step: Step, program: str, as_diff: bool) -> None:
        """Put a program into its step, whole or as a diff from the one before."""
        # The program of `fix` and `edit` is a diff already.
        if program.startswith(DIFF_STARTS):
            step.text, step.form = clipped(program), "diff"
        elif as_diff and self._program:
            lines = difflib.unified_diff(self._program.split("\n"), program.split("\n"), lineterm="")
            step.text, step.form = clipped("\n".join(list(lines)[2:])), "diff"
        else:
            step.text, step.form = clipped(program), "code"


def _verdict_on(event: Ran) -> tuple[bool | None, str, str]:
    """Tell whether a run passed, say so in words, and give its first failure. None is no finding."""
    failure = next((result for result in event.results if not result.passed), None)
    if failure and failure.outcome is Outcome.ERROR:
        return None, "could not be checked", failure.detail
    if failure:
        return False, "failed", f"{failure.outcome}: {failure.detail}"
    match event:
        case Ran(purpose="load"):
            return None, "only loaded: there was no example to try", ""
        case Ran(purpose="final", results=[result]):
            others = f", with {result.got}" if result.got else ""
            return True, f"passed the final check{others}", ""
        case Ran(purpose="own tests", results=[result]) if result.tests_tried:
            for test in result.tests_tried.own:
                if test.state != "passes":
                    return False, "failed its own test", f"{test.node}: {test.failure or test.state}"
            return True, "passed its own tests", ""
    return True, "passed what it was shown", ""


def _mark(function: Function, outcome: Outcome, detail: str) -> None:
    function.passed = None if detail == UNTESTED else outcome is Outcome.PASSED
    function.detail = detail if outcome is Outcome.PASSED else f"{outcome}: {detail}".removesuffix(": ")


def clipped(text: str) -> str:
    """Cut a text that is too long for a page, and say so at its end."""
    if len(text) <= LONGEST_TEXT:
        return text.strip("\n")
    return f"{text[:LONGEST_TEXT]}\n... the run folder has the rest"
