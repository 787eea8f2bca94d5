"""Whatever a user names, as offers of problems. A source that can't be read is skipped, with its reason."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from specloom.core.errors import InputError
from specloom.core.ports import Progress, Sandbox
from specloom.forging.codeforces import Codeforces, problem_named
from specloom.forging.contests import materials_of, problem_from
from specloom.forging.material import DroppedError, Material, Offer
from specloom.forging.repository import Repository
from specloom.runtime.context import Context
from specloom.suites.formats.apps import MARKER
from specloom.suites.problem import Problem
from specloom.suites.suite import Suite
from specloom.system.settings import Settings


def check_named(sources: Sequence[str]) -> None:
    for source in sources:
        if not (os.path.exists(source) or problem_named(source)):
            raise InputError(f"{source} is no file, folder or Codeforces id (such as 1036B). Check the name.")
        if source.endswith(".py"):
            raise InputError(f"{source} is one file. Name its project's folder, which holds the tests too.")


@dataclass
class Sources:
    settings: Settings
    editorial: str
    sandbox: Sandbox
    new_context: Callable[[], Context]
    progress: Progress
    skip: Callable[[str, DroppedError], None]
    codeforces: Codeforces = field(default_factory=Codeforces)

    def offers(self, source: str) -> Iterator[Offer]:
        try:
            yield from self._offers(source, Path(source))
        except InputError as error:
            self.skip(source, DroppedError("it can't be read", str(error)))
        except DroppedError as dropped:
            self.skip(source, dropped)

    def _offers(self, source: str, path: Path) -> Iterator[Offer]:
        if not os.path.exists(path) and (name := problem_named(source)):
            # Only when it is wanted, so that a problem in the suite already costs no request.
            yield f"CF/{''.join(name)}", lambda: self._contest(problem_from(self.codeforces.fetch(*name)))
        elif path.suffix.lower() in (".html", ".htm"):
            problem = problem_from(self.codeforces.read(path))
            yield problem.id, partial(self._contest, problem)
        elif path.is_dir() and not any(any(path.glob(f"{'*/' * depth}{MARKER}")) for depth in range(3)):
            yield from Repository(path.resolve(), self.settings, self.progress, self.skip).offers()
        else:
            with Suite(
                path,
                "strict",
                self.progress,
                lambda fault: self.skip(source, DroppedError("a part of it can't be read", str(fault))),
            ) as suite:
                suite.refuse_changes("Name the repository itself.")
                yield from ((each, partial(self._contest, suite[each])) for each in suite.select())

    def _contest(self, problem: Problem) -> Iterator[Material]:
        return materials_of(problem, self.editorial, self.sandbox, self.new_context)
