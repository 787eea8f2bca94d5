"""A value as text that is the same whenever the values are alike, and is Python where it can be."""

from __future__ import annotations

import math
import zlib
from typing import Any

MAX_CHARACTERS = 300
MAX_DEPTH = 20
OPAQUE = "<an object>"
# Two programs' own classes can't be compared, whatever they print.
VALUE_MODULES = {"builtins", "collections", "datetime", "decimal", "fractions", "pathlib"}


def literal(value: Any) -> str:
    text = _text(value, 0).encode(errors="backslashreplace").decode()
    if len(text) <= MAX_CHARACTERS:
        return text
    return f"<{text[:60]}... {zlib.crc32(text.encode()):08x}>"


def _text(value: Any, depth: int) -> str:
    if depth > MAX_DEPTH:
        return OPAQUE
    if isinstance(value, float):
        # Programs that differ in rounding alone, or as 2 and 2.0 do, agree.
        return f"{value + 0.0:.10g}" if math.isfinite(value) else f"float('{value}')"
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return _text(value.tolist(), depth + 1)
    if isinstance(value, dict):
        pairs = (f"{_text(key, depth + 1)}: {_text(each, depth + 1)}" for key, each in value.items())
        return "{" + ", ".join(sorted(pairs)) + "}"
    if not isinstance(value, (list, tuple, set, frozenset)):
        if isinstance(value, int) and value.bit_length() > 4096:
            return hex(value)
        return (
            repr(value) if type(value).__module__ in VALUE_MODULES and " at 0x" not in repr(value) else OPAQUE
        )
    items = [_text(each, depth + 1) for each in value]
    if isinstance(value, list):
        return f"[{', '.join(items)}]"
    if isinstance(value, tuple):
        return f"({', '.join(items)}{',' * (len(items) == 1)})"
    return "{" + ", ".join(sorted(items)) + "}" if items else "set()"
