"""Which interpreter is a project's own. A clone could hold any program, so nothing in it runs unconfined."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.project.interpreters.poetry import poetry_environment
from specloom.project.interpreters.versions import installed_python, is_shim, pinned_python, python_behind
from specloom.project.layout import holds_home, is_marked, is_shared, top_of, workspace_of

ENVIRONMENTS = (".venv", "venv", "env")
# Through these, an absolute path can still lead to the current folder.
INDIRECT = ("proc", "dev")


@dataclass(frozen=True)
class Interpreter:
    # Trusted to start outside the sandbox.
    python: Path
    # An environment that the clone holds or picks, for `python`'s version. It is entered only once confined.
    environment: Path | None = None
    # How it was found, in a few words for the user.
    origin: str = ""

    @property
    def prefix(self) -> Path:
        """The folder that holds its packages."""
        return self.environment or self.python.parent.parent.resolve()


def find_interpreter(chosen: Path | None, root: Path) -> Interpreter:
    """`chosen` is `--python`."""
    if chosen:
        return _chosen(chosen, root)
    return next(
        filter(None, _candidates(root)), Interpreter(Path(sys.executable), None, "specloom's own Python")
    )


def _candidates(root: Path) -> Iterator[Interpreter | None]:
    top = top_of(root)
    if (uv := os.environ.get("UV_PROJECT_ENVIRONMENT")) and os.path.isfile(root / "pyproject.toml"):
        use = _users_environment if os.path.isabs(uv) else _projects_environment
        yield use((workspace_of(root) or root) / uv, root, "UV_PROJECT_ENVIRONMENT")
    # A repository may have one environment for all its projects.
    repository = next((folder for folder in (root, *root.parents) if os.path.exists(folder / ".git")), root)
    for folder in dict.fromkeys([root, top, root if is_shared(repository) else repository]):
        for name in ENVIRONMENTS:
            yield _projects_environment(
                folder / name, root, f"the project's {os.path.relpath(folder / name, root)}"
            )
    if active := os.environ.get("VIRTUAL_ENV"):
        yield _users_environment(Path(active), root, "the active virtual environment")
    conda = os.environ.get("CONDA_PREFIX")
    # Most shells activate it unasked, so it says little about the project.
    is_base = conda and (
        os.environ.get("CONDA_DEFAULT_ENV") == "base" or os.path.isdir(Path(conda, "condabin"))
    )
    if conda and not is_base:
        yield _users_environment(Path(conda), root, "the active conda environment")
    if poetry := poetry_environment(root):
        # In that file, the project can say where Poetry's environments lie.
        use = _projects_environment if os.path.exists(root / "poetry.toml") else _users_environment
        yield use(poetry, root, "Poetry's environment")
    if pinned := pinned_python(root):
        yield _users_python(pinned, root, ".python-version")
    if conda:
        yield _users_environment(Path(conda), root, "conda's base environment")


def _chosen(chosen: Path, root: Path) -> Interpreter:
    path = os.path.expanduser(chosen)
    # `env` is a folder here sooner than the program on PATH, and `python3` the other way round.
    paths = (
        [path] if re.fullmatch(r"(python|pypy)[\d.t]*", path) else [os.path.join(path, "bin", "python"), path]
    )
    found = next(filter(None, map(shutil.which, paths)), None) or installed_python(path)
    if not found:
        raise InputError(
            advice("{python}", python=chosen)
            + " is not a program. Give the path of an interpreter, or of its environment."
        )
    program = Path(os.path.abspath(found))
    if not _is_the_clones(program, root) and not _is_python_itself(program):
        folders = [folder for folder in map(Path, os.get_exec_path()) if folder.is_absolute()]
        outside = os.pathsep.join(
            str(folder) for folder in folders if not _lies_in_clone(folder.resolve(), root)
        )
        python = python_behind(program, root, os.environ | {"PATH": outside})
        if is_shim(program, python):
            program = python
    return _users_python(program, root, "the one that you named")


def _is_python_itself(program: Path) -> bool:
    """pyenv's and asdf's shims are scripts, and mise's are links to mise."""
    with suppress(OSError), program.open("rb") as file:
        return file.read(2) != b"#!" and program.resolve().name.startswith(("python", "pypy"))
    return False


def _users_environment(folder: Path, root: Path, origin: str) -> Interpreter | None:
    python = Path(os.path.abspath(folder), "bin", "python")
    return _users_python(python, root, origin) if os.path.isfile(python) else None


def _users_python(python: Path, root: Path, origin: str) -> Interpreter:
    """One that the user picked. Its last link isn't followed, since that would leave its environment."""
    if python == Path(sys.executable) or not _is_the_clones(python, root):
        return Interpreter(python, None, origin)
    environment, program = python.parent.parent, python.resolve()
    if found := _projects_environment(environment, root, origin):
        return found
    is_plain_link = not _lies_in_clone(program, root) and not os.path.exists(environment / "pyvenv.cfg")
    if is_plain_link and _is_python_itself(program):
        return Interpreter(program, None, origin)
    raise InputError(
        f"{python} ({origin}) lies in the project, where specloom starts no program"
        " unconfined, and no Python outside the project can stand in for it."
        + advice(" Install that version, or name another with {python}.")
    )


def _projects_environment(folder: Path, root: Path, origin: str) -> Interpreter | None:
    """Its packages, under a Python from outside the clone."""
    # Before Python 3.13, a loop of links is a RuntimeError.
    with suppress(OSError, ValueError, RuntimeError, StopIteration):
        folder = folder.resolve()
        if folder == Path(sys.prefix).resolve():
            return Interpreter(Path(sys.executable), None, origin)
        packages = next(folder.glob("lib/python3*/site-packages")).resolve()
        name = packages.parent.name
        if (
            re.fullmatch(r"python3\.\d+t?", name)
            and packages.is_relative_to(folder)
            and not holds_home(folder)
        ):
            python = next(base for base in _base_pythons(folder, name) if _may_be_picked(base, root))
            return Interpreter(python.resolve(), folder, origin)
    return None


def _base_pythons(environment: Path, name: str) -> Iterator[Path]:
    """The one that it was made from. conda's has its own copy, so another of that version stands in."""
    if (environment / "pyvenv.cfg").is_file():
        settings = (environment / "pyvenv.cfg").read_text("utf-8", "replace")
        yield from (Path(home, name) for home in re.findall(r"(?m)^home *= *(.*\S)", settings))
    elif (environment / "conda-meta").is_dir():
        others = [Path(sys.base_prefix, "bin", name), installed_python(name)]
        others += [Path(folder, name) for folder in os.get_exec_path()]
        yield from (other for other in others if other and _is_python_itself(other))


def _may_be_picked(python: Path, root: Path) -> bool:
    if (
        not python.is_absolute()
        or ".." in python.parts
        or python.parts[1] in INDIRECT
        or not python.is_file()
    ):
        return False
    return not (python.resolve().is_relative_to(root) or _lies_in_clone(python.resolve(), root))


def _is_the_clones(program: Path, root: Path) -> bool:
    """It lies in the clone, or is reached through a link there."""
    places = (program, program.parent.resolve(), program.resolve())
    return any(_lies_in_clone(place, root) for place in places)


def _lies_in_clone(path: Path, root: Path) -> bool:
    """The whole clone, in which the project may be only one folder."""
    clones = [root, Path.cwd(), *filter(is_marked, root.parents)]
    return any(path.is_relative_to(clone) and not is_shared(clone) for clone in clones)
