"""The parts of pytest's id for a test, such as `tests/test_cart.py::TestTotal::test_sum[2]`."""

from __future__ import annotations

import hashlib


def without_parameters(node: str) -> str:
    """The id of the test that a case belongs to."""
    file, mark, name = node.partition("::")
    return file + mark + name.partition("[")[0]


def names_of(node: str) -> list[str]:
    """The names by which a list may hold a case: "", and its own, its test's, class's, file's or folder's."""
    file, *inner = without_parameters(node).split("::")
    folders = file.split("/")[:-1]
    names = ["", node]
    names += ["/".join(folders[:count]) for count in range(1, len(folders) + 1)]
    names += ["::".join([file, *inner[:count]]) for count in range(len(inner) + 1)]
    return names


def digest_of(node: str) -> str:
    """What a cache calls a case, whose parameters may hold a secret."""
    return hashlib.sha256(node.encode(errors="replace")).hexdigest()[:20]
