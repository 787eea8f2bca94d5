"""A copy of a project without its secrets, which is all that programs and prompts ever see of it."""

import itertools
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from specloom.core.advice import advice
from specloom.core.cached import cached_property
from specloom.core.digest import digest
from specloom.core.errors import InputError
from specloom.core.raised import Raised
from specloom.project.layout import has_test_name, is_marked, is_shared, is_test_file
from specloom.project.metadata import PYTEST_FILES, pytest_settings, strings_at
from specloom.project.own_output import files_taking_our_output
from specloom.project.secrets import is_secret, is_secret_folder
from specloom.system.files import scratch_folder, writing_to
from specloom.system.settings import cache_home, history_home, runs_home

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
UNITTEST_PATTERN = "test*.py"
# These say where to look for tests, and not that each file holds some.
WIDE_PATTERNS = {"*.py", UNITTEST_PATTERN}
# What editors, file managers and test runs leave behind, and no test reads.
LITTER = re.compile(
    r".*(~|\.(sw[a-z]|log|bak|orig|tmp|kate-swp)|___jb_\w+___)|\.#.*|#.*#|4913|nohup\.out|\.DS_Store"
    r"|\.coverage(\..*)?|coverage\.(xml|json|lcov)|\.dmypy\.json"
)
LARGEST_SETTINGS_FILE = 64 << 10
SETTING_NAME = re.compile(r"""(?m)^[ \t]*(?:export[ \t]+)?["']?([A-Za-z]\w{2,})["']?[ \t]*[=:]""")
# A file's size, and the times of its last change of content and of any kind.
Stamp = tuple[int, int, int]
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
    # What it was made of, and the state of each file and link then, to tell later what has changed.
    needed: Sequence[Path]
    whole: Sequence[Path]
    stamps: Mapping[Path, Stamp]
    # The copies of other projects that this one imports.
    siblings: Sequence["Snapshot"] = ()
    # What the user lets the tests read. It is not in the copy, and stays withheld from the model.
    exposed: Sequence[Path] = ()

    @cached_property
    def sources(self) -> dict[Path, str]:
        """For searching, not for editing: a byte that isn't UTF-8 is replaced."""
        return {
            path: (self.folder / path).read_text("utf-8-sig", "replace")
            for path in self.files
            if path.suffix == ".py"
        }

    def is_test(self, path: Path, project: Path = Path()) -> bool:
        """Whether a file is part of the tests. The folders above its `project` say nothing of that."""
        inner = path.relative_to(project) if path.is_relative_to(project) else path
        return is_test_file(inner) or self._is_named_as_test(path)

    @cached_property
    def test_modules(self) -> list[Path]:
        """The files that pytest would find tests in."""
        modules = []
        for path, text in self.sources.items():
            defines_tests = is_test_file(path) and path.name != "conftest.py" and DEFINES_TEST.search(text)
            if has_test_name(path) or self._is_named_as_test(path) or defines_tests:
                modules.append(path)
        return modules

    def add_bytecode(self, source: Path, name: str, data: bytes) -> None:
        """Put a file into the copy's `__pycache__` beside `source`, if that is one of its Python files."""
        inner = Path(os.path.relpath(source, self.root))
        cache = self.folder / inner.parent / "__pycache__"
        if inner not in self.sources or not name.endswith(".pyc") or cache.is_symlink():
            return
        # Another run may be reading the copy, and must see all of the file or none.
        with suppress(OSError):
            cache.mkdir(exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=cache, delete=False) as file:
                file.write(data)
            os.replace(file.name, cache / name)

    def amend(self, files: Mapping[Path, bytes | None]) -> "Snapshot":
        """Change or delete some of the copy's files, by their real paths, before anything runs in it."""
        kept, changes = list(self.files), []
        for path in self.files:
            if self.root / path not in files:
                continue
            data = files[self.root / path]
            with writing_to(self.folder / path):
                (self.folder / path).unlink()
                if data is None:
                    kept.remove(path)
                else:
                    (self.folder / path).write_bytes(data)
            changes.append((str(path), repr(data)))
        return replace(self, files=tuple(kept), fingerprint=digest(self.fingerprint, changes))

    def changed_files(self) -> list[str]:
        """List the files that were edited, added or deleted since they were copied, and that could matter."""
        if not self.root.is_dir():
            return [os.path.relpath(self.root)]
        found = _entries(self.root, self.needed, self.whole)
        now = {path for path, kind in found.items() if kind in ("file", "link")}
        changed = []
        for path in sorted(now.union(self.stamps).difference(self.withheld)):
            is_litter = path.suffix == ".pyc" or LITTER.fullmatch(path.name)
            if not is_litter and not (path in now and self._is_unchanged(path)):
                changed.append(self.root / path)
        ours = files_taking_our_output() if changed else set()
        names = [os.path.relpath(path) for path in changed if path not in ours]
        return names + [name for sibling in self.siblings for name in sibling.changed_files()]

    def _is_unchanged(self, path: Path) -> bool:
        real, copy = self.root / path, self.folder / path
        try:
            if self.stamps.get(path) == _stamp(real.lstat()):
                return True
            # It may only have been saved again.
            return path in self.files and real.read_bytes() == copy.read_bytes()
        except OSError:
            return False

    def _is_named_as_test(self, path: Path) -> bool:
        """By the project's `python_files`, or unittest's habit. A wide pattern needs a test to be there."""
        if any(path.match(pattern) for pattern in self._python_files - WIDE_PATTERNS):
            return True
        patterns = {UNITTEST_PATTERN, *self._python_files}
        return any(map(path.match, patterns)) and bool(DEFINES_TEST.search(self.sources.get(path, "")))

    @cached_property
    def _python_files(self) -> set[str]:
        """pytest's setting of that name, from any member of a workspace or any folder above."""
        inner = {self.root / path.parent for path in self.files if path.name in PYTEST_FILES}
        found = (
            strings_at(pytest_settings(folder), "python_files") for folder in {*inner, *self.root.parents}
        )
        return {pattern for texts in found for text in texts for pattern in text.split()}

    def missed_in(self, text: str = "", raised: Raised | None = None) -> str:
        """Name, in a sentence, the withheld files that a text names or an exception is about, if any."""
        words, errors = set(re.findall(r"[\w.-]*\w", text)), raised.chain if raised else ()
        parts = {part for error in errors for part in self._parts_of(error.filename)}
        modules = {
            error.name or error.module.rpartition(".")[2] for error in errors if error.is_a(ImportError)
        }
        modules |= set(re.findall(r"named? '(?:\w+\.)*(\w+)'", text))
        missed = [
            path
            for path in self.unreadable
            if path.name in parts
            or (path.name in words and "." in path.name)
            or f"{path.name}/" in text
            or (path.name == ".git" and "git" in words)
            or (path.suffix in (".py", "") and path.stem in modules)
        ]
        return self._withheld_in_words(missed)

    def withheld_setting(self, names: set[str]) -> str:
        """Name, in a sentence, the withheld files that give one of these names a value, if any."""
        if not names:
            return ""
        wanted, missed = {name.upper() for name in names}, []
        for path in self.unreadable:
            file = self.root / path
            with suppress(OSError):
                if file.is_file() and file.stat().st_size <= LARGEST_SETTINGS_FILE:
                    # Only names in capitals, since any other could be a mere word of a message.
                    settings = filter(str.isupper, SETTING_NAME.findall(file.read_text("utf-8", "replace")))
                    if not wanted.isdisjoint(settings):
                        missed.append(path)
        return self._withheld_in_words(missed)

    def _withheld_in_words(self, paths: Sequence[Path]) -> str:
        if not paths:
            return ""
        names = ", ".join(path.as_posix() for path in paths[:3])
        return f"Withheld from the sandbox's copy of the project: {names}." + self.how_to_expose(paths)

    def how_to_expose(self, paths: Sequence[Path]) -> str:
        """Give the flag that would let the tests read the first of these that it can, as a sentence."""
        for path in paths:
            if (self.root / path).resolve().is_relative_to(self.repository):
                return advice(" {expose} lets the tests read it.", expose=os.path.relpath(self.root / path))
        return ""

    @cached_property
    def unreadable(self) -> list[Path]:
        """The withheld files and folders that the tests can't read, in the project and above it."""
        withheld = (*self.withheld, *self._secrets_above)
        return [path for path in withheld if not any(map(path.is_relative_to, self.exposed))]

    @cached_property
    def repository(self) -> Path:
        """The top of the git repository that holds the project, or else the project itself."""
        folders = [self.root, *self._folders_above]
        return next((folder for folder in folders if os.path.exists(folder / ".git")), self.root)

    @property
    def _folders_above(self) -> list[Path]:
        return list(itertools.takewhile(lambda folder: not is_shared(folder), self.root.parents))

    @property
    def _secrets_above(self) -> list[Path]:
        """The secrets that lie above the project in its repository, where settings are often looked for."""
        folders = self._folders_above[:1]
        if os.path.exists(self.repository / ".git"):
            folders = [folder for folder in self._folders_above if folder.is_relative_to(self.repository)]
        found = []
        for folder in folders:
            with suppress(OSError):
                files = [file for file in sorted(folder.iterdir()) if file.is_file()]
                found += [file for file in files if is_secret(folder, Path(file.name))]
        return [Path(os.path.relpath(file, self.root)) for file in found]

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
    entries = _entries(root, needed, whole)
    stamps = {
        path: _stamp((root / path).lstat()) for path, kind in entries.items() if kind in ("file", "link")
    }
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
        # Litter, and a log of this very command, would make every tree a new one.
        ours = files_taking_our_output()
        lasting = [path for path in files if not (LITTER.fullmatch(path.name) or root / path in ours)]
        fingerprint = digest(
            [(str(path), copied[path].st_size, copied[path].st_mtime_ns) for path in lasting]
        )
        withheld = tuple(
            path for path, kind in entries.items() if kind == "withheld" and root / path != environment
        )
        yield Snapshot(root, folder, files, withheld, tuple(linked), fingerprint, needed, whole, stamps)


def _entries(root: Path, needed: Sequence[Path], whole: Sequence[Path]) -> dict[Path, Kind]:
    entries = dict(walk(root, needed, whole))
    entries |= {path.relative_to(root): "file" for path in needed if path.is_file()}
    return entries


def _stamp(state: os.stat_result) -> Stamp:
    return state.st_size, state.st_mtime_ns, state.st_ctime_ns


def walk(root: Path, needed: Sequence[Path], whole: Sequence[Path]) -> Iterator[tuple[Path, Kind]]:
    """A folder that nothing marks as a project may be anything, so only its code is taken."""
    ours = {runs_home().resolve(), cache_home().resolve(), history_home().resolve()}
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


def is_left_by_tools(root: Path, path: Path) -> bool:
    """Whether a file is litter, or lies in a cache, a build or an environment. `path` is from `root`."""
    if path.suffix == ".pyc" or LITTER.fullmatch(path.name):
        return True
    for folder in list(path.parents)[:-1]:
        is_skipped = _is_skipped(root / folder, len(folder.parts) == 1) and not _is_package(root / folder)
        if is_skipped or folder.suffix == ".egg-info":
            return True
    return False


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
