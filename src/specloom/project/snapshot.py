"""A copy of a project without its secrets, which is all that programs and prompts ever see of it."""

import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from specloom.core.cached import cached_property
from specloom.core.digest import digest
from specloom.core.errors import InputError
from specloom.core.raised import Raised
from specloom.project.layout import is_marked, is_test_file
from specloom.project.metadata import PYTEST_FILES, pytest_settings, strings_at
from specloom.project.secrets import is_secret, is_secret_folder
from specloom.system.files import scratch_folder, writing_to
from specloom.system.settings import cache_home, runs_home

MAX_FILES = 100_000
MAX_BYTES = 1 << 30
# A larger file is shown where it is, read-only.
LARGEST_COPIED, MOST_LINKED = 16 << 20, 200
ENVIRONMENT_PARTS = ("bin", "lib", "lib64", "share", "src", "pyvenv.cfg")
# History, other people's packages, and what tools make again.
SKIPPED_FOLDERS = re.compile(
    r"node_modules|site-packages|\.(git|hg|svn|jj|tox|nox|eggs|pixi|direnv|hypothesis|idea|next|\w*cache)"
)
SKIPPED_AT_THE_TOP = {"build", "dist", "htmlcov"}
DEFINES_TEST = re.compile(r"(?m)^[ \t]*(?:async )?def test")
Kind = Literal["folder", "file", "link", "withheld"]


class TooLargeError(InputError):
    pass


@dataclass(frozen=True)
class Snapshot:
    root: Path
    folder: Path
    # Relative to either.
    files: tuple[Path, ...]
    withheld: tuple[Path, ...]
    linked: tuple[Path, ...]
    fingerprint: str

    @cached_property
    def sources(self) -> dict[Path, str]:
        """For searching, not for editing: a byte that isn't UTF-8 is replaced."""
        return {
            path: (self.folder / path).read_text("utf-8-sig", "replace")
            for path in self.files
            if path.suffix == ".py"
        }

    def is_test(self, path: Path) -> bool:
        """By the usual names, or by the project's own."""
        return is_test_file(path) or self.matches_python_files(path)

    def matches_python_files(self, path: Path) -> bool:
        """`*.py` says where pytest looks, and not that every file is a test."""
        return any(
            path.match(pattern) and (pattern != "*.py" or DEFINES_TEST.search(self.sources.get(path, "")))
            for pattern in self._python_files
        )

    @cached_property
    def _python_files(self) -> set[str]:
        """pytest's setting of that name, from any member of a workspace or any folder above."""
        inner = {self.root / path.parent for path in self.files if path.name in PYTEST_FILES}
        found = (strings_at(pytest_settings(each), "python_files") for each in {*inner, *self.root.parents})
        return {pattern for texts in found for text in texts for pattern in text.split()}

    def missed_in(self, text: str = "", raised: Raised | None = None) -> str:
        """A sentence on the withheld files that a text names or an exception is about, if there are any."""
        words, errors = set(re.findall(r"[\w.-]*\w", text)), raised.chain if raised else ()
        parts = {part for each in errors for part in self._parts_of(each.filename)}
        modules = {each.name or each.module.rpartition(".")[2] for each in errors if each.is_a(ImportError)}
        modules |= set(re.findall(r"named? '(?:\w+\.)*(\w+)'", text))
        missed = [
            path.as_posix()
            for path in self.withheld
            if path.name in parts
            or (path.name in words and "." in path.name)
            or f"{path.name}/" in text
            or (path.name == ".git" and "git" in words)
            or (path.suffix in (".py", "") and path.stem in modules)
        ]
        return f"Withheld from the sandbox's copy of the project: {', '.join(missed[:3])}." if missed else ""

    def _parts_of(self, filename: str) -> tuple[str, ...]:
        """Without the folders above the project, whose names mean nothing here."""
        path = Path(filename)
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).parts


@contextmanager
def snapshot_of(
    root: Path,
    needed: Sequence[Path] = (),
    whole: Sequence[Path] | None = None,
    environment: Path | None = None,
) -> Iterator[Snapshot]:
    """Of `root`, with all that is in the folders `whole`: by default itself, if it is a project.

    Of `needed` files, nothing is asked. An `environment` that lies inside is shown, not copied.
    """
    whole = ([root] if is_marked(root) else []) if whole is None else whole
    entries = dict(walk(root, needed, whole))
    entries |= {path.relative_to(root): "file" for path in needed if path.is_file()}
    states = {path: (root / path).stat() for path, kind in entries.items() if kind == "file"}
    large = sorted(path for path, state in states.items() if state.st_size > LARGEST_COPIED)
    entries |= dict.fromkeys(large[MOST_LINKED:], "withheld")
    linked = [*large[:MOST_LINKED], *_parts_inside(environment, root)]
    copied = {path: state for path, state in states.items() if state.st_size <= LARGEST_COPIED}
    if sum(state.st_size for state in copied.values()) > MAX_BYTES:
        raise _too_large(root)
    with scratch_folder() as folder:
        with writing_to(folder):
            for path in {path.parent for path in (*copied, *linked)}:
                (folder / path).mkdir(parents=True, exist_ok=True)
            for path, kind in entries.items():
                if kind in ("folder", "link") or path in copied:
                    _copy(root / path, folder / path, kind)
            for path in linked:
                (folder / path).mkdir(exist_ok=True) if (root / path).is_dir() else (folder / path).touch()
        files = tuple(sorted(path for path in copied if path.suffix != ".pyc"))
        stamps = [(str(path), copied[path].st_size, copied[path].st_mtime_ns) for path in files]
        withheld = tuple(
            path for path, kind in entries.items() if kind == "withheld" and root / path != environment
        )
        yield Snapshot(root, folder, files, withheld, tuple(linked), digest(stamps))


def walk(root: Path, needed: Sequence[Path], whole: Sequence[Path]) -> Iterator[tuple[Path, Kind]]:
    """A folder that nothing marks as a project may be anything, so only its code is taken."""
    ours = {runs_home().resolve(), cache_home().resolve()}
    on_the_way = {folder for path in (*needed, *whole) for folder in path.parents}
    waiting, count = [(root, Path(), root in whole)], 0
    while waiting:
        here, relative, is_whole = waiting.pop()
        for entry in os.scandir(here) if os.access(here, os.R_OK | os.X_OK) else ():
            path, name = here / entry.name, entry.name
            if not entry.is_dir(follow_symlinks=False):
                is_taken = is_whole or name.endswith((".py", ".ini", ".toml", ".cfg"))
                kind = _kind_of_file(root, relative / name) if is_taken else "withheld"
            elif path in ours or (is_secret_folder(name) and not _is_package(path)):
                kind = "withheld"
            elif (
                path in whole
                or _is_package(path)
                or (not _is_skipped(path, here in whole) if is_whole else name in ("test", "tests"))
            ):
                kind = "folder"
                waiting.append((path, relative / name, True))
            elif path in on_the_way:
                kind = "folder"
                waiting.append((path, relative / name, False))
            else:
                kind = "withheld"
            if kind:
                yield relative / name, kind
                if (count := count + 1) > MAX_FILES:
                    raise _too_large(root)


def _too_large(root: Path) -> TooLargeError:
    return TooLargeError(
        f"{root} holds over {MAX_FILES:,} files or {MAX_BYTES >> 20:,} MiB, too much to copy."
        " Put a pyproject.toml in the folder of the part that you are working on."
    )


def _is_package(folder: Path) -> bool:
    return os.path.exists(folder / "__init__.py")


def _is_skipped(folder: Path, at_the_top: bool) -> bool:
    if SKIPPED_FOLDERS.fullmatch(folder.name) or (at_the_top and folder.name in SKIPPED_AT_THE_TOP):
        return True
    return os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")


def _kind_of_file(root: Path, relative: Path) -> Kind | None:
    path = root / relative
    if not os.access(path, os.R_OK):
        return None
    if path.is_symlink():
        # What it leads to is judged where that lies. Outside the project, it can't be read.
        real = path.resolve()
        is_withheld = not real.is_relative_to(root) or (
            real.is_file() and is_secret(root, real.relative_to(root))
        )
        return "withheld" if is_withheld else "link"
    if not path.is_file():
        return None
    if path.parent.name == "__pycache__":
        # Bytecode saves compiling the project for every run, and holds all that its source does.
        source = relative.parent.parent / f"{path.name.partition('.')[0]}.py"
        return "file" if (root / source).is_file() and not is_secret(root, source) else None
    return "withheld" if is_secret(root, relative) else "file"


def parts_of(environment: Path) -> list[Path]:
    """What running it takes. A clone could make any of them a link to somewhere else."""
    parts = (environment / name for name in ENVIRONMENT_PARTS)
    return [part for part in parts if os.path.exists(part) and part.resolve().is_relative_to(environment)]


def _parts_inside(environment: Path | None, root: Path) -> list[Path]:
    if not environment or environment == root or not environment.is_relative_to(root):
        return []
    return [part.relative_to(root) for part in parts_of(environment)]


def _copy(old: Path, new: Path, kind: Kind) -> None:
    if kind == "link":
        # Relative, so that it holds wherever the copy stands.
        target = old.readlink()
        new.symlink_to(os.path.relpath(old.resolve(), old.parent) if target.is_absolute() else target)
    elif kind == "folder":
        new.mkdir(exist_ok=True)
        new.chmod(stat.S_IMODE(old.stat().st_mode) | stat.S_IRWXU)
    else:
        shutil.copy2(old, new)
