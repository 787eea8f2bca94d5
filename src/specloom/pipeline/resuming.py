"""Which run folder a command uses: that of an interrupted run of the same task, or a new one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from specloom.core.digest import digest
from specloom.core.errors import BusyError, SpecloomError
from specloom.core.solution import Solution
from specloom.core.task import Task
from specloom.runtime.context import Context
from specloom.runtime.journal import RESULT, RunFolder, new_run_path, to_json
from specloom.system.files import write_text
from specloom.system.settings import runs_home

# In the folder of a run that ended in a fault of ours.
CRASHED = "crashed"


def open_run(command: str, task: Task, manifest: dict[str, Any]) -> tuple[RunFolder, int]:
    """The same command picks up an interrupted run, with the answers that the user already gave.

    Also says how many runs of it have crashed.
    """
    label = f"{re.sub(r'[^A-Za-z0-9_]', '', task.name)[:40] or command}-{digest(to_json(manifest))[:8]}"
    earlier = sorted(runs_home().glob(f"*-{label}*"), reverse=True)
    crashed = [path for path in earlier if (path / CRASHED).exists()]
    for path in earlier:
        if not (path / RESULT).exists() and path not in crashed:
            with suppress(BusyError):
                return RunFolder(path, command, manifest), len(crashed)
    return RunFolder(new_run_path(runs_home(), label), command, manifest), len(crashed)


def finish(run: RunFolder, solution: Solution, context: Context) -> None:
    """One that failed for want of money stays open, so that the same command goes on with it."""
    if not (context.is_cut_short and solution.status == "failed"):
        run.finish({**solution.to_json(), "model_reason": context.model.reason})


@contextmanager
def marking_a_crash(run: RunFolder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, SpecloomError):
            write_text(run.path / CRASHED, f"{type(error).__name__}\n")
        raise
