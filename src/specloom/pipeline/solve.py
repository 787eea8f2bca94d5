"""`solve`: a requirement in, checked code out."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from specloom.core.advice import in_keywords
from specloom.core.draft import Draft
from specloom.core.errors import InputError
from specloom.core.finding import Finding, Source
from specloom.core.patch import LONE_FILE
from specloom.core.policy import SMALL_BUDGETS, Budgets
from specloom.core.ports import Model, Progress
from specloom.core.solution import Solution
from specloom.core.task import Task
from specloom.evidence.probing import weighed
from specloom.evidence.verdict import caveats, doubted_examples, loose_ends, verdict
from specloom.method import Method, open_method, split_arguments
from specloom.models.registry import needs_download
from specloom.pipeline.callbacks import Callbacks
from specloom.pipeline.change import Paths, run_change
from specloom.pipeline.change_request import texts
from specloom.pipeline.claims import check_claims_in
from specloom.pipeline.delivery import delivered
from specloom.pipeline.request import SolveRequest, read_requirement
from specloom.pipeline.result import solution_of
from specloom.pipeline.resuming import finish, marking_a_crash, open_run
from specloom.pipeline.whole_module import as_module
from specloom.project.attachments import attachments_in_words, named_attachments
from specloom.project.layout import root_of
from specloom.project.opening import Destination, Workspace, alone, in_project
from specloom.project.pytest_runner import Files
from specloom.project.sandboxes import ProjectSandbox
from specloom.runtime.context import Context
from specloom.runtime.journal import RunFolder
from specloom.spec.headers import lost_from_stub
from specloom.spec.omissions import left_out
from specloom.strategies.shared.asking import Stage
from specloom.strategies.shared.running import run_stages
from specloom.strategies.shared.verify import checks_to_deliver, recheck, with_learnt
from specloom.system.files import write_text
from specloom.system.settings import Settings, load_settings
from specloom.system.transactions import finish_interrupted


@in_keywords
def solve(
    requirement: str | Path,
    examples: Sequence[str] = (),
    *,
    tests: str | Path | None = None,
    output: str | Path | None = None,
    into: str | Path | None = None,
    name: str = "",
    force: bool = False,
    allow_failing: bool = False,
    model: str | Model | None = None,
    strategy: str | Sequence[Stage] | None = None,
    read: Paths = (),
    dry_run: bool = False,
    properties: Sequence[str] = (),
    like: str = "",
    **settings: Any,
) -> Solution:
    """Turn a requirement (text, or the `Path` of a file) into code that passes the examples.

    Other keywords are the command's settings, such as `max_calls=3`. Raises `SpecloomError`.
    """
    test_file, output_file, target = (Path(each) if each else None for each in (tests, output, into))
    text = read_requirement(requirement, output_file) if isinstance(requirement, Path) else requirement
    given = [examples] if isinstance(examples, str) else examples
    if not all(isinstance(each, str) for each in given):
        raise InputError('Give each example as text, such as "f(1) == 2".')
    request = SolveRequest(text, given, test_file, output_file, target, allow_failing, name=name)
    request = replace(request, read=[Path(each) for each in texts(read, "read")], dry_run=dry_run)
    request = replace(request, properties=texts(properties, "properties"), like=str(like or ""))
    loaded = load_settings({**settings, **split_arguments(model, strategy)})
    return run_solve(request, loaded, Callbacks(agrees=lambda question, diff: force), model, strategy)


def run_solve(
    request: SolveRequest,
    settings: Settings,
    callbacks: Callbacks,
    model: str | Model | None = None,
    strategy: str | Sequence[Stage] | None = None,
) -> Solution:
    recovered = finish_interrupted()
    # A strategy of the user's own writes one definition.
    if isinstance(strategy or "", str) and (module := as_module(request, callbacks.agrees)):
        solution = run_change(module, settings, callbacks, model)
        return replace(solution, notes=(*recovered, *solution.notes))
    task, target = request.task()
    delivery = request.delivery(task, target, settings.tests_dir, callbacks.agrees)
    destination = request.destination(task, target, delivery)
    with ExitStack() as stack:
        open_workspace = partial(
            _open_workspace, task, destination, request, settings, callbacks.progress, stack
        )
        # A download takes minutes, so it waits until the project is known to be usable.
        is_missing = isinstance(model or "", str) and needs_download(settings.model)
        workspace = open_workspace(SMALL_BUDGETS) if is_missing else None
        unsimulated = settings.model_copy(update={"user_model": None})
        method = open_method(model, strategy, "auto", unsimulated, 1, callbacks.progress, stack)
        started = time.monotonic()
        method.load_ahead()
        workspace = workspace or open_workspace(method.policy.budgets)
        run, crashes = open_run(
            "solve",
            workspace.task,
            {
                "task": workspace.task,
                **method.for_manifest(),
                "isolation": workspace.isolation,
                "project": workspace.fingerprint,
            },
        )
        stack.callback(run.close)
        callbacks.on_start(workspace.task, method, workspace.isolation)
        with marking_a_crash(run):
            draft, context = _work(workspace, method, run, callbacks, crashes)
            draft, files = _with_files(draft, workspace)
            notes = [
                *recovered,
                *doubted_examples(draft),
                *caveats(draft),
                *loose_ends(draft),
                *workspace.notes,
            ]
            solution = solution_of(
                draft, verdict(draft), notes, method, context, workspace.isolation, run.path, started
            )
        lost = left_out(request.requirement, task, solution.code, into=bool(request.into))
        lost += [] if request.into else lost_from_stub(task, solution.code)
        solution = replace(solution, notes=(*solution.notes, *lost))
        if files and not request.into:
            # As it was checked: formatted, and with the imports of the project's functions.
            solution = replace(solution, code=next(iter(files.values())).decode())
        if solution.code:
            write_text(run.path / LONE_FILE, solution.code)
        if delivery and solution.status != "failed":
            files = files or {Path(): solution.code.encode()}
            solution = delivered(solution, files, delivery, target if request.into else None, callbacks)
        finish(run, solution, context)
        return solution


def _open_workspace(
    task: Task,
    destination: Destination | None,
    request: SolveRequest,
    settings: Settings,
    progress: Progress,
    stack: ExitStack,
    budgets: Budgets,
) -> Workspace:
    files = named_attachments(
        request.read, root_of(destination.target.path.resolve()) if destination else Path.cwd()
    )
    if shown := attachments_in_words(files, budgets.briefing_characters // 3):
        task = replace(task, background="\n\n".join(filter(None, [shown, task.background])))
    if destination:
        progress("Checking the project", 0, None)
        room = min(budgets.outline_characters, settings.window or budgets.outline_characters)
        read = [*(path for _, path in files), *(each.path for each in filter(None, [request.reference]))]
        workspace = in_project(task, destination, room, settings, stack, read)
    else:
        workspace = alone(task, settings, stack, files)
    check_claims_in(workspace)
    return workspace


def _work(
    workspace: Workspace, method: Method, run: RunFolder, callbacks: Callbacks, crashes: int
) -> tuple[Draft, Context]:
    context = callbacks.context(method, workspace.sandbox, run, crashes)
    draft = run_stages(method.stages, workspace.task, context)
    # The verdict rests on what the user gave and answered, whatever a strategy did to its copy.
    task = with_learnt(workspace.task, context)
    draft = replace(
        draft, candidates=tuple(each.with_findings(Source.HARD_CODING, ()) for each in draft.candidates)
    )
    # Not every strategy looks for hard-coded answers itself.
    return weighed(recheck(replace(draft, task=task), context), context, "probe" not in method.skip), context


def _with_files(draft: Draft, workspace: Workspace) -> tuple[Draft, Files]:
    """The verdict is about these very bytes, even where a resumed run had its results from the journal."""
    sandbox = workspace.sandbox
    while (best := draft.best) and best.found(Source.FINAL_RUN) and isinstance(sandbox, ProjectSandbox):
        deliverable = sandbox.deliverable(best.code, best.patch, checks_to_deliver(best, draft.task))
        omissions = (*best.found(Source.OMISSION), *(each.finding for each in deliverable.omissions))
        checked = best.with_findings(Source.FINAL_RUN, [Finding.of(Source.FINAL_RUN, deliverable.result)])
        if best == (checked := checked.with_findings(Source.OMISSION, dict.fromkeys(omissions))):
            return draft, sandbox.subject.files_of(deliverable.patch)
        # What was learnt may make another program the best.
        draft = draft.with_replaced(best, checked)
    return draft, {}
