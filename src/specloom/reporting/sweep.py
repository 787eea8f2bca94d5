"""`specloom.sweep`: a sweep's runs, and then their comparison."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from specloom.benchmarking.scope import split_scope
from specloom.benchmarking.summary import BenchResult
from specloom.benchmarking.sweep import Sweep, run_sweep
from specloom.benchmarking.sweep_folder import runs_in
from specloom.benchmarking.sweep_plan import GivenModel, GivenStrategy
from specloom.core.advice import Setting, in_keywords, worded
from specloom.core.errors import InputError
from specloom.core.ports import no_progress
from specloom.reporting.compare import compared, comparison_to_json
from specloom.reporting.runs import open_runs
from specloom.system.settings import load_settings


@dataclass(frozen=True)
class SweepResult:
    # The sweep's folder.
    run: Path
    # Of the pairs that were named and gave a score.
    results: tuple[BenchResult, ...]
    # The `model`, `strategy`, `run` and `error` of each pair that is not finished.
    failures: tuple[dict[str, str], ...]
    # As in `compare --json`, over all that the folder holds.
    runs: list[dict[str, Any]]
    pairs: list[dict[str, Any]]
    notes: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "run": str(self.run),
            "runs": self.runs,
            "pairs": self.pairs,
            "failures": list(self.failures),
            "notes": list(self.notes),
        }


@in_keywords
def sweep(
    suite: str | Path,
    *,
    models: Iterable[GivenModel] = (),
    strategies: Iterable[GivenStrategy] = (),
    run_dir: str | Path | None = None,
    ray: str | bool = False,
    **keywords: Any,
) -> SweepResult:
    """Run each model with each strategy on a suite, and compare the runs.

    The same `run_dir` resumes a sweep, or adds to it. Other keywords are those of `bench`. Bad input raises
    `SpecloomError`, but a pair that fails is only listed in the result's `failures`.
    """
    for plural, singular, given in (("models", "model", models), ("strategies", "strategy", strategies)):
        if singular in keywords or isinstance(given, str) or not isinstance(given, Iterable):
            raise InputError(f"A sweep takes a list of {plural}. Pass `{plural}=[...]`.")
    scope, settings = split_scope(keywords)
    folder = Path(run_dir) if run_dir else None
    finished = run_sweep(
        suite, scope, folder, load_settings(settings), no_progress, ray, list(models), list(strategies)
    )
    summary = summarize_sweep(finished)
    results = [replace(result, notes=worded(result.notes, Setting.as_keyword)) for result in summary.results]
    return replace(summary, results=tuple(results))


def summarize_sweep(finished: Sweep) -> SweepResult:
    runs = open_runs([finished.folder]) if runs_in(finished.folder) else []
    failures = tuple(
        {
            "model": entry.model,
            "strategy": entry.strategy,
            "run": str(finished.folder / entry.folder),
            "error": error,
        }
        for entry, error in finished.failures.items()
    )
    return SweepResult(
        run=finished.folder,
        results=tuple(finished.results),
        failures=failures,
        notes=gather_notes(finished),
        **comparison_to_json(runs, compared(runs)),
    )


def gather_notes(finished: Sweep) -> tuple[str, ...]:
    """Return what `bench` noted of each run. A note that several share is given once, with their names."""
    names: dict[str, list[str]] = {}
    for result in finished.results:
        for note in result.notes:
            names.setdefault(note, []).append(result.run.name)
    return tuple(
        note if len(noted) == len(finished.results) > 1 else f"{', '.join(noted)}: " + note
        for note, noted in names.items()
    )
