"""One call that a project's test made of a function, as a `CallLog` reports it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LoggedCall:
    """The sandbox sends each call as a JSON list of these fields, in this order."""

    test: str
    # As `FILE::NAME`.
    function: str
    # These three are as the sandbox spells them.
    arguments: str
    result: str
    arguments_after: str
    # The call as Python. Empty where the arguments can't be built again.
    code: str

    @property
    def shows_something(self) -> bool:
        """Whether it gave a result or changed an argument. If not, it may have done its work elsewhere."""
        return self.result not in ("None", "...") or self.arguments_after != self.arguments
