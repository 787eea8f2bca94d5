"""A repository's functions, with the calls that its own tests make."""

import ast
import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from specloom.core.checks import Place
from specloom.core.ports import Progress
from specloom.forging.flatten import Flattener, Module
from specloom.forging.material import DroppedError, Material, Offer, Test, calls_in
from specloom.forging.split import instrumented
from specloom.project.interpreters.sandbox_pools import open_project, users_variables
from specloom.project.layout import import_root, module_name
from specloom.project.pytest_runner import Files, PytestPlan, Report, Runner, as_argument
from specloom.project.snapshot import Snapshot
from specloom.python.syntax import parse
from specloom.spec.examples.parser import names_from_program
from specloom.system.settings import Settings
from specloom.workers.threads import in_parallel, usable_cores

# For one file of tests.
TEST_SECONDS = 60.0
NOT_THE_PRODUCT = {
    "test",
    "tests",
    "testing",
    "doc",
    "docs",
    "examples",
    "benchmarks",
    "conftest.py",
    "setup.py",
    "noxfile.py",
    "__main__.py",
}


class Repository:
    def __init__(
        self, root: Path, settings: Settings, progress: Progress, skip: Callable[[str, DroppedError], None]
    ) -> None:
        self._name = root.name
        self._modules: dict[str, Module] = {}
        self._functions: dict[tuple[str, str], str] = {}
        with ExitStack() as stack:
            snapshot, pool = open_project(settings, root, stack, usable_cores(), whole=[root])
            roots, files = self._instrument(snapshot, skip)
            runner = Runner(pool, Place(str(root), roots, users_variables()), roots)
            run = partial(runner.run, files, seconds=settings.timeout or TEST_SECONDS)
            self._calls = _recorded(snapshot, run, progress, skip)

    def offers(self) -> Iterator[Offer]:
        for module, name in self._functions:
            if not name.startswith("_"):
                yield (identifier := f"{module}.{name}"), partial(self._material, identifier, module, name)

    def _instrument(
        self, snapshot: Snapshot, skip: Callable[[str, DroppedError], None]
    ) -> tuple[tuple[str, ...], Files]:
        """The folders to import from, and the files with their functions set to record."""
        roots, files = {snapshot.root: None}, {}
        for path, text in snapshot.sources.items():
            if snapshot.is_test(path) or NOT_THE_PRODUCT & {*path.parts}:
                continue
            if not (tree := parse(text)):
                skip(str(snapshot.root / path), DroppedError("it doesn't parse"))
                continue
            name = module_name(file := snapshot.root / path)
            self._modules[name] = Module(name, text, path.stem == "__init__")
            roots[import_root(file)] = None
            try:
                if functions := [node for node in tree.body if isinstance(node, ast.FunctionDef)]:
                    files[file] = instrumented(tree, f"{name}.").encode()
                    self._functions |= {(name, node.name): signature_of(node) for node in functions}
            except (RecursionError, ValueError) as error:
                skip(str(file), DroppedError("its code can't be taken apart", str(error)))
        return tuple(map(str, roots)), files

    def _material(self, identifier: str, module: str, name: str) -> Iterator[Material]:
        if identifier not in self._calls:
            raise DroppedError("no test calls it")
        flattener = Flattener(self._modules)
        program = flattener.program_for(module, name)
        yield Material(
            identifier,
            program,
            name,
            {local: self._calls.get(".".join(key), []) for local, key in flattener.origins.items()},
            "the project's own code, on the calls that its tests make",
            signatures={
                local: self._functions[key].replace(key[1], local, 1)
                for local, key in flattener.origins.items()
                if key in self._functions
            },
            labels={"source_file": self._name},
        )


def signature_of(node: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    """Without annotations that only the project defines: a solver who copied them would fail."""

    def portable(annotation: ast.expr | None) -> ast.expr | None:
        text = ast.unparse(annotation) if annotation else ""
        return annotation if text and not names_from_program(text) else None

    arguments = copy.deepcopy(node.args)
    for each in ast.walk(arguments):
        if isinstance(each, ast.arg):
            each.annotation = portable(each.annotation)
    returns = portable(node.returns)
    return f"{node.name}({ast.unparse(arguments)})" + (f" -> {ast.unparse(returns)}" if returns else "")


def _recorded(
    snapshot: Snapshot,
    run: Callable[..., Report],
    progress: Progress,
    skip: Callable[[str, DroppedError], None],
) -> dict[str, list[Test]]:
    """A file at a time, so that one that hangs costs only its own calls."""
    files = [path.as_posix() for path in snapshot.test_modules]
    if not files:
        raise DroppedError(
            "it has no test files", "name the folder that holds both the code and its test_*.py"
        )
    reports: dict[str, Report] = {}
    plan = PytestPlan(observe="record")
    for file, report in in_parallel(
        lambda file: (file, run(plan, [as_argument(file)])), files, min(len(files), usable_cores())
    ):
        reports[file] = report
        progress(f"Running the tests of {snapshot.root.name}", len(reports), len(files))
    for file in files:
        if fault := reports[file].fault:
            skip(str(snapshot.root / file), DroppedError("its tests don't finish", fault))
        elif (unread := reports[file].cases.get(file)) and unread.is_bad:
            skip(str(snapshot.root / file), DroppedError("pytest can't read it", unread.message))
    return calls_in(line for file in files for line in reports[file].recorded)
