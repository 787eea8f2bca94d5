"""`report`: one HTML file that needs no network. A model's text travels as JSON, and is shown as text."""

import base64
import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from specloom.benchmarking.summary import AttemptResult, tree_scores
from specloom.core.errors import InputError, WindowError
from specloom.core.money import in_dollars
from specloom.core.ports import Model, Progress
from specloom.core.wording import counted
from specloom.reporting import tables
from specloom.reporting.attempts import Shown, shown_of, shown_solve
from specloom.reporting.caveats import collect_notes, describe_unpaired_samples
from specloom.reporting.charts import COLOURS, cost_charts
from specloom.reporting.compare import Pair, compared, natural
from specloom.reporting.kinds import KINDS, OUTSIDE_CAUSES, kind_by_model, kinds_by_rule
from specloom.reporting.matrix import LEGEND, matrices
from specloom.reporting.runs import Run
from specloom.runtime.journal import SOLVING_COMMANDS
from specloom.workers.threads import in_parallel

# Scores always cover every attempt. Past these numbers, the page leaves out stories, and prompts.
MOST_STORIES, MOST_WITH_PROMPTS, MOST_SAMPLES = 20_000, 1_000, 10
LABELLERS = 4
# Joined in this order into the page's one script.
SCRIPTS = ("attempt.js", "problems.js", "navigation.js", "report.js")


def report_on(runs: Sequence[Run], baseline: Run | None, labeller: Model | None, progress: Progress) -> str:
    """Give the page on some `bench` runs, or on one `solve`, `fix` or `edit`."""
    if len(runs) == 1 and runs[0].command in SOLVING_COMMANDS:
        solve = shown_solve(runs[0])
        return _render("solve.html", [[solve]], runs, [], run=runs[0], name=solve.id)
    if other := next((run for run in runs if run.command != "bench"), None):
        raise InputError(
            f"{other.path} is a run of {other.command}."
            " A report is on bench runs, or on one solve, fix or edit."
        )
    chosen = [_first_attempts(run, MOST_STORIES // len(runs)) for run in runs]
    total = sum(map(len, chosen))
    with_prompts = total <= MOST_WITH_PROMPTS
    shown = [list(shown_of(run, attempts, with_prompts)) for run, attempts in zip(runs, chosen, strict=True)]
    if labeller:
        _label([attempt for attempts in shown for attempt in attempts], labeller, progress)
    kinds = [kinds_by_rule(run, run.judged) for run in runs]
    causes = tuple(cause for cause in OUTSIDE_CAUSES if any(cause in found.values() for found in kinds))
    pairs = compared(runs, baseline)
    suites: dict[str, list[tuple[int, Run]]] = {}
    for number, run in enumerate(runs):
        if run.judged:
            suites.setdefault(str(run.settings.get("suite")), []).append((number, run))
    return _render(
        "bench.html",
        shown,
        runs,
        pairs,
        suites=list(dict.fromkeys(str(run.settings.get("suite")) for run in runs)),
        left_out=sum(len(run.attempts) for run in runs) - total,
        cautions=tables.cautions(pairs),
        matrices=matrices(pairs) if baseline else [],
        legend=LEGEND,
        notes=collect_notes(runs, kinds),
        charts={name: [*map(Markup, cost_charts(own))] for name, own in suites.items()},
        breakdowns=_breakdowns(runs),
        trees=[(number, scores) for number, run in enumerate(runs) if (scores := tree_scores(run.judged))],
        turn_pairs=[pair for pair in pairs if _differences(pair.a, pair.b) == {"turns"}],
        kinds=KINDS,
        outside_causes=causes,
        errors=list(map(_count_errors, runs, kinds, shown)),
        labeller=labeller.info.name if labeller else "",
    )


def _first_attempts(run: Run, most: int) -> list[AttemptResult]:
    kept = sorted(
        (attempt for attempt in run.attempts if attempt.sample < MOST_SAMPLES),
        key=lambda attempt: (attempt.sample, natural(attempt.id)),
    )
    return sorted(kept[:most], key=lambda attempt: (natural(attempt.id), attempt.sample))


def _differences(a: Run, b: Run) -> set[str]:
    return {key for key in ("turns", "model", "strategy") if a.settings.get(key) != b.settings.get(key)}


def _breakdowns(runs: Sequence[Run]) -> dict[str, dict[float, dict[int, list[bool]]]]:
    """Tell which attempts passed: by measure, by its value, and by the run's number."""
    found: dict[str, dict[float, dict[int, list[bool]]]] = {}
    for number, run in enumerate(runs):
        if not any(attempt.turns > 1 for attempt in run.judged):
            continue
        for attempt in run.judged:
            measures = {"Turns": float(attempt.turns)}
            if attempt.levels:
                depth = max(attempt.levels)
                measures |= {"Depth": depth, "DSC": round(attempt.turns / depth, 2)}
            for measure, value in measures.items():
                by_run = found.setdefault(measure, {}).setdefault(value, {})
                by_run.setdefault(number, []).append(attempt.passed)
    return found


def _label(attempts: list[Shown], model: Model, progress: Progress) -> None:
    def label(attempt: Shown) -> None:
        try:
            attempt.kind = kind_by_model(attempt.requirement, attempt.code, attempt.detail, model)
        except WindowError:
            return
        attempt.model_labelled = bool(attempt.kind)

    open_ones = [attempt for attempt in attempts if attempt.labelable and not attempt.kind]
    for done, _ in enumerate(in_parallel(label, open_ones, LABELLERS), 1):
        progress("Labelling errors", done, len(open_ones))


def _count_errors(run: Run, kinds: dict[str, str], shown: list[Shown]) -> dict[str, Any]:
    """Count a run's failures: by the kind that a rule gave, by the kind that a model gave, and the rest."""
    by_rule = Counter(filter(None, kinds.values()))
    by_model = Counter(attempt.kind for attempt in shown if attempt.model_labelled)
    failed = sum(not attempt.passed for attempt in run.judged)
    return {"rule": by_rule, "model": by_model, "open": failed - by_rule.total() - by_model.total()}


def _render(
    template: str, shown: list[list[Shown]], runs: Sequence[Run], pairs: list[Pair], **values: object
) -> str:
    loader = PackageLoader("specloom.reporting")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["percent"] = tables.percent
    environment.filters["dollars"] = in_dollars
    environment.filters["counted"] = counted
    templates = files("specloom.reporting") / "templates"
    script = "\n".join((templates / name).read_text("utf-8") for name in SCRIPTS)
    style = (templates / "report.css").read_text("utf-8")
    unpaired = [describe_unpaired_samples(pair) for pair in pairs]
    wins = [
        {"winner": runs.index(winner), "loser": runs.index(loser), "problems": problems, "note": note}
        for pair, note in zip(pairs, unpaired, strict=True)
        for winner, loser, problems in ((pair.b, pair.a, pair.won), (pair.a, pair.b, pair.lost))
    ]
    data = json.dumps(
        {"runs": [run.name for run in runs], "wins": wins, "attempts": shown},
        default=_filled,
        separators=(",", ":"),
    )
    page = environment.get_template(template).render(
        values,
        runs=runs,
        pairs=pairs,
        unpaired=unpaired,
        colours=COLOURS,
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=Markup(data.replace("<", "\\u003c")),
    )
    return page.encode(errors="backslashreplace").decode()


def _filled(value: object) -> dict[str, object]:
    """Give an object's fields for JSON, without the empty ones."""
    return {name: content for name, content in vars(value).items() if content not in ("", None, [])}
