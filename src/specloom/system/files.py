"""Reading what users saved, and writing so that a file is either whole or untouched."""

import errno
import fcntl
import glob
import os
import secrets
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from types import MappingProxyType

from specloom.core.errors import BusyError, InputError, StorageError
from specloom.system.forks import start_helper

PRIVATE_FILE, PRIVATE_FOLDER, FOR_OTHERS = 0o600, 0o700, 0o077
BYTECODE_FOLDER = "__pycache__"
NO_MODES: Mapping[Path, int] = MappingProxyType({})

# The bytes of each file. None stands for no file.
Contents = Mapping[Path, bytes | None]


def decode(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: not UTF-8 text. Save it as UTF-8.") from error


def read_text(path: Path, limit: int) -> str:
    return decode(read_bytes(path, limit), str(path))


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Check the path.") from error
    if len(data) > limit:
        raise InputError(f"{path} is over the limit of {limit:,} bytes. Is it the right file?")
    return data


def check_writable(path: Path) -> None:
    folder = next(parent for parent in path.resolve().parents if os.path.exists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Can't write in {folder}. Choose another place.")
    if os.path.exists(path) and not (
        path.is_file() and os.access(path, os.W_OK) and path.stat().st_mode & 0o222
    ):
        raise InputError(f"{path} is read-only, or not a plain file. Choose another name.")


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Can't write {path}: {error.strerror or error}. Free some space or choose another place."
        ) from error


@contextmanager
def replacing(path: Path, is_private: bool = False) -> Iterator[Path]:
    """Yield a temporary path. If the block ends well, it takes the place, owner and mode of `path`.

    With `is_private`, a new file is for its owner alone.
    """
    target = path.resolve()
    with writing_to(path), _temporary_for(target, is_private) as temporary:
        yield temporary
        _prepare(temporary, target)
        temporary.replace(target)


def write_all(files: Contents, expected: Contents, modes: Mapping[Path, int] = NO_MODES) -> None:
    """Write or delete every file or none, if each path in `expected` still holds those bytes.

    No other specloom can write between the check and the writing. `modes` is for files and folders that are
    made, since one that exists keeps its own.
    """
    written = {path: data for path, data in files.items() if data is not None}
    deleted = [path for path, data in files.items() if data is None and os.path.lexists(path)]
    # Also before the missing folders are made.
    check_unchanged(expected)
    _refuse_unsafe_deletions(deleted, written)
    with ExitStack() as made, ExitStack() as held:
        _make_folders(written, modes, made)
        _lock(written, [*expected, *deleted], held)
        check_unchanged(expected)
        temporaries: dict[Path, Path] = {}
        for path, data in written.items():
            with writing_to(path):
                temporary = held.enter_context(_temporary_for(path.resolve(), is_private=path in modes))
                temporary.write_bytes(data)
                _prepare(temporary, path.resolve())
                if path in modes and not path.exists():
                    temporary.chmod(modes[path])
                temporaries[path] = temporary
        with ExitStack() as undo:
            for path, temporary in temporaries.items():
                with writing_to(path):
                    target = path.resolve()
                    undo.callback(_restore, target, content_of(target))
                    if not _rename_if_alike(temporary, target):
                        # Until now it has kept the space that the file may grow by.
                        temporary.unlink()
                        _overwrite(target, written[path])
            # Last, so that a file which moves is never in neither place.
            for path in deleted:
                with writing_to(path):
                    set_aside = held.enter_context(_temporary_for(path.resolve()))
                    undo.callback(_put_back, set_aside, path)
                    path.replace(set_aside)
            undo.pop_all()
        made.pop_all()


def _refuse_unsafe_deletions(deleted: Iterable[Path], written: Collection[Path]) -> None:
    for path in deleted:
        if path.is_symlink():
            raise InputError(f"{path} is a link, which specloom doesn't delete. Remove it by hand.")
        for other in written:
            # As where a file system ignores case, and a rename changes nothing else.
            if other.exists() and other.samefile(path):
                raise InputError(f"{path} and {other} are the same file. Rename it by hand.")


def missing_folders(files: Iterable[Path]) -> list[Path]:
    """List the folders that must be made for these files, each after the one that holds it."""
    return sorted({folder for path in files for folder in path.resolve().parents if not folder.exists()})


def _make_folders(files: Iterable[Path], modes: Mapping[Path, int], made: ExitStack) -> None:
    """Make the missing folders. Unless `made` is emptied first, it removes them again."""
    folders = missing_folders(files)
    made.callback(remove_empty_folders, folders)
    for folder in folders:
        with writing_to(folder):
            folder.mkdir(modes.get(folder, 0o777), exist_ok=True)
            if folder in modes:
                folder.chmod(modes[folder])


def remove_empty_folders(folders: Iterable[Path]) -> None:
    """Remove those that hold nothing but Python's bytecode, which would still import as a package."""
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            if os.listdir(folder) == [BYTECODE_FOLDER] and not (folder / BYTECODE_FOLDER).is_symlink():
                for bytecode in (folder / BYTECODE_FOLDER).glob("*.pyc"):
                    bytecode.unlink()
                (folder / BYTECODE_FOLDER).rmdir()
            folder.rmdir()


def mode_of(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode)


def content_of(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def check_unchanged(expected: Contents) -> None:
    for path, data in expected.items():
        with writing_to(path):
            if content_of(path) != data or (data is None and path.exists()):
                raise InputError(f"{path} changed while specloom worked, so it was left alone. Run again.")


def _lock(written: Iterable[Path], read: Iterable[Path], held: ExitStack) -> None:
    """A folder's lock outlasts a rename. A file's own covers its hard links in other folders."""
    targets = [path.resolve() for path in written]
    folders = [path.resolve().parent for path in (*targets, *read)]
    for paths, mode in ((folders, os.O_RDONLY), (targets, os.O_RDWR)):
        opened: dict[tuple[int, int], int] = {}
        for path in filter(os.path.exists, paths):
            with writing_to(path):
                held.callback(os.close, descriptor := os.open(path, mode))
            status = os.fstat(descriptor)
            opened[status.st_dev, status.st_ino] = descriptor
        # Every process takes them in the same order, so none waits for one that waits for it.
        for _, descriptor in sorted(opened.items()):
            # Some network file systems have no locks, and the check alone is better than no file.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)


@contextmanager
def _temporary_for(target: Path, is_private: bool = False) -> Iterator[Path]:
    temporary = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    target.parent.mkdir(parents=True, exist_ok=True)
    # The file that it replaces may be private.
    temporary.touch(PRIVATE_FILE if is_private or target.exists() else 0o666, exist_ok=False)
    try:
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


def temporaries_for(target: Path) -> list[Path]:
    """Those that a killed process left."""
    return list(target.parent.glob(f".{glob.escape(target.name)}.{'?' * 8}.partial"))


def _prepare(temporary: Path, target: Path) -> None:
    """Put it on the disk, with as many of the target's attributes as we may give it."""
    with temporary.open("rb+") as file:
        os.fsync(file.fileno())
    if target.exists():
        status = target.stat()
        # Apart, since anyone may choose among their own groups, and only root the owner.
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(temporary, owner, group)
        with suppress(PermissionError):
            shutil.copystat(target, temporary)
        # That copied the old time too, which would hide the change from make, git and Python's cache.
        os.utime(temporary)


def _rename_if_alike(temporary: Path, target: Path) -> bool:
    if target.exists() and _attributes(temporary) != _attributes(target):
        return False
    try:
        temporary.replace(target)
    except OSError as error:
        # A file that is mounted on its own, as into a container.
        if error.errno == errno.EBUSY:
            return False
        raise
    return True


def _attributes(path: Path) -> tuple[object, ...]:
    status, extended = path.stat(), {}
    # Neither every system nor every file system has extended attributes, which hold the ACL.
    with suppress(AttributeError, OSError):
        extended = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return status.st_uid, status.st_gid, status.st_mode, status.st_nlink, extended


def _overwrite(target: Path, data: bytes) -> None:
    """Not emptied first: the file keeps its blocks, so the old text still fits if the disk fills."""
    with target.open("rb+") as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


def _put_back(set_aside: Path, path: Path) -> None:
    if not path.exists():
        set_aside.replace(path)


def _restore(target: Path, original: bytes | None) -> None:
    with writing_to(target):
        if original is None:
            target.unlink(missing_ok=True)
        elif content_of(target) != original:
            _overwrite(target, original)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that goes even after `kill -9`: a shell removes it once our end of a pipe closes."""
    # Only characters that `tempfile` uses, since some benchmarks' tests split their folder's path.
    folder = Path(tempfile.gettempdir(), f"specloom_{secrets.token_hex(8)}").resolve()
    command = ["/bin/sh", "-c", 'read _; rm -rf -- "$0"', str(folder)]
    maker = os.getpid()
    with start_helper(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        with writing_to(folder):
            folder.mkdir(PRIVATE_FOLDER)
        try:
            yield folder
        finally:
            if os.getpid() == maker:
                shutil.rmtree(folder, ignore_errors=True)


def write_text(path: Path, text: str, is_private: bool = False) -> None:
    with replacing(path, is_private) as temporary:
        temporary.write_bytes(text.encode())


def make_private(folder: Path) -> None:
    """Create one of specloom's own folders for its owner alone, or close an existing one to everyone else.

    A folder that can't be made is left for the write that follows to report. One that isn't ours to change,
    such as a cache of models in a read-only image, is used as it is.
    """
    with suppress(OSError):
        for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
            missing.mkdir(PRIVATE_FOLDER, exist_ok=True)
        if folder.stat().st_mode & FOR_OTHERS:
            folder.chmod(PRIVATE_FOLDER)
            make_contents_private(folder)


def make_contents_private(folder: Path) -> None:
    """Take everyone else's permissions from what is in the folder, but not from what a link leads to."""
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            with suppress(OSError):
                path = Path(parent, name)
                status = path.lstat()
                is_own = stat.S_ISDIR(status.st_mode) or (
                    stat.S_ISREG(status.st_mode) and status.st_nlink == 1
                )
                if is_own and status.st_mode & FOR_OTHERS:
                    path.chmod(stat.S_IMODE(status.st_mode) & ~FOR_OTHERS)


def exclusively(lock: Path, subject: Path) -> AbstractContextManager[object]:
    from filelock import FileLock, Timeout

    with writing_to(lock), suppress(Timeout):
        lock.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(lock, mode=PRIVATE_FILE, thread_local=False).acquire(timeout=0)
    raise BusyError(f"Another specloom is using {subject}. Wait for it, or choose another name.")
