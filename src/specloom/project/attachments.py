"""Files that the user names for the model to see, and for the program to read."""

from collections.abc import Sequence
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.project.secrets import is_secret
from specloom.python.excerpts import ROWS_SHOWN, is_data
from specloom.python.syntax import unix_newlines

MOST_FILES = 20
LANGUAGES = {".py": "python", ".pyi": "python", ".md": "markdown"}


def checked_attachments(paths: Sequence[Path]) -> list[Path]:
    """Their real paths."""
    if len(paths) > MOST_FILES:
        raise InputError(advice("{read} takes up to") + f" {MOST_FILES} files. Name those that matter.")
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is not a file." + advice(" Check the path after {read}."))
        if any(
            is_secret(place.parent.parent, Path(place.parent.name, place.name))
            for place in (path.absolute(), path.resolve())
        ):
            raise InputError(f"{path} may hold secrets, so no model is shown it. Use a copy without them.")
    return [path.resolve() for path in paths]


def named_attachments(paths: Sequence[Path], folder: Path) -> list[tuple[str, Path]]:
    """Each real path, after the name by which a program that runs in `folder` opens it."""
    real, folder = checked_attachments(paths), folder.resolve()
    return [(str(path.relative_to(folder) if path.is_relative_to(folder) else path), path) for path in real]


def attachments_in_words(files: Sequence[tuple[str, Path]], room: int) -> str:
    """The start of each file, under the name by which the program opens it, in `room` characters."""
    return "\n\n".join(_shown(name, path, room // len(files)) for name, path in files)


def _shown(name: str, path: Path, room: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(4 * room + 1)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Check its permissions.") from error
    if b"\0" in data:
        return f"The file `{name}` is binary, and has {path.stat().st_size:,} bytes."
    text = unix_newlines(data.decode("utf-8-sig", "replace")).rstrip("\n")
    lines = text[:room].split("\n")
    lines = lines[: -1 if lines[1:] and len(text) > room else None]
    shown = "\n".join(lines[:ROWS_SHOWN] if is_data(path.name) else lines)
    # A program that opens it as plain UTF-8 would get the mark in its first field.
    mark = " It is UTF-8 with a byte order mark." if data.startswith(b"\xef\xbb\xbf") else ""
    fence = "````" if "```" in shown else "```"
    verb = "is" if shown == text else "begins"
    # Secrets are masked by the block's language: `password = x` names a variable only in code.
    language = LANGUAGES.get(path.suffix.lower(), "text")
    return f"The file `{name}` {verb} as follows.{mark}\n{fence}{language}\n{shown}\n{fence}"
