"""Pythons that a version manager installed. A project may name a version, but never the path of a program."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.project.metadata import read_settings, strings_at
from specloom.system.files import read_text, writing_to

NAME = re.compile(r"\w[\w.+@-]*")
# As pyenv and uv write them: 3.12, 3.13.1t, cpython@3.12, pypy-3.11.13-linux-x86_64-gnu.
VERSION = re.compile(r"(?:c?python|(pypy))?[-@]?(\d+(?:\.\d+)*)(t|\+freethreaded)?(?:-.*)?")
MAX_FILE_BYTES = 1 << 16
SHIM_SECONDS = 60


def pinned_python(root: Path) -> Path | None:
    """The first version in the nearest .python-version that is installed."""
    return next(filter(None, map(installed_python, _pinned_versions(root))), None)


def installed_python(name: str) -> Path | None:
    """The installation of that very name, else the latest whose version begins so."""
    installed = list(_installations()) if NAME.fullmatch(name) else []
    named = [folder for folder in installed if folder.name == name]
    if not named and (wanted := _version(name)):
        kind, numbers = wanted
        versions = {
            folder: each[1] for folder in installed if (each := _version(folder.name)) and each[0] == kind
        }
        named = [folder for folder, found in versions.items() if found[: len(numbers)] == numbers]
        named.sort(key=versions.__getitem__, reverse=True)
    return named[0] / "bin" / "python" if named else None


def _version(name: str) -> tuple[tuple[bool, bool], list[int]] | None:
    """Whether it is PyPy and whether it is free-threaded, and its numbers."""
    match = VERSION.fullmatch(name[:200])
    return ((bool(match[1]), bool(match[3])), [*map(int, match[2].split("."))]) if match else None


def _installations() -> Iterator[Path]:
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv", "versions")
    data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
    uv = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or Path(data, "uv", "python"))
    for folder in filter(os.path.isdir, (pyenv, uv)):
        yield from (entry for entry in sorted(folder.glob("*")) if os.path.isfile(entry / "bin" / "python"))


def python_behind(program: Path, root: Path, environment: Mapping[str, str]) -> Path:
    """What a shim would start in `root`.

    It is run elsewhere, beside the names that the project pins. In `root`, asdf would obey `python path:./x`.
    """
    pins = {".python-version": _pinned_versions(root), ".tool-versions": _tool_versions(root)}
    if paths := [name for names in pins.values() for name in names if not NAME.fullmatch(name)]:
        raise InputError(
            f"The project pins the Python {paths[0]!r}, which is not a version's name, so"
            f" {program} wasn't started." + advice(" Give {python} the interpreter itself.")
        )
    with writing_to(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
        if names := pins[".python-version"]:
            Path(folder, ".python-version").write_text("".join(f"{name}\n" for name in names))
        if names := pins[".tool-versions"]:
            Path(folder, ".tool-versions").write_text(f"python {' '.join(names)}\n")
        # pyenv looks in PYENV_DIR, where that is set, and not in the current folder.
        return _executable(program, folder, {**environment, "PWD": folder, "PYENV_DIR": folder})


def is_shim(program: Path, python: Path) -> bool:
    """Or else a wrapper, which starts `python` from anywhere, and may set something up that it needs."""
    try:
        return program.parent.name == "shims" or _executable(program, "/", {"PATH": os.defpath}) != python
    except InputError:
        return True


def _executable(program: Path, folder: str, environment: Mapping[str, str]) -> Path:
    command = [str(program), "-ES", "-c", "import sys; print(sys.executable)"]
    try:
        done = subprocess.run(
            command, input=b"", cwd=folder, env=environment, capture_output=True, timeout=SHIM_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    else:
        python = Path(os.fsdecode(done.stdout.strip().rpartition(b"\n")[2]))
        if done.returncode == 0 and python.is_absolute() and os.path.isfile(python):
            return python
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0] or "no answer"
    raise InputError(
        f"{program} didn't start Python ({cause})." + advice(" Give {python} the path of an interpreter.")
    )


def _pinned_versions(root: Path) -> list[str]:
    files = (folder / ".python-version" for folder in (root, *root.parents))
    return next(([words[0] for words in _lines(file)] for file in files if os.path.isfile(file)), [])


def _tool_versions(root: Path) -> list[str]:
    """Those that mise or asdf would use."""
    for folder in (root, *root.parents):
        mise = [read_settings(folder / name) for name in ("mise.local.toml", "mise.toml", ".mise.toml")]
        names = [*strings_at(mise, "tools", "python"), *strings_at(mise, "tools", "python", "version")]
        names += [
            name for words in _lines(folder / ".tool-versions") if words[0] == "python" for name in words[1:]
        ]
        if names:
            return names
    return []


def _lines(file: Path) -> list[list[str]]:
    """The words of each, without comments."""
    text = read_text(file, MAX_FILE_BYTES) if os.path.isfile(file) else ""
    return [words for line in text.splitlines() if (words := line.partition("#")[0].split())]
