"""`specloom bench`: its arguments and its output."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from specloom.benchmarking.bench import run_bench
from specloom.benchmarking.scope import Scope
from specloom.benchmarking.summary import BenchResult
from specloom.cli.display import Activity, outcome_rows, say, show_json, show_rows, usage
from specloom.cli.flags import (
    JsonFlag,
    JudgeFlags,
    ModelFlags,
    RayFlag,
    SandboxFlags,
    SinceFlag,
    StrategyFlags,
    SuiteArgument,
    UntilFlag,
    ray_from,
    settings_from,
)
from specloom.core.errors import ModelError
from specloom.core.money import in_dollars
from specloom.core.wording import counted
from specloom.suites.dates import DateRange


def bench(
    suite: SuiteArgument,
    /,
    *,
    samples: Annotated[int, Parameter(help="Attempts at each problem.")] = 1,
    limit: Annotated[int | None, Parameter(help="Only the first N problems.")] = None,
    every: Annotated[int, Parameter(help="Only every Kth problem.")] = 1,
    ids: Annotated[str | None, Parameter(help="Only these problems, as in 3,7 or 511-560.")] = None,
    cases: Annotated[int | None, Parameter(help="Only the first N cases of each MTPB problem.")] = None,
    since: SinceFlag = None,
    until: UntilFlag = None,
    turns: Annotated[Literal["multi", "single"], Parameter(help="Turn by turn, or all at once.")] = "multi",
    history: Annotated[
        Literal["own", "reference"],
        Parameter(help="Whether a turn builds on the model's earlier functions, or the reference's."),
    ] = "own",
    user: Annotated[
        Literal["none", "oracle", "simulated"], Parameter(help="Who answers a strategy's questions.")
    ] = "none",
    user_model: Annotated[str | None, Parameter(help="The simulated user's model. Default: --model.")] = None,
    run_dir: Annotated[
        Path | None, Parameter(help="Where the run is kept. The same folder resumes it.")
    ] = None,
    ray: RayFlag = None,
    json: JsonFlag = False,
    models: ModelFlags = None,
    strategies: StrategyFlags = None,
    judging: JudgeFlags = None,
    sandboxes: SandboxFlags = None,
) -> int:
    settings = settings_from(models, strategies, judging, sandboxes, user_model=user_model)
    named = [each for each in (ids or "").split(",") if each.strip()]
    scope = Scope(samples, limit, every, named, cases, turns, history, user, DateRange.of(since, until))
    with Activity() as activity:
        result = run_bench(suite, scope, run_dir, settings, activity, ray_from(ray))
    if json:
        show_json(result.to_json())
    else:
        show_rows(_rows(result))
    if result.unfinished:
        say(f"Stopped at --max-cost. The same command with --run-dir {result.run} goes on.")
        return ModelError.exit_status
    if errors := result.outcomes.get("error"):
        say(
            f"error: {counted(errors, 'attempt')} could not be judged; the notes say why."
            f" The same command with --run-dir {result.run} redoes them."
        )
    return ModelError.exit_status if errors else 0


def _rows(result: BenchResult) -> Iterator[tuple[str, str]]:
    yield (
        "suite",
        f"{result.suite}: {counted(result.attempts, 'attempt')} at {counted(result.problems, 'problem')}",
    )
    yield "method", f"{result.strategy} on {result.model}, {result.turns}-turn, user {result.user}"
    for k, score in result.pass_at.items():
        interval = " (95% interval {:.1%} to {:.1%})".format(*result.interval) if k == 1 else ""
        yield f"pass@{k}", f"{score:.1%}{interval}"
    yield from outcome_rows(result.outcomes)
    yield (
        "misled",
        f"{result.passed_visible_failed_hidden} passed the visible examples, and failed hidden tests",
    )
    if result.fallbacks:
        yield "fell back", ", ".join(f"{count} at {stage}" for stage, count in result.fallbacks.items())
    yield from _extra_rows(result)
    totals = (result.calls, result.seconds, result.prompt_tokens, result.completion_tokens)
    calls, seconds, prompt, completion = (total / result.attempts for total in totals)
    cost = result.cost and result.cost / result.attempts
    spent = usage(prompt, completion, result.reasoning_tokens / result.attempts, cost)
    yield "an attempt", f"{calls:.1f} calls, {spent}, {seconds:.1f} s"
    if result.cost:
        yield "cost", f"{in_dollars(result.cost)} in all"
    yield "judged", f"{result.protocol} protocol, isolation {result.isolation}"
    yield from (("note", note) for note in result.notes)
    yield "run", str(result.run)


def _extra_rows(result: BenchResult) -> Iterator[tuple[str, str]]:
    if result.questions:
        yield "questions", "{asked} asked, {unanswered} of them unanswered".format(**result.questions)
    if result.prompt_perplexity:
        yield "perplexity", f"{result.prompt_perplexity:.2f} over the turns' tokens"
    if result.dependencies:
        yield "pass depth", f"{result.pass_depth:.2f} levels cleared from the bottom, on average"
        yield "last function", f"{result.final_function_accuracy:.1%} right"
        yield "reuse", "{called} of {named} named dependencies were called".format(**result.dependencies)
    if failures := result.first_failing_turn:
        yield "first failure", ", ".join(f"{count} in turn {turn}" for turn, count in failures.items())
    breakdowns = {
        "rung": result.by_rung,
        "turns": result.by_turns,
        "depth": result.by_depth,
        "DSC": result.by_dsc,
    }
    for label, groups in breakdowns.items():
        if groups:
            yield (
                f"by {label}",
                "; ".join(f"{name}: {each['passed']}/{each['attempts']}" for name, each in groups.items())
                + " passed",
            )
