"""HTTP to a model server: bounded retries, and failures that name their remedy and never the key."""

import email.utils
import json
import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import httpx2

from specloom.core.advice import advice
from specloom.core.errors import InputError, ModelError, ModelRefusedError
from specloom.models.servers.throttle import Throttle

OnChunk = Callable[[dict[str, Any]], None]
TRIES = 5
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 120
# Long enough for a reasoning model to finish one reply.
SILENCE_SECONDS = 240
# A server may keep a dead request open by sending blanks.
LONGEST_ANSWER_SECONDS = 1800
LONGEST_ANSWER = 64 << 20
# Shorter values in an address, such as an API's version, are no secret.
SHORTEST_TOKEN = 12
THROTTLED = {429, 529}
TEMPORARY = {408, 409, 429, 500, 502, 503, 504, 529}
OVERFLOW = re.compile(
    r"exceed_context_size|context[ _](?:length|window|size)|prompt is too long|maximum model length",
    re.IGNORECASE,
)
FLAGGED = re.compile(r"flagged|moderation", re.IGNORECASE)
NO_CREDIT = re.compile(r"insufficient_quota|exceeded your current quota|credit balance", re.IGNORECASE)


class RejectedError(ModelError):
    """The server found fault with this very request."""

    def __init__(self, message: str, complaint: str) -> None:
        super().__init__(message)
        self.complaint = complaint


class Transport:
    def __init__(self, base_url: str, key: str | None, key_advice: str) -> None:
        try:
            url = httpx2.URL(base_url)
        except httpx2.InvalidURL:
            url = httpx2.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError(
                advice("The server's address must look like http://localhost:8000/v1. Check {base_url}.")
            )
        if key and not re.fullmatch(r"[!-~]+", key):
            raise InputError("The key holds spaces or characters that no key has. " + key_advice)
        # Safe to show and to store: a password or a token in the address is left out.
        self.address = str(url.copy_with(userinfo=b"", query=None)).rstrip("/")
        tokens = [value for value in url.params.values() if len(value) >= SHORTEST_TOKEN]
        self._secrets = [secret for secret in (key, url.password, *tokens) if secret]
        self._key_advice = key_advice
        self._throttle = Throttle()
        # A client's own pool costs time in the square of its connections, so each request borrows a client.
        self._idle: list[httpx2.Client] = []
        self._new_client = partial(
            httpx2.Client,
            base_url=url.copy_with(query=None),
            params=url.params,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx2.Timeout(SILENCE_SECONDS, connect=10),
            verify=httpx2.create_ssl_context(),
            trust_env=url.host not in ("localhost", "127.0.0.1", "::1"),
        )

    def post(self, path: str, body: dict[str, Any], on_chunk: OnChunk | None = None) -> list[dict[str, Any]]:
        """The JSON objects of the answer: one, or one a line where the server streams."""
        for tried in range(1, TRIES + 1):
            pause = FIRST_PAUSE_SECONDS * 2 ** (tried - 1) * random.uniform(0.75, 1.25)
            try:
                response, text = self._exchange(path, body, on_chunk)
            except httpx2.HTTPError as error:
                if tried >= (
                    2 if isinstance(error, httpx2.ConnectError | httpx2.TimeoutException) else TRIES
                ):
                    cause = self._redacted(str(error)) or type(error).__name__
                    raise ModelError(
                        f"No answer from {self.address} ({cause})."
                        " Is the server running, and is the address right?"
                    ) from None
            else:
                objects = _objects(text)
                status, complaint = _fault(response, text, objects)
                if not status:
                    return objects
                pause = _retry_after(response) or pause
                lasting = (
                    NO_CREDIT.search(complaint) or OVERFLOW.search(complaint) or pause > LONGEST_PAUSE_SECONDS
                )
                if status not in TEMPORARY or lasting or tried == TRIES:
                    raise self._failure(status, self._redacted(complaint))
            time.sleep(pause)
        raise AssertionError("the last try returns or raises")

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def _client(self) -> Iterator[httpx2.Client]:
        try:
            client = self._idle.pop()
        except IndexError:
            client = self._new_client()
        try:
            yield client
        finally:
            self._idle.append(client)

    def _exchange(
        self, path: str, body: dict[str, Any], on_chunk: OnChunk | None
    ) -> tuple[httpx2.Response, str]:
        headers, text, shown = {"Content-Type": "application/json"}, "", 0
        deadline = time.monotonic() + LONGEST_ANSWER_SECONDS
        with (
            self._throttle.turn() as report,
            self._client() as client,
            client.stream("POST", path, content=json.dumps(body), headers=headers) as response,
        ):
            for piece in response.iter_text():
                text += piece
                if time.monotonic() > deadline or len(text) > LONGEST_ANSWER:
                    raise httpx2.ReadTimeout("its answer never ends")
                if on_chunk and (end := text.rfind("\n", shown)) > shown:
                    for chunk in _objects(text[shown:end]):
                        on_chunk(chunk)
                    shown = end
            report(_status_of(response) in THROTTLED)
        return response, text

    def _redacted(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text

    def _failure(self, status: int, complaint: str) -> ModelError:
        said = f"{self.address} answered {status}: {complaint[:400].rstrip('.')}."
        if status == 403 and FLAGGED.search(complaint):
            return ModelError(f"{said} Reword the task, or choose another model.")
        if status == 403:
            return ModelRefusedError(f"{said} " + self._key_advice)
        if status == 401:
            # Servers quote part of a bad key, so their words are left out.
            return ModelRefusedError(f"{self.address} refused the key ({status}). " + self._key_advice)
        if status == 402 or NO_CREDIT.search(complaint):
            return ModelRefusedError(f"{said} Add credit to the account, or choose another model.")
        if status == 404 or 300 <= status < 400:
            return ModelRefusedError(
                f"{said} Check the model's name and the server's address; most end in /v1."
            )
        if status in (400, 413, 422) or OVERFLOW.search(complaint):
            return RejectedError(said, complaint)
        return ModelError(f"{said} Try again later.")


def _objects(text: str) -> list[dict[str, Any]]:
    events = re.findall(r"(?m)^data: ?(\{.*)", text)
    for documents in ([text], events or text.strip().split("\n")):
        try:
            objects = [json.loads(document) for document in documents]
        except (ValueError, RecursionError):
            continue
        return [each for each in objects if isinstance(each, dict)]
    return []


def _fault(response: httpx2.Response, text: str, objects: list[dict[str, Any]]) -> tuple[int, str]:
    """The status and the complaint, which may come under a 200."""
    lists = [each["choices"] for each in objects if isinstance(each.get("choices"), list)]
    choices = [choice for each in lists for choice in each if isinstance(choice, dict)]
    error = next((each["error"] for each in [*objects, *choices] if each.get("error")), None)
    if response.is_success and objects and not error:
        return 0, ""
    status = _status_of(response)
    if not isinstance(error, dict):
        return status, str(error or " ".join(text[:100_000].split()) or "no body")
    if response.is_success:
        code = 502 if error.get("code") == "server_error" else error.get("code")
        status = code if isinstance(code, int) and code else status
    details = [error[name] for name in ("param", "code", "type") if isinstance(error.get(name), str)]
    match error:
        # OpenRouter's place for what the provider said.
        case {"metadata": {"raw": raw}}:
            details.append(str(raw))
    return status, f"{error.get('message', '')} ({', '.join(details)})".removesuffix(" ()")


def _status_of(response: httpx2.Response) -> int:
    """A 402 that says when to try again is OpenRouter's limit on requests in flight."""
    is_throttle = response.status_code == 402 and "Retry-After" in response.headers
    return 429 if is_throttle else response.status_code


def _retry_after(response: httpx2.Response) -> float:
    value = response.headers.get("Retry-After", "")
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    date = email.utils.parsedate_tz(value)
    return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else 0.0
