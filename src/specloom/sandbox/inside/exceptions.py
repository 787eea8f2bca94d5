"""Describing an exception while it is still an object. `core.raised.Raised` says what each field means."""

from __future__ import annotations

import contextlib
import dis
import os
import re
from json import dumps
from types import CodeType, TracebackType
from typing import Any, Callable

MOST_CAUSES, LONGEST_FIELD = 12, 500
RAISE = dis.opmap["RAISE_VARARGS"]
LOOKUPS = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
# Arguments that don't fit leave no frame and no attribute. The interpreter's own sentence is all there is.
BAD_CALL = re.compile(r"(?:\S+\.)?([^\s.]+)\(\) (?:takes|got|missing) .*\bargument")
IsOwn = Callable[[str], bool]


def described(error: BaseException, is_own: IsOwn = lambda filename: False) -> str:
    """As JSON, or empty for an object that won't be looked at. `is_own` tells the code's own files."""
    with contextlib.suppress(Exception):
        first, *causes = (_fields(each, is_own) for each in _chain(error))
        return dumps({**first, "causes": causes})
    return ""


def undefined(name: str) -> str:
    """For a program that lacks its entry point."""
    return dumps({**_fields(NameError(), lambda filename: False), "miscalled": name})


def is_raised_by_statement(error: BaseException, is_own: IsOwn) -> bool:
    """Tell whether a `raise` or an `assert` in the code's own files raised an exception."""
    last = _last_of(error.__traceback__)
    if not last:
        return False
    code = last.tb_frame.f_code
    return code.co_code[last.tb_lasti] == RAISE and is_own(code.co_filename)


def _last_of(trace: TracebackType | None) -> TracebackType | None:
    while trace and trace.tb_next:
        trace = trace.tb_next
    return trace


def _passes_through(trace: TracebackType | None, is_own: IsOwn) -> bool:
    """Tell whether any frame of a traceback is in the code's own files."""
    while trace and not is_own(trace.tb_frame.f_code.co_filename):
        trace = trace.tb_next
    return trace is not None


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    for each in chain:
        members = getattr(each, "exceptions", ())
        for cause in (each.__cause__, each.__context__, *(members if type(members) is tuple else ())):
            is_new = isinstance(cause, BaseException) and not any(cause is seen for seen in chain)
            if cause is not None and is_new and len(chain) <= MOST_CAUSES:
                chain.append(cause)
    return chain


def _fields(error: BaseException, is_own: IsOwn) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "kind": type(error).__name__,
        "classes": [
            f"{each.__module__}.{each.__name__}".removeprefix("builtins.")
            for each in type(error).__mro__[:-1]
        ],
    }
    trace = _last_of(error.__traceback__)
    if trace:
        fields.update(_origin(error, trace, is_own))
    if isinstance(error, (NameError, AttributeError)) and getattr(error, "name", None):
        fields["name"] = getattr(error, "name", None)
    if trace and isinstance(error, NameError):
        fields["by_test"] = not _passes_through(error.__traceback__, is_own)
    if isinstance(error, ImportError):
        fields["module"] = error.name or ""
    if isinstance(error, OSError):
        fields["errno"] = error.errno if isinstance(error.errno, int) else None
        with contextlib.suppress(TypeError):
            fields["filename"] = os.fsdecode(error.filename)
    return {key: _printable(value) if isinstance(value, str) else value for key, value in fields.items()}


def _origin(error: BaseException, last: TracebackType, is_own: IsOwn) -> dict[str, Any]:
    """What the instruction that raised it shows."""
    code = last.tb_frame.f_code
    if code.co_code[last.tb_lasti] == RAISE:
        package = str(last.tb_frame.f_globals.get("__name__")).partition(".")[0]
        if package.startswith("pytest_") and not is_own(code.co_filename):
            return {"plugin": package}
        if isinstance(error, KeyError) and last.tb_frame.f_locals.get("self") is os.environ:
            return {"variable": str(error.args[0])}
        is_stub = isinstance(error, NotImplementedError) and _is_function_without_branches(code)
        return {"on_purpose": is_own(code.co_filename), "by_stub": is_stub}
    if type(error) is TypeError and (call := BAD_CALL.match(str(error))):
        return {"miscalled": call[1]}
    # `name` came with Python 3.10, and some of these still don't set it.
    if isinstance(error, (NameError, AttributeError, ImportError)):
        for each in dis.get_instructions(code):
            if each.offset == last.tb_lasti and each.opname.startswith(LOOKUPS):
                return {"name": str(each.argval)}
    return {}


def _is_function_without_branches(code: CodeType) -> bool:
    return code.co_name != "<module>" and not any(each.is_jump_target for each in dis.get_instructions(code))


def _printable(text: str) -> str:
    return text[-LONGEST_FIELD:].encode(errors="backslashreplace").decode()
