"""LiveCodeBench: dated contest problems, which read stdin or are a method of `Solution`."""

import base64
import pickletools
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from specloom.core.checks import Job, RecordedCall, Stdio
from specloom.core.task import Example, Task
from specloom.spec.examples.parser import equality
from specloom.suites.dates import moment_of
from specloom.suites.formats.apps import embedded_json, function_task, program_task
from specloom.suites.problem import Problem, Turn
from specloom.suites.records import Record, loads

SECONDS = 6.0
MAX_UNPACKED_BYTES = 1 << 30
# What the published harness gives every program. A later name hides an earlier one, so the order matters.
MODULES = tuple(
    "string re datetime collections heapq bisect copy math random statistics itertools functools operator"
    " io sys json".split()
)
PRELUDE = "\n".join(
    [
        *(f"from {name} import *" for name in (*MODULES, "builtins", "typing")),
        f"import {', '.join(MODULES)}",
        "sys.setrecursionlimit(50_000)",
    ]
)
# A pickle of one string has no other instructions.
TEXT_OPCODES = {"UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"}
FRAMING_OPCODES = {"PROTO", "FRAME", "MEMOIZE", "PUT", "BINPUT", "STOP"}


def recognises(record: Record) -> bool:
    return {"question_content", "public_test_cases"} <= record.keys()


def problems(record: Record, strict: bool) -> Iterator[Problem]:
    statement, public = record["question_content"], embedded_json(record["public_test_cases"]) or []
    pairs = [
        (each["input"], each["output"]) for each in (*public, *_private(record.get("private_test_cases")))
    ]
    if not all(isinstance(text, str) for pair in pairs for text in pair):
        raise TypeError("each test's input and output must be text")
    if name := (embedded_json(record.get("metadata")) or {}).get("func_name"):
        calls = tuple(
            RecordedCall(name, _arguments(given), wanted, "json-close" if strict else "json-exact")
            for given, wanted in pairs
        )
        tests = Job("", calls, prelude=PRELUDE, seconds=SECONDS)
        task = partial(_method_task, statement, name, record.get("starter_code") or "", calls[: len(public)])
    else:
        runs = tuple(
            Stdio(given, wanted, "lines" if strict else "decimals", may_return=not strict)
            for given, wanted in pairs
        )
        tests = Job("", runs, prelude=PRELUDE, seconds=SECONDS)
        task = partial(program_task, statement, runs[: len(public)])
    yield Problem(
        str(record["question_id"]),
        "single",
        (Turn(task, tests),),
        labels={key: record[key] for key in ("platform", "difficulty") if record.get(key)},
        published=moment_of(record["contest_date"]) if record.get("contest_date") else None,
        preload=MODULES,
    )


def _private(tests: Any) -> Any:
    if not isinstance(tests, str) or tests.lstrip()[:1] in ("", "["):
        return embedded_json(tests) or []
    unpacker = zlib.decompressobj()
    try:
        pickled = unpacker.decompress(base64.b64decode(tests), MAX_UNPACKED_BYTES)
    except (ValueError, zlib.error):
        raise ValueError("its private_test_cases are neither JSON nor base64 of zlib") from None
    if unpacker.unconsumed_tail:
        raise ValueError(f"its private_test_cases unpack to over {MAX_UNPACKED_BYTES:,} bytes")
    return loads(_only_text_in(pickled))


def _only_text_in(pickled: bytes) -> str:
    """A pickle can run any code when it is loaded, so its instructions are only read."""
    texts: list[str] = []
    for opcode, argument, _ in pickletools.genops(pickled):
        if opcode.name in TEXT_OPCODES and not texts:
            texts.append(str(argument))
        elif opcode.name not in FRAMING_OPCODES:
            raise ValueError(
                "its private_test_cases are a pickle of more than one string, which could run code"
            )
    return "".join(texts)


def _arguments(lines: str) -> str:
    return "[" + ", ".join(filter(str.strip, lines.split("\n"))) + "]"


def _method_task(statement: str, name: str, starter: str, public: tuple[RecordedCall, ...]) -> Task:
    examples: list[Example] = []
    for call in public:
        with suppress(ValueError):
            arguments = ", ".join(map(repr, loads(call.arguments)))
            examples.append(equality(f"{name}({arguments})", repr(loads(call.expected)), "suite"))
    return replace(function_task(statement, name, starter), examples=tuple(examples))
