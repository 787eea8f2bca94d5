"""A comparison as text, Markdown, LaTeX or CSV. In each, a name from a user stays a name."""

import csv
import io
import re
from collections.abc import Sequence

from specloom.cli.display import harmless, say, show_table
from specloom.reporting.compare import Pair
from specloom.reporting.matrix import Matrix
from specloom.reporting.runs import Run
from specloom.reporting.tables import Table, lift_shared, notes_on, pairs_table, scores_with_suites

LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "#$%&_{}"},
        # At the start of a row, these would be read as arguments of the `\\` that ends the row above.
        **{character: "{" + character + "}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)


def show_as_text(runs: Sequence[Run], pairs: Sequence[Pair], by_model: Sequence[Matrix]) -> None:
    for matrix in by_model:
        say(f"{matrix.title}:\n", stderr=False)
        show_table(matrix.as_table())
        print()
    shared, scores = lift_shared(scores_with_suites(runs))
    if shared:
        say("\n".join([*shared, ""]), stderr=False)
    show_table(scores)
    # A sweep in which all but one run failed has no pairs.
    if pairs:
        print()
        show_table(pairs_table(pairs))
        say("\n".join(["", *notes_on(runs, pairs, by_model)]), stderr=False)


def as_markdown(runs: Sequence[Run], pairs: Sequence[Pair], by_model: Sequence[Matrix]) -> str:
    blocks = []
    for matrix in by_model:
        blocks += [f"{_markdown_line(matrix.title)}:", _markdown_table(matrix.as_table())]
    blocks += [_markdown_table(scores_with_suites(runs)), _markdown_table(pairs_table(pairs))]
    blocks.append("\n".join(f"- {_markdown_line(note)}" for note in notes_on(runs, pairs, by_model)))
    return "\n\n".join(blocks) + "\n"


def _markdown_table(table: Table) -> str:
    rows = [table[0], ["---"] * len(table[0]), *table[1:]]
    return "\n".join(f"| {' | '.join(map(_escape_markdown, row))} |" for row in rows)


def _markdown_line(text: str) -> str:
    """Escape text that starts a line, where it could also open a heading or a list."""
    return re.sub(r"^(\d*)([#+.)-])(?=[# -])", r"\1\\\2", _escape_markdown(text))


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _on_one_line(text))


def as_latex(runs: Sequence[Run], pairs: Sequence[Pair], by_model: Sequence[Matrix]) -> str:
    """Return tables to `\\input` into a paper, and below them the notes."""
    shared, scores = lift_shared(scores_with_suites(runs))
    blocks = [r"% Needs \usepackage{booktabs,graphicx}"]
    blocks += [_latex_table(matrix.as_table(), matrix.title) for matrix in by_model]
    blocks.append(_latex_table(scores, ". ".join(["Scores", *shared])))
    blocks.append(_latex_table(pairs_table(pairs), "Paired differences"))
    blocks += map(_escape_latex, notes_on(runs, pairs, by_model))
    return "\n\n".join(blocks) + "\n"


def _latex_table(table: Table, caption: str) -> str:
    heading, *rows = (" & ".join(map(_escape_latex, row)) + r" \\" for row in table)
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{_escape_latex(caption)}.}}",
        # Shrinks a table only if it is wider than the page.
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * len(table[0])}}}",
        r"\toprule",
        heading,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def _escape_latex(text: str) -> str:
    # Two hyphens would be set as one dash.
    return re.sub(r"-(?=-)", "-{}", _on_one_line(text).translate(LATEX_ESCAPES))


def _on_one_line(text: str) -> str:
    """Control characters are spelled out here, so that the backslashes which this adds are escaped too."""
    return harmless(" ".join(text.split()))


def as_csv(pairs: Sequence[Pair]) -> str:
    """Return a row for each pair, with both runs' figures."""
    rows = [
        {
            **_csv_columns("a", pair.a),
            **_csv_columns("b", pair.b),
            "problems": pair.problems,
            "difference": pair.difference,
            "low": pair.interval[0],
            "high": pair.interval[1],
            "p_value": pair.p_value,
            "won": " ".join(pair.won),
            "lost": " ".join(pair.lost),
            "caveats": "; ".join(pair.caveats),
            "a_suite": pair.a.summary["suite"],
            "b_suite": pair.b.summary["suite"],
        }
        for pair in pairs
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
    for row in rows:
        writer.writerow(map(_escape_formula, row.values()))
    return harmless(text.getvalue())


def _csv_columns(side: str, run: Run) -> dict[str, object]:
    figures = {key: run.summary[key] for key in ("model", "strategy", "score")} | run.summary["per_attempt"]
    return {side: run.name, **{f"{side}_{key}": value for key, value in figures.items()}}


def _escape_formula(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
