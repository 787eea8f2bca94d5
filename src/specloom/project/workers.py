"""Sandbox workers that run under a project's interpreter."""

from pathlib import Path

from specloom.config import Settings
from specloom.project.interpreter import find_interpreter
from specloom.sandbox.opening import open_sandbox
from specloom.sandbox.pool import SandboxPool


def project_sandbox(
    settings: Settings, root: Path, snapshot: Path | None = None, size: int = 1
) -> SandboxPool:
    found = find_interpreter(settings.python, root)
    packages = next(found.environment.glob("lib/python3*/site-packages")) if found.environment else ""
    settings = settings.model_copy(update={"python": found.python})
    return open_sandbox(settings, size, project=str(snapshot or ""), packages=str(packages))
