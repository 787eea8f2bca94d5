"""A run goes on only if today's code would have made its finished attempts in the same way.

Each is run again from the journal, with no model. That finds a changed prompt or stage wherever it lives,
and lets a run outlast any upgrade that changes nothing for it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from specloom import prompts
from specloom.benchmarking.attempts import AnyAttempts, Assignment, Attempts
from specloom.benchmarking.results import ResultLog
from specloom.benchmarking.summary import AttemptResult
from specloom.benchmarking.turns import work_on
from specloom.core.advice import advice
from specloom.core.digest import digest
from specloom.core.errors import InputError, WindowError
from specloom.core.events import Asked, Event
from specloom.core.exchange import ModelInfo, Reply, Request, shared_start
from specloom.core.ports import Progress
from specloom.grading.samples import row_for
from specloom.method import Method
from specloom.models.cache import CachedModel
from specloom.runtime.journal import RunFolder, read_manifest
from specloom.suites.suite import Suite

# How many attempts' events are held at once.
ATTEMPTS_A_PASS = 5000
CHARACTERS_SHOWN = 60


class ResumeError(InputError):
    """The folder holds something other than the experiment that the command asks for."""


@dataclass(frozen=True)
class _NoModel:
    """Fails, as any call did that left nothing in the journal and was got past: a prompt too long, say."""

    info: ModelInfo
    on_request: Callable[[Request], None]

    def complete(self, request: Request) -> Reply:
        self.on_request(request)
        raise WindowError


def check_same_experiment(
    run: RunFolder, results: ResultLog, suite: Suite, attempts: AnyAttempts, progress: Progress
) -> None:
    if not isinstance(attempts, Attempts):
        _check_same_prompts(run)
        return
    finished = [result for key, result in results.results.items() if results.is_done(key)]
    for number, (result, past) in enumerate(_with_events(finished, run)):
        progress("Checking the finished attempts", number, len(finished))
        code = results.code_digests[result.id, result.sample]
        if difference := _difference(
            result, code, Assignment(suite[result.id], result.sample, past), attempts
        ):
            raise ResumeError(
                f"Can't resume {run.path}: {attempts.method.strategy} or a prompt has changed since it began."
                f" On {result.id}, {difference}."
                + advice(" Undo the change, or use another {run_dir}; the reply cache keeps what was asked.")
            )


def _check_same_prompts(run: RunFolder) -> None:
    """An attempt at a repository task isn't replayed, since that would run the project's tests again."""
    if read_manifest(run.path)["settings"]["prompts"] != prompts.fingerprint():
        raise ResumeError(
            f"Can't resume {run.path}: a prompt has changed since it began."
            + advice(" Undo the change, or use another {run_dir}; the reply cache keeps what was asked.")
        )


def _with_events(
    results: Sequence[AttemptResult], run: RunFolder
) -> Iterator[tuple[AttemptResult, list[Event]]]:
    for start in range(0, len(results), ATTEMPTS_A_PASS):
        some = results[start : start + ATTEMPTS_A_PASS]
        events = run.events_of({each.name for each in some})
        yield from ((each, events[each.name]) for each in some)


def _difference(stored: AttemptResult, code: str, assignment: Assignment, attempts: Attempts) -> str:
    # Each request that the journal has no reply to, with the number of calls before it.
    unknown: list[tuple[int, Request]] = []
    offline = _without_models(attempts.method, lambda request: unknown.append((context.cost.calls, request)))
    context = Attempts(attempts.scope, attempts.settings, offline, attempts.sandbox).context_for(assignment)
    try:
        work = work_on(assignment.problem, attempts.scope, offline.stages, context)
        is_same_code = digest(row_for(assignment.problem, work.submission)) == code
    except WindowError:
        is_same_code = False
    is_same_path = (context.cost.calls, context.fallbacks) == (stored.calls, stored.fallbacks)
    if is_same_code and is_same_path:
        return ""
    earlier = [each.request for each in assignment.past if isinstance(each, Asked) and not each.by_user]
    if unknown and unknown[0][0] < len(earlier):
        return _change_in(earlier[unknown[0][0]], unknown[0][1])
    if unknown or context.cost.calls != stored.calls:
        return f"it would now call the model {'more' if unknown else 'less'} often"
    return "it would now take other steps" if is_same_code else "it would now submit other code"


def _without_models(method: Method, on_request: Callable[[Request], None]) -> Method:
    def silenced(model: CachedModel) -> CachedModel:
        return CachedModel(_NoModel(replace(model.info, batch=1), on_request), None)

    stronger, user = (each and silenced(each) for each in (method.stronger_model, method.user_model))
    return replace(method, model=silenced(method.model), stronger_model=stronger, user_model=user)


def _change_in(was: Request, now: Request) -> str:
    if was.text != now.text:
        start = max(0, len(shared_start(was.text, now.text)) - CHARACTERS_SHOWN // 3)
        old, new = (each.text[start : start + CHARACTERS_SHOWN] for each in (was, now))
        return f"a prompt had {old!r} and now has {new!r}"
    changed = [
        f"{name} was {getattr(was, name)!r} and is now {value!r}"
        for name, value in vars(now).items()
        if name not in ("messages", "prefix", "seed") and value != getattr(was, name)
    ]
    return f"a request's {changed[0]}" if changed else "it would now make other requests"
