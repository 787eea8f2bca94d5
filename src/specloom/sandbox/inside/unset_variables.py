"""In the user's pytest: noting the environment variables that something asked for, and that aren't set."""

from __future__ import annotations

import os

MOST_NAMES = 500
_names: set[bytes] = set()


class _Variables(dict):  # type: ignore[type-arg]
    """Stands behind `os.environ`, which raises its own `KeyError` as before."""

    def __missing__(self, name: bytes) -> bytes:
        if len(_names) < MOST_NAMES:
            _names.add(name)
        raise KeyError(name)


def start_watching() -> None:
    variables = _Variables(vars(os.environ)["_data"])
    for environment in (os.environ, os.environb):
        vars(environment)["_data"] = variables


def names() -> list[str]:
    return sorted(name.decode(errors="replace") for name in _names)
