"""Which files this process's own output is going to, since their growth is no change to a project."""

import os
from contextlib import suppress
from pathlib import Path

PROCESSES = Path("/proc")


def files_taking_our_output() -> set[Path]:
    """Find the files of `> out.txt` and `2> log.txt`, and those of `| tee log.txt` further down a pipe.

    Only Linux says where a descriptor leads. Elsewhere there are none.
    """
    ends = {_target(PROCESSES / "self" / "fd" / number) for number in ("1", "2")}
    pipes = [end for end in ends if end.startswith("pipe:")]
    readers: dict[str, list[Path]] = {}
    for process in PROCESSES.glob("[0-9]*") if pipes else ():
        readers.setdefault(_target(process / "fd" / "0"), []).append(process)
    while pipes:
        for process in readers.pop(pipes.pop(), ()):
            written = _written_by(process)
            ends |= written
            pipes += [end for end in written if end.startswith("pipe:")]
    return {Path(end) for end in ends if end.startswith("/")}


def _written_by(process: Path) -> set[str]:
    written = set()
    with suppress(OSError):
        for descriptor in (process / "fd").iterdir():
            # The link's own mode shows how its file was opened.
            if descriptor.lstat().st_mode & 0o200:
                written.add(_target(descriptor))
    return written


def _target(link: Path) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""
