"""Writing several files so that even `kill -9` leaves them all old or all new, once specloom next starts."""

import fcntl
import json
import os
import secrets
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from specloom.core.digest import digest
from specloom.core.errors import SpecloomError
from specloom.core.exchange import shared_start
from specloom.system.files import (
    NO_MODES,
    Contents,
    content_of,
    make_private,
    missing_folders,
    remove_empty_folders,
    temporaries_for,
    write_all,
    write_text,
    writing_to,
)
from specloom.system.secrets.finding import Syntax, find_secrets, syntax_of
from specloom.system.settings import history_home, runs_home

# Format 2 added the pointer to a record that is kept elsewhere. Format 3 added files that are deleted,
# `modes` and `emptied`.
FORMAT = 3


def write_together(
    files: Contents, expected: Contents, modes: Mapping[Path, int] = NO_MODES, emptied: Collection[Path] = ()
) -> None:
    """As `write_all`, and then remove each folder of `emptied` that has nothing left in it.

    What it is about to do is put on the disk first, for `finish_interrupted`.
    """
    rows = [
        {"path": str(path.resolve()), "old": _as_text(expected[path]), "new": _as_text(data)}
        for path, data in files.items()
    ]
    record = json.dumps(
        {
            "format": FORMAT,
            "files": rows,
            "folders": [str(folder) for folder in missing_folders(files)],
            "modes": {str(path.resolve()): mode for path, mode in modes.items()},
            "emptied": [str(folder) for folder in emptied],
        }
    )
    with _intents() as home:
        intent = home / f"{secrets.token_hex(8)}.json"
        beside = _place_beside_secret(rows, intent.stem, emptied)
        try:
            if beside:
                pointer = {"format": FORMAT, "record": str(beside), "digest": digest(record)}
                write_text(intent, json.dumps(pointer), is_private=True)
            write_text(beside or intent, record, is_private=True)
            write_all(files, expected, modes)
            remove_empty_folders(emptied)
        finally:
            if beside:
                beside.unlink(missing_ok=True)
            intent.unlink(missing_ok=True)


def finish_interrupted() -> list[str]:
    """Complete each write that was killed halfway. Returns what the user should know of that."""
    if not any(_home().glob("*")):
        return []
    notes = []
    with _intents() as home:
        for path in sorted(home.iterdir()):
            intent = json.loads(path.read_bytes()) if path.suffix == ".json" else None
            if intent and intent["format"] > FORMAT:
                continue
            try:
                if intent and "record" in intent:
                    notes += _finish_from(Path(intent["record"]), intent["digest"])
                elif intent:
                    notes += _finish(intent)
                path.unlink()
            except (SpecloomError, OSError) as error:
                # It must not stop a command that has nothing to do with those files.
                notes.append(f"A change is only half written, and specloom will try again: {error}")
    return notes


def _place_beside_secret(
    rows: list[dict[str, str | None]], name: str, emptied: Collection[Path]
) -> Path | None:
    """Choose a place for a record that holds a secret: beside its file, since our own folders hold none."""
    for row in rows:
        path = Path(str(row["path"]))
        if find_secrets(f"{row['old']}\n{row['new']}", syntax_of(path) or Syntax.PROSE):
            folder = next(parent for parent in path.parents if parent.exists() and parent not in emptied)
            return folder / f".specloom-{name}.partial"
    return None


def _finish_from(record: Path, expected_digest: str) -> list[str]:
    """With no record, the kill came before the first file was touched, or after the last was written."""
    text = (content_of(record) or b"").decode(errors="replace")
    notes = []
    # Others may be able to write in that folder, so only the very record that was written is obeyed.
    if digest(text) == expected_digest:
        notes = _finish(json.loads(text))
    for leftover in (*temporaries_for(record), record):
        leftover.unlink(missing_ok=True)
    return notes


def _home() -> Path:
    return runs_home().with_name("writing")


@contextmanager
def _intents() -> Iterator[Path]:
    """Held by one process at a time, so an intent that is found there belongs to a dead one."""
    home = _home()
    make_private(home)
    with writing_to(home):
        descriptor = os.open(home, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield home
    finally:
        os.close(descriptor)


def _finish(intent: dict[str, Any]) -> list[str]:
    """Complete a write if any of its files was reached, and otherwise clear away what was made for it."""
    old = {Path(row["path"]): _as_bytes(row["old"]) for row in intent["files"]}
    new = {Path(row["path"]): _as_bytes(row["new"]) for row in intent["files"]}
    for path in new:
        for temporary in temporaries_for(path):
            temporary.unlink()
    present = {path: content_of(path) for path in new}
    edited = [path for path, data in present.items() if not _is_on_the_way(data, old[path], new[path])]
    written = [path for path, data in present.items() if data != old[path] and path not in edited]
    if not written:
        remove_empty_folders(map(Path, intent["folders"]))
        return []

    names = ", ".join(str(path) for path in new if path.parent != history_home().resolve())
    if edited:
        return [
            f"specloom was killed while it wrote {names}. It can't complete that change,"
            f" since {edited[0]} has been edited since. Check those files."
        ]
    modes = {Path(path): mode for path, mode in intent.get("modes", {}).items()}
    write_all({path: data for path, data in new.items() if present[path] != data}, present, modes)
    remove_empty_folders(map(Path, intent.get("emptied", ())))
    return [f"specloom was killed while it wrote {names}. That change is now complete."]


def _is_on_the_way(data: bytes | None, old: bytes | None, new: bytes | None) -> bool:
    """A file that can't be replaced is written over, so it may begin as the one and end as the other."""
    if data is None or old is None or new is None:
        return data in (old, new)
    return data in (old, new) or any(
        data[(shared := len(shared_start(data.decode("latin-1"), start.decode("latin-1")))) :]
        == rest[shared:]
        for start, rest in ((new, old), (old, new))
    )


def _as_text(data: bytes | None) -> str | None:
    return None if data is None else data.decode("latin-1")


def _as_bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode("latin-1")
