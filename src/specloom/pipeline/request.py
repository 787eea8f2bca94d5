"""What a user asks `solve` for, read and checked before any model is called."""

import itertools
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.cached import cached_property
from specloom.core.errors import InputError
from specloom.core.task import Task
from specloom.core.wording import listed
from specloom.pipeline.callbacks import Agrees
from specloom.pipeline.claims import with_claims
from specloom.pipeline.delivery import Delivery
from specloom.project.layout import import_root, root_of
from specloom.project.naming import Named
from specloom.project.opening import Destination, names_imported_by
from specloom.project.outline import with_project_imports
from specloom.project.target import Target
from specloom.python.definitions import find_definition
from specloom.python.syntax import is_stub, module_of, names_defined, names_in, parse_or_error
from specloom.spec.requirement import MAX_REQUIREMENT_BYTES, read_task
from specloom.spec.stubs import as_python
from specloom.spec.targets import task_in
from specloom.system.files import content_of, read_text


def read_requirement(path: Path, output: Path | None) -> str:
    text = read_text(path, MAX_REQUIREMENT_BYTES)
    if output and os.path.exists(output) and output.samefile(path):
        raise InputError(
            f"Writing {output} would lose the rest of the requirement's file."
            + advice(" Use {into} to fill its stub in.")
        )
    is_python = path.suffix.lower() in (".py", ".pyi")
    # Read as prose, it would silently lose its imports and helpers.
    if is_python and not as_python(text) and isinstance(error := parse_or_error(text), SyntaxError):
        raise InputError(f"{path}, line {error.lineno or 1}: {error.msg}. Fix it, or save prose as .txt.")
    return text


@dataclass(frozen=True)
class SolveRequest:
    requirement: str
    examples: Sequence[str] = ()
    tests: Path | None = None
    output: Path | None = None
    into: Path | None = None
    allow_failing: bool = False
    # Nothing is written outside it.
    boundary: Path | None = None
    # In place of the name that would be guessed.
    name: str = ""
    read: Sequence[Path] = ()
    dry_run: bool = False
    properties: Sequence[str] = ()
    # `FILE::NAME` of a reference.
    like: str = ""

    @cached_property
    def reference(self) -> Named | None:
        return Named.read(self.like) if self.like else None

    def task(self) -> tuple[Task, Target | None]:
        """The target is None where the code is a file of its own, or goes into none."""
        (task, target), like = self._task(), self.reference
        if like and self.output and self.output.resolve() == like.path:
            raise InputError(
                f"Writing {self.output} would lose the reference." + advice(" Use {into} to add to it.")
            )
        if like and not (target or self.output):
            # The reference needs its project, so the code is tried there, in a file that is never written.
            target = Target(unused_file(like.path.parent))
        path = target.path if target else self.output or Path()
        return with_claims(task, self.properties, like, path.resolve()), target

    def _task(self) -> tuple[Task, Target | None]:
        if self.output and self.into:
            raise InputError(advice("{output} writes a file and {into} edits one. Give only one of them."))
        imports = names_imported_by(self.tests) if self.tests else []
        if self.into:
            if not self.into.parent.is_dir():
                raise InputError(f"There is no folder {self.into.parent}. Check the path, or make it first.")
            target = Target.read(self.into)
            names = [name for module, name in imports if module.rpartition(".")[2] == self.into.stem]
            examples = with_project_imports(self.examples, target)
            return task_in(target.text, self.requirement, examples, names, self.name), target
        task = read_task(self.requirement, self.examples, self.name)
        if not self.tests:
            return task, None
        imports = [
            each for each in imports if not self.output or each[0].rpartition(".")[2] == self.output.stem
        ]
        if not task.name:
            task = task_in("", self.requirement, self.examples, [name for _, name in imports])
        return task, Target(self.output or self._imported_file(task, imports))

    def delivery(
        self, task: Task, target: Target | None, tests_dir: Path | None, agrees: Agrees
    ) -> Delivery | None:
        agrees = (lambda question, diff: True) if self.dry_run else agrees
        if self.output:
            delivery = Delivery(
                self.output, content_of(self.output), self.output.stem, tests_dir, self.boundary, self.dry_run
            )
            check_replaceable(self.output, {task.name}, agrees)
            return delivery
        if not (self.into and target):
            return None
        label = f"{self.into.stem.strip('_')}_{task.name.strip('_').lower()}"
        # As it was read, so that an edit made since then is never written over.
        original = target.original or (b"" if self.into.exists() else None)
        delivery = Delivery(self.into, original, label, tests_dir, self.boundary, self.dry_run)
        old = find_definition(module_of(target.text), task.name, task.owner)
        if not (old or task.owner) and task.name in names_in(target.text)[0] - names_defined(target.text):
            raise InputError(
                f"{self.into} binds {task.name} by an import, an assignment or a condition."
                " Remove that, or choose another name."
            )
        if (
            old
            and not is_stub(old)
            and not agrees(f"{self.into} defines {task.name} already. Replace it?", "")
        ):
            raise InputError(
                f"{self.into} defines {task.name} already, so it was left alone."
                + advice(" {force} replaces it; or choose another name.")
            )
        return delivery

    def destination(self, task: Task, target: Target | None, delivery: Delivery | None) -> Destination | None:
        """None where there is nothing to check in a project: no file, or a script."""
        if not (target or (self.output and task.name)):
            return None
        tests = delivery.usual_tests if delivery else None
        return Destination(
            target or Target(self.output or Path()),
            bool(self.into or self.tests),
            tests,
            self.tests,
            self.allow_failing,
        )

    def _imported_file(self, task: Task, imports: list[tuple[str, str]]) -> Path:
        assert self.tests
        if path := unwritten_module(self.tests, (module for module, name in imports if name == task.name)):
            return path
        raise InputError(
            f"It isn't clear where {self.tests} expects {task.name}."
            + advice(" Name the file with {into} or {output}.")
        )


def unused_file(folder: Path) -> Path:
    names = (folder / f"solution{number or ''}.py" for number in itertools.count())
    return next(path for path in names if not os.path.lexists(path))


def unwritten_module(tests: Path, modules: Iterable[str]) -> Path | None:
    """Where the first would go that `tests` can't import yet."""
    tests = tests.resolve()
    folders = (root_of(tests), root_of(tests) / "src", import_root(tests))
    places = ([folder / f"{module.replace('.', '/')}.py" for folder in folders] for module in modules)
    return next((files[0] for files in places if not any(map(os.path.exists, files))), None)


def check_replaceable(path: Path, rewritten: set[str], agrees: Agrees) -> None:
    """Asks, and names what would be lost."""
    if not os.path.exists(path):
        return
    fact = f"{path} exists"
    with suppress(InputError):
        if names := sorted(names_defined(Target.read(path).text) - rewritten):
            fact += f", and defines {listed(names, 5)}"
    if not agrees(f"{fact}. Replace it?", ""):
        raise InputError(
            f"{fact}, so it was left alone." + advice(" {into} adds to it, and {force} replaces it.")
        )
