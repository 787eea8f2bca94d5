"""One request through the library, from a thread, with a record of what it really sent."""

import asyncio
import json
import os
import re
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, cast

from anyio.from_thread import start_blocking_portal
from pydantic_ai import direct, messages
from pydantic_ai.settings import ModelSettings

from specloom.core.exchange import Request
from specloom.core.ports import Watch
from specloom.models.servers.api import Answer, Body, Parameters, merged
from specloom.models.servers.endpoint import Endpoint
from specloom.models.servers.hosted.answers import answer_of, library_faults
from specloom.models.servers.hosted.models import client_class, library_model

# The members of a body that hold the model and the prompt, which the journal has already.
CONTENT = ("model", "messages", "input", "contents")
# A reply's own text can't match, since its quotation marks are escaped.
TOTAL_TOKENS = re.compile(rb'"total_tokens"\s*:\s*(\d{1,12})')
# Enough of one piece of a stream to find a total that is split between it and the next.
OVERLAP_BYTES = 64
# What it warns of, such as a temperature that it left out, is read from the body and noted in the result.
warnings.filterwarnings("ignore", module=r"pydantic_ai\.|specloom\.models\.servers\.hosted")


@dataclass
class _Exchange:
    extra_body: Body
    sent: dict[str, Any] = field(default_factory=dict)
    total_tokens: int = 0
    # What the watcher raised, which is no fault of the server's.
    interruption: Exception | None = None


_exchange = ContextVar[_Exchange]("exchange")


class HostedApi:
    def __init__(self, provider: str, name: str, endpoint: Endpoint, is_openais: bool) -> None:
        """`is_openais` says whether the address is the one that the `OPENAI_*` variables are for."""
        self._endpoint, self._cleanup = endpoint, ExitStack()
        request_hooks: list[Callable[[Any], Awaitable[None]]] = [_amend_and_record]
        if not is_openais:
            request_hooks.append(self._drop_openais_headers)
        self._client = endpoint.client(
            client_class(provider),
            auth=(endpoint.url.username, endpoint.url.password) if endpoint.url.userinfo else None,
            params=dict(endpoint.url.params),
            event_hooks={"request": request_hooks, "response": [_record_total_tokens]},
        )
        self._model = library_model(provider, name, endpoint, self._client)
        self._portal = self._cleanup.enter_context(start_blocking_portal())

    def send(self, request: Request, parameters: Parameters, extra_body: Body, watch: Watch) -> Answer:
        exchange = _Exchange(extra_body)
        with library_faults():
            response = self._portal.call(self._stream, request, self._settings(parameters), exchange, watch)
        if exchange.interruption:
            raise exchange.interruption
        return answer_of(response, parameters, exchange.sent, exchange.total_tokens)

    def close(self) -> None:
        self._portal.call(self._client.aclose)
        # Without this it would wait for the requests in flight.
        self._portal.call(self._portal.stop, True)
        self._cleanup.close()

    async def _drop_openais_headers(self, request: Any) -> None:
        """OpenAI's SDK serves other providers too, and adds these from the environment wherever it sends."""
        custom = (
            line.partition(":")[0].strip() for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").split("\n")
        )
        for name in ("OpenAI-Organization", "OpenAI-Project", *custom):
            if request.headers.pop(name, None) and name.lower() == "authorization" and self._endpoint.key:
                request.headers[name] = f"Bearer {self._endpoint.key}"

    def _settings(self, parameters: Parameters) -> ModelSettings:
        settings = {**parameters, "timeout": self._endpoint.silence, "max_retries": 0}
        if effort := settings.pop("reasoning_effort", None):
            settings["thinking"] = effort != "none" and effort
        return cast(ModelSettings, settings)

    async def _stream(
        self, request: Request, settings: ModelSettings, exchange: _Exchange, watch: Watch
    ) -> messages.ModelResponse:
        _exchange.set(exchange)
        longest, clock = self._endpoint.longest_blanks, asyncio.get_running_loop().time
        async with (
            asyncio.timeout(longest) as deadline,
            direct.model_request_stream(
                self._model, _history(request), model_settings=settings, instrument=False
            ) as stream,
        ):
            async for event in stream:
                deadline.reschedule(clock() + longest)
                try:
                    watch(_piece(event))
                except Exception as error:
                    exchange.interruption = error
                    break
            return stream.get()


async def _amend_and_record(request: Any) -> None:
    """The library takes an extra body for only some providers, and doesn't say which settings it left out."""
    exchange, body = _exchange.get(), json.loads(request.content)
    if exchange.extra_body:
        body = merged(body, exchange.extra_body)
        content = json.dumps(body).encode()
        request.stream, request.headers["Content-Length"] = type(request.stream)(content), str(len(content))
    exchange.sent = {name: value for name, value in body.items() if name not in CONTENT}


async def _record_total_tokens(response: Any) -> None:
    """Note the server's total of tokens while the library reads the response, since the library drops it."""
    exchange = _exchange.get()
    read_pieces = response.aiter_bytes

    async def read_and_record(*arguments: Any, **options: Any) -> AsyncIterator[bytes]:
        recent = b""
        async for piece in read_pieces(*arguments, **options):
            recent = recent[-OVERLAP_BYTES:] + piece
            for total in TOTAL_TOKENS.findall(recent):
                exchange.total_tokens = int(total)
            yield piece

    response.aiter_bytes = read_and_record


def _history(request: Request) -> list[messages.ModelMessage]:
    return [
        messages.ModelRequest.user_text_prompt(each.content)
        if each.role == "user"
        else messages.ModelResponse([messages.TextPart(each.content)])
        for each in request.messages
    ]


def _piece(event: object) -> str:
    match event:
        case messages.PartStartEvent(part=messages.TextPart(content=text)):
            return text
        case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)):
            return text
    return ""
