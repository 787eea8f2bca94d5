"""The calls that a project's tests make of some functions, before a change and after it."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from specloom.core.candidate import Candidate
from specloom.core.checks import CallLog, Job
from specloom.core.finding import Counterexample
from specloom.evidence.likeness import is_alike
from specloom.python.members import Member
from specloom.runtime.context import Context


@dataclass(frozen=True)
class LoggedCall:
    test: str
    # As `FILE::NAME`.
    function: str
    # These three are as the sandbox spells them.
    arguments: str
    result: str
    arguments_after: str
    # Empty where the arguments can't be built again.
    code: str

    def is_of(self, member: Member) -> bool:
        return self.function == f"{member.path}::{member.name}"

    @property
    def shows_something(self) -> bool:
        """One that gives nothing and changes nothing may have done its work elsewhere."""
        return self.result not in ("None", "...") or self.arguments_after != self.arguments

    def difference_from(self, old: "LoggedCall") -> Counterexample | None:
        call = f"{self.function.partition('::')[2]}({old.arguments}) in {self.test}"
        if not _is_same(self.arguments, old.arguments):
            return None
        if not is_alike(self.result, old.result, is_exact=True):
            return Counterexample(call, old.result, self.result)
        if not _is_same(self.arguments_after, old.arguments_after):
            return Counterexample(f"the arguments after {call}", old.arguments_after, self.arguments_after)
        return None

    def agrees_with(self, old: "LoggedCall") -> bool:
        return _is_same(self.arguments, old.arguments) and not self.difference_from(old)


def logged_calls(
    candidate: Candidate, members: Sequence[Member], context: Context, run: int = 1
) -> dict[tuple[str, str, int], LoggedCall]:
    """By their test, their function, and their place among that test's calls of it."""
    check = CallLog(tuple((each.path, each.name) for each in members), run)
    results = context.run(Job(candidate.code, (check,)), "survey", candidate) if members else ()
    log, made = {}, Counter[tuple[str, str]]()
    for call in (LoggedCall(*row) for each in results for row in json.loads(each.output)):
        log[call.test, call.function, made[call.test, call.function]] = call
        made[call.test, call.function] += 1
    return log


def _is_same(arguments: str, others: str) -> bool:
    return is_alike(f"call(0, {arguments})", f"call(0, {others})", is_exact=True)
