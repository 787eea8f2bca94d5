"""Telling whether a user's own stages were edited."""

import ast
import inspect
import textwrap
from collections.abc import Sequence
from contextlib import suppress

from specloom.core.digest import digest
from specloom.python.syntax import parse
from specloom.strategies.shared.asking import Stage
from specloom.strategies.shared.running import name_of


def stage_digests(stages: Sequence[Stage]) -> dict[str, str]:
    """Of the source of each stage that has one and isn't ours. Comments and layout don't count."""
    digests: dict[str, str] = {}
    for stage in stages:
        code = stage if inspect.isroutine(stage) else type(stage)
        if str(code.__module__).partition(".")[0] not in ("specloom", "functools"):
            with suppress(OSError, TypeError):
                tree = parse(textwrap.dedent(inspect.getsource(code)))
                if tree:
                    digests[name_of(stage)] = digest(digests.get(name_of(stage)), ast.unparse(tree))
    return digests
