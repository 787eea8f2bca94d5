"""How a verdict and its examples look in the terminal."""

from collections.abc import Sequence

from specloom.core.solution import ExampleResult, Strength

MOST_PASSES_SHOWN = 12
STYLES = {"verified": "bold green", "unverified": "bold yellow", "failed": "bold red"}
ORIGINS = {
    "argument": "given with -e",
    "requirement": "in the requirement",
    "assert": "in your file",
    "answer": "your answer",
    "tests": "your test",
    "property": "where an attempt broke a property",
    "reference": "where an attempt differed from the reference",
}


def example_rows(examples: Sequence[ExampleResult]) -> list[tuple[str, str]]:
    passed = [each for each in examples if each.passed]
    rows = [
        (
            "  ok" if each.passed else "  FAILED",
            f"{_text_of(each)}  ({each.detail or ORIGINS[each.origin]})",
        )
        for each in examples
        if not each.passed or each in passed[:MOST_PASSES_SHOWN]
    ]
    rows += [("  ok", f"and {len(passed) - MOST_PASSES_SHOWN:,} more")] * (len(passed) > MOST_PASSES_SHOWN)
    return rows


def _text_of(example: ExampleResult) -> str:
    return example.text.replace("\n", "; ") if example.origin in ("property", "reference") else example.text


def strength_rows(strength: Strength, unconfirmed: Sequence[str]) -> list[tuple[str, str]]:
    caught = f"catches {strength.caught} of {strength.total} mutants (copies with one small fault)"
    return [*[("  strength", caught)] * bool(strength.total), *(("  right?", each) for each in unconfirmed)]
