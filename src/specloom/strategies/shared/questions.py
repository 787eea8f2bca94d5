"""Questions that are chosen to catch a wrong program. An answer becomes a test."""

from collections.abc import Callable
from dataclasses import replace

from specloom.core.checks import Evaluate
from specloom.core.draft import Draft
from specloom.core.ports import Choice
from specloom.core.task import Task
from specloom.evidence.assessment import tests_on_mutants
from specloom.evidence.disagreements import MAX_QUESTIONS, disputes
from specloom.evidence.gathering import evidence_on
from specloom.evidence.probing import run_probes
from specloom.runtime.context import Context
from specloom.strategies.shared.verify import add_answers, add_counterexamples, recheck


def ask_questions(draft: Draft, context: Context, try_again: Callable[[Draft], Draft] | None = None) -> Draft:
    """Ask the user about a few calls, if there is one. `try_again` follows an answer that nothing passes."""
    given = draft.task
    # Whether each call that was asked about got an answer.
    asked: dict[Evaluate, bool] = {}
    while context.attended and len(asked) < MAX_QUESTIONS:
        question = _best_question(draft, given, asked, context)
        if question is None:
            break
        call, choice = question
        asked[call] = bool(context.choose(choice))
        if asked[call]:
            draft = recheck(replace(draft, task=add_answers(draft.task, context)), context)
            draft = run_probes(add_counterexamples(draft, context), context)
            if try_again and not draft.passing:
                draft = try_again(draft)
    return draft


def _best_question(
    draft: Draft, given: Task, asked: dict[Evaluate, bool], context: Context
) -> tuple[Evaluate, Choice] | None:
    """The mutants are tried on what was `given` at first, so that an answer costs no second run of them."""
    best = draft.best
    if not (best and best.is_passing):
        return None
    evidence = evidence_on(best, replace(draft, task=given), context)
    if evidence is None:
        return None
    disputed = disputes(draft)
    matrix = evidence.try_mutants(given.examples, tests_on_mutants(best, given, context))
    matrix = replace(matrix, disputed=disputed)
    for call, is_confirmed in asked.items():
        matrix = matrix.after_asking(call, is_confirmed)
    question = matrix.best_question()
    if question is None:
        return None
    call, choice = question
    return call, disputed.get(call, choice)
