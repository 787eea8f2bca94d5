"""A project with a patch in it: the files and definitions that the patch changes."""

from dataclasses import dataclass, field, replace

from specloom.core.cached import cached_property
from specloom.core.patch import Patch
from specloom.edits.changed_tests import ChangedTests, find_changed_tests
from specloom.project.project_copy import ProjectCopy
from specloom.project.pytest_runner import THE_CHANGE, Files, PytestPlan, Span
from specloom.project.reach import entries_within
from specloom.project.subject import Subject
from specloom.python.codebase import Codebase
from specloom.python.members import Member, members_of, touched
from specloom.python.syntax import Definition, first_line, is_stub, last_line


@dataclass(frozen=True)
class PatchedProject:
    """With an empty patch it is the old code. The subject, if there is one, counts as changed even then."""

    project: ProjectCopy
    subject: Subject | None = None
    patch: Patch = field(default_factory=Patch)

    def with_patch(self, patch: Patch) -> "PatchedProject":
        return replace(self, patch=patch)

    def before_change(self) -> "PatchedProject":
        """The project as its old tests see it, which is with a stub for a subject that doesn't exist yet."""
        return self.with_patch(self.project.patch_of(self.subject.stand_in if self.subject else {}))

    @cached_property
    def codebase(self) -> Codebase:
        return self.project.codebase.with_patch(self.patch)

    @cached_property
    def changed_tests(self) -> ChangedTests:
        """What a model's change does to the tests. A subject is no test, wherever it lies."""
        return ChangedTests() if self.subject else find_changed_tests(self.codebase)

    @cached_property
    def files(self) -> Files:
        return self.project.files_of(self.patch)

    @property
    def paths(self) -> list[str]:
        """The files that are changed, created or deleted."""
        if self.subject:
            return [self.project.relative(self.subject.path)]
        return [*self.codebase.changed, *self.patch.deleted]

    def old_bytes(self, path: str) -> bytes:
        """What is kept of a file. A subject that is a whole file keeps nothing of one that it replaces."""
        if self.subject and path in self.paths:
            return self.subject.target.original
        return self.codebase.unedited.data(path)

    @cached_property
    def members(self) -> list[Member]:
        """The definitions and statements that hold a changed line."""
        paths = [path for path in self.codebase.changed if path.endswith(".py")]
        return [member for path in paths for member in touched(self.codebase, path)]

    @cached_property
    def names(self) -> list[tuple[str, str]]:
        """The class, if any, and the name of each definition that is changed or removed."""
        if self.subject:
            return [(self.subject.task.owner, self.subject.task.name)]
        kept = {member.name for path in self.paths for member in members_of(self.codebase, path)}
        removed = [member for member in self._old_members if member.name not in kept]
        named = [member for member in (*self.members, *removed) if member.own_name]
        return [(member.name.rpartition(".")[0], member.own_name) for member in named]

    @cached_property
    def fills_stub(self) -> bool:
        """Whether it writes code that wasn't there, so that an old failure says nothing of the new code."""
        if self.subject:
            return self.subject.is_unwritten
        changed = {member.name for member in self.members}
        definitions = [member for member in self._old_members if isinstance(member.node, Definition)]
        return any(member.name in changed and is_stub(member.node) for member in definitions)

    @cached_property
    def waiting_stubs(self) -> dict[str, Definition]:
        return self.subject.waiting_stubs(self._subject_text) if self.subject else {}

    def plan(self) -> PytestPlan:
        """A plan for pytest whose report says which exceptions passed through the change."""
        spans = [Span(name, path, first_line(node), last_line(node)) for name, path, node in self._watched]
        for member in [] if self.subject else self.members:
            if not isinstance(member.node, Definition):
                # Any code of the file may depend on a constant or an import.
                spans.append(Span(THE_CHANGE, member.path, 1, len(self.codebase.module(member.path).lines)))
        return PytestPlan(package=self.project.package, spans=list(dict.fromkeys(spans)))

    def plan_with_calls(self) -> PytestPlan:
        """A plan whose report also says which tests call the change, and which call a waiting stub."""
        entries = [entry for _, path, node in self._watched for entry in entries_within(path, node)]
        return replace(self.plan(), checkpoints=list(dict.fromkeys(entries)))

    @cached_property
    def _watched(self) -> list[tuple[str, str, Definition]]:
        """The definitions that a report tells of: the name that it gives each, its file and its node."""
        if not self.subject:
            members = self.members
            return [(THE_CHANGE, one.path, one.node) for one in members if isinstance(one.node, Definition)]
        (path,) = self.paths
        watched = [(name, path, node) for name, node in self.waiting_stubs.items()]
        own = self.subject.definition_in(self._subject_text)
        return [*watched, (THE_CHANGE, path, own)] if own else watched

    @property
    def _subject_text(self) -> str:
        assert self.subject
        data = self.files.get(self.subject.path)
        return self.subject.text_of(self.subject.target.original if data is None else data)

    @property
    def _old_members(self) -> list[Member]:
        paths = [path for path in self.paths if path.endswith(".py")]
        return [member for path in paths for member in members_of(self.project.codebase, path)]
