"""`Grader`: a suite and its sandbox kept warm, to score raw replies one at a time or as a reward."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import date
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

from specloom.core.advice import errors_in_keywords
from specloom.core.checks import Outcome
from specloom.core.draft import Draft
from specloom.core.errors import InputError, SandboxError
from specloom.core.task import Task
from specloom.grading.judge import Judge, Submission, sandbox_for
from specloom.replies.extract import extract, only_definitions, program_of
from specloom.strategies.shared.asking import prompt
from specloom.suites.dates import DateRange
from specloom.suites.suite import Suite
from specloom.system.settings import ProtocolName, load_settings
from specloom.workers.threads import in_parallel, usable_cores
from specloom.workers.work_spec import Item, Result

TASKS_KEPT = 4096
# Text, or the messages of a chat, which may include those of tools.
Completion = str | Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Score:
    passed: bool
    outcome: str
    # The first test that failed, and how.
    detail: str
    tests_passed: int
    tests_total: int
    isolation: str


class Grader:
    """Safe to share between threads, to fork and to pickle. What it can't judge raises `SpecloomError`.

    Other keywords are the settings of `grade`, such as `workers=4` and `timeout=1`.
    """

    def __init__(
        self,
        suite: str | Path,
        *,
        protocol: ProtocolName | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        **settings: Any,
    ) -> None:
        self._reopen = partial(Grader, suite, protocol=protocol, since=since, until=until, **settings)
        with errors_in_keywords(), ExitStack() as stack:
            loaded = load_settings({**settings, "protocol": protocol})
            self._workers = loaded.workers or usable_cores()
            self._suite = problems = stack.enter_context(
                Suite(suite, loaded.protocol, dates=DateRange.of(since, until))
            )
            problems.refuse_changes("`grade` judges patches.")
            sandbox = stack.enter_context(sandbox_for(problems, loaded)(self._workers))
            sandbox.warm_up()
            self._judge = Judge(sandbox, loaded.timeout, counts_tests=True)
            self._opened: ExitStack | None = stack.pop_all()
        self._task = lru_cache(TASKS_KEPT)(lambda identifier: problems[identifier].whole_task())

    def prompts(self, ids: str | Sequence[str | int] = ()) -> dict[str, str]:
        """What to ask a model, by task id. It runs the references, to leave out what can't be scored."""
        self._check_open()
        ids = self._suite.select(ids.split(",") if isinstance(ids, str) else [*map(str, ids)])
        faults = self._for_each(lambda each: self._judge.faults_of(self._suite[each]), ids)
        return {each: request_for(self._task(each)) for each in ids if not any(faults[each])}

    def score(self, task_id: str | int, reply: str) -> Score:
        """`reply` is what a model wrote, a whole program, or the function's body."""
        self._check_open()
        if not isinstance(reply, str):
            raise InputError(f"The reply must be text, not {type(reply).__name__}. The task id comes first.")
        identifier = self._find(task_id)
        program, unusable = _program_in(reply, self._task(identifier))
        verdict = self._judge.judge(self._suite[identifier], Submission(program))
        if verdict.sandbox_failed:
            raise SandboxError(verdict.detail)
        if verdict.flaw or verdict.outcome is Outcome.ERROR:
            raise InputError(
                f"{identifier} can't be scored: {verdict.flaw or verdict.detail}. Leave it out, as `prompts`"
                " does. If it needs a package, `python` chooses the interpreter."
            )
        outcome, detail = (Outcome.SYNTAX, unusable) if unusable else (verdict.outcome, verdict.detail)
        passed, total = (max(1, verdict.tests[1]),) * 2 if verdict.passed else verdict.tests
        return Score(verdict.passed, outcome.value, detail, passed, total, verdict.isolation)

    def reward(
        self, completions: Sequence[Completion], task_id: Sequence[str | int] = (), **others: Any
    ) -> list[float]:
        """The share of its tests that each completion passes. TRL's GRPO calls it as it is."""
        self._check_open()
        if isinstance(completions, str) or isinstance(task_id, str | int) or len(task_id) != len(completions):
            raise InputError(
                "reward needs a list of completions, and as `task_id` a list with an id for each."
                " With TRL, give the data set a task_id column."
            )
        pairs = [
            (str(given), _answer_in(completion, self._task(self._find(given))))
            for given, completion in zip(task_id, completions, strict=True)
        ]
        scores = self._for_each(lambda pair: self.score(*pair), pairs)
        return [scores[pair].tests_passed / scores[pair].tests_total for pair in pairs]

    def close(self) -> None:
        opened, self._opened = self._opened, None
        if opened:
            opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, ()

    def _find(self, task_id: str | int) -> str:
        identifier = self._suite.find(task_id)
        if not identifier:
            raise InputError(
                f"{self._suite.name} has no problem {str(task_id)[:100]!r}. {self._suite.hint()}"
            )
        if identifier in self._suite.outside:
            raise InputError(f"{identifier} was not published {self._suite.dates}. Widen the dates.")
        return identifier

    def _for_each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> dict[Item, Result]:
        """Side by side, and once for items that are equal."""
        results = in_parallel(lambda item: (item, work(item)), dict.fromkeys(items), self._workers)
        with closing(results):
            return dict(results)

    def _check_open(self) -> None:
        if not self._opened:
            raise InputError("This Grader is closed. Use it inside its `with` block, or make another.")


def request_for(task: Task) -> str:
    return prompt("step" if task.kind == "step" else "write", Draft(task), plan=None).content


def _program_in(reply: str, task: Task) -> tuple[str, str]:
    """Or else why it can't even be parsed."""
    if code := only_definitions(reply, task):
        return f"{task.preamble}\n{code}" if task.preamble else code, ""
    found = extract(reply, task)
    return program_of(task, found.code) if found.code.strip() else "", found.cause


def _answer_in(completion: Completion, task: Task) -> str:
    """Choose the text to grade: of the assistant's messages, the last that has code for the task.

    With tools, a completion may end in a tool's output, a bare call of a tool, or a remark on what it gave.
    """
    if isinstance(completion, str):
        return completion
    replies = _assistant_texts(completion)
    if len(replies) == 1:
        return replies[0]
    return next((reply for reply in reversed(replies) if any(_program_in(reply, task))), "")


def _assistant_texts(messages: object) -> list[str]:
    """Give what the assistant said in each of its messages. One with no role counts as the assistant's."""
    unusable = "A completion must be text, or a list of messages in which the assistant's `content` is text."
    if not isinstance(messages, Sequence) or not messages:
        raise InputError(unusable)
    texts = []
    for message in messages:
        match message:
            case {"role": role} if role != "assistant":
                continue
            case {"content": str(content)}:
                texts.append(content)
            case {"content": None}:
                continue
            case {"tool_calls": _} if "content" not in message:
                continue
            case _:
                raise InputError(unusable)
    return texts
