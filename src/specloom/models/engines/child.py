"""An engine works in a child process, so that Ctrl-C never waits for it and a crash is only an error.

The two sides exchange lines of JSON. The first holds the child's settings.
"""

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from specloom.core.errors import ModelError

Json = dict[str, Any]


class ChildFailedError(Exception):
    pass


class Child:
    """The parent's side."""

    def __init__(self, module: str, settings: Json) -> None:
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115  (closed with the child)
        self._sending = threading.Lock()
        # Its pipe closes a moment before the system shows that it has ended.
        self._has_ended = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            start_new_session=True,
            # glibc then asks for huge pages, which spares a walk of the page tables for each 4 KB of weights.
            env={"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", **os.environ},
        )
        self.send(settings)

    @property
    def is_running(self) -> bool:
        return not self._has_ended and self._process.poll() is None

    def send(self, message: Json) -> None:
        """A child that has ended shows that to whoever waits for its messages."""
        with self._sending, suppress(OSError, ValueError):
            print(json.dumps(message), file=self._process.stdin, flush=True)

    def messages(self) -> Iterator[Json]:
        """Raises `ChildFailedError` once the child has ended."""
        assert self._process.stdout
        cause = ""
        for message in (json.loads(line) for line in self._process.stdout if line.endswith("\n")):
            if cause := message.get("failure", ""):
                break
            yield message
        self._has_ended = True
        raise ChildFailedError(
            cause or self._first_complaint() or "it was killed, perhaps for lack of memory"
        )

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        with self._sending, suppress(OSError):
            self._process.stdin.close()
        self._log.close()

    def _first_complaint(self) -> str:
        with suppress(ValueError):
            self._log.seek(0)
            return self._log.readline().strip()
        return ""


class Restarting:
    """Holds an engine's one child, which is started when it is needed and never after `close`."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._child: Child | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    @property
    def is_running(self) -> bool:
        return bool(self._child and self._child.is_running)

    def start(self, settings: Json) -> Child:
        with self._lock:
            if self._is_closed:
                raise ModelError("The embedded engine was shut down.")
            if self._child:
                self._child.close()
            self._child = Child(self._module, settings)
            return self._child

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._child:
                self._child.close()


class Parent:
    """The child's side. The child lives until its parent closes the pipe, or dies."""

    def __init__(self) -> None:
        self.settings: Json = json.loads(sys.stdin.readline())
        self.inbox: queue.SimpleQueue[Json] = queue.SimpleQueue()
        # Libraries log to stdout too.
        self._pipe = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        sys.excepthook = lambda kind, error, trace: self._fail(error)
        threading.Thread(target=self._listen).start()

    def send(self, message: Json) -> None:
        print(json.dumps(message), file=self._pipe, flush=True)

    def _listen(self) -> None:
        for line in sys.stdin:
            if line.endswith("\n"):
                self.inbox.put(json.loads(line))
        os._exit(0)

    def _fail(self, error: BaseException) -> None:
        # OpenVINO puts the places in its source first, and the cause last.
        cause = str(error).strip().rpartition("\n")[2].rstrip(".")
        with suppress(OSError):
            self.send({"failure": cause or type(error).__name__})
        os._exit(1)
