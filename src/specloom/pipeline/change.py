"""`fix` and `edit`: a failing test or a request in, a checked change to the project out."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from specloom.core.advice import advice, in_keywords
from specloom.core.draft import Draft
from specloom.core.errors import InputError
from specloom.core.finding import Finding, Source
from specloom.core.patch import Patch
from specloom.core.ports import Model
from specloom.core.solution import Solution
from specloom.core.task import Task
from specloom.method import Method, open_method, split_arguments
from specloom.pipeline.callbacks import Callbacks
from specloom.pipeline.change_delivery import delivered_change
from specloom.pipeline.change_request import ChangeRequest, texts
from specloom.pipeline.claims import check_claims_of_change
from specloom.pipeline.result import solution_of
from specloom.pipeline.resuming import finish, marking_a_crash, open_run
from specloom.project.attachments import attachments_in_words, checked_attachments, named_attachments
from specloom.project.changes.change import Change
from specloom.project.changes.final_run import ChangeCheck
from specloom.project.changes.opening import OpenProject, open_for_change
from specloom.project.changes.sandbox import ChangeSandbox
from specloom.project.changes.targets import failing_tests, specifying_tests
from specloom.runtime.context import Context
from specloom.spec.properties import names_used
from specloom.spec.requirement import cleaned
from specloom.strategies.changes.attempts import Assignment
from specloom.strategies.changes.editing import Edit
from specloom.strategies.changes.fixing import Fix
from specloom.strategies.changes.old_code import old_code_notes
from specloom.strategies.changes.verdict import change_notes, change_verdict
from specloom.strategies.shared.running import escalating, run_stages
from specloom.strategies.shared.verify import caught_up, checks_to_deliver
from specloom.system.settings import Settings, load_settings
from specloom.system.transactions import finish_interrupted

STRATEGIES = ("auto", "direct", "best-of-n")
Paths = str | Path | Sequence[str | Path]


@in_keywords
def fix(
    tests: Paths = (),
    *,
    read: Paths = (),
    dry_run: bool = False,
    force: bool = False,
    allow_failing: bool = False,
    model: str | Model | None = None,
    **settings: Any,
) -> Solution:
    """Make failing tests pass: those of these files, folders or node ids, or else of the current project.

    Other keywords are the command's settings, such as `max_calls=3`. Raises `SpecloomError`.
    """
    request = ChangeRequest("fix", tests=texts(tests, "tests"), dry_run=dry_run, allow_failing=allow_failing)
    return _from_python(request, read, force, model, settings)


@in_keywords
def edit(
    request: str,
    files: Paths = (),
    examples: Sequence[str] = (),
    *,
    tests: Paths = (),
    read: Paths = (),
    dry_run: bool = False,
    force: bool = False,
    allow_failing: bool = False,
    properties: Sequence[str] = (),
    same_behaviour: bool = False,
    faster: bool = False,
    model: str | Model | None = None,
    **settings: Any,
) -> Solution:
    """Make a change to these files, or else to any source files of the current project.

    Other keywords are the command's settings, such as `max_calls=3`. Raises `SpecloomError`.
    """
    named = [Path(each) for each in texts(files, "files")]
    asked = ChangeRequest("edit", request, named, texts(examples, "examples"), texts(tests, "tests"))
    asked = replace(
        asked, properties=texts(properties, "properties"), same_behaviour=same_behaviour, faster=faster
    )
    return _from_python(
        replace(asked, dry_run=dry_run, allow_failing=allow_failing), read, force, model, settings
    )


def _from_python(
    request: ChangeRequest, read: Paths, force: bool, model: str | Model | None, settings: dict[str, Any]
) -> Solution:
    request = replace(request, read=[Path(each) for each in texts(read, "read")])
    loaded = load_settings({**settings, **split_arguments(model, None)})
    return run_change(request, loaded, Callbacks(agrees=lambda question, diff: force), model)


def run_change(
    request: ChangeRequest, settings: Settings, callbacks: Callbacks, model: str | Model | None = None
) -> Solution:
    notes, text, is_fix = finish_interrupted(), cleaned(request.text), request.command == "fix"
    request.check_files()
    names_used(request.properties)
    examples, read, started = request.typed_examples(), checked_attachments(request.read), time.monotonic()
    with ExitStack() as stack:
        callbacks.progress("Running the tests", 0, None)
        project = open_for_change(request.files, request.tests, read, is_fix, settings, stack)
        if (
            request.boundary
            and not project.change.root.is_relative_to(request.boundary)
            and not request.files
        ):
            raise InputError(
                f"The project {project.change.root} reaches outside {request.boundary}. Start there."
            )
        targets = failing_tests(project) if is_fix else specifying_tests(project)
        label = Path(next(iter([*map(str, request.files), *request.tests]), "")).name.partition(".")[0]
        task = Task(text, "change", label, examples=(*examples, *targets.examples), has_final_run=True)
        keeps = request.same_behaviour or request.faster
        task = replace(
            task, properties=tuple(request.properties), same_behaviour=keeps, faster=request.faster
        )
        check_claims_of_change(task, project.change.codebase, project.named)
        sandbox = ChangeSandbox(ChangeCheck(project, targets, request.allow_failing), settings.tests_dir)
        sandbox.final.expect(project.named)
        if (strategy := settings.strategy or "auto") not in STRATEGIES:
            notes.append(f"The strategy {strategy} writes one function, so auto was used for this change.")
        own = settings.model_copy(
            update={"user_model": None, "strategy": strategy if strategy in STRATEGIES else None}
        )
        method = open_method(model, None, "auto", own, 1, callbacks.progress, stack)
        assignment = _assignment(request, project, read, method)
        inputs = {"files": project.named, "read": assignment.attachments, "start": assignment.start}
        manifest = {"task": task, **inputs, **method.for_manifest(), "isolation": project.isolation}
        run, crashes = open_run(request.command, task, {**manifest, "project": project.fingerprint})
        stack.callback(run.close)
        callbacks.on_start(task, method, project.isolation)
        with marking_a_crash(run):
            context = callbacks.context(method, sandbox, run, crashes)
            draft, change = _with_files(_work(task, assignment, method, context), sandbox)
            notes += [*change_notes(draft), *targets.notes, *project.notes]
            if draft.solved and targets.pass_already:
                notes += old_code_notes(task, context)
            verdict = change_verdict(draft, is_fix)
            solution = solution_of(
                draft, verdict, notes, method, context, project.isolation, run.path, started
            )
        solution = delivered_change(solution, change, request, callbacks)
        finish(run, solution, context)
        return solution


def _assignment(
    request: ChangeRequest, project: OpenProject, read: Sequence[Path], method: Method
) -> Assignment:
    if method.options.completion:
        raise InputError(advice("A change needs {prompting} and a model that chats.", prompting="chat"))
    start = request.module.start if request.module else None
    return Assignment(
        project.change.codebase,
        project.named,
        attachments_in_words(
            named_attachments(read, project.change.root), method.policy.budgets.briefing_characters // 3
        ),
        is_fix=request.command == "fix",
        fills_stubs=bool(request.module),
        start=Patch() if start is None else Patch(((project.named[0], start),)),
    )


def _work(task: Task, assignment: Assignment, method: Method, context: Context) -> Draft:
    if not assignment.is_fix:
        # A fix may need no model.
        method.load_ahead()
    most_tries = 1 if method.strategy == "direct" else None
    stage = (Fix if assignment.is_fix else Edit)(
        assignment, method.skip, method.strategy != "auto", most_tries
    )
    draft = run_stages([escalating([stage])] if method.stronger_model else [stage], task, context)
    # What earlier tries got wrong is worth a test.
    return caught_up(draft, context) if draft.solved else draft


def _with_files(draft: Draft, sandbox: ChangeSandbox) -> tuple[Draft, Change]:
    """The verdict is about these very bytes, even where a resumed run had its results from the journal."""
    unchanged = sandbox.final.project.change
    while (best := draft.best) and best.found(Source.FINAL_RUN):
        deliverable = sandbox.deliverable(best.patch, checks_to_deliver(best, draft.task))
        if best == (
            checked := best.with_findings(
                Source.FINAL_RUN, [Finding.of(Source.FINAL_RUN, deliverable.result)]
            )
        ):
            return draft, unchanged.with_patch(deliverable.patch)
        draft = draft.with_replaced(best, checked)
    return draft, unchanged.with_patch(best.patch if best else Patch())
