"""Names and seeds that are the same in every process, made from data."""

import hashlib
import json


def digest(*values: object) -> str:
    """A stable name for plain data and dataclasses."""
    return hashlib.sha256(json.dumps(values, default=_fields, sort_keys=True).encode()).hexdigest()[:32]


def seed_for(request: object, sample: int, occurrence: int, seed: int | None = None) -> int:
    """`seed` is the user's, and gives another draw of every sample."""
    return int(digest(request, sample, occurrence, *([] if seed is None else [seed])), 16) % 2**31


def _fields(value: object) -> dict[str, object]:
    left_out = getattr(value, "_NOT_IN_DIGEST", ())
    if not left_out:
        return vars(value)
    kept = {name: field for name, field in vars(value).items() if name not in left_out}
    return {**kept, **dict(getattr(value, "_ALSO_IN_DIGEST", ()))}
