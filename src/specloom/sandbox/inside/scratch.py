"""Leaving nothing in a scratch folder."""

from __future__ import annotations

import itertools
import os
import time


def empty(folder: str) -> None:
    """Without recursion or long paths: a program can nest folders deeper than either allows."""
    os.chmod(folder, 0o700)
    fresh_names = (f"{folder}/{time.monotonic_ns()}-{number}" for number in itertools.count())
    while names := os.listdir(folder):
        for path in (f"{folder}/{name}" for name in names):
            if not _open_up(path):
                os.unlink(path)
                continue
            for inner in os.listdir(path):
                _open_up(f"{path}/{inner}")
                os.rename(f"{path}/{inner}", next(fresh_names))
            os.rmdir(path)


def _open_up(path: str) -> bool:
    is_folder = os.path.isdir(path) and not os.path.islink(path)
    if is_folder:
        os.chmod(path, 0o700)
    return is_folder
