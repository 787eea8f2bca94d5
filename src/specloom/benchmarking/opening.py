"""Opening what a run's attempts need beside their model: a sandbox, or a clone and its testbeds."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from specloom.benchmarking.attempts import AnyAttempts, Attempts
from specloom.benchmarking.scope import Scope
from specloom.grading.judge import sandbox_for
from specloom.method import Method
from specloom.sandbox.pool import SandboxPool
from specloom.suites.suite import Suite
from specloom.system.settings import Settings

# Opens the sandboxes for some number of cores, here or on another machine. The model is connected only
# afterwards, since that may take minutes.
OpenAttempts = Callable[[int, ExitStack], Callable[[Method], AnyAttempts]]


def attempts_for(suite: Suite, scope: Scope, settings: Settings) -> OpenAttempts:
    """Raises `InputError` for repository tasks with no clone."""
    if suite.has_changes:
        # Imported here, since they take a while and a suite of functions needs neither.
        from specloom.benchmarking.changes import open_change_attempts
        from specloom.grading.repositories.patch_judge import with_checked_repo

        return partial(open_change_attempts, scope, with_checked_repo(settings))
    return partial(_open_attempts, sandbox_for(suite, settings), scope, settings)


def _open_attempts(
    open_pool: Callable[[int], SandboxPool], scope: Scope, settings: Settings, cores: int, stack: ExitStack
) -> Callable[[Method], Attempts]:
    return partial(Attempts, scope, settings, sandbox=stack.enter_context(open_pool(cores)))
