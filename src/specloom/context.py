"""Every effect of a strategy passes through here, is charged to its budget, and is journaled.

Stages are deterministic, so an attempt resumes by running again: effects that the journal holds
are answered from it, and only the rest happen. Time is the sum of the journaled durations, never
the clock, so a resumed attempt meets its deadline at the same place.
"""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from specloom.core.checks import CheckResult, Job
from specloom.core.digest import digest, seed_for
from specloom.core.errors import WindowError
from specloom.core.events import Asked, Consulted, Event, Noted, Ran
from specloom.core.exchange import Message, ModelInfo, Reply, Request
from specloom.core.options import Options
from specloom.core.ports import Model, Progress, Question, Sandbox, User, no_progress

SHORTEST_USEFUL_REPLY = 16
# Low for English and about right for code, so the estimate errs towards keeping the budget.
CHARACTERS_PER_TOKEN = 3


class BudgetSpentError(Exception):
    """Ends a stage early. It never leaves a strategy."""


@dataclass(frozen=True)
class Ports:
    model: Model
    sandbox: Sandbox
    user: User
    user_model: Model | None = None


@dataclass
class Cost:
    calls: int = 0
    cached_calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


class Context:
    def __init__(
        self,
        ports: Ports,
        options: Options,
        record: Callable[[Event], None],
        past: Iterable[Event] = (),
        sample: int = 0,
        progress: Progress = no_progress,
    ) -> None:
        self.options = options
        self.cost = Cost()
        self.notes: list[Noted] = []
        self.warnings: list[str] = []
        self._ports = ports
        self._record = record
        self._journal = {event.key: event for event in past}
        self._sample = sample
        self._progress = progress
        self._occurrences: Counter[str] = Counter()
        self._share = 1.0

    @property
    def model(self) -> ModelInfo:
        return self._ports.model.info

    def ask(self, request: Request, purpose: str = "ask") -> Reply:
        """One sample from the model. Raises `BudgetSpentError` where the budget doesn't allow it."""
        occurrence = self._count(request)
        if occurrence and not request.temperature:
            # The same greedy request would only bring the same reply.
            request = replace(request, temperature=self.options.resample_temperature)
        request = replace(request, seed=seed_for(request, self._sample, occurrence))
        request = replace(request, max_tokens=self._affordable(request))
        self._progress(purpose, self.cost.calls, None)
        reply = self._reply(self._ports.model, request, purpose, by_user=False)
        self.cost.calls += 1
        self.cost.cached_calls += reply.cached
        self.cost.prompt_tokens += reply.prompt_tokens
        self.cost.completion_tokens += reply.completion_tokens
        self.cost.seconds += reply.seconds
        self.warnings += [warning for warning in reply.warnings if warning not in self.warnings]
        return reply

    def run(self, job: Job) -> tuple[CheckResult, ...]:
        """Run code in the sandbox. An identical job runs once."""
        key = digest(job)
        if not isinstance(event := self._journal.get(key), Ran):
            self._append(event := Ran(key, job.program, self._ports.sandbox.run(job)))
        self.cost.seconds += sum(result.cpu_seconds for result in event.results)
        return event.results

    def review(self, specification: str) -> str:
        return self._consult(
            specification, lambda: self._ports.user.review(specification, self._ask_for_user)
        )

    def answer(self, question: Question) -> str:
        return self._consult(question.text, lambda: self._ports.user.answer(question, self._ask_for_user))

    def revisit(self, specification: str) -> str:
        return self._consult(specification, lambda: self._ports.user.revisit(specification))

    def fall_back(self, stage: str, reason: str) -> None:
        self._note("fallback", stage, reason)

    def note_spent(self, stage: str, spent: BudgetSpentError) -> None:
        self._note("budget", stage, str(spent))

    @contextmanager
    def while_affordable(self, stage: str, share: float = 1.0) -> Iterator[None]:
        """Leave the block, on record, once `share` of the budget is spent or a prompt outgrows the window."""
        outer, self._share = self._share, min(self._share, share)
        try:
            yield
        except BudgetSpentError as spent:
            self.note_spent(stage, spent)
        except WindowError:
            self.fall_back(stage, "the prompt outgrew the model's window")
        finally:
            self._share = outer

    def _count(self, effect: object) -> int:
        key = digest(effect)
        self._occurrences[key] += 1
        return self._occurrences[key] - 1

    def _append(self, event: Event) -> None:
        self._journal[event.key] = event
        self._record(event)

    def _note(self, topic: Literal["fallback", "budget"], stage: str, text: str) -> None:
        note = Noted(digest(topic, stage, text, len(self.notes)), topic, stage, text)
        self.notes.append(note)
        if note.key not in self._journal:
            self._append(note)

    def _left(self, limit: float | None, spent: float) -> float:
        return math.inf if limit is None else limit * self._share - spent

    def _affordable(self, request: Request) -> int:
        if self._left(self.options.max_calls, self.cost.calls) < 1:
            raise BudgetSpentError("--max-calls was reached")
        if self._left(self.options.max_seconds, self.cost.seconds) <= 0:
            raise BudgetSpentError("--max-seconds was reached")
        characters = len(request.prefix) + sum(len(message.content) for message in request.messages)
        room = self._left(self.options.max_tokens, self.cost.tokens) - characters / CHARACTERS_PER_TOKEN
        if room < SHORTEST_USEFUL_REPLY:
            raise BudgetSpentError("--max-tokens leaves no room for another call")
        return int(min(request.max_tokens, room))

    def _reply(self, model: Model, request: Request, purpose: str, by_user: bool) -> Reply:
        key = digest(request, by_user)
        seconds = math.inf if by_user else self._left(self.options.max_seconds, self.cost.seconds)
        if key not in self._journal:
            if reply := _complete_within(seconds, model, request):
                self._append(Asked(key, purpose, request, reply, by_user))
            else:
                self._append(Noted(key, "budget", purpose, "the call was abandoned at the deadline"))
        if not isinstance(event := self._journal[key], Asked):
            self.cost.seconds += seconds
            raise BudgetSpentError("--max-seconds was reached")
        return event.reply

    def _consult(self, shown: str, ask_user: Callable[[], str]) -> str:
        key = digest(shown, self._count(shown))
        if not isinstance(event := self._journal.get(key), Consulted):
            self._append(event := Consulted(key, shown, ask_user()))
        return event.answer

    def _ask_for_user(self, prompt: str) -> str:
        model = self._ports.user_model or self._ports.model
        request = Request((Message("user", prompt),), max_tokens=self.options.output_cap(model.info, 200))
        request = replace(request, seed=seed_for(request, self._sample, 0))
        return self._reply(model, request, "simulated user", by_user=True).text


def _complete_within(seconds: float, model: Model, request: Request) -> Reply | None:
    if seconds == math.inf:
        return model.complete(request)
    future: Future[Reply] = Future()

    def complete() -> None:
        try:
            future.set_result(model.complete(request))
        except Exception as error:
            future.set_exception(error)

    worker = threading.Thread(target=complete, daemon=True)
    worker.start()
    worker.join(seconds)
    return future.result() if future.done() else None
