"""A repository's functions, with the calls that its own tests make."""

import ast
import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from specloom.core.checks import Place
from specloom.core.ports import Progress
from specloom.forging.flatten import Flattener, Module, Reference
from specloom.forging.material import DroppedError, Material, Offer, calls_in
from specloom.forging.split import instrumented
from specloom.forging.state import find_state_faults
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
        # By id, for the public functions that tests call.
        self._references: dict[str, Reference] = {}
        self._faults: dict[str, DroppedError] = {}
        seconds = settings.timeout or TEST_SECONDS
        with ExitStack() as stack:
            snapshot, pool = open_project(settings, root, stack, usable_cores(), whole=[root])
            roots, files = self._instrument(snapshot, skip)
            runner = Runner(pool, Place(str(root), roots, users_variables()), roots)
            reports = _run_tests(snapshot, partial(runner.run, files, seconds=seconds), progress, skip)
            self._calls = calls_in(line for report in reports.values() for line in report.recorded)
            self._flatten_called_functions()
            busiest_file = max(reports, key=lambda file: len(reports[file].recorded))
            self._faults |= find_state_faults(self._references, runner, Path(busiest_file).parent, seconds)

    def offers(self) -> Iterator[Offer]:
        for identifier, _, name in self._public_functions():
            yield identifier, partial(self._material, identifier, name)

    def _public_functions(self) -> Iterator[tuple[str, str, str]]:
        """Yield the id, the module and the name of each function that could become a problem."""
        for module, name in self._functions:
            if not name.startswith("_"):
                yield f"{module}.{name}", module, name

    def _flatten_called_functions(self) -> None:
        for identifier, module, name in self._public_functions():
            if identifier not in self._calls:
                continue
            try:
                self._references[identifier] = Flattener(self._modules).flatten(module, name)
            except DroppedError as dropped:
                self._faults[identifier] = dropped
            except (RecursionError, ValueError) as error:
                self._faults[identifier] = DroppedError("its code can't be taken apart", str(error))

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

    def _material(self, identifier: str, name: str) -> Iterator[Material]:
        if identifier not in self._calls:
            raise DroppedError("no test calls it")
        if identifier in self._faults:
            raise self._faults[identifier]
        reference = self._references[identifier]
        yield Material(
            identifier,
            reference.program,
            name,
            {local: self._calls.get(".".join(key), []) for local, key in reference.origins.items()},
            "the project's own code, on the calls that its tests make",
            signatures={
                local: self._functions[key].replace(key[1], local, 1)
                for local, key in reference.origins.items()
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


def _run_tests(
    snapshot: Snapshot,
    run: Callable[..., Report],
    progress: Progress,
    skip: Callable[[str, DroppedError], None],
) -> dict[str, Report]:
    """Run each test file alone and record its calls, so that one that hangs costs only its own."""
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
    return {file: reports[file] for file in files}
