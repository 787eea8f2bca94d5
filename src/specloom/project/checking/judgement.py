"""The comparison of two runs, for one definition that a test may have failed at before it was written."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from specloom.core.advice import advice
from specloom.core.checks import CheckResult
from specloom.core.wording import listed
from specloom.project.checking.comparison import Comparison, fails_anew, unconfirmed
from specloom.project.pytest_runner import Case
from specloom.project.subject import Subject


@dataclass(frozen=True)
class Judgement(Comparison):
    subject: Subject
    # The file given with `--tests`, if any.
    specification: str

    def _still_failing(self, case: Case, old: Case | None) -> Iterator[CheckResult]:
        """It is left out, unless it runs the new code and the old code can't have been the reason."""
        subject, is_given = self.subject, case.file == self.specification
        called = dict.fromkeys([*case.called, *case.stack])
        # A call in another process, or on import, shows only in that the test now fails differently.
        has_changed = old and fails_anew(case, old) and (is_given or self._may_have_met_stub(old))
        if subject.name not in called and not has_changed:
            yield from self._denied(case)
        elif stubs := [name for name in called if name != subject.name]:
            if is_given and not self.allow_failing:
                yield unconfirmed(
                    f"{case.node} can't pass until {listed(stubs)}"
                    + advice(" is written too ({allow_failing} leaves it out)")
                )
        elif is_given:
            yield replace(self.failure(case), conclusive=subject.name in called)
        elif denied := list(self._denied(case)):
            yield from denied
        elif subject.is_unwritten or (old and fails_anew(case, old)):
            yield from self._unexcused(case, f"It calls {subject.task.name}.")
