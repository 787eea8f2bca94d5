"""What a call does to the world around it: output, warnings, log records, files and databases.

This takes over the process's streams and can't be undone, so it is for a fork that makes calls and then ends.
"""

from __future__ import annotations

import collections
import contextlib
import logging
import os
import re
import sys
import warnings
from builtins import open  # noqa: UP029  (a test may have patched it)
from typing import Any, Callable

from .trees import Tree, changes_between, steady_text, tree_of

LARGEST_FILE, MOST_ROWS, MOST_RECORDS = 1 << 20, 200, 100
WRITING = os.O_WRONLY | os.O_RDWR
# Python's audit events that change files, each with the number of paths that it begins with.
FILE_EVENTS = {"open": 1, "os.remove": 1, "os.rename": 2, "os.mkdir": 1, "os.rmdir": 1, "os.truncate": 1}
# Other events that a caller would notice, each with the arguments that say what was done.
ACTIONS = {"os.putenv": slice(2), "os.unsetenv": slice(1), "os.chdir": slice(1), "os.system": slice(1)}
ACTIONS["subprocess.Popen"] = slice(1, 2)
CHOOSES_ROWS = re.compile(r"(?i)\b(SELECT|WHERE)\b")
TIME = re.compile(r"\d\d:\d\d:\d\d(\.\d+)?")
FOLDER = b"<a folder>"
OUR_FOLDER = os.path.dirname(__file__)
_connections: collections.deque[Any] = collections.deque(maxlen=8)


def remember_databases() -> None:
    """Note each SQLite connection that this process opens from now on, such as that of Django's tests."""
    try:
        import _sqlite3
    except ImportError:
        return
    connect = _sqlite3.connect

    def connect_and_remember(*positional: Any, **keywords: Any) -> Any:
        _connections.append(connect(*positional, **keywords))
        return _connections[-1]

    for name in ("_sqlite3", "sqlite3", "sqlite3.dbapi2"):
        if name in sys.modules:
            vars(sys.modules[name])["connect"] = connect_and_remember


def open_databases() -> list[Any]:
    """Give each connection that is open, with its count of changes and its tables."""
    databases = []
    for connection in _connections:
        with contextlib.suppress(Exception):
            databases.append((connection, connection.total_changes, _tables_of(connection)))
    return databases


class EffectWatcher(logging.Handler):
    def __init__(self, scratch: str, databases: list[Any], is_own: Callable[[str], bool]) -> None:
        super().__init__()
        self._is_own = is_own
        self._databases = list(databases)
        self._queries: list[str] = []
        self.has_changed_database = False
        for connection, _, _ in databases:
            connection.set_trace_callback(self._queries.append)
        self._records: list[str] = []
        self._actions: list[Any] = []
        # What each file held before the call, or None.
        self._files: dict[str, bytes | None] = {}
        self._is_listening = False
        self._streams = {
            name: self._capture(name, number, scratch) for number, name in ((1, "stdout"), (2, "stderr"))
        }
        self._catcher = warnings.catch_warnings(record=True)
        self._warnings = self._catcher.__enter__()
        warnings.simplefilter("always")
        logging.getLogger().handlers[:] = [self]
        logging.getLogger().setLevel(logging.DEBUG)
        sys.addaudithook(self._audit)

    def listen(self) -> None:
        """Note the files that are changed from now on, so that they can be put back."""
        self._is_listening = True

    def begin(self) -> None:
        """Forget what has happened so far, but for the files, which must still be put back."""
        self._read_output()
        del self._records[:], self._actions[:], self._warnings[:]
        self.database_changes()
        del self._queries[:]
        self._is_listening = True

    def end(self) -> dict[str, Tree]:
        """Give what has happened since `begin`, by its sort."""
        self._is_listening = False
        found: dict[str, Any] = self._read_output()
        found.update(logs=self._records[:MOST_RECORDS], actions=self._actions[:MOST_RECORDS])
        found["warnings"] = [
            f"{warning.category.__name__}: {warning.message}"
            + (" (pointing at the caller)" if warning.filename.startswith(OUR_FOLDER) else "")
            for warning in self._warnings[:MOST_RECORDS]
            if not issubclass(warning.category, ResourceWarning)
        ]
        found["files"] = {}
        for path, before in sorted(self._files.items()):
            after = _read(path)
            if after != before:
                found["files"][steady_text(path)] = after and after.decode(errors="backslashreplace")
        return {sort: tree_of(value) for sort, value in found.items() if value}

    def queries(self) -> list[str]:
        """Give the SQL since `begin` that picks rows, without its times. Call this before any other query."""
        return sorted({TIME.sub("", query) for query in self._queries if CHOOSES_ROWS.search(query)})

    def database_changes(self) -> dict[str, list[Tree]]:
        """Give what has changed since this was last called."""
        changes = {}
        for index, (connection, count, before) in enumerate(self._databases):
            with contextlib.suppress(Exception):
                if connection.total_changes != count:
                    self.has_changed_database, after = True, _tables_of(connection)
                    self._databases[index] = (connection, connection.total_changes, after)
                    changes.update(changes_between(before, after, "database"))
        return changes

    def restore_files(self) -> None:
        self._is_listening = False
        for path, content in reversed(self._files.items()):
            with contextlib.suppress(OSError):
                _restore(path, content)
        self._files.clear()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING or self._is_own(record.pathname):
            self._records.append(f"{record.levelname}: {record.getMessage()}")

    def _capture(self, name: str, number: int, scratch: str) -> Any:
        path = os.path.join(scratch, f"{name}-{os.getpid()}")
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        os.unlink(path)
        os.dup2(descriptor, number)
        stream = open(number, "w", encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        return stream, descriptor

    def _read_output(self) -> dict[str, str]:
        output = {}
        for name, (stream, descriptor) in self._streams.items():
            with contextlib.suppress(ValueError, OSError):
                stream.flush()
            output[name] = os.pread(descriptor, LARGEST_FILE, 0).decode(errors="backslashreplace")
            if output[name]:
                os.ftruncate(descriptor, 0)
        return output

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._is_listening:
            return
        if event in ACTIONS:
            self._actions.append((event, *arguments[ACTIONS[event]]))
        if event not in FILE_EVENTS or (event == "open" and not arguments[2] & WRITING):
            return
        self._is_listening = False
        for name in arguments[: FILE_EVENTS[event]]:
            path = "" if isinstance(name, int) else os.path.abspath(os.fsdecode(name))
            if (
                path
                and path not in self._files
                and "__pycache__" not in path
                and not path.startswith("/dev/")
            ):
                self._files[path] = _read(path)
        self._is_listening = True


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read(LARGEST_FILE)
    except IsADirectoryError:
        return FOLDER
    except (OSError, ValueError):
        return None


def _restore(path: str, content: bytes | None) -> None:
    now = _read(path)
    if now == content or (content and len(content) == LARGEST_FILE):
        return
    if content is None:
        os.rmdir(path) if now == FOLDER else os.remove(path)
    elif content == FOLDER:
        os.mkdir(path)
    else:
        with open(path, "wb") as file:
            file.write(content)


def _tables_of(connection: Any) -> Tree:
    tables = {}
    for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
        quoted = name.replace('"', '""')
        cursor = connection.execute(f'SELECT * FROM "{quoted}" LIMIT {MOST_ROWS}')
        columns = [column[0] for column in cursor.description]
        tables[f".{name}"] = tree_of([dict(zip(columns, row)) for row in cursor.fetchall()])
    return ["database", tables]
