"""What a function did on the inputs of a survey."""

from dataclasses import dataclass, field
from typing import Literal

from specloom.core.raised import Raised


@dataclass(frozen=True)
class Observation:
    # A call has `returned`. An example has `passed`, or is `wrong`. `died`: it ended its process.
    # `blocked`: a plug-in of pytest, which `result` names, kept it from something such as the database.
    state: Literal["returned", "passed", "wrong", "raised", "hung", "died", "blocked", "untried"]
    # A call's result as Python, or `raises` and the exception's name. For an example, what went wrong.
    result: str = ""
    expected: str = ""
    raised: Raised | None = None
    # False where the function was never entered, as when its arguments can't be built.
    reached: bool = False
    # A second run gave something else.
    varies: bool = False
    # It `hung`, but so did a smaller input that ended when given more time.
    is_slow: bool = False
    # The seconds that its expression took, in the faster of the two runs.
    spent: float = field(default=0.0, compare=False)
    # The project's functions that ran, each as its file and first line. The file is relative to the folder
    # of the surveyed one, and is empty for that file itself.
    ran: tuple[tuple[str, int], ...] = field(default=(), compare=False)

    @property
    def is_refusal(self) -> bool:
        """The code raised an exception on purpose."""
        return bool(self.reached and self.raised and self.raised.on_purpose)

    @property
    def is_crash(self) -> bool:
        return (
            self.state in ("raised", "hung", "died")
            and self.reached
            and not (self.is_refusal or self.is_slow)
        )

    @property
    def is_answer(self) -> bool:
        """It says what this input should give, if the code is trusted."""
        return not self.varies and ((self.state == "returned" and self.result != "...") or self.is_refusal)

    @property
    def behaviour(self) -> str:
        return {"hung": "hangs", "died": "ends the process"}.get(self.state, self.result)


@dataclass(frozen=True)
class Surveyed:
    """The answer to a `Survey`."""

    # One for each check, in order.
    observations: tuple[Observation, ...]
    # For each mutant that was tried, the numbers of the checks on which it differs from the function.
    differences: tuple[frozenset[int], ...] = ()
