"""A sweep: a `bench` run for each pair of a model and a strategy, one after another, in one folder."""

import gc
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from specloom.benchmarking.bench import SweepShare, open_problems, run_bench
from specloom.benchmarking.replay import ResumeError
from specloom.benchmarking.scope import Scope
from specloom.benchmarking.summary import BenchResult
from specloom.benchmarking.sweep_folder import SweepEntry, add_pairs, as_folder_name, claim_folder
from specloom.benchmarking.sweep_plan import GivenModel, GivenStrategy, PlannedRun, plan_runs
from specloom.core.advice import advice
from specloom.core.errors import SpecloomError
from specloom.core.ports import Progress
from specloom.core.wording import counted
from specloom.models.spending import Spending
from specloom.runtime.journal import new_run_path
from specloom.system.settings import Settings, runs_home
from specloom.workers.distributed import ray_address


@dataclass
class Sweep:
    """What became of the pairs that one command named."""

    folder: Path
    results: list[BenchResult] = field(default_factory=list)
    # Why each pair that is not finished stopped, or never began.
    failures: dict[SweepEntry, str] = field(default_factory=dict)


def run_sweep(
    suite: str | Path,
    scope: Scope,
    run_dir: Path | None,
    settings: Settings,
    progress: Progress,
    ray: str | bool,
    models: Sequence[GivenModel],
    strategies: Sequence[GivenStrategy],
    tell: Callable[[str], None] = lambda line: None,
) -> Sweep:
    """Make or resume each pair's run. One that fails is noted, and the rest go on.

    `tell` is given a line for the user as the sweep begins, and as each pair ends.
    """
    # Faults that every pair would meet are raised once, before a folder is made.
    ray_address(ray)
    with ExitStack() as stack:
        open_problems(suite, scope, settings, progress, stack)
    planned = plan_runs(models, strategies, settings, progress)
    sweep = Sweep(run_dir or new_run_path(runs_home(), f"{as_folder_name(Path(suite).stem)}-sweep"))
    share = SweepShare(sweep.folder, Spending(settings.max_cost))

    def run_pair(entry: SweepEntry, pair: PlannedRun, place: str) -> BenchResult:
        folder, labelled = sweep.folder / entry.folder, _label_progress(progress, place)
        return run_bench(suite, scope, folder, pair.settings, labelled, ray, pair.model, pair.strategy, share)

    if not run_dir:
        # Said now, since a command that is killed can say nothing later.
        tell(advice("If this sweep stops, the same command with {run_dir} resumes it.", run_dir=sweep.folder))
    try:
        with claim_folder(sweep.folder):
            # Older pairs come first, so a changed setting is refused before a new pair has cost anything.
            entries = add_pairs(sweep.folder, list(planned))
            for number, entry in enumerate(entries, 1):
                place = f"{number} of {len(planned)}, {entry.folder}"
                if share.spending.is_at_limit:
                    sweep.failures[entry] = "not run, since " + share.spending.why_stopped + "."
                    continue
                if number > 1 and entry.model != entries[number - 2].model:
                    # A cycle of references may still hold the weights of the last model.
                    gc.collect()
                try:
                    result = run_pair(entry, planned[entry.model, entry.strategy], place)
                except ResumeError:
                    raise
                except SpecloomError as error:
                    sweep.failures[entry] = str(error)
                    tell(f"{place}: failed")
                else:
                    _record(result, entry, sweep, share.spending)
                    tell(f"{place}: {result.passed} of {result.attempts} passed")
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(advice("run the same command with {run_dir} to go on.", run_dir=sweep.folder))
        raise
    return sweep


def _record(result: BenchResult, entry: SweepEntry, sweep: Sweep, spending: Spending) -> None:
    sweep.results.append(result)
    errors = result.outcomes.get("error")
    if result.unfinished:
        left = counted(result.unfinished, "attempt")
        sweep.failures[entry] = spending.why_stopped + f", with {left} to go."
    elif errors:
        sweep.failures[entry] = f"{counted(errors, 'attempt')} could not be judged; the notes say why."


def _label_progress(progress: Progress, place: str) -> Progress:
    """Name the pair in each label. It goes before any colon, since what follows one may change freely."""

    def show(label: str, done: int, total: int | None) -> None:
        subject, colon, detail = label.partition(":")
        progress(f"{subject} ({place}){colon}{detail}", done, total)

    return show
