"""The reply cache. A request's seed stands for its sample number and occurrence. Errors are never cached."""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from specloom.core.advice import advice
from specloom.core.digest import digest
from specloom.core.errors import ModelError, StorageError
from specloom.core.exchange import Reply, Request
from specloom.core.ports import Batcher, Model, Streamer, Watch
from specloom.models.provider import Priced
from specloom.models.spending import Spending
from specloom.system.files import PRIVATE_FILE, make_private, writing_to

FORMAT = 1


class ReplyCache:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        make_private(path.parent)
        with writing_to(path), suppress(FileExistsError):
            # SQLite gives its other files the mode of this one.
            path.touch(PRIVATE_FILE, exist_ok=False)
        with self._guarded():
            self._database = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise StorageError(
                    f"{path} is from a newer specloom." + advice(" Upgrade, or pass {no_cache}.")
                )
            if version < FORMAT:
                # SQLite doesn't wait for another process that is changing the journal's mode too.
                with writing_to(path), FileLock(path.with_suffix(".lock"), mode=PRIVATE_FILE):
                    self._database.executescript(
                        "PRAGMA journal_mode=WAL;"
                        "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL);"
                        f"PRAGMA user_version={FORMAT};"
                    )
            self._database.execute("PRAGMA synchronous=NORMAL")

    def get(self, key: str, other: str) -> tuple[Reply | None, Reply | None]:
        """Two at once, since each query makes every thread wait its turn."""
        with self._guarded():
            rows = dict(
                self._database.execute("SELECT key, reply FROM replies WHERE key IN (?, ?)", (key, other))
            )
        return _read(rows.get(key)), _read(rows.get(other))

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


def _read(row: str | None) -> Reply | None:
    if row is None:
        return None
    stored = json.loads(row)
    return Reply(**{**stored, "warnings": tuple(stored["warnings"]), "cached": True})


class CachedModel:
    """Times and prices each request, and answers repeats from the cache with what they first took."""

    def __init__(
        self,
        model: Model,
        cache: ReplyCache | None,
        spending: Spending | None = None,
        server_settings: Mapping[str, object] | None = None,
    ) -> None:
        """`server_settings` change a reply, and are no part of a request."""
        self.info = model.info
        self.inner = model
        self.spending = spending or Spending()
        self.server_settings = server_settings or {}
        # A model that is never shown a secret may still guess one. Such a reply is not cached.
        self.holds_secret: Callable[[str], bool] = lambda text: False
        self._cache = cache
        self._drawing_threads: set[int] = set()

    @property
    def requests_under_way(self) -> int:
        return len(self._drawing_threads)

    def complete(self, request: Request) -> Reply:
        reply = self._held(request) or self._drawn(request, lambda: self.inner.complete(request))
        return self.spending.add(reply)

    def stream(self, request: Request, watch: Watch) -> Reply:
        if isinstance(inner := self.inner, Streamer) and not self.holds(request):
            return self.spending.add(self._drawn(request, lambda: inner.stream(request, watch)))
        return self.complete(request)

    def prepare(self, requests: Sequence[Request]) -> None:
        if isinstance(self.inner, Batcher):
            self.inner.prepare(requests)

    def holds(self, request: Request) -> bool:
        return self._held(request) is not None

    def _key(self, request: Request, reasoning_room: int) -> str:
        optional = filter(None, (self.server_settings, reasoning_room))
        return digest(self.info.server, self.info.name, self.info.window, request, *optional)

    def _held(self, request: Request) -> Reply | None:
        if not self._cache:
            return None
        reply, roomless = self._cache.get(self._key(request, request.reasoning_room), self._key(request, 0))
        # A server's reply that ended by itself with no room would have been the same with more.
        if not reply and roomless and not roomless.truncated and not self.info.local:
            reply = roomless
        return reply and self._priced(reply)

    def _drawn(self, request: Request, draw: Callable[[], Reply]) -> Reply:
        if not self.info.local:
            self.spending.check()
        started = time.monotonic()
        self._drawing_threads.add(threading.get_ident())
        try:
            reply = replace(self._priced(draw()), seconds=round(time.monotonic() - started, 3))
        except ModelError as error:
            self.spending.add(Reply("", cost=error.cost))
            raise
        finally:
            self._drawing_threads.discard(threading.get_ident())
        if self._cache and not reply.is_provisional and not self.holds_secret(reply.text):
            self._cache.put(self._key(request, request.reasoning_room), reply)
        return reply

    def _priced(self, reply: Reply) -> Reply:
        if reply.cost is None and self.info.local:
            return replace(reply, cost=0.0)
        if reply.cost is None and reply.cached and isinstance(self.inner, Priced):
            return replace(reply, cost=self.inner.price_of(reply.prompt_tokens, reply.completion_tokens))
        return reply
