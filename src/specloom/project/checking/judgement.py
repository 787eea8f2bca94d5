"""The comparison of two runs, for one definition that a test may have failed at before it was written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from specloom.core.advice import advice
from specloom.core.checks import CheckResult
from specloom.project.checking.causes import has_outside_cause
from specloom.project.checking.comparison import Comparison, unconfirmed
from specloom.project.layout import is_test_file
from specloom.project.pytest_runner import Case, listed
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
        has_changed = (
            old
            and old.message != case.message
            and not case.stopped_at_stub
            and (is_given or self._may_have_met_stub(old))
        )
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
        elif subject.is_unwritten and not (self.allow_failing or has_outside_cause(case, subject)):
            failure = self.failure(case)
            remedy = advice(" If it would fail anyway, {allow_failing} leaves it out")
            yield replace(
                failure, got=f"{failure.got}. It calls {subject.task.name}." + remedy, conclusive=False
            )

    def _may_have_met_stub(self, case: Case) -> bool:
        """An exception in another process, or one that was caught, leaves at most its name in a message."""
        if (
            any(each.is_a(NotImplementedError) for each in case.errors)
            or "NotImplementedError" in case.message
        ):
            return True
        if not case.ran_process:
            return False
        # The child may have run the test's own code, or any of the project's that isn't a test.
        sources = [text for path, text in self.subject.snapshot.sources.items() if not is_test_file(path)]
        use = re.compile(rf"(?<!def )(?<!class )\b{self.subject.task.name}\b")
        return any(map(use.search, [self.subject.source_of(case.file), *sources]))
