"""Telling the files of a repository's tests from those of its source, for forging and for grading alike."""

import ast
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from specloom.core.cached import cached_property
from specloom.project.git.checkout import Checkout
from specloom.project.layout import has_test_name, importing, is_test_file
from specloom.project.permissions import is_data_of_tests
from specloom.project.snapshot import DEFINES_TEST
from specloom.python.syntax import module_of


class FileSorter:
    """Goes by the checkout's files and the `added` ones as they are, so it holds until the next move."""

    def __init__(self, checkout: Checkout, added: Iterable[str] = ()) -> None:
        self._checkout, self._snapshot = checkout, checkout.as_snapshot(added)

    def is_test(self, path: str, new_sources: Iterable[str] = ()) -> bool:
        """Whether a file is a test, or a helper, plug-in or datum of the tests.

        `new_sources` are the texts of source files that are not in the checkout yet.
        """
        file = Path(path)
        if not self._test_folders.isdisjoint(file.parents) or path in self._plugins:
            return True
        if has_test_name(file) and not is_test_file(file.with_name("any")):
            return not self._is_imported_by_source(file, new_sources)
        return self._snapshot.is_test(file) or (
            file.suffix != ".py" and is_data_of_tests(self._snapshot, path)
        )

    def _is_imported_by_source(self, file: Path, new_sources: Iterable[str]) -> bool:
        """A module such as `stats/t_test.py` only has the name of a test."""
        sources = self._snapshot.sources
        if DEFINES_TEST.search(sources.get(file, "")):
            return False
        old_sources = [text for path, text in sources.items() if not self._snapshot.is_test(path)]
        return any(map(importing(file.stem).search, [*new_sources, *old_sources]))

    @cached_property
    def _test_folders(self) -> set[Path]:
        """Find the folders of tests that have another name than `tests`, such as `testing` or `checks`."""
        modules = defaultdict(list)
        for file in self._snapshot.files:
            if file.suffix == ".py" and file.name != "conftest.py":
                modules[file.parent].append(file)
        found = set()
        for folder, files in modules.items():
            tests = sum(map(has_test_name, files))
            is_mostly_tests = 2 * tests > len(files) and folder / "__init__.py" not in files
            if tests and (is_mostly_tests or folder.name.startswith("test")):
                found.add(folder)
        import_folders = list(map(Path, self._checkout.import_folders()))
        return found.difference(import_folders, *(folder.parents for folder in import_folders))

    @cached_property
    def _plugins(self) -> set[str]:
        """Find the top-level modules that a `conftest.py` loads. One in a package may be the product."""
        names = []
        for file in self._snapshot.files:
            text = self._checkout.read(file.as_posix()) if file.name == "conftest.py" else None
            if isinstance(text, bytes) and b"pytest_plugins" in text:
                names += _read_plugin_names(text.decode(errors="replace"))
        folders = self._checkout.import_folders() if names else []
        return {
            Path(folder, f"{name}.py").as_posix() for folder in folders for name in names if "." not in name
        }


def _read_plugin_names(conftest: str) -> list[str]:
    names = []
    for statement in module_of(conftest).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id="pytest_plugins")], value=value):
                constants = [node.value for node in ast.walk(value) if isinstance(node, ast.Constant)]
                names += [name for name in constants if isinstance(name, str)]
    return names
