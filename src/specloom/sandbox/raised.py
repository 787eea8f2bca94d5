"""Reading what a sandboxed process says of an exception."""

from functools import cache

from pydantic import TypeAdapter, ValidationError

from specloom.core.raised import Raised


def read_raised(description: str) -> Raised | None:
    """None where there was no exception, or the process sent nonsense."""
    try:
        return _reader().validate_json(description) if description else None
    except ValidationError:
        return None


@cache
def _reader() -> TypeAdapter[Raised]:
    return TypeAdapter(Raised)
