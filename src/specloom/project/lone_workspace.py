"""The workspace for code that belongs to no project."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.checks import Check, CheckResult, FinalRun, Job
from specloom.core.digest import digest
from specloom.core.patch import LONE_FILE, Patch
from specloom.core.task import Task
from specloom.project.attachments import named_attachments
from specloom.project.deliverable import Deliverable
from specloom.project.interpreters.sandbox_pools import interpreter_sandbox
from specloom.project.layout import current_root
from specloom.project.preflight import refuse_broken_preamble
from specloom.project.reach import obligation_to_call, obligations_of
from specloom.project.scope import Scope
from specloom.project.testing.seeds_and_zones import run_examples_afresh
from specloom.python.codebase import NO_FILES, Codebase
from specloom.spec.jobs import job_of
from specloom.system.settings import Settings


class LoneWorkspace:
    """A sandbox under the current project's interpreter, with none of its files. See `Workspace`."""

    def __init__(self, task: Task, scope: Scope, settings: Settings, stack: ExitStack) -> None:
        attachments = named_attachments(scope.read, Path.cwd())
        self._pool = stack.enter_context(interpreter_sandbox(settings, current_root(), attachments))
        refuse_broken_preamble(task, self._pool.run)
        self.task, self.scope, self.root = task, scope, Path.cwd().resolve()
        self.isolation, self.fingerprint = self._pool.isolation, digest(self._pool.interpreter)
        self.notes: Sequence[str] = ()
        if settings.env or settings.expose or settings.connect:
            self.notes = [
                advice("{env}, {expose} and {connect} were not used, since the code is in no project.")
            ]
        self.hidden_values: Sequence[str] = ()
        self.tests_fail_before = False
        self._deliverables: dict[tuple[str, tuple[Check, ...]], Deliverable] = {}

    def run(self, job: Job) -> tuple[CheckResult, ...]:
        match job.checks:
            case [FinalRun(examples=examples)]:
                return (self.deliverable(job.program, job.patch, examples).result,)
        return self._pool.run(job)

    def codebase(self) -> Codebase:
        return NO_FILES

    def patch_for(self, program: str) -> Patch:
        return Patch.alone(program)

    def deliverable(self, code: str, patch: Patch, examples: tuple[Check, ...]) -> Deliverable:
        if (code, examples) not in self._deliverables:
            # The code that the user gave with the stub is no change.
            given = Codebase([LONE_FILE], lambda path: self.task.preamble.encode())
            codebase = given.with_patch(Patch.alone(code))
            if self.scope.purpose == "check":
                obligations = obligation_to_call(codebase, LONE_FILE, self.task.qualified_name)
            else:
                obligations = obligations_of(codebase)
            result = run_examples_afresh(self._pool, job_of(self.task, code, examples), obligations)
            self._deliverables[code, examples] = Deliverable(Patch.alone(code), result)
        return self._deliverables[code, examples]

    def refuse_unless_loadable(self, what: object, statements: str, patch: Patch) -> None:
        """A reference brings its project with it, so lone code has nothing to load."""

    def files_changed_meanwhile(self) -> list[str]:
        return []
