"""What a change touches in its project, as far as running and judging the project's tests needs to know."""

import ast
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from specloom.core.patch import Patch
from specloom.project.pytest_runner import Case, Files, PytestPlan
from specloom.project.snapshot import Snapshot
from specloom.python.definitions import find_definition
from specloom.python.syntax import Definition, module_of


@dataclass(frozen=True)
class Footprint(ABC):
    # Where the user runs pytest.
    root: Path
    snapshot: Snapshot

    @property
    @abstractmethod
    def name(self) -> str:
        """What a report calls the changed code."""

    @property
    @abstractmethod
    def definitions(self) -> Sequence[tuple[str, str]]:
        """The class, if any, and the name of each."""

    @property
    @abstractmethod
    def paths(self) -> Sequence[Path]: ...

    @property
    @abstractmethod
    def is_new(self) -> bool:
        """Nothing that was in those files is kept."""

    @property
    def before(self) -> Files:
        """What stands in for the project's own files in a run before the change."""
        return {}

    @abstractmethod
    def plan_for(self, files: Files) -> PytestPlan: ...

    def patch_of(self, files: Files) -> Patch:
        return Patch.from_bytes({self.relative(path): data for path, data in files.items()})

    def files_of(self, patch: Patch) -> Files:
        return {Path(os.path.normpath(self.root / path)): data for path, data in patch.to_bytes().items()}

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.root)

    def source_of(self, file: str) -> str:
        return self.snapshot.sources.get(Path(os.path.relpath(self.root / file, self.snapshot.root)), "")

    def definition_of(self, case: Case) -> Definition | None:
        _, *names = case.test.split("::")
        module = parsed(self.source_of(case.file))
        return find_definition(module, names[-1], "".join(names[-2:-1])) if names else None


@lru_cache(maxsize=16)
def parsed(text: str) -> ast.Module:
    return module_of(text)
