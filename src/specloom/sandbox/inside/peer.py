"""Calls across the pipe between the judge and a program, in both directions: a test may pass a callback."""

from __future__ import annotations

import builtins
import json
import marshal
import operator
import os
import types
from typing import Any, Callable

from . import values
from .remote import ARITHMETIC, COMPARISONS, Remote

MAX_MESSAGE_BYTES = 64 << 20
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Disconnected(BaseException):
    """The other side ended, or sent nonsense. Not an Exception, so that tests don't catch it."""


class Oversized(Disconnected):
    pass


class Peer:
    trusts_objects = False

    def __init__(self, reading: int, writing: int) -> None:
        self._reading, self._writing = reading, writing
        self._exported: dict[int, Any] = {}
        self._number_of: dict[int, int] = {}
        self._remotes: dict[int, Remote] = {}
        self._from_json = json.JSONDecoder(object_hook=self._decode).decode
        self.disconnected: Disconnected | None = None

    def request(self, operation: str, *operands: Any) -> Any:
        self.send([operation, *operands])
        while True:
            message = self.receive()
            if message[0] == "ok" and len(message) == 2:
                return message[1]
            if message[0] == "raised":
                raise self._exception(message)
            self.answer(message)

    def call(self, function: Remote, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        given = [*arguments, *keywords.values()]
        reply = self.request("call", function, given, list(keywords))
        try:
            result, same_as, changed = reply
            for old, new in zip(given, changed):
                values.update(old, new)
            return result if same_as is None else given[same_as]
        except (TypeError, ValueError, IndexError) as error:
            raise self.disconnect("a malformed reply") from error

    def answer(self, message: list[Any]) -> None:
        try:
            reply = ["ok", self.perform(message[0], message[1:])]
        except Disconnected:
            raise
        except BaseException as error:
            reply = ["raised", [kind.__name__ for kind in type(error).__mro__], *self.describe(error)]
        self.send(reply)

    def perform(self, operation: str, operands: list[Any]) -> Any:
        return OPERATIONS[operation](*operands)

    def describe(self, error: BaseException) -> tuple[str, str, str]:
        """The message, where it was raised, and its description as data."""
        return str(error), "", ""

    def disconnect(self, nonsense: str = "") -> Disconnected:
        self.disconnected = self.disconnected or Disconnected(nonsense)
        return self.disconnected

    def send(self, message: list[Any]) -> None:
        try:
            text = _to_json(values.encode(message, self.export))
        except RecursionError:
            # A cycle, or nesting too deep to copy.
            text = _to_json([message[0], *map(self._shallow, message[1:])])
        data = memoryview((text + "\n").encode())
        try:
            while data:
                data = data[os.write(self._writing, data) :]
        except OSError as error:
            raise self.disconnect() from error

    def receive(self) -> list[Any]:
        chunks, size = [b""], 0
        while not self.disconnected and not chunks[-1].endswith(b"\n"):
            chunks.append(os.read(self._reading, 1 << 16))
            size += len(chunks[-1])
            if not chunks[-1] or size > MAX_MESSAGE_BYTES:
                self.disconnected = (
                    Oversized("a result over the size limit") if chunks[-1] else Disconnected()
                )
        if self.disconnected:
            raise self.disconnected
        try:
            message = self._from_json(b"".join(chunks).decode())
            return [str.__str__(message[0]), *message[1:]]
        except Exception as error:
            raise self.disconnect("a malformed message") from error

    def export(self, value: Any) -> Any:
        if type(value) is Remote:
            return {"yours": value._number}
        number = self._number_of.setdefault(id(value), len(self._number_of))
        self._exported[number] = value
        return {"coroutine" if isinstance(value, types.CoroutineType) else "mine": number}

    def _shallow(self, part: Any) -> Any:
        if type(part) is list:
            return [each if type(each) in values.ATOMS or each == [] else self.export(each) for each in part]
        return part if type(part) in values.ATOMS else self.export(part)

    def _decode(self, tagged: dict[str, Any]) -> Any:
        ((tag, payload),) = tagged.items()
        if tag == "yours":
            return self._exported[payload]
        if tag not in ("mine", "coroutine"):
            return values.DECODERS[tag](payload)
        if payload not in self._remotes:
            self._remotes[payload] = Remote(self, operator.index(payload))
        return self._awaited(self._remotes[payload]) if tag == "coroutine" else self._remotes[payload]

    async def _awaited(self, coroutine: Remote) -> Any:
        return self.request("await", coroutine)

    def _exception(self, message: list[Any]) -> BaseException:
        """An exception with the same name and builtin base, so that a test can catch it."""
        try:
            _, names, text, place, description = message
            known = (getattr(builtins, name, None) for name in names)
            catchable = (kind for kind in known if isinstance(kind, type) and issubclass(kind, Exception))
            base = next((kind for kind in catchable if "Group" not in kind.__name__), Exception)
            members = {
                "remote_names": list(map(str, names)),
                "place": str(place),
                "description": str(description),
                "__str__": lambda _: str(text),
            }
            return base.__new__(type(names[0], (base,), members))
        except (TypeError, ValueError, IndexError):
            return self.disconnect("a malformed exception")


def _fingerprint(given: list[Any]) -> bytes | None:
    """Tells cheaply whether a call changed its arguments. It is never loaded."""
    try:
        return marshal.dumps(given, 2)
    except ValueError:
        return None


def _call(function: Any, given: list[Any], names: list[str]) -> list[Any]:
    count = len(given) - len(names)
    before = _fingerprint(given)
    result = function(*given[:count], **dict(zip(names, given[count:])))
    unchanged = before is not None and before == _fingerprint(given)
    same_as = next((at for at, each in enumerate(given) if each is result and values.is_mutable(each)), None)
    return [result if same_as is None else None, same_as, [] if unchanged else given]


def _await(coroutine: Any) -> Any:
    import asyncio

    return asyncio.run(coroutine)


def _equals(left: Any, right: Any) -> bool:
    def equals_anything(value: Any) -> bool:
        try:
            return bool(value == object())
        except Exception:
            return False

    return bool(left == right) and not equals_anything(left) and not equals_anything(right)


OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, f"__{name}__") for name in (*COMPARISONS, *ARITHMETIC)},
    **{name: getattr(operator, name) for name in ["neg", "getitem", "setitem", "delitem", "contains"]},
    **{
        name: getattr(builtins, name)
        for name in ["iter", "next", "len", "bool", "repr", "str", "int", "float", "hash", "abs"]
    },
    **{name: getattr(builtins, name) for name in ["reversed", "getattr", "setattr", "isinstance"]},
    "call": _call,
    "await": _await,
    "equals": _equals,
}
