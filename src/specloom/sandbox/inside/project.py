"""In a program's process: entering the project, with the files that are to be tried in it."""

from __future__ import annotations

import importlib
import os
import sys
import time
from typing import Any

from .checkpoints import forget_bytecode

# Larger files are data, which a link to the read-only copy serves as well.
LARGEST_COPIED = 256 << 10
# The supervisor sets these.
copies: list[dict[str, Any]] = []
exposed: list[list[str]] = []
is_mounted = False
# Where each folder stands instead, on a machine that can't mount it at its own path.
_moved: dict[str, str] = {}


def enter_environment(folder: str) -> None:
    """Only once confined: a `.pth` file in there can run anything."""
    if folder:
        import site

        sys.executable = os.path.join(folder, "bin", "python")
        sys.prefix = sys.exec_prefix = folder
        if not os.path.exists(os.path.join(folder, "pyvenv.cfg")):
            site.PREFIXES[:] = [folder]
        site.main()


def path_of(real: str) -> str:
    for folder, moved in _moved.items():
        if os.path.isabs(real) and os.path.commonpath([folder, real]) == folder:
            return os.path.normpath(os.path.join(moved, os.path.relpath(real, folder)))
    return real


def lay_out(place: dict[str, Any]) -> None:
    os.environ.update(place["environment"])
    time.tzset()
    wanted = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    if not is_mounted:
        _copy_elsewhere()
        # What an editable install points to can't be read, so the copies come first, for children too.
        editable = [
            entry for entry in sys.path if path_of(entry) != entry and not entry.endswith("-packages")
        ]
        others = [entry for copy in copies[1:] for entry in (copy["real"], os.path.join(copy["real"], "src"))]
        wanted += [*editable, *place["roots"], *others]
    if wanted := list(map(path_of, wanted)):
        os.environ["PYTHONPATH"] = os.pathsep.join(wanted)
    os.makedirs(folder := path_of(place["folder"]), exist_ok=True)
    os.chdir(folder)
    # Deletions come first, since a file may take the place of a folder.
    for path, content in place["files"]:
        if content is None:
            _delete_file(path_of(path), folder)
    for path, content in place["files"]:
        if content is not None:
            write_file(path_of(path), content.encode("latin-1"))
    sys.dont_write_bytecode = True
    sys.path[:0] = [*map(path_of, place["roots"]), *wanted]
    importlib.invalidate_caches()


def write_file(path: str, data: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    mode = 0o666
    if os.path.islink(path):
        os.unlink(path)
    elif os.path.exists(path) and not os.access(path, os.W_OK):
        # The user's file is read-only. It is made again, since chmod may be forbidden here.
        mode = os.stat(path).st_mode & 0o777 | 0o200
        os.unlink(path)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(data)
    forget_bytecode(path)


def _delete_file(path: str, top: str) -> None:
    """Delete a file, its bytecode, and the folders below `top` that it leaves empty.

    Python would import an empty folder as a package.
    """
    if not os.path.lexists(path):
        return
    os.unlink(path)
    forget_bytecode(path)
    folder = os.path.dirname(path)
    cache = os.path.join(folder, "__pycache__")
    if os.path.isdir(cache) and not os.listdir(cache):
        os.rmdir(cache)
    while folder.startswith(os.path.join(top, "")) and not os.listdir(folder):
        os.rmdir(folder)
        folder = os.path.dirname(folder)


def _copy_elsewhere() -> None:
    # Imported late: every fork of every grading run would pay for it.
    import shutil

    def copy_file(old: str, new: str) -> None:
        if os.path.getsize(old) > LARGEST_COPIED and not old.endswith(".py"):
            os.symlink(old, new)
            return
        # With its mode from the start, since chmod may be forbidden here.
        mode = os.stat(old).st_mode & 0o777 | 0o600
        with open(old, "rb") as source, open(os.open(new, os.O_WRONLY | os.O_CREAT, mode), "wb") as target:
            shutil.copyfileobj(source, target)

    for number, copy in enumerate(copies):
        # Its own name matters where the top folder is a package.
        home = os.path.join(os.getcwd(), str(number), os.path.basename(copy["real"]) or "project")
        for folder, folders, files in os.walk(copy["folder"]):
            inner = os.path.relpath(folder, copy["folder"])
            os.makedirs(os.path.join(home, inner), exist_ok=True)
            for name in (*folders, *files):
                path = os.path.normpath(os.path.join(inner, name))
                old, new = os.path.join(folder, name), os.path.join(home, path)
                if path in copy["linked"]:
                    os.symlink(os.path.join(copy["real"], path), new)
                    folders[:] = [inner_name for inner_name in folders if inner_name != name]
                elif os.path.islink(old):
                    os.symlink(os.readlink(old), new)
                elif name in files:
                    copy_file(old, new)
        _moved[copy["real"]] = home
    for path, real in exposed:
        if path_of(path) != path and not os.path.lexists(path_of(path)):
            os.makedirs(os.path.dirname(path_of(path)), exist_ok=True)
            os.symlink(real, path_of(path))
