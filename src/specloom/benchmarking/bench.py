"""`bench`: attempts side by side, each recorded as it ends, so that a run resumes and grows."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, Literal

from specloom.benchmarking.attempts import Assignment, Finished, lost, make_in_actor
from specloom.benchmarking.opening import OpenAttempts, attempts_for
from specloom.benchmarking.replay import ResumeError, check_same_experiment
from specloom.benchmarking.results import Key, ResultLog, is_blank
from specloom.benchmarking.scope import Scope, read_ids
from specloom.benchmarking.summary import AttemptResult, BenchResult, attempt_name, score
from specloom.core.advice import advice, in_keywords
from specloom.core.checks import Outcome
from specloom.core.errors import (
    BusyError,
    CostLimitError,
    InputError,
    ModelRefusedError,
    SpecloomError,
    WindowError,
)
from specloom.core.events import Asked
from specloom.core.options import named_settings
from specloom.core.ports import Model, Progress, no_progress
from specloom.grading.judge import Verdict, isolation_of
from specloom.grading.notes import flaw_notes, notes_on
from specloom.method import Method, on_same_engine, open_method
from specloom.models.servers.remote import RemoteModel
from specloom.models.spending import Spending
from specloom.runtime.budget import cut_off_notes
from specloom.runtime.journal import MANIFEST, RESULT, RunFolder, new_run_path, read_manifest
from specloom.strategies.shared.asking import Stage
from specloom.strategies.shared.fingerprint import stage_digests
from specloom.suites.dates import DateRange
from specloom.suites.suite import Suite
from specloom.system.settings import Settings, load_settings, runs_home
from specloom.workers.distributed import on_ray, ray_address
from specloom.workers.threads import in_parallel, usable_cores
from specloom.workers.work_spec import WorkSpec

DEFAULT_WORKERS = 4
ERRORS_IN_A_ROW = 5


@dataclass(frozen=True)
class SweepShare:
    """What the runs of a sweep have in common: the folder that resumes them, and one `--max-cost`."""

    folder: Path
    spending: Spending


@in_keywords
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
    given: Literal["statement", "tests"] = "statement",
    run_dir: str | Path | None = None,
    ray: str | bool = False,
    since: str | date | None = None,
    until: str | date | None = None,
    **settings: Any,
) -> BenchResult:
    """Run a model and a strategy on a suite. The same `run_dir` resumes a run, or adds to it.

    Other keywords are the command's settings, such as `rounds=3`. Raises `SpecloomError`.
    """
    dates = DateRange.of(since, until)
    scope = Scope(samples, limit, every, read_ids(ids), cases, turns, history, user, dates, given)
    loaded = load_settings({**settings, **named_settings(model, strategy)})
    return run_bench(
        suite, scope, Path(run_dir) if run_dir else None, loaded, no_progress, ray, model, strategy
    )


def run_bench(
    name: str | Path,
    scope: Scope,
    run_dir: Path | None,
    settings: Settings,
    progress: Progress,
    ray: str | bool = False,
    model: str | Model | None = None,
    strategy: str | Sequence[Stage] | None = None,
    sweep: SweepShare | None = None,
) -> BenchResult:
    address = ray_address(ray)
    with ExitStack() as stack:
        suite, ids = open_problems(name, scope, settings, progress, stack)
        wanted = [(each, sample) for each in ids for sample in range(scope.samples)]
        workers = min(settings.workers or DEFAULT_WORKERS, len(wanted))
        open_attempts = attempts_for(suite, scope, settings)
        attempts_here = None if address else open_attempts(min(workers, usable_cores()), stack)
        if run_dir and (run_dir / MANIFEST).exists() and not is_blank(run_dir):
            settings = on_same_engine(settings, read_manifest(run_dir)["settings"])
        method = open_method(model, strategy, "direct", settings, workers, progress, stack, is_measured=True)
        if sweep:
            _charge_to(sweep.spending, method)
        label = re.sub(r"[^\w+-]", "", f"{Path(suite.name).stem}-{method.strategy}")[:60]
        manifest = _manifest(suite, scope, settings, method)
        run = _open_folder(run_dir or new_run_path(runs_home(), label), manifest)
        stack.callback(run.close)
        if isinstance(server := method.model.inner, RemoteModel):
            server.stay_with(read_manifest(run.path).get("served_by", ()))
        results = ResultLog(run, manifest)
        if any(map(results.is_done, results.results)):
            replaying = (attempts_here or open_attempts(1, stack))(method)
            check_same_experiment(run, results, suite, replaying, progress)
        done = [results.results[key] for key in wanted if results.is_done(key)]
        if pending := [key for key in wanted if not results.is_done(key)]:
            assignments = itertools.takewhile(
                lambda _: not method.spending.is_at_limit, _assignments(pending, suite, run)
            )
            if attempts_here:
                attempts = attempts_here(method)
                finished = in_parallel(
                    lambda each: results.enter(attempts.make(each, run.recorder(each.name))),
                    assignments,
                    workers,
                )
            else:
                start = partial(
                    _start_in_actor, open_attempts, settings, model, strategy, method.for_manifest()
                )
                spec = WorkSpec(start, lost, DEFAULT_WORKERS, one_a_node=method.model.info.local)
                from_actors = stack.enter_context(
                    closing(on_ray(spec, assignments, settings.workers, address))
                )
                finished = (results.enter(_paid_for(each, method)) for each in from_actors)
            resume_from = sweep.folder if sweep else run.path
            _follow(stack.enter_context(closing(finished)), done, len(wanted), resume_from, progress)
        made = [key for key in wanted if key in results.results]
        summary = _summary([results.results[key] for key in made], suite, scope, settings, method, run.path)
        results.write_samples(made)
        if method.spending.is_at_limit and (unfinished := sum(not results.is_done(key) for key in wanted)):
            note = method.spending.why_stopped + f". {unfinished} of {len(wanted)} attempts are unfinished."
            return replace(summary, unfinished=unfinished, notes=(note, *summary.notes))
        run.finish(summary.to_json())
        return summary


def open_problems(
    name: str | Path, scope: Scope, settings: Settings, progress: Progress, stack: ExitStack
) -> tuple[Suite, list[str]]:
    """Open the suite until `stack` closes. Return it with the ids of the problems that `scope` chooses."""
    suite = stack.enter_context(Suite(name, settings.protocol, progress, dates=scope.dates))
    ids = suite.select(scope.ids, scope.every, scope.limit, scope.cases)
    scope.refuse_unless_suited(suite.has_changes)
    _check_references(suite, ids, scope)
    # A missing clone is a fault of the whole sweep, and not of each of its runs.
    attempts_for(suite, scope, settings)
    return suite, ids


def _charge_to(spending: Spending, method: Method) -> None:
    for model in (method.model, method.stronger_model, method.user_model):
        if model:
            model.spending = spending


def _open_folder(path: Path, manifest: dict[str, Any]) -> RunFolder:
    try:
        return RunFolder(path, "bench", manifest, is_blank)
    except BusyError:
        raise
    except InputError as error:
        raise ResumeError(*error.args) from error


def _check_references(suite: Suite, ids: list[str], scope: Scope) -> None:
    if scope.user != "none" or scope.history == "reference":
        needs = advice("{user}" if scope.user != "none" else "{history}", **vars(scope))
        if lacking := next((each for each in ids if not suite[each].references), None):
            raise InputError(
                needs
                + f" needs a reference solution, and {lacking} has none."
                + advice(" Choose others with {ids}.")
            )


def _manifest(suite: Suite, scope: Scope, settings: Settings, method: Method) -> dict[str, Any]:
    """Not which problems or how many samples, since a run may grow, nor where it runs."""
    for_changes = {"given": scope.given, "no_compare": settings.no_compare} if suite.has_changes else {}
    return {
        "suite": suite.name if suite.name != str(suite.path) else suite.path.name,
        "benchmark": suite.benchmark or None,
        "data": suite.fingerprint(),
        "published": str(suite.dates) or None,
        "protocol": suite.protocol,
        "timeout": settings.timeout,
        "python": settings.python,
        **method.for_manifest(),
        "stages": stage_digests(method.listed_stages),
        "temperature": settings.temperature,
        "turns": scope.turns,
        "history": scope.history,
        "user": scope.user,
        "user_model": method.user_model.info.name if method.user_model else None,
        **for_changes,
    }


def _assignments(pending: list[Key], suite: Suite, run: RunFolder) -> Iterator[Assignment]:
    (run.path / RESULT).unlink(missing_ok=True)
    past = run.events_of({attempt_name(*key) for key in pending}) if run.resumed else {}
    for identifier, keys in itertools.groupby(pending, lambda key: key[0]):
        problem = suite[identifier]
        yield from (Assignment(problem, key[1], past.pop(attempt_name(*key), ())) for key in keys)


def _paid_for(finished: Finished, method: Method) -> Finished:
    """No actor knows what the others spend, so the limit is kept here, between attempts."""
    for event in finished.events:
        if isinstance(event, Asked):
            method.spending.add(event.reply)
    return finished


def _start_in_actor(
    open_attempts: OpenAttempts,
    settings: Settings,
    model: str | Model | None,
    strategy: str | Sequence[Stage] | None,
    expected: dict[str, Any],
    cores: int,
    threads: int,
    stack: ExitStack,
) -> Callable[[Assignment], Finished]:
    """In a Ray worker, which takes its keys from its own environment and keeps no cache."""
    uncached = on_same_engine(settings, expected).model_copy(update={"no_cache": True, "max_cost": None})
    method = open_method(model, strategy, "direct", uncached, threads, no_progress, stack, is_measured=True)
    if differing := [name for name, value in method.for_manifest().items() if expected[name] != value]:
        raise InputError(
            f"A Ray worker has another {', '.join(differing)}."
            + advice(" Give each node the same specloom, and use {base_url}.")
        )
    return partial(make_in_actor, open_attempts(cores, stack)(method))


def _follow(
    finished: Iterator[Finished], done: list[AttemptResult], total: int, run: Path, progress: Progress
) -> None:
    passed, judged, failures = sum(each.passed for each in done), len(done), 0
    progress(_status(passed, judged), len(done), total)
    try:
        for count, each in enumerate(finished, len(done) + 1):
            passed, judged = passed + each.result.passed, judged + (each.result.outcome is not Outcome.ERROR)
            progress(_status(passed, judged), count, total)
            if isinstance(each.failure, CostLimitError):
                # The replies that are under way will be billed, so they are waited for and kept.
                continue
            # A prompt that is too long says nothing about the next problem.
            failures = failures + 1 if each.failure and not isinstance(each.failure, WindowError) else 0
            if failures >= ERRORS_IN_A_ROW or isinstance(each.failure, ModelRefusedError):
                raise SpecloomError(
                    str(each.failure) + advice(" The run stopped; {run_dir} resumes it.", run_dir=run)
                ) from each.failure
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(advice("run the same command with {run_dir} to go on.", run_dir=run))
        raise


def _summary(
    results: Sequence[AttemptResult],
    suite: Suite,
    scope: Scope,
    settings: Settings,
    method: Method,
    run: Path,
) -> BenchResult:
    temperature = suite[results[0].id].temperature if settings.temperature is None else settings.temperature
    notes = [
        *suite.notes,
        *flaw_notes({each.id: each.flaw for each in results if each.flaw}),
        *notes_on([Verdict(each.outcome, each.detail, raised=each.raised) for each in results]),
        *cut_off_notes(sum(each.outcome is Outcome.TRUNCATED for each in results), len(results), "attempts"),
        *(warning for each in results for warning in each.warnings),
        method.model.info.reason and f"This is the default model: {method.model.info.reason}.",
        *scope.notes(),
    ]
    if scope.samples > 1 and not temperature:
        alike = "At temperature 0 a problem's samples are alike. For pass@k, pass {temperature}."
        notes.append(advice(alike, temperature=0.8))
    return BenchResult(
        suite=suite.name,
        model=method.model.info.name,
        strategy=method.strategy,
        protocol=suite.protocol,
        isolation=isolation_of(each.isolation for each in results),
        turns=scope.turns,
        user=scope.user,
        given=scope.given if suite.has_changes else None,
        run=run,
        notes=tuple(dict.fromkeys(filter(None, notes))),
        **score(results, scope.samples),
    )


def _status(passed: int, judged: int) -> str:
    return f"Attempts: {passed} of {judged} passed, {passed / judged:.1%}" if judged else "Attempts"
