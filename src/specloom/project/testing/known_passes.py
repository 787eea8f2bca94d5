"""Remembering which tests passed on an unchanged project, so that the next command needn't run them first.

An entry holds digests of test ids and their seconds: no id, message or value, any of which could be a secret.
An entry that is out of date can only cost time, since nothing is ever taken to fail on its word, and every
test runs again after the change.
"""

import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from specloom.core.digest import digest
from specloom.core.errors import InputError
from specloom.project.pytest_runner import Files, Report, Runner, as_texts
from specloom.sandbox.inside.node_ids import digest_of
from specloom.system.files import make_private, write_text
from specloom.system.settings import cache_home

FORMAT = 1
MOST_ENTRIES = 50
# Tests may depend on the date, or on a file outside the project.
SECONDS_KEPT = 24 * 3600


@dataclass(frozen=True)
class KnownRun:
    """One suite's run on the old code. Cases are named by their digests."""

    # The seconds of each case that passed.
    passed: Mapping[str, float] = field(default_factory=dict)
    failed: frozenset[str] = frozenset()

    @classmethod
    def of(cls, report: Report) -> "KnownRun":
        passed = {digest_of(case.node): round(case.seconds, 4) for case in report.passing}
        return cls(passed, frozenset(digest_of(case.node) for case in report.failing))

    def agrees_with(self, report: Report) -> bool:
        """Whether the same cases failed in a run without the passing ones. If not, they affect each other."""
        ran = [case for case in report.cases.values() if case.outcome != "omitted"]
        return not report.fault and all(case.is_bad == (digest_of(case.node) in self.failed) for case in ran)


class KnownPasses:
    """The known runs of one copy of a project. Unless it `uses_disk`, they end with the command."""

    def __init__(self, tree: str, uses_disk: bool) -> None:
        self._tree, self._uses_disk = tree, uses_disk
        self._runs: dict[str, KnownRun] = {}
        self._folder = cache_home() / "tests" / f"v{FORMAT}"

    def key_for(self, runner: Runner, files: Files) -> str:
        """Name all that a run depends on: the files, the interpreter, its packages and the variables."""
        interpreter = runner.sandbox.interpreter
        added = dict(as_texts(files))
        place = (runner.place.folder, runner.place.environment, os.environ.get("TZ"), runner.import_from)
        return digest(self._tree, added, place, interpreter, runner.sandbox.installed_packages())

    def get(self, key: str) -> KnownRun:
        if key not in self._runs and self._uses_disk:
            path = self._folder / f"{key}.json"
            # A damaged entry is as good as none.
            with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
                if time.time() - path.stat().st_mtime < SECONDS_KEPT:
                    stored = json.loads(path.read_bytes())
                    passed = {str(case): float(seconds) for case, seconds in stored["passed"].items()}
                    self._runs[key] = KnownRun(passed, frozenset(stored["failed"]))
        return self._runs.get(key, KnownRun())

    def put(self, key: str, report: Report) -> None:
        if report.fault or not report.passing:
            return
        self._runs[key] = run = KnownRun.of(report)
        if not self._uses_disk or report.is_remembered:
            return
        # A cache that can't be written is no reason to stop.
        with suppress(OSError, InputError):
            make_private(self._folder)
            text = json.dumps({"passed": run.passed, "failed": sorted(run.failed)})
            write_text(self._folder / f"{key}.json", text, is_private=True)
            for old in sorted(self._folder.glob("*.json"), key=_modified)[:-MOST_ENTRIES]:
                old.unlink()


def _modified(path: Path) -> float:
    return path.stat().st_mtime
