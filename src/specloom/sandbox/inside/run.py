"""The judge's hold on one program process."""

from __future__ import annotations

import os
import signal
import socket
import types
from typing import Any

from . import control
from .peer import Oversized, Peer
from .remote import Remote

# Through these, a program could walk from a callback to the test's variables.
OPAQUE = (types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType, types.ModuleType, type)


class Run(Peer):
    def __init__(self, supervisor: socket.socket) -> None:
        self._supervisor = supervisor
        _, self._descriptors, _, _ = socket.recv_fds(supervisor, 1, 4)
        self._stdin, self._stdout, reading, writing = self._descriptors
        super().__init__(reading, writing)
        self._ending: tuple[int, int, float] | None = None
        self._allowance = 0.0
        self.names: dict[str, Any] | None = None
        self.last_call: tuple[Remote, tuple[Any, ...], dict[str, Any]] | None = None
        self.last_result: list[Any] = []

    def allow(self, seconds: float) -> None:
        self._allowance = seconds
        self._supervisor.sendall(control.ALLOWANCE.pack(seconds))

    def call(self, function: Remote, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        self.last_call, self.last_result = (function, arguments, keywords), []
        result = super().call(function, arguments, keywords)
        self.last_result = [result]
        return result

    def perform(self, operation: str, operands: list[Any]) -> Any:
        """A program may use only what the test handed to it, and only by its public face."""
        if not any(id(operand) in self._number_of for operand in operands[:2]) or operation == "await":
            raise PermissionError("not an object of the test")
        if operation in ("getattr", "setattr", "call") and id(operands[0]) not in self._number_of:
            raise PermissionError("not an object of the test")
        if operation in ("getattr", "setattr"):
            name = operands[1]
            if type(name) is not str or name.startswith("_") or isinstance(operands[0], OPAQUE):
                raise AttributeError("private to the test")
        return super().perform(operation, operands)

    def give_input(self, text: str) -> None:
        os.pwrite(self._stdin, text.encode(errors="replace"), 0)

    def output(self, start: int = 0) -> str:
        return os.pread(self._stdout, max(0, self.output_size() - start), start).decode(errors="replace")

    def output_size(self) -> int:
        return os.fstat(self._stdout).st_size

    def stop(self) -> float:
        """Ends the program and all its children. Returns its CPU seconds."""
        if self._ending is None:
            self._supervisor.sendall(control.ALLOWANCE.pack(0))
            self._ending = control.ENDING.unpack(
                self._supervisor.recv(control.ENDING.size, socket.MSG_WAITALL)
            )
            self.disconnect()
        return self._ending[2]

    def close(self) -> None:
        for descriptor in self._descriptors:
            os.close(descriptor)

    def has_exited_cleanly(self) -> bool:
        return self.how_it_ended()[0] == "exited" and self._ending is not None and self._ending[1] == 0

    def how_it_ended(self) -> tuple[str, str]:
        nonsense = str(self.disconnected or "")
        self.stop()
        assert self._ending
        exceeded, status, _ = self._ending
        if exceeded:
            return {
                control.OVER_CPU: ("timeout", f"used more than {self._allowance:g} s of CPU"),
                control.OVER_WAITING: ("timeout", f"waited for more than {self._allowance:g} s"),
                control.OVER_MEMORY: ("memory", "went over the memory limit"),
                control.OVER_TASKS: ("memory", "started too many processes and threads"),
            }[exceeded]
        if nonsense:
            outcome = "output-limit" if isinstance(self.disconnected, Oversized) else "crashed"
            return outcome, f"the program sent {nonsense}"
        if os.WIFEXITED(status):
            return "exited", f"exited with status {os.WEXITSTATUS(status)}"
        if os.WTERMSIG(status) == signal.SIGXFSZ:
            return "output-limit", "wrote more than the output limit"
        return "crashed", f"killed by signal {os.WTERMSIG(status)} ({signal.strsignal(os.WTERMSIG(status))})"
