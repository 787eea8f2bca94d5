"""JSON records from a file, streamed: one a line, in an array, or pretty-printed; gzipped or not."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specloom.core.errors import InputError

Record = dict[str, Any]
MAX_DEPTH = 100
MAX_EXPANSION = 500
CHUNK_BYTES = 1 << 18
SEPARATORS = re.compile(r"[\s,\ufeff]*")
# Python refuses to convert longer ones, which contest answers can be.
MAX_DIGITS = 4000


@dataclass(frozen=True)
class LongInteger:
    digits: str

    def __str__(self) -> str:
        return self.digits


_decoder = json.JSONDecoder(
    parse_int=lambda digits: int(digits) if len(digits) < MAX_DIGITS else LongInteger(digits)
)


def loads(text: str) -> Any:
    return _decoder.decode(text)


def dumps(value: object) -> str:
    text = json.dumps(value, default=lambda number: f"\0long {number}")
    return re.sub(r'"\\u0000long (-?\d+)"', r"\1", text)


def read_records(
    path: Path, limit: int, skip: Callable[[InputError], None] | None = None
) -> Iterator[tuple[int, Record]]:
    """Each record with the line that it starts on. `limit` is the most characters in one.

    With `skip`, a line of JSON Lines that can't be read is passed over.
    """
    try:
        with ExitStack() as stack:
            yield from _Reader(path, limit, stack).records(skip)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Copy or download it again.") from error
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Check the path.") from error


class _Reader:
    def __init__(self, path: Path, limit: int, stack: ExitStack) -> None:
        self._path, self._limit = path, limit
        file = stack.enter_context(path.open("rb"))
        zipped = file.peek(2).startswith(b"\x1f\x8b")
        self._file = stack.enter_context(gzip.GzipFile(fileobj=file)) if zipped else file
        self._packed = file if zipped else None
        self._decode = codecs.getincrementaldecoder("utf-8-sig")().decode
        self._text, self._at, self._line = "", 0, 1

    def records(self, skip: Callable[[InputError], None] | None) -> Iterator[tuple[int, Record]]:
        in_array = False
        while character := self._next_character():
            if character == ("]" if in_array else "["):
                in_array = not in_array
                self._advance(self._at + 1)
            elif character == "[":
                raise self._error(
                    f"lists nested in a list, where a JSON object should be (at most {MAX_DEPTH} levels)"
                )
            else:
                try:
                    yield self._line, self._record()
                except InputError as error:
                    if not skip or in_array or (end := self._text.find("\n", self._at)) < 0:
                        raise
                    skip(error)
                    self._advance(end)
        if in_array:
            raise self._error("the array is never closed. Was the file cut short?")

    def _error(self, cause: str, lines_on: int = 0) -> InputError:
        return InputError(
            f"{self._path}, line {self._line + lines_on}: {cause}".removesuffix(".")
            + "." * (cause[-1] != "?")
        )

    def _advance(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position

    def _next_character(self) -> str:
        while True:
            gap = SEPARATORS.match(self._text, self._at)
            self._advance(gap.end() if gap else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _read_more(self) -> bool:
        """Doubles what is held, so that a long record is parsed only a few times."""
        held = self._text[self._at :]
        data = self._file.read(max(CHUNK_BYTES, min(len(held), self._limit + 1 - len(held))))
        if self._packed and self._file.tell() > max(16 << 20, MAX_EXPANSION * self._packed.tell()):
            raise self._error(
                f"it unpacks to over {MAX_EXPANSION} times its size. If that is right, gunzip it first"
            )
        try:
            self._text, self._at = held + self._decode(data, not data), 0
        except UnicodeDecodeError as error:
            lines_on = held.count("\n") + error.object.count(b"\n", 0, error.start)
            raise self._error("not UTF-8 text. Save the file as UTF-8", lines_on) from error
        return bool(data)

    def _record(self) -> Record:
        if self._text[self._at] != "{":
            start = self._text[self._at : self._at + 30].partition("\n")[0]
            raise self._error(f"{start!r} is not a JSON object. Each record must be one")
        too_deep = f"nested more than {MAX_DEPTH} levels deep, which no sample or problem needs"
        too_long = f"the record is over the limit of {self._limit:,} characters. Remove or shorten it"
        while True:
            try:
                record, end = _decoder.raw_decode(self._text, self._at)
                break
            except RecursionError:
                raise self._error(too_deep) from None
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if unfinished and len(self._text) - self._at > self._limit:
                    raise self._error(too_long) from None
                if not (unfinished and self._read_more()):
                    hint = " JSON needs straight double quotes." * (
                        error.doc[error.pos : error.pos + 1] in (*"'“”",)
                    )
                    raise self._error(
                        f"malformed JSON ({error.msg.removesuffix(' at')}).{hint} Fix or remove it"
                    ) from None
        if end - self._at > self._limit or _is_too_deep(record):
            raise self._error(too_long if end - self._at > self._limit else too_deep)
        self._advance(end)
        return dict(record)


def _is_too_deep(record: Record) -> bool:
    level: list[Any] = [record]
    for _ in range(MAX_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [value for values in inner for value in values if isinstance(value, dict | list)]):
            return False
    return True
