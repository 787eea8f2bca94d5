"""A sandbox as the settings describe it."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.sandbox.pool import SandboxPool
from specloom.sandbox.worker import Setup
from specloom.system.settings import SandboxSettings, cache_home, history_home, runs_home


def open_sandbox(
    settings: SandboxSettings,
    size: int = 1,
    secrets: tuple[Path, ...] = (),
    preload: tuple[str, ...] = (),
    **setup: Any,
) -> SandboxPool:
    """`secrets` stay unreadable wherever they lie, as do our own files: they hold answers.

    Other keywords are fields of `Setup`.
    """
    python = shutil.which(settings.python.expanduser()) if settings.python else sys.executable
    if not python:
        raise InputError(
            advice("{python}", python=settings.python)
            + " is not a program. Give the path of a Python interpreter."
        )
    ours = (Path(__file__).parents[1], cache_home(), runs_home(), history_home(), *secrets)
    hidden = [os.path.realpath(path) for path in ours]
    return SandboxPool(
        Setup(os.path.abspath(python), tuple(hidden), preload, **setup), size, settings.unconfined
    )
