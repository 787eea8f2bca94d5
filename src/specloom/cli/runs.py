"""`specloom runs`: its arguments and its output."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from specloom.cli.display import outcome_rows, say, show_code, show_json, show_rows, show_table
from specloom.cli.flags import JsonFlag
from specloom.core.errors import InputError
from specloom.core.wording import listed
from specloom.reporting import tables
from specloom.reporting.attempts import Shown, shown_of, shown_solve
from specloom.reporting.compare import natural
from specloom.reporting.runs import Run, open_run, past_runs
from specloom.runtime.journal import SOLVING_COMMANDS
from specloom.system.settings import runs_home

MOST_FAILURES = 20
WIDEST_DETAIL = 90


def runs(
    run: Annotated[str | None, Parameter(help="A run's folder or name.")] = None,
    /,
    *,
    problem: Annotated[str | None, Parameter(help="Show how a bench run went on this problem.")] = None,
    limit: Annotated[int, Parameter(help="List the newest N.")] = 20,
    json: JsonFlag = False,
) -> int:
    if run is None:
        _list([_entry(path) for path in past_runs()[: max(0, limit)]], json)
        return 0
    opened = open_run(run)
    if json:
        figures = opened.summary if opened.command == "bench" else opened.result
        show_json({**_entry(opened.path), **figures, "settings": opened.settings})
    elif opened.command in SOLVING_COMMANDS:
        _show_attempt(shown_solve(opened))
    elif opened.command != "bench":
        say(f"A chat about {opened.settings.get('subject')}. `specloom chat` there resumes it.", stderr=False)
    elif problem is None:
        _show_bench(opened)
    elif attempts := [each for each in opened.attempts if problem in (each.id, each.id.rpartition("/")[2])]:
        for attempt in shown_of(opened, attempts, with_prompts=False):
            _show_attempt(attempt)
    else:
        known = listed(list(dict.fromkeys(each.id for each in opened.attempts)), 10)
        raise InputError(f"{opened.name} has no problem {problem!r}. It has {known or 'none yet'}.")
    return 0


def _entry(path: Path) -> dict[str, str]:
    try:
        run = open_run(path)
        result, settings = run.result, run.settings
    except InputError as error:
        return {"run": str(path), "name": path.name, "command": "", "model": "", "result": str(error)}
    unfinished = "partial" if run.command == "bench" else "stopped early"
    outcome = result.get("status") or (
        f"{result['passed']}/{result['attempts']} passed" if "passed" in result else unfinished
    )
    outcome = str(settings.get("subject")) if run.command == "chat" else outcome
    return {
        "run": str(path),
        "name": run.name,
        "command": run.command,
        "model": str(settings.get("model", "")),
        "result": outcome,
    }


def _list(entries: list[dict[str, str]], json: bool) -> None:
    if json:
        show_json({"runs": entries})
    elif entries:
        columns = ["name", "command", "result", "model"]
        show_table([columns, *([entry[column] for column in columns] for entry in entries)])
    else:
        say(f"There are no runs in {runs_home()}. One made with --run-dir is where you put it.")


def _show_bench(run: Run) -> None:
    headings, values = tables.scores_table([run])
    failed = sorted((each for each in run.attempts if not each.passed), key=lambda each: natural(each.id))
    outcomes = outcome_rows(run.summary["outcomes"])
    notes = [("note", note) for note in run.notes]
    show_rows(
        [("suite", str(run.settings.get("suite"))), *zip(headings, values, strict=True), *outcomes, *notes]
    )
    if failed:
        say(
            f"\n{len(failed):,} failed. These are the first, and --problem ID shows one in full:",
            stderr=False,
        )
        show_table([[each.id, each.outcome, _first_line(each.detail)] for each in failed[:MOST_FAILURES]])


def _first_line(detail: str) -> str:
    line = detail.partition("\n")[0]
    return line if len(line) <= WIDEST_DETAIL else f"{line[:WIDEST_DETAIL]}..."


def _show_attempt(attempt: Shown) -> None:
    for step in attempt.steps:
        say(f"\n{step.title}" + (f" ({step.cost})" if step.cost else ""), "bold", stderr=False)
        if step.form == "prose":
            say(step.text, stderr=False)
        else:
            show_code(
                step.text, stderr=False, language="python" if step.form == "code" else "diff", exact=False
            )
        if step.verdict:
            style = {True: "green", False: "red", None: "dim"}[step.passed]
            say((step.failure or step.verdict) + " (kept)" * step.kept, style, stderr=False)
    say(
        f"\n{attempt.id} {attempt.outcome}" + (f": {attempt.detail}" if attempt.detail else ""),
        "bold",
        stderr=False,
    )
    if attempt.rows:
        show_rows(attempt.rows)
    else:
        say("\n".join([*attempt.notes, attempt.cost]), stderr=False)
