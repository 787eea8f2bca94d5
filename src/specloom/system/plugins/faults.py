"""An exception in a plug-in is reported as the plug-in's, with the line to look at."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from specloom.core.errors import InputError, SpecloomError


@contextmanager
def blamed_on(
    culprit: str,
    remedy: str = "Fix it there.",
    kind: type[SpecloomError] = InputError,
    expected: tuple[type[Exception], ...] = (SpecloomError,),
) -> Iterator[None]:
    try:
        yield
    except expected:
        raise
    # A script that is imported may well call `sys.exit`.
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}".rstrip(":. ")
        raise kind(f"{culprit} raised {cause}{_place(error)}. {remedy}") from error


def described(value: object) -> str:
    """By its type, since its text could be of any length."""
    return "None" if value is None else f"a value of type {type(value).__name__}"


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _place(error: BaseException) -> str:
    """The plug-in's last line to run, rather than one in a library that it called."""
    places = [
        (package_of(frame), f" ({frame.f_code.co_filename}, line {line})")
        for frame, line in traceback.walk_tb(error.__traceback__)
        if package_of(frame) not in ("specloom", *sys.stdlib_module_names)
    ]
    return dict(places)[places[0][0]] if places else ""
