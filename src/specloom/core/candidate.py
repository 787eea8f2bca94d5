"""One try at a task: a patch, and all that has been found out about it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from specloom.core.cached import cached_property
from specloom.core.checks import Outcome
from specloom.core.exchange import Message
from specloom.core.finding import CLAIMS, Finding, Source
from specloom.core.patch import Patch


@dataclass(frozen=True)
class Plan:
    steps: str
    # One for each of the first examples, as far as they came out right.
    walkthroughs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Candidate:
    # The files that are checked. Empty where the reply held nothing that could go into one.
    patch: Patch
    # The program that the patch was made from, without the rest of the file that it goes into.
    code: str
    # The part of that program which is new, without the task's preamble.
    added: str = ""
    findings: tuple[Finding, ...] = ()
    # The journal's key for the reply that it came from.
    reply: str = ""
    plan: Plan | None = None
    # The rung of the ladder that it came from.
    rung: str = ""
    # What was changed without the model.
    auto_fixes: str = ""
    # It holds an edit that a search found by trying many, so it may pass by chance.
    is_searched: bool = False
    # For a change: all that was said on the way to it, and what of that is meant for the user.
    conversation: tuple[Message, ...] = field(default=(), compare=False, repr=False)
    message: str = ""

    def found(self, source: Source) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.source is source)

    def against(self, source: Source) -> Finding | None:
        return next((finding for finding in self.found(source) if finding.is_against), None)

    def with_findings(self, source: Source, findings: Iterable[Finding]) -> "Candidate":
        """Give the same candidate with these findings in place of those that it had from this source."""
        others = (finding for finding in self.findings if finding.source is not source)
        return replace(self, findings=tuple(sorted((*others, *findings), key=lambda finding: finding.source)))

    @property
    def flaw(self) -> Finding | None:
        """Why it can't even be run."""
        return next(iter(self.found(Source.REPLY)), None)

    @cached_property
    def failure(self) -> Finding | None:
        """The first thing that it fails of what the user gave. An example that couldn't run isn't passed."""
        unmet = (finding for finding in self.found(Source.EXAMPLE) if not finding.passed)
        later = self.broken_claim or self.against(Source.OWN_TEST) or self.against(Source.FINAL_RUN)
        return self.flaw or next(unmet, None) or later

    def passed(self, source: Source) -> bool:
        """Whether it has findings from this source, and all of them passed."""
        findings = self.found(source)
        return bool(findings) and all(finding.passed for finding in findings)

    @property
    def claims(self) -> tuple[Finding, ...]:
        """What came of the properties, the reference and the timing."""
        return tuple(finding for finding in self.findings if finding.source in CLAIMS)

    @property
    def broken_claim(self) -> Finding | None:
        return next((finding for finding in self.claims if finding.is_against), None)

    @property
    def failed_example(self) -> int | None:
        """The number of the example that is its `failure`, if one is."""
        examples = self.found(Source.EXAMPLE)
        return examples.index(self.failure) if self.failure in examples else None

    @cached_property
    def is_passing(self) -> bool:
        return not (self.failure or self.against(Source.HARD_CODING))

    @property
    def is_lead(self) -> bool:
        """Whether a search found it, and neither a reference nor the user has yet agreed with it."""
        witnesses = (*self.found(Source.REFERENCE), *self.found(Source.WITNESS))
        return self.is_searched and not any(finding.passed for finding in witnesses)

    @property
    def examples_passed(self) -> int:
        return sum(finding.passed for finding in self.found(Source.EXAMPLE))

    @cached_property
    def behaviour(self) -> tuple[str, ...]:
        """What it gives for each probe."""
        return tuple(finding.got for finding in self.found(Source.PROBE))

    @cached_property
    def crashes(self) -> tuple[Finding, ...]:
        """The probes on which it crashes or hangs. On an edge case that isn't conclusive."""
        return tuple(finding for finding in self.found(Source.PROBE) if finding.is_against)

    @property
    def rank(self) -> tuple[int, ...]:
        """How well it does on what the user gave, as a key to sort by. Higher is better."""
        ran = sum(
            finding.outcome in (Outcome.PASSED, Outcome.WRONG) for finding in self.found(Source.EXAMPLE)
        )
        broken = self.against(Source.FINAL_RUN)
        may_be_right = not (broken and broken.conclusive)
        claims = (
            not self.broken_claim,
            sum(finding.passed for finding in self.claims),
            not self.against(Source.OWN_TEST),
        )
        return (bool(self.added), not self.flaw, self.examples_passed, ran, *claims, not broken, may_be_right)
