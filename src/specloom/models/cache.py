"""The reply cache. A request's seed stands for its sample number and occurrence. Errors are never cached."""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from specloom.core.advice import advice
from specloom.core.digest import digest
from specloom.core.errors import StorageError
from specloom.core.exchange import Reply, Request
from specloom.core.ports import Batcher, Model, Streamer, Watch
from specloom.system.files import writing_to

FORMAT = 1


class ReplyCache:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        with self._guarded():
            self._database = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise StorageError(
                    f"{path} is from a newer specloom." + advice(" Upgrade, or pass {no_cache}.")
                )
            if version < FORMAT:
                # SQLite doesn't wait for another process that is changing the journal's mode too.
                with writing_to(path), FileLock(path.with_suffix(".lock")):
                    self._database.executescript(
                        "PRAGMA journal_mode=WAL;"
                        "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL);"
                        f"PRAGMA user_version={FORMAT};"
                    )
            self._database.execute("PRAGMA synchronous=NORMAL")

    def get(self, key: str) -> Reply | None:
        with self._guarded():
            row = self._database.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
        if row is None:
            return None
        stored = json.loads(row[0])
        return Reply(**{**stored, "warnings": tuple(stored["warnings"]), "cached": True})

    def put(self, key: str, reply: Reply) -> None:
        with self._guarded():
            self._database.execute(
                "INSERT OR IGNORE INTO replies VALUES (?, ?)", (key, json.dumps(vars(reply)))
            )

    def close(self) -> None:
        with self._guarded():
            self._database.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise StorageError(
                f"Can't use the reply cache {self._path}: {error}."
                + advice(" Free some space, delete it, or pass {no_cache}.")
            ) from error


class CachedModel:
    """Times each request, and answers repeats from the cache with the time that they first took."""

    def __init__(self, model: Model, cache: ReplyCache | None) -> None:
        self.info = model.info
        self.inner = model
        self._cache = cache

    def complete(self, request: Request) -> Reply:
        return self._held(request) or self._timed(request, lambda: self.inner.complete(request))

    def stream(self, request: Request, watch: Watch) -> Reply:
        if isinstance(inner := self.inner, Streamer) and not self.holds(request):
            return self._timed(request, lambda: inner.stream(request, watch))
        return self.complete(request)

    def prepare(self, requests: Sequence[Request]) -> None:
        if isinstance(self.inner, Batcher):
            self.inner.prepare(requests)

    def holds(self, request: Request) -> bool:
        return self._held(request) is not None

    def _key(self, request: Request) -> str:
        return digest(self.info.server, self.info.name, self.info.window, request)

    def _held(self, request: Request) -> Reply | None:
        return self._cache.get(self._key(request)) if self._cache else None

    def _timed(self, request: Request, draw: Callable[[], Reply]) -> Reply:
        started = time.monotonic()
        reply = replace(draw(), seconds=round(time.monotonic() - started, 3))
        if self._cache:
            self._cache.put(self._key(request), reply)
        return reply
