"""The pipeline that `solve`, `fix`, `edit` and `check` all go through, from any front end.

    request -> workspace -> task -> propose -> apply -> check -> verdict -> deliver
                                       ^__________________|

The commands differ only in how their request is read (`reading/`), and in where candidates come from: a
strategy, or for `check` the code as it stands. The inner loop of `auto` is in `strategies/auto/search.py`.
`bench` takes a repository task from its request to its verdict in the same way, and delivers nothing.
"""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from specloom.core.advice import advice
from specloom.core.draft import Draft
from specloom.core.patch import Patch
from specloom.core.policy import SMALL_BUDGETS, Budgets
from specloom.core.ports import Model
from specloom.core.solution import Solution
from specloom.core.task import Task
from specloom.evidence.assessment import Assessment, assess
from specloom.evidence.verdict import judge
from specloom.pipeline.callbacks import Callbacks
from specloom.pipeline.conversation import (
    Conversation,
    describe_turn,
    find_conversation,
    guard_with_earlier_turns,
    take_over_arguments,
)
from specloom.pipeline.delivery import deliver
from specloom.pipeline.existing_code import stages_for_existing_code
from specloom.pipeline.history import record_turn
from specloom.pipeline.proof import add_tree_finding, prove
from specloom.pipeline.reading.claims import refuse_unusable_claims
from specloom.pipeline.reading.commands import read_request
from specloom.pipeline.recording import record_run
from specloom.pipeline.request import UserRequest, Work
from specloom.pipeline.result import describe_result
from specloom.pipeline.retelling import retell_turns
from specloom.project.attachments import attachments_in_words, named_attachments
from specloom.project.workspace import Workspace, open_workspace
from specloom.runtime.context import Context
from specloom.strategies.shared.asking import Stage
from specloom.strategies.shared.running import run_stages
from specloom.system.settings import Settings
from specloom.system.transactions import finish_interrupted

if TYPE_CHECKING:
    from specloom.method import Method


def run_request(
    request: UserRequest,
    settings: Settings,
    callbacks: Callbacks,
    model: str | Model | None = None,
    strategy: str | Sequence[Stage] | None = None,
) -> Solution:
    """Carry out one command. `model` and `strategy` take the place of those in the settings."""
    recovery_notes = finish_interrupted()
    conversation = find_conversation(request)
    request = take_over_arguments(request, conversation)
    work = read_request(request, settings, callbacks.agrees)
    work = guard_with_earlier_turns(work, request, conversation)
    started = time.monotonic()
    with ExitStack() as stack:
        workspace, method = _open_workspace_and_method(
            request, work, settings, callbacks, model, strategy, stack
        )
        task = workspace.task
        if method:
            task = _add_attachments(task, work, workspace, method.policy.budgets)
            task = _add_earlier_turns(task, request, conversation, method)
            callbacks.on_start(task, method, workspace.isolation)
        stages = method.stages if method else stages_for_existing_code(request.code)
        uses_probes = not (method and "probe" in method.skip)

        with record_run(request, task, workspace, method, callbacks) as recording:
            context = recording.context
            draft, patch = propose_and_prove(stages, task, workspace, context, callbacks, uses_probes)
            assessment = assess(draft, context) if uses_probes else Assessment()
            # Last of all, since the user may edit the project at any time.
            draft = add_tree_finding(draft, workspace)
            verdict = judge(draft, context.unanswered_calls, context.open_question)

            solution = describe_result(request, work, draft, verdict, assessment, recording, started)
            notes = (*recovery_notes, *solution.notes, *workspace.notes)
            if solution.question and request.command != "solve" and not request.conversation:
                notes += (advice("Give your answer as the request of `edit`, with {continue_}."),)
            solution = replace(solution, notes=tuple(dict.fromkeys(notes)))
            solution = deliver(solution, patch, request, work, conversation, workspace, recording, callbacks)
            is_unwritten_turn = request.command in ("edit", "fix") and not (
                solution.files or solution.deleted
            )
            if is_unwritten_turn and recording.is_finished_by(solution):
                record_turn(describe_turn(request, conversation, solution, workspace.root, context))
            recording.finish(solution)
            return solution


def propose_and_prove(
    stages: Sequence[Stage],
    task: Task,
    workspace: Workspace,
    context: Context,
    callbacks: Callbacks,
    uses_probes: bool,
) -> tuple[Draft, Patch]:
    """Run a strategy, and gather the findings on its best candidate. Gives that one's finished files too."""
    draft = run_stages(stages, task, context)
    return prove(draft, task, workspace, context, callbacks, uses_probes)


def _open_workspace_and_method(
    request: UserRequest,
    work: Work,
    settings: Settings,
    callbacks: Callbacks,
    model: str | Model | None,
    strategy: str | Sequence[Stage] | None,
    stack: ExitStack,
) -> "tuple[Workspace, Method | None]":
    """Copy the project and connect to the model, in the order that keeps the user waiting least."""

    def open_checked_workspace(budgets: Budgets) -> Workspace:
        room = min(budgets.outline_characters, settings.window or budgets.outline_characters)
        workspace = open_workspace(work.task, work.scope, room, settings, callbacks.progress, stack)
        refuse_unusable_claims(workspace)
        return workspace

    if request.command == "check":
        return open_checked_workspace(SMALL_BUDGETS), None

    # Imported here, since they take a while and `check` needs neither.
    from specloom.method import open_method
    from specloom.models.registry import needs_download

    # A download takes minutes, and the tests may show that there is nothing to change.
    workspace = None
    if work.task.kind == "change" or (isinstance(model or "", str) and needs_download(settings.model)):
        workspace = open_checked_workspace(SMALL_BUDGETS)
    with_real_user = settings.model_copy(update={"user_model": None})
    method = open_method(model, strategy, "auto", with_real_user, 1, callbacks.progress, stack)
    if work.task.kind == "change":
        method.refuse_unless_chatting()
    method.load_ahead()
    return workspace or open_checked_workspace(method.policy.budgets), method


def _add_earlier_turns(
    task: Task, request: UserRequest, conversation: Conversation, method: "Method"
) -> Task:
    """Tell the model of the conversation so far, in up to a third of the room that the project gets."""
    if not conversation.turns:
        return task
    room = method.policy.budgets.briefing_characters // 3
    # The window is in tokens, each of a few characters.
    room = min(room, (method.model.info.window or 2 * room) // 2)
    return replace(task, earlier=retell_turns(conversation.turns, request.text, room))


def _add_attachments(task: Task, work: Work, workspace: Workspace, budgets: Budgets) -> Task:
    """Put the start of each file that the user gave with `--read` in front of the task."""
    files = named_attachments(work.scope.read, workspace.root)
    shown = attachments_in_words(files, budgets.briefing_characters // 3)
    return replace(task, background="\n\n".join(filter(None, [shown, task.background])))
