"""What many verdicts have in common, where that points to the set-up rather than to the programs."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from textwrap import shorten

from specloom.core.advice import advice
from specloom.core.checks import Outcome
from specloom.core.raised import Raised
from specloom.core.wording import listed
from specloom.grading.judge import Verdict

MOST_FLAWS_NAMED, LONGEST_FLAW = 5, 100


def missing_package_notes(exceptions: Iterable[Raised | None]) -> list[str]:
    """Count the programs that failed for want of a package."""
    missing = Counter(
        raised.uninstalled_package for raised in exceptions if raised and raised.uninstalled_package
    )
    if not missing:
        return []
    names = ", ".join(name for name, _ in missing.most_common(6))
    return [
        f"Missing packages ({names}) failed {missing.total()} programs."
        + advice(" {python} picks the interpreter.")
    ]


def notes_on(verdicts: Sequence[Verdict]) -> Iterator[str]:
    yield from missing_package_notes(verdict.raised for verdict in verdicts)
    if errors := [each.detail for each in verdicts if each.outcome is Outcome.ERROR]:
        yield f"{len(errors)} could not be judged, and are left out of the score. The first: " + errors[0]


def flaw_notes(flaws: Mapping[str, str]) -> list[str]:
    """From each problem's flaw, which is empty for most."""
    if not (
        named := [
            f"{problem} ({shorten(flaw, LONGEST_FLAW, placeholder=' ...')})"
            for problem, flaw in flaws.items()
            if flaw
        ]
    ):
        return []
    return [
        f"Broken tests, which say nothing of the model: {listed(named, MOST_FLAWS_NAMED)}."
        " `specloom audit` lists them."
    ]


def syntax_note(verdicts: Iterable[Verdict]) -> str:
    """A file that was pasted or cut wrongly shows as one fault, over and over."""
    causes = Counter(
        re.sub(r" *\([^()]*line \d+\)", "", each.detail)
        for each in verdicts
        if each.outcome is Outcome.SYNTAX
    )
    if not causes:
        return ""
    ((cause, count),) = causes.most_common(1)
    return f"The commonest reason not to compile, in {count} of {causes.total()}: {cause}"
