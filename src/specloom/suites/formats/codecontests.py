"""CodeContests rows as Hugging Face exports them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from specloom.core.checks import Job, Stdio
from specloom.suites.formats.apps import program_task
from specloom.suites.problem import Problem, Turn
from specloom.suites.records import Record

PYTHON3 = (3, "PYTHON3")
# The contest's own limit is set for C++.
SHORTEST_SECONDS = 4.0


def recognises(record: Record) -> bool:
    return {"description", "public_tests"} <= record.keys()


def problems(record: Record, strict: bool) -> Iterator[Problem]:
    def runs(key: str) -> tuple[Stdio, ...]:
        pairs = _columns(record.get(key), "input", "output")
        return tuple(
            Stdio(given, wanted, "lines" if strict else "tokens-any-case") for given, wanted in pairs
        )

    seconds = max(SHORTEST_SECONDS, float((record.get("time_limit") or {}).get("seconds") or 0))
    tests = Job("", runs("public_tests") + runs("private_tests") + runs("generated_tests"), seconds=seconds)
    solutions = _columns(record.get("solutions"), "language", "solution")
    turn = Turn(partial(program_task, record["description"] or "", runs("public_tests")), tests)
    references = tuple(
        solution for language, solution in solutions if language in PYTHON3 and isinstance(solution, str)
    )
    labels = {name: record[f"cf_{name}"] for name in ("rating", "tags") if record.get(f"cf_{name}")}
    yield Problem(str(record["name"]), "single", (turn,), references=references, labels=labels)


def _columns(table: Any, first: str, second: str) -> list[tuple[Any, Any]]:
    """Exports give either a list of rows or a list for each column."""
    if isinstance(table, dict):
        return list(zip(table[first], table[second], strict=True))
    return [(row[first], row[second]) for row in table or ()]
