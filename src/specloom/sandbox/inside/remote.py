"""A stand-in for an object in the other process.

It forwards what can't fake an answer: calls, attributes, iteration, conversions. It doesn't let the
program say how its object compares with plain data, unless the test built that object itself.
"""

from __future__ import annotations

from typing import Any, Callable, Protocol

FORWARDED = [
    "iter",
    "next",
    "len",
    "bool",
    "repr",
    "str",
    "int",
    "float",
    "hash",
    "abs",
    "neg",
    "reversed",
    "getitem",
    "setitem",
    "delitem",
]
COMPARISONS = ["eq", "lt", "le", "gt", "ge"]
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"]


class Connection(Protocol):
    """The pipe to the process that holds the real object."""

    trusts_objects: bool

    def request(self, operation: str, *operands: Any) -> Any: ...

    def call(self, function: Remote, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any: ...


class Remote:
    __slots__ = ("_number", "_peer", "_under_test")
    _number: int
    _peer: Connection
    _under_test: bool

    def __init__(self, peer: Connection, number: int) -> None:
        object.__setattr__(self, "_peer", peer)
        object.__setattr__(self, "_number", number)
        object.__setattr__(self, "_under_test", peer.trusts_objects)

    def _ask(self, operation: str, *operands: Any) -> Any:
        return self._passing_trust(self._peer.request(operation, self, *operands))

    def _passing_trust(self, result: Any) -> Any:
        return put_under_test(result) if self._under_test else result

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._passing_trust(self._peer.call(self, arguments, keywords))

    def __getattr__(self, name: str) -> Any:
        # numpy probes for these, and would follow a pointer that they held.
        if name.startswith("__array"):
            raise AttributeError(name)
        return self._ask("getattr", name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._ask("setattr", name, value)

    def __contains__(self, item: Any) -> bool:
        if self._under_test:
            return bool(self._ask("contains", item))
        return any(item == each for each in self._ask("iter"))

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, Remote) and bool(instance._ask("isinstance", self))

    def __enter__(self) -> Any:
        return self._ask("getattr", "__enter__")()

    def __exit__(self, *error: object) -> None:
        self._ask("getattr", "__exit__")(None, None, None)


def put_under_test(value: Any) -> Any:
    if isinstance(value, Remote):
        object.__setattr__(value, "_under_test", True)
    return value


def _forwarded(name: str) -> Callable[..., Any]:
    return lambda self, *operands: self._ask(name, *operands)


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Remote, other: Any) -> Any:
        if not (self._under_test or isinstance(other, Remote)):
            return NotImplemented
        if name == "eq":
            return self._ask("equals", other) is True
        return self._passing_trust(self._peer.request(name, *((other, self) if reflected else (self, other))))

    return method


for _name in FORWARDED:
    setattr(Remote, f"__{_name}__", _forwarded(_name))
for _name in COMPARISONS + ARITHMETIC:
    setattr(Remote, f"__{_name}__", _operator(_name))
for _name in ARITHMETIC:
    setattr(Remote, f"__r{_name}__", _operator(_name, reflected=True))
