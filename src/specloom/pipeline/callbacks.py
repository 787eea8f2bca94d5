"""How a command talks to whoever is watching it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from specloom.core.events import Event
from specloom.core.ports import Progress, Sandbox, User, Watch, no_progress
from specloom.core.solution import Solution
from specloom.core.task import Task
from specloom.runtime.context import Context
from specloom.runtime.journal import SOLVE_ATTEMPT, RunFolder
from specloom.runtime.users import AbsentUser

if TYPE_CHECKING:
    # `check` has callbacks too, and needs no model or strategy loaded.
    from specloom.method import Method

# Puts a yes-or-no question to the user, after showing them a diff, if any.
Agrees = Callable[[str, str], bool]


@dataclass(frozen=True)
class Callbacks:
    """By default nobody is watching. An exception from any of them ends the command, with nothing written."""

    user: User = AbsentUser()  # noqa: RUF009  (it has no state)
    agrees: Agrees = lambda question, diff: False
    progress: Progress = no_progress
    on_start: Callable[[Task, "Method", str], None] = lambda task, method, isolation: None
    on_event: Callable[[Event], None] = lambda event: None
    watch: Watch | None = None

    def may_write(self, solution: Solution) -> bool:
        """Into a file that the user already has."""
        question = "This is unverified: " + solution.reason + ". Write it?"
        return solution.status == "verified" or self.agrees(question, solution.diff)

    def context(self, method: "Method", sandbox: Sandbox, run: RunFolder, crashes: int) -> Context:
        return method.context(
            sandbox,
            run.recorder(SOLVE_ATTEMPT),
            self.on_event,
            user=self.user,
            past=run.events_of({SOLVE_ATTEMPT})[SOLVE_ATTEMPT],
            # The reply that led to a crash must not come again.
            sample=crashes,
            resample=crashes > 0,
            progress=self.progress,
            watch=self.watch,
        )
