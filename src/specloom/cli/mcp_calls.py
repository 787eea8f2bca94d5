"""One call of an MCP tool: it runs in a thread, reports its progress, and stops once it is cancelled."""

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
from mcp.server.mcpserver import Context

from specloom.core.errors import SpecloomError
from specloom.core.ports import User
from specloom.pipeline.callbacks import Callbacks


class CancelledError(SpecloomError):
    pass


@dataclass(frozen=True)
class Call:
    report: Callable[[str], None] = lambda message: None
    cancelled: threading.Event = field(default_factory=threading.Event)

    def callbacks(self, user: User, force: bool) -> Callbacks:
        """Each is a place to stop, and one comes just before anything is written."""

        def progress(label: str, done: int, total: int | None) -> None:
            self.report(label)
            self.go_on()

        return Callbacks(user, lambda question, diff: force, progress, on_event=self.go_on, watch=self.go_on)

    def go_on(self, *_: object) -> None:
        if self.cancelled.is_set():
            raise CancelledError("The call was cancelled, and nothing was written.")


_current: ContextVar[Call] = ContextVar("call")


def current_call() -> Call:
    return _current.get(None) or Call()


def served(tool: Callable[..., Any]) -> Callable[..., Any]:
    """The same tool for the SDK, which gives its context to the parameter that is annotated with it."""

    @wraps(tool)
    async def call(context: Context, **arguments: Any) -> Any:
        steps = itertools.count(1)

        def report(message: str) -> None:
            # The engine also reports from threads of its own, which can't reach the client.
            with suppress(RuntimeError, anyio.ClosedResourceError, anyio.BrokenResourceError):
                if not own.cancelled.is_set():
                    anyio.from_thread.run(context.report_progress, next(steps), None, message)

        _current.set(own := Call(report))
        try:
            return await anyio.to_thread.run_sync(partial(tool, **arguments), abandon_on_cancel=True)
        finally:
            own.cancelled.set()

    signature = inspect.signature(tool)
    extra = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=Context)
    vars(call)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), extra])
    call.__annotations__ = {**tool.__annotations__, "context": Context}
    return call
