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
from specloom.models.engines.engine import SHUT_DOWN

Json = dict[str, Any]
KILLED = "it was killed, perhaps for lack of memory"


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
        raise ChildFailedError(cause or self._first_complaint() or KILLED)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._close_pipes()

    def release(self) -> None:
        """Let go of a child that has said it will outlive this process."""
        self._close_pipes()
        threading.Thread(target=self._process.wait, daemon=True).start()

    def _close_pipes(self) -> None:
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
                raise ModelError(SHUT_DOWN)
            if self._child:
                self._child.close()
            self._child = Child(self._module, settings)
            return self._child

    def release(self) -> None:
        """Leave the child running, whatever happens to this process."""
        with self._lock:
            if self._child:
                self._child.release()
                self._child = None

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._child:
                self._child.close()


class Parent:
    """The child's side. Unless it calls `outlive`, the child ends when its parent hangs up or dies."""

    def __init__(self) -> None:
        self.settings: Json = json.loads(sys.stdin.readline())
        self.inbox: queue.SimpleQueue[Json] = queue.SimpleQueue()
        # Libraries log to stdout too.
        self._pipe = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        sys.excepthook = lambda kind, error, trace: self._fail(error)
        self._ends_with_parent = True
        threading.Thread(target=self._listen).start()

    def outlive(self) -> None:
        self._ends_with_parent = False

    def send(self, message: Json) -> None:
        print(json.dumps(message), file=self._pipe, flush=True)

    def _listen(self) -> None:
        for line in sys.stdin:
            if line.endswith("\n"):
                self.inbox.put(json.loads(line))
        if self._ends_with_parent:
            os._exit(0)

    def _fail(self, error: BaseException) -> None:
        with suppress(OSError):
            self.send({"failure": cause_of(error)})
        os._exit(1)


def cause_of(error: BaseException) -> str:
    """Give an error's last line. OpenVINO puts the places in its source first, and the cause last."""
    return str(error).strip().rpartition("\n")[2].rstrip(".") or type(error).__name__
