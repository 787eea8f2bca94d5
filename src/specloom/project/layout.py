"""Where a project begins, how its files are imported, and which interpreter is its own."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from specloom.config import Settings
from specloom.sandbox.opening import open_sandbox
from specloom.sandbox.pool import SandboxPool

MARKERS = ("pyproject.toml", "setup.py", "setup.cfg", ".git")
ENVIRONMENTS = (".venv", "venv", "env")


def is_marked(folder: Path) -> bool:
    return folder not in (Path.home(), *Path.home().parents) and any(
        os.path.exists(folder / name) for name in MARKERS
    )


def root_of(file: Path) -> Path:
    return next(filter(is_marked, file.parents), None) or import_root(file)


def current_root() -> Path:
    return root_of(Path.cwd() / "any.py")


def importing(module: str) -> re.Pattern[str]:
    """Finds what may be an import of `module`, absolute or relative."""
    return re.compile(rf"(?m)^[ \t]*(?:from|import)\s.*\b{re.escape(module.rpartition('.')[2])}\b")


def import_root(file: Path) -> Path:
    """The folder that must be on the path for the file to be imported."""
    outside = next(
        folder for folder in file.parents if not (folder / "__init__.py").is_file() or folder == folder.parent
    )
    for folder in outside.parents:
        if folder.name == "src" and is_marked(folder.parent):
            return folder
    if outside == file.parent and file.is_file() and re.search(rb"(?m)^from \.", file.read_bytes()):
        # A package with no __init__.py.
        return next(filter(is_marked, outside.parents), outside.parent)
    return outside


def module_name(file: Path) -> str:
    return ".".join(file.relative_to(import_root(file)).with_suffix("").parts).removesuffix(".__init__")


def is_test_file(path: Path) -> bool:
    return path.suffix == ".py" and (path.name.startswith("test") or path.stem.endswith(("_test", "_tests")))


def project_sandbox(
    settings: Settings, root: Path, snapshot: Path | None = None, size: int = 1
) -> SandboxPool:
    """Under `--python`, else the project's virtual environment, else the active one, else our own."""
    packages = ""
    active = Path(os.environ.get("VIRTUAL_ENV") or os.devnull, "bin", "python")
    if not settings.python:
        python, packages = _own_environment(root) or (active if os.path.exists(active) else None, "")
        settings = settings.model_copy(update={"python": python})
    return open_sandbox(settings, size, project=str(snapshot or ""), packages=packages)


def _own_environment(root: Path) -> tuple[Path, str] | None:
    """The interpreter that it was made from, and its packages.

    A folder that came with a clone could hold any program, so nothing in it runs unconfined.
    """
    for folder in (root / name for name in ENVIRONMENTS):
        with suppress(OSError, StopIteration):
            if folder.resolve() == Path(sys.prefix).resolve():
                return Path(sys.executable), ""
            home = re.search(r"(?m)^home *= *(.*\S)", (folder / "pyvenv.cfg").read_text("utf-8", "replace"))
            packages = next(folder.glob("lib/python3*/site-packages"))
            python = Path(home[1] if home else "", packages.parent.name).resolve(strict=True)
            if not python.is_relative_to(root) and packages.resolve().is_relative_to(root):
                return python, str(packages.resolve())
    return None
