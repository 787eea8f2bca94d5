"""Writing several files so that even `kill -9` leaves them all old or all new, once specloom next starts."""

import fcntl
import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from specloom.core.errors import SpecloomError
from specloom.core.exchange import shared_start
from specloom.system.files import content_of, temporaries_for, write_all, write_text, writing_to
from specloom.system.settings import runs_home

FORMAT = 1


def write_together(files: Mapping[Path, bytes], expected: Mapping[Path, bytes | None]) -> None:
    """As `write_all`. What it is about to do is put on the disk first, for `finish_interrupted`."""
    rows = [
        {"path": str(path.resolve()), "old": _as_text(expected[path]), "new": _as_text(data)}
        for path, data in files.items()
    ]
    folders = {str(each) for path in files for each in path.resolve().parents if not each.exists()}
    with _intents() as home:
        intent = home / f"{secrets.token_hex(8)}.json"
        try:
            write_text(intent, json.dumps({"format": FORMAT, "files": rows, "folders": sorted(folders)}))
            write_all(files, expected)
        finally:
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
                notes += _finish(intent["files"], intent["folders"]) if intent else []
                path.unlink()
            except (SpecloomError, OSError) as error:
                # It must not stop a command that has nothing to do with those files.
                notes.append(f"A change is only half written, and specloom will try again: {error}")
    return notes


def _home() -> Path:
    return runs_home().with_name("writing")


@contextmanager
def _intents() -> Iterator[Path]:
    """Held by one process at a time, so an intent that is found there belongs to a dead one."""
    with writing_to(home := _home()):
        home.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(home, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield home
    finally:
        os.close(descriptor)


def _finish(rows: list[dict[str, str]], folders: list[str]) -> list[str]:
    old = {Path(row["path"]): None if row["old"] is None else row["old"].encode("latin-1") for row in rows}
    new = {Path(row["path"]): row["new"].encode("latin-1") for row in rows}
    for path in new:
        for temporary in temporaries_for(path):
            temporary.unlink()
    present = {path: content_of(path) for path in new}
    edited = [path for path, data in present.items() if not _is_on_the_way(data, old[path], new[path])]
    written = [path for path, data in present.items() if data != old[path] and path not in edited]
    if not written:
        for folder in reversed(folders):
            with suppress(OSError):
                os.rmdir(folder)
        return []
    if edited:
        return [
            f"specloom was killed while it wrote {', '.join(map(str, new))}. It can't complete that change,"
            f" since {edited[0]} has been edited since. Check those files."
        ]
    write_all({path: data for path, data in new.items() if present[path] != data}, present)
    return [f"specloom was killed while it wrote {', '.join(map(str, new))}. That change is now complete."]


def _is_on_the_way(data: bytes | None, old: bytes | None, new: bytes) -> bool:
    """A file that can't be replaced is written over, so it may begin as the one and end as the other."""
    if data is None or old is None:
        return data in (old, new)
    return data in (old, new) or any(
        data[(shared := len(shared_start(data.decode("latin-1"), start.decode("latin-1")))) :]
        == rest[shared:]
        for start, rest in ((new, old), (old, new))
    )


def _as_text(data: bytes | None) -> str | None:
    return None if data is None else data.decode("latin-1")
