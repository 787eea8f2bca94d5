"""Which interpreter is a project's own. A clone could hold any program, so nothing in it runs unconfined."""

import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from specloom.project.layout import holds_home, is_marked

ENVIRONMENTS = (".venv", "venv", "env")
# Through these, an absolute path can still lead to the current folder.
INDIRECT = ("proc", "dev")


@dataclass(frozen=True)
class Interpreter:
    # Trusted to start outside the sandbox.
    python: Path
    # A virtual environment inside the clone, made from `python`. It is entered only once confined.
    environment: Path | None = None


def find_interpreter(chosen: Path | None, root: Path) -> Interpreter:
    """`--python`, else the project's virtual environment, else the active one, else our own."""
    if chosen:
        return Interpreter(chosen)
    active = Path(os.environ.get("VIRTUAL_ENV") or os.devnull, "bin", "python")
    return _own_environment(root) or Interpreter(active if os.path.exists(active) else Path(sys.executable))


def _own_environment(root: Path) -> Interpreter | None:
    for folder in (root / name for name in ENVIRONMENTS):
        with suppress(OSError, StopIteration):
            if folder.resolve() == Path(sys.prefix).resolve():
                return Interpreter(Path(sys.executable))
            home = re.search(r"(?m)^home *= *(.*\S)", (folder / "pyvenv.cfg").read_text("utf-8", "replace"))
            packages = next(folder.glob("lib/python3*/site-packages"))
            python = Path(home[1] if home else "", packages.parent.name)
            if _lies_outside(python, root) and packages.resolve().is_relative_to(root):
                return Interpreter(python.resolve(), folder.resolve())
    return None


def _lies_outside(python: Path, root: Path) -> bool:
    """Of the whole clone, in which the project may be only one folder."""
    if not python.is_absolute() or ".." in python.parts or python.parts[1] in INDIRECT:
        return False
    clones = [root, *filter(is_marked, root.parents), *([] if holds_home(Path.cwd()) else [Path.cwd()])]
    return not any(map(python.resolve(strict=True).is_relative_to, clones))
