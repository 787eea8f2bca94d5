"""How a verdict and its examples look in the terminal."""

from collections.abc import Sequence

from specloom.core.solution import CheckReport, ExampleResult, Solution

MOST_PASSES_SHOWN = 12
STYLES = {"verified": "bold green", "unverified": "bold yellow", "failed": "bold red"}
ORIGINS = {
    "argument": "given with -e",
    "requirement": "in the requirement",
    "assert": "in your file",
    "answer": "your answer",
    "tests": "your test",
    "model": "the model's test",
    "property": "where an attempt broke a property",
    "reference": "where an attempt differed from the reference",
}


def example_rows(examples: Sequence[ExampleResult]) -> list[tuple[str, str]]:
    """Give a row for each failure, and for the first few passes."""
    rows, passes = [], 0
    for example in examples:
        passes += example.passed
        if not example.passed or passes <= MOST_PASSES_SHOWN:
            text = f"{_text_of(example)}  ({example.detail or ORIGINS[example.origin]})"
            rows.append(("  ok" if example.passed else "  FAILED", text))
    if passes > MOST_PASSES_SHOWN:
        rows.append(("  ok", f"and {passes - MOST_PASSES_SHOWN:,} more"))
    return rows


def _text_of(example: ExampleResult) -> str:
    return example.text.replace("\n", "; ") if example.origin in ("property", "reference") else example.text


def verdict_rows(result: Solution | CheckReport) -> list[tuple[str, str]]:
    """Give the rows below a verdict: the evidence, its strength, the notes and the files."""
    rows = example_rows(result.examples)
    caught, total = result.strength.caught, result.strength.total
    if total:
        rows.append(("  strength", f"catches {caught} of {total} mutants (copies with one small fault)"))
    rows += [("  right?", example) for example in result.unconfirmed]
    rows += [("  note", note) for note in result.notes]
    if result.files:
        rows.append(("  wrote", ", ".join(map(str, result.files))))
    return rows
