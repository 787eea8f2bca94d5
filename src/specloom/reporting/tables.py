"""A comparison as rows of text, and the notes that go with them."""

from collections.abc import Sequence

from specloom.core.money import in_dollars
from specloom.core.wording import listed
from specloom.reporting.compare import Pair
from specloom.reporting.matrix import LEGEND, Matrix
from specloom.reporting.runs import Run

Table = list[list[str]]
MOST_NAMED = 12


def percent(share: float | None) -> str:
    return "none" if share is None else f"{share:.1%}"


def scores_table(runs: Sequence[Run]) -> Table:
    rows = [
        [
            "run",
            "strategy",
            "model",
            "passed",
            "score",
            "95% interval",
            "calls each",
            "tokens each",
            "seconds each",
            "cost each",
        ]
    ]
    for run in runs:
        each, cost = run.summary, run.summary["per_attempt"]
        rows.append(
            [
                each["name"] + " (partial)" * each["partial"],
                run.method,
                str(each["model"]),
                f"{each['passed']}/{each['judged']}"
                + (f" ({errors} errors)" if (errors := each["outcomes"].get("error")) else ""),
                percent(each["score"]),
                "{:.1%} to {:.1%}".format(*each["interval"]) if each["judged"] else "none",
                f"{cost['calls']:.1f}",
                f"{cost['tokens']:,.0f}",
                f"{cost['seconds']:.1f}",
                in_dollars(cost["cost"]),
            ]
        )
    return rows if any(run.summary["cost"] for run in runs) else [row[:-1] for row in rows]


def scores_with_suites(runs: Sequence[Run]) -> Table:
    """Return the table of scores, with each run's suite after its name."""
    suites = ["suite", *(str(run.summary["suite"]) for run in runs)]
    return [[row[0], suite, *row[1:]] for row, suite in zip(scores_table(runs), suites, strict=True)]


def lift_shared(scores: Table) -> tuple[list[str], Table]:
    """Take out the suite and the model where all rows have the same, so that the table is narrower.

    Returns a line for each, such as "Suite: mbpp", and the rest of the table.
    """
    shared = []
    for heading in ("suite", "model"):
        column = scores[0].index(heading)
        if len({row[column] for row in scores[1:]}) == 1:
            shared.append(f"{heading.capitalize()}: {scores[1][column]}")
            scores = [[*row[:column], *row[column + 1 :]] for row in scores]
    return shared, scores


def pairs_table(pairs: Sequence[Pair]) -> Table:
    rows = [["a", "b", "problems", "b minus a", "95% interval", "won", "lost", "p", "reading"]]
    for pair in pairs:
        low, high = (f"{100 * each:+.1f}" for each in pair.interval)
        counts = [str(len(pair.won)), str(len(pair.lost))]
        figures = [
            str(pair.problems),
            f"{100 * pair.difference:+.1f}",
            f"{low} to {high}",
            *counts,
            f"{pair.p_value:.2g}",
        ]
        rows.append([pair.a.name, pair.b.name, *figures, pair.reading])
    return rows


def run_notes(runs: Sequence[Run]) -> list[str]:
    """A note that several runs share is given once."""
    names: dict[str, list[str]] = {}
    for run in runs:
        for note in run.notes:
            names.setdefault(note, []).append(run.name)
    return [f"{', '.join(each)}: {note}" for note, each in names.items()]


def cautions(pairs: Sequence[Pair]) -> list[str]:
    notes = [f"{pair.a.name} and {pair.b.name}: {caveat}." for pair in pairs for caveat in pair.caveats]
    correction = f", with Holm's correction for {len(pairs)} pairs" if len(pairs) > 1 else ""
    return [
        *notes,
        f"Differences are in points. p is from an exact sign test over problems{correction}.",
    ]


def problems_won(pairs: Sequence[Pair]) -> list[str]:
    return [
        f"{winner.name} beat {loser.name} on {listed(names, MOST_NAMED)}."
        for pair in pairs
        for winner, loser, names in ((pair.b, pair.a, pair.won), (pair.a, pair.b, pair.lost))
        if names
    ]


def notes_on(runs: Sequence[Run], pairs: Sequence[Pair], by_model: Sequence[Matrix]) -> list[str]:
    """With many runs, the problems that each won would bury the rest."""
    return [*run_notes(runs), *cautions(pairs), *([LEGEND] if by_model else problems_won(pairs))]
