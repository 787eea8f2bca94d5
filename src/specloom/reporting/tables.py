"""A comparison as rows of text, and as Markdown or CSV in which a name stays a name."""

import csv
import io
import re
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


def as_markdown(runs: Sequence[Run], pairs: Sequence[Pair], by_model: Sequence[Matrix]) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))

    def block(table: Table) -> str:
        rows = [table[0], ["---"] * len(table[0]), *table[1:]]
        return "\n".join(f"| {' | '.join(map(plain, row))} |" for row in rows)

    blocks = [f"{plain(each.title)}:\n\n{block(each.as_table())}" for each in by_model]
    notes = "\n".join(f"- {plain(note)}" for note in notes_on(runs, pairs, by_model))
    return "\n\n".join([*blocks, block(scores_table(runs)), block(pairs_table(pairs)), notes]) + "\n"


def notes_on(runs: Sequence[Run], pairs: Sequence[Pair], by_model: Sequence[Matrix]) -> list[str]:
    """With many runs, the problems that each won would bury the rest."""
    return [*run_notes(runs), *cautions(pairs), *([LEGEND] if by_model else problems_won(pairs))]


def as_csv(pairs: Sequence[Pair]) -> str:
    """A row for each pair, with both runs' figures."""
    rows = [
        {
            **{
                f"{side}{suffix}": value
                for side, run in (("a", pair.a), ("b", pair.b))
                for suffix, value in {
                    "": run.name,
                    **{f"_{key}": run.summary[key] for key in ("model", "strategy", "score")},
                    **{f"_{key}": value for key, value in run.summary["per_attempt"].items()},
                }.items()
            },
            "problems": pair.problems,
            "difference": pair.difference,
            "low": pair.interval[0],
            "high": pair.interval[1],
            "p_value": pair.p_value,
            "won": " ".join(pair.won),
            "lost": " ".join(pair.lost),
            "caveats": "; ".join(pair.caveats),
        }
        for pair in pairs
    ]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [rows[0], *([*map(_no_formula, row.values())] for row in rows)]
    )
    return text.getvalue()


def _no_formula(value: object) -> object:
    return (
        f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
    )
