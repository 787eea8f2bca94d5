"""Names and seeds that are the same in every process, made from data."""

import hashlib
import json


def digest(*values: object) -> str:
    """A stable name for plain data and dataclasses."""
    return hashlib.sha256(json.dumps(values, default=vars, sort_keys=True).encode()).hexdigest()[:32]


def seed_for(request: object, sample: int, occurrence: int) -> int:
    return int(digest(request, sample, occurrence), 16) % 2**31
