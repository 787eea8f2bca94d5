"""One call of an MCP tool: it runs in a thread, reports its progress, and stops once it is cancelled."""

import asyncio
import difflib
import inspect
import itertools
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import Tool

from specloom.cli.waiting import POLL_SECONDS, Wait
from specloom.core.errors import SpecloomError
from specloom.core.ports import User
from specloom.pipeline.callbacks import Callbacks

CLIENT_IS_GONE = (anyio.ClosedResourceError, anyio.BrokenResourceError)


class StrictServer(MCPServer):  # type: ignore[misc]
    """A server that refuses an unknown argument. The SDK drops one, so that `dryRun` would write files."""

    async def list_tools(self) -> list[Tool]:
        tools: list[Tool] = await super().list_tools()
        for tool in tools:
            tool.input_schema = {**tool.input_schema, "additionalProperties": False}
        return tools

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        for tool in await self.list_tools():
            if tool.name == name:
                _check_arguments(tool, arguments)
        return await super().call_tool(name, arguments, context)


def _check_arguments(tool: Tool, arguments: dict[str, Any]) -> None:
    known = list(tool.input_schema["properties"])
    complaints = []
    for argument in arguments:
        if argument not in known:
            nearest = difflib.get_close_matches(argument.lower(), known, n=1)
            remedy = f"Did you mean `{nearest[0]}`?" if nearest else f"It takes {', '.join(known)}."
            complaints.append(f"{tool.name} has no argument `{argument}`. {remedy}")
    if complaints:
        raise ToolError(" ".join([*complaints, "Nothing was done."]))


class CancelledError(SpecloomError):
    pass


@dataclass(frozen=True)
class Call:
    report: Callable[[str], None] = lambda message: None
    cancelled: threading.Event = field(default_factory=threading.Event)

    def callbacks(self, user: User, force: bool) -> Callbacks:
        """Make the callbacks of a command. Each is a place to stop, and one comes just before any write."""

        def progress(label: str, done: int, total: int | None) -> None:
            self.report(label)
            self.go_on()

        return Callbacks(user, lambda question, diff: force, progress, on_event=self.go_on, watch=self.go_on)

    def go_on(self, *_: object) -> None:
        if self.cancelled.is_set():
            raise CancelledError("The call was cancelled, and nothing was written.")


class Notifier:
    """Sends a call's progress to the client: each new label, and the same one again through a wait."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._wait = Wait()
        self._steps = itertools.count(1)
        self._has_ended = False

    def report(self, label: str) -> None:
        """Take a label from the tool's thread."""
        if label != self._wait.label and not self._has_ended:
            self._wait.update(label)
            self._wait.restart()
            # The engine also reports from threads of its own, whose labels only `repeat` can send.
            with suppress(RuntimeError):
                anyio.from_thread.run(self._send, label)

    async def repeat(self) -> None:
        """Go on until cancelled, which ends the call's notifications."""
        try:
            while True:
                await anyio.sleep(POLL_SECONDS)
                if line := self._wait.take_due_line():
                    await self._send(line)
        finally:
            self._has_ended = True

    async def _send(self, message: str) -> None:
        with suppress(*CLIENT_IS_GONE):
            await self._context.report_progress(next(self._steps), None, message)


_current: ContextVar[Call] = ContextVar("call")


def current_call() -> Call:
    return _current.get(None) or Call()


def served(tool: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a tool for the SDK, which gives its context to the parameter that is annotated with it."""

    @wraps(tool)
    async def call(context: Context, **arguments: Any) -> Any:
        notifier = Notifier(context)
        own = Call(notifier.report)
        _current.set(own)
        # Not in a task group, which would wrap the tool's error and so hide its message from the client.
        repeating = asyncio.create_task(notifier.repeat())
        try:
            return await anyio.to_thread.run_sync(partial(tool, **arguments), abandon_on_cancel=True)
        finally:
            own.cancelled.set()
            repeating.cancel()

    signature = inspect.signature(tool)
    extra = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=Context)
    vars(call)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), extra])
    call.__annotations__ = {**tool.__annotations__, "context": Context}
    return call
