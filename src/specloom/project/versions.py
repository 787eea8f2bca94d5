"""Two versions of a project, and comparing them under the project's own pytest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from specloom.core.behaviour import Change
from specloom.core.cached import cached_property
from specloom.project.project_copy import ProjectCopy
from specloom.project.pytest_runner import Files, PytestPlan, Report
from specloom.python.codebase import Codebase


@dataclass(frozen=True)
class Version:
    """A project as it is with some files laid over its copy."""

    codebase: Codebase
    files: Files


@dataclass(frozen=True)
class TwoVersions:
    """Compares two versions of a project. `paths` are the files that differ, named from its root."""

    project: ProjectCopy
    old: Version
    new: Version
    paths: Sequence[str]
    # Exploring ends after this long, and what it has not reached is `unknown`. The suites don't count.
    seconds: float = 300.0

    @cached_property
    def suite_runs(self) -> tuple[Report, Report]:
        """The project's tests on the old and on the new version, each version with its own test files."""
        runner = self.project.runner
        return runner.run(self.old.files, PytestPlan()), runner.run(self.new.files, PytestPlan())

    def compare(self, proposed: Mapping[str, Sequence[str]] | None = None) -> list[Change]:
        """Find what the change does. `proposed` has further calls to try, as code, for each `FILE::NAME`."""
        raise NotImplementedError
