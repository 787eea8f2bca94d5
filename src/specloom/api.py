"""`solve`: a requirement in, checked code out."""

import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from specloom.config import Settings, load_settings, runs_home
from specloom.context import Context, Ports
from specloom.core.checks import Asserts, Job
from specloom.core.digest import digest
from specloom.core.draft import Draft
from specloom.core.errors import InputError
from specloom.core.events import Event
from specloom.core.ports import Model, Progress, Sandbox, User, no_progress
from specloom.core.solution import ExampleResult, Solution
from specloom.core.task import Task
from specloom.deliver import Delivery, check_is_not_the_requirement
from specloom.files import read_text, write_text
from specloom.journal import RESULT, RunBusyError, RunFolder, new_run_path, to_json
from specloom.sandbox.opening import open_sandbox
from specloom.session import Method, connect, method_for, split_arguments
from specloom.source.requirement import MAX_REQUIREMENT_BYTES, read_task
from specloom.stages.asking import Stage
from specloom.stages.strategies import run_stages
from specloom.stages.verdict import doubted_examples, loose_ends, verdict
from specloom.stages.verify import job_for, recheck
from specloom.users import AbsentUser

ATTEMPT = "solve"


@dataclass(frozen=True)
class Audience:
    """Whoever is watching. By default nobody is."""

    user: User = AbsentUser()  # noqa: RUF009  (it has no state)
    may_replace: Callable[[Path], bool] = lambda path: False
    progress: Progress = no_progress
    on_start: Callable[[Task, Method, str], None] = lambda task, method, isolation: None
    on_event: Callable[[Event], None] = lambda event: None


def solve(
    requirement: str | Path,
    examples: Sequence[str] = (),
    *,
    output: str | Path | None = None,
    force: bool = False,
    model: str | Model | None = None,
    strategy: str | Sequence[Stage] | None = None,
    **settings: Any,
) -> Solution:
    """Turn a requirement (text, or the `Path` of a file) into code that passes the examples.

    Other keywords are the command's settings, such as `max_calls=3`. Raises `SpecloomError`.
    """
    text = read_text(requirement, MAX_REQUIREMENT_BYTES) if isinstance(requirement, Path) else requirement
    if isinstance(requirement, Path):
        check_is_not_the_requirement(Path(output) if output else None, requirement)
    task = read_task(text, [examples] if isinstance(examples, str) else examples)
    loaded = load_settings({**settings, **split_arguments(model, strategy)})
    audience = Audience(may_replace=lambda path: force)
    return solve_task(task, Path(output) if output else None, loaded, audience, model, strategy)


def solve_task(
    task: Task,
    output: Path | None,
    settings: Settings,
    audience: Audience,
    model: str | Model | None = None,
    strategy: str | Sequence[Stage] | None = None,
) -> Solution:
    delivery = Delivery(output, task, settings.tests_dir, audience.may_replace) if output else None
    with ExitStack() as stack:
        sandbox = stack.enter_context(open_sandbox(with_active_environment(settings)))
        _check_surroundings(task, sandbox)
        connected = connect(model or settings.model, settings, 1, audience.progress, stack)
        started = time.monotonic()
        method = method_for(connected, strategy, "auto", settings)
        run = _open_run(task, {"task": task, **method.for_manifest(), "isolation": sandbox.isolation})
        stack.callback(run.close)
        audience.on_start(task, method, sandbox.isolation)
        journal = run.recorder(ATTEMPT)

        def record(event: Event) -> None:
            journal(event)
            audience.on_event(event)

        ports = Ports(method.model, sandbox, audience.user)
        past = run.events_of({ATTEMPT})[ATTEMPT]
        context = Context(ports, method.options, record, past, progress=audience.progress)
        # The verdict rests on the user's own task, whatever a strategy did to its copy.
        draft = recheck(replace(run_stages(method.stages, task, context), task=task), context)
        solution = _solution(draft, method, context, sandbox.isolation, run.path, time.monotonic() - started)
        if solution.code:
            write_text(run.path / "solution.py", solution.code)
        if delivery and draft.best and solution.status != "failed":
            solution = replace(solution, files=delivery.write(solution.code, draft.best.results))
        run.finish({**solution.to_json(), "model_reason": connected.info.reason})
        return solution


def _check_surroundings(task: Task, sandbox: Sandbox) -> None:
    """No reply could pass if the stub's own code, or an example's import, fails."""
    job = Job(task.preamble, (Asserts("pass"),), helpers=job_for(task, "").helpers, seconds=30)
    if (job.program or job.helpers) and not (result := sandbox.run(job)[0]).passed:
        raise InputError(
            f"The code around the function doesn't run: {result.detail}. A program can import only the"
            " packages that are installed for --python, and not a project's own files."
        )


def with_active_environment(settings: Settings) -> Settings:
    """Only an environment that the user activated: one that came with a clone could be any program."""
    active = Path(os.environ.get("VIRTUAL_ENV") or os.devnull, "bin", "python")
    return (
        settings.model_copy(update={"python": active})
        if not settings.python and os.path.exists(active)
        else settings
    )


def _open_run(task: Task, manifest: dict[str, Any]) -> RunFolder:
    """The same command picks up an interrupted run, with the answers that the user already gave."""
    label = f"{re.sub(r'[^A-Za-z0-9_]', '', task.name)[:40] or 'solve'}-{digest(to_json(manifest))[:8]}"
    for path in sorted(runs_home().glob(f"*-{label}*"), reverse=True):
        if not (path / RESULT).exists():
            with suppress(RunBusyError):
                return RunFolder(path, "solve", manifest)
    return RunFolder(new_run_path(runs_home(), label), "solve", manifest)


def _solution(
    draft: Draft, method: Method, context: Context, isolation: str, run: Path, seconds: float
) -> Solution:
    status, reason = verdict(draft)
    results = draft.best.results if draft.best else ()
    examples = [
        ExampleResult(example.text, example.origin, False, "not run") for example in draft.task.examples
    ]
    for index, result in enumerate(results):
        examples[index] = replace(
            examples[index], passed=result.passed, detail=replace(result, test="").detail
        )
    notes = [f"{note.stage}: {note.text}" for note in context.notes]
    return Solution(
        status=status,
        reason=reason,
        code=draft.best.code if draft.best and draft.best.added else "",
        examples=tuple(examples),
        model=method.model.info.name,
        strategy=method.strategy,
        isolation=isolation,
        calls=context.cost.calls,
        cached_calls=context.cost.cached_calls,
        prompt_tokens=context.cost.prompt_tokens,
        completion_tokens=context.cost.completion_tokens,
        seconds=round(seconds, 2),
        run=run,
        files=(),
        notes=tuple(dict.fromkeys([*doubted_examples(draft), *loose_ends(draft), *notes, *context.warnings])),
    )
