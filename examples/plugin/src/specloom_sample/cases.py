"""A suite format whose records have a function's name, what it does, and [arguments, result] pairs."""

from collections.abc import Iterator
from typing import Any


def recognises(record: dict[str, Any]) -> bool:
    return {"function", "does", "cases"} <= record.keys()


def problems(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    name = record["function"]
    checks = [f"{name}({', '.join(map(repr, given))}) == {result!r}" for given, result in record["cases"]]
    yield {
        "id": name,
        "prompt": f"Write `{name}`, which {record['does']}.",
        "examples": checks[:1],
        "tests": [f"assert {check}" for check in checks],
    }
