"""Remembering how a task's tests did with its real patch, so that a failing patch needs no second run.

An entry on disk serves for a day, and only for the same task, interpreter, packages and variables. It holds
digests of test ids and counts, and no id or message.
"""

import json
import time
from collections.abc import Mapping
from contextlib import suppress

from specloom.core.digest import digest
from specloom.core.errors import InputError
from specloom.grading.repositories.listed_tests import Expectation
from specloom.sandbox.inside.node_ids import digest_of
from specloom.suites.repository_task import RepositoryTask
from specloom.system.files import make_private, write_text
from specloom.system.settings import cache_home

FORMAT = 1
# Tests may depend on the date, or on a file outside the project.
SECONDS_KEPT = 24 * 3600


class KnownExpectations:
    """For one environment, which `fingerprint` names. With none, what is learnt ends with the command."""

    def __init__(self, fingerprint: str) -> None:
        self._fingerprint = fingerprint
        self._folder = cache_home() / "tasks" / f"v{FORMAT}"
        self._by_task: dict[str, dict[str, Expectation]] = {}
        for path in self._folder.glob("*.json") if fingerprint else ():
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > SECONDS_KEPT:
                    path.unlink()

    def of(self, task: RepositoryTask) -> dict[str, Expectation]:
        """Give those that are known, by the test's name."""
        known = self._load(self._key_for(task))
        return {name: known[digest_of(name)] for name in task.tests if digest_of(name) in known}

    def add(self, task: RepositoryTask, expectations: Mapping[str, Expectation]) -> None:
        key = self._key_for(task)
        known = self._load(key) | {digest_of(name): expectations[name] for name in expectations}
        self._by_task[key] = known
        # A cache that can't be written is no reason to stop.
        with suppress(OSError, InputError):
            if self._fingerprint and expectations:
                make_private(self._folder)
                text = json.dumps({name: [one.passes, one.is_whole_test] for name, one in known.items()})
                write_text(self._folder / f"{key}.json", text, is_private=True)

    def forget(self, task: RepositoryTask) -> None:
        """For a task whose real patch has just failed, whatever it did before."""
        key = self._key_for(task)
        self._by_task[key] = {}
        with suppress(OSError):
            (self._folder / f"{key}.json").unlink()

    def _key_for(self, task: RepositoryTask) -> str:
        return digest(self._fingerprint, task.base_commit, task.patch, task.test_patch, task.fail_to_pass)

    def _load(self, key: str) -> dict[str, Expectation]:
        if key not in self._by_task and self._fingerprint:
            # A damaged entry is as good as none.
            with suppress(OSError, ValueError, TypeError, AttributeError):
                stored = json.loads((self._folder / f"{key}.json").read_bytes())
                self._by_task[key] = {
                    name: Expectation(int(passes), bool(is_whole))
                    for name, (passes, is_whole) in stored.items()
                }
        return self._by_task.get(key, {})
