"""`specloom compare`: its arguments and its output. The columns are in `reporting/tables.py`."""

import sys
from typing import Annotated, Literal

from cyclopts import Parameter

from specloom.cli.display import harmless, say, show_json, show_table
from specloom.cli.flags import BaselineFlag, JsonFlag, RunArgument
from specloom.core.errors import InputError
from specloom.reporting import tables
from specloom.reporting.compare import baseline_among, compared
from specloom.reporting.matrix import matrices
from specloom.reporting.runs import open_runs


def compare(
    *run: RunArgument,
    baseline: BaselineFlag = None,
    format: Annotated[Literal["table", "markdown", "csv"], Parameter(help="How to print it.")] = "table",
    json: JsonFlag = False,
) -> int:
    if len(run) < 2:
        raise InputError("Name at least two runs, by their folders or as `specloom runs` lists them.")
    runs = open_runs(run)
    # Scripts read every pair, unless they ask for a baseline.
    against = baseline_among(runs, baseline) if baseline or not (json or format == "csv") else None
    if not (pairs := compared(runs, against)):
        if unjudged := next((each for each in runs if not each.judged), None):
            raise InputError(f"{unjudged.name} has no judged attempt yet. Resume it with bench --run-dir.")
        raise InputError("These runs have no judged problem in common. Compare runs on one suite.")
    by_model = matrices(pairs) if against else []
    if json:
        show_json({"runs": [each.summary for each in runs], "pairs": [pair.to_json() for pair in pairs]})
    elif format == "table":
        for matrix in by_model:
            say(f"{matrix.title}:\n", stderr=False)
            show_table(matrix.as_table())
            print()
        _show_scores(tables.scores_table(runs))
        print()
        show_table(tables.pairs_table(pairs))
        say("\n".join(["", *tables.notes_on(runs, pairs, by_model)]), stderr=False)
    else:
        sys.stdout.write(
            harmless(tables.as_csv(pairs) if format == "csv" else tables.as_markdown(runs, pairs, by_model))
        )
    return 0


def _show_scores(table: tables.Table) -> None:
    """A model that all share is said once, so that the rows fit a terminal."""
    at = table[0].index("model")
    if len({row[at] for row in table[1:]}) == 1:
        say(f"Model: {table[1][at]}\n", stderr=False)
        table = [[*row[:at], *row[at + 1 :]] for row in table]
    show_table(table)
