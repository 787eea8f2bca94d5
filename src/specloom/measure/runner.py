"""`bench`: attempts side by side, each recorded as it ends, so that a run resumes and grows."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Literal

from specloom.config import Settings, load_settings, runs_home
from specloom.core.checks import Outcome
from specloom.core.errors import InputError, ModelRefusedError, SpecloomError, WindowError
from specloom.core.ports import Model, Progress, no_progress
from specloom.files import replacing
from specloom.journal import RESULT, RunFolder, new_run_path, to_json
from specloom.measure.attempts import Attempts
from specloom.measure.judging import sandbox_for
from specloom.measure.parallel import side_by_side
from specloom.measure.scope import Scope
from specloom.measure.suite import Suite
from specloom.measure.summary import AttemptResult, BenchResult
from specloom.sandbox.pool import usable_cores
from specloom.session import connect, open_method, split_arguments
from specloom.stages.asking import Stage

DEFAULT_WORKERS = 4
ERRORS_IN_A_ROW = 5


def bench(
    suite: str | Path,
    *,
    model: str | Model | None = None,
    strategy: str | Sequence[Stage] | None = None,
    samples: int = 1,
    limit: int | None = None,
    every: int = 1,
    ids: Sequence[str | int] = (),
    cases: int | None = None,
    turns: Literal["multi", "single"] = "multi",
    history: Literal["own", "reference"] = "own",
    user: Literal["none", "oracle", "simulated"] = "none",
    run_dir: str | Path | None = None,
    **settings: Any,
) -> BenchResult:
    """Run a model and a strategy on a suite. The same `run_dir` resumes a run, or adds to it.

    Other keywords are the command's settings, such as `rounds=3`. Raises `SpecloomError`.
    """
    named = ids.split(",") if isinstance(ids, str) else [*map(str, ids)]
    scope = Scope(samples, limit, every, named, cases, turns, history, user)
    loaded = load_settings({**settings, **split_arguments(model, strategy)})
    return run_bench(suite, scope, Path(run_dir) if run_dir else None, loaded, no_progress, model, strategy)


def run_bench(
    name: str | Path,
    scope: Scope,
    run_dir: Path | None,
    settings: Settings,
    progress: Progress,
    model: str | Model | None = None,
    strategy: str | Sequence[Stage] | None = None,
) -> BenchResult:
    with ExitStack() as stack:
        suite = stack.enter_context(Suite(name, settings.protocol, progress))
        ids = suite.select(scope.ids, scope.every, scope.limit, scope.cases)
        _check_references(suite, ids, scope)
        workers = min(settings.workers or DEFAULT_WORKERS, len(ids) * scope.samples)
        sandbox = stack.enter_context(sandbox_for(suite, settings, min(workers, usable_cores())))
        method = open_method(model, strategy, "direct", settings, workers, progress, stack)
        user_model = (
            connect(settings.user_model, settings, 1, progress, stack) if settings.user_model else None
        )
        attempts = Attempts(suite, scope, settings, method, sandbox, user_model)
        label = re.sub(r"[^\w+-]", "", f"{Path(suite.name).stem}-{method.strategy}")[:60]
        run = RunFolder(run_dir or new_run_path(runs_home(), label), "bench", attempts.for_manifest())
        stack.callback(run.close)
        wanted = [(each, sample) for each in ids for sample in range(scope.samples)]
        try:
            results = _complete(run, attempts, wanted, workers, progress)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"run the same command with --run-dir {run.path} to go on.")
            raise
        summary = attempts.summarise([results[key] for key in wanted], run.path)
        with replacing(run.path / "samples.jsonl") as temporary, temporary.open("w") as file:
            file.writelines(to_json(each.code) + "\n" for each in results.values() if each.code)
        run.finish(summary.to_json())
        return summary


def _check_references(suite: Suite, ids: list[str], scope: Scope) -> None:
    if scope.user != "none" or scope.history == "reference":
        needs = f"--user {scope.user}" if scope.user != "none" else "--history reference"
        if lacking := next((each for each in ids if not suite[each].references), None):
            raise InputError(
                f"{needs} needs a reference solution, and {lacking} has none. Choose others with --ids."
            )


def _complete(
    run: RunFolder, attempts: Attempts, wanted: list[tuple[str, int]], workers: int, progress: Progress
) -> dict[tuple[str, int], AttemptResult]:
    """The wanted attempts in order, and after them any others that the run holds."""
    log = run.open_log("results.jsonl")
    stored = {(each.id, each.sample): each for each in log.read(AttemptResult.parse)}
    done = {key: stored[key] for key in wanted if key in stored and stored[key].outcome is not Outcome.ERROR}
    names = {key: f"{key[0]}@{key[1]}" for key in wanted if key not in done}
    past = run.events_of(set(names.values())) if run.resumed else {}
    if names:
        (run.path / RESULT).unlink(missing_ok=True)

    def attempt(key: tuple[str, int]) -> tuple[AttemptResult, Exception | None]:
        result, failure = attempts.make(*key, run.recorder(names[key]), past.pop(names[key], []))
        log.append(result)
        return result, failure

    passed, judged, failures = sum(each.passed for each in done.values()), len(done), 0
    progress(_status(passed, judged), len(done), len(wanted))
    with closing(side_by_side(attempt, names, workers)) as finished:
        for result, failure in finished:
            done[result.id, result.sample] = result
            passed, judged = passed + result.passed, judged + (result.outcome is not Outcome.ERROR)
            progress(_status(passed, judged), len(done), len(wanted))
            # A prompt that is too long says nothing about the next problem.
            failures = failures + 1 if failure and not isinstance(failure, WindowError) else 0
            if failure and (failures >= ERRORS_IN_A_ROW or isinstance(failure, ModelRefusedError)):
                raise SpecloomError(
                    f"{failure} The run stopped; --run-dir {run.path} resumes it."
                ) from failure
    return {key: done[key] for key in wanted} | {key: each for key, each in stored.items() if key not in done}


def _status(passed: int, judged: int) -> str:
    return f"Attempts: {passed} of {judged} passed, {passed / judged:.1%}" if judged else "Attempts"
