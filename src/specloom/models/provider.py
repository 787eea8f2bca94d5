"""What a built-in provider is given, and what it returns. A plug-in's is given only the name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from specloom.core.ports import Model, Progress
from specloom.system.settings import REQUEST_TIMEOUT, EngineName

SECRET_NAME = re.compile(
    r"(?i)(?:api|access|secret|private)[_-]?key|secret|password|authorization|token$|(?:^|[_-])key$"
)


@dataclass(frozen=True)
class ModelChoice:
    provider: str
    # What follows the slash.
    name: str
    base_url: str | None
    window: int | None
    # How many run side by side.
    attempts: int
    progress: Progress
    prefill: bool = False
    engine: EngineName = "auto"
    keep_loaded: float = 0
    reasoning_effort: str | None = None
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    request_timeout: float = REQUEST_TIMEOUT
    max_output: int | None = None
    # Its replies make a score, so nothing may stand in for it.
    is_measured: bool = False


class OpenModel(Model, Protocol):
    def close(self) -> None: ...


@runtime_checkable
class Priced(Protocol):
    @property
    def has_price(self) -> bool: ...

    def price_of(self, prompt_tokens: int, completion_tokens: int) -> float | None: ...


def without_secrets(body: Mapping[str, Any]) -> dict[str, Any]:
    """For a record of a request's body, in which some gateways take a key."""
    return {
        name: "[key]" if isinstance(value, str) and SECRET_NAME.search(name) else _cleared(value)
        for name, value in body.items()
    }


def _cleared(value: object) -> object:
    if isinstance(value, list):
        return [*map(_cleared, value)]
    return without_secrets(value) if isinstance(value, dict) else value
