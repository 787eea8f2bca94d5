"""Where the examples' test file goes, and how it imports the code from there."""

import itertools
import os
import re
from pathlib import Path

from specloom.project.layout import (
    import_root,
    importable_name,
    importing,
    is_marked,
    root_of,
    top_of,
)
from specloom.project.metadata import name_for_pytest, pytest_settings, strings_at
from specloom.project.project_copy import ProjectCopy
from specloom.project.snapshot import Snapshot
from specloom.project.testfile import Loading


def usual_tests_for(path: Path, label: str, tests_dir: Path | None, boundary: Path | None) -> Path:
    """For the code in `path`, named after `label`, and not outside `boundary`."""
    folder = _tests_folder(path, tests_dir)
    if boundary and not folder.resolve().is_relative_to(boundary):
        folder = path.parent
    stem = name_for_pytest(top_of(root_of(path.resolve())), "python_files", re.sub(r"\W", "_", label))
    return folder / f"{stem}.py"


def _tests_folder(output: Path, tests_dir: Path | None) -> Path:
    root = next(filter(is_marked, output.resolve().parents), None)
    if tests_dir:
        return Path(os.path.relpath((root or Path()) / tests_dir))
    usual = (
        [parent / name for parent in (root, output.resolve().parent) for name in ("tests", "test")]
        if root
        else []
    )
    names = " ".join(strings_at(pytest_settings(root), "testpaths")).split() if root else []
    searched = [path for name in names if root and (path := (root / name).resolve()).is_relative_to(root)]
    # Where plain pytest will find them, best of all in a folder for tests.
    found = [
        folder for folder in (*usual, output.resolve().parent) if any(map(folder.is_relative_to, searched))
    ]
    folders = [
        *(folder for folder in (*found, *searched) if "test" in folder.name),
        *found,
        *searched,
        *usual,
    ]
    return next((Path(os.path.relpath(folder)) for folder in folders if folder.is_dir()), output.parent)


def loadings_for(project: ProjectCopy, file: Path, tests: Path) -> list[Loading]:
    """How `tests` may get at `file`, the plainest first. The last works wherever pytest is started."""
    if not (module := importable_name(file)):
        return [Loading("", path=os.path.relpath(file, tests.parent))]
    root = import_root(file)
    from_root = Loading(module, import_root=os.path.relpath(root, tests.parent))
    imports_it = importing(module.partition(".")[0])
    tests_import_it = any(
        imports_it.search(text) and "sys.path" not in text
        for path, text in project.snapshot.sources.items()
        if project.snapshot.is_test(path)
    )
    options = " ".join(strings_at(pytest_settings(top_of(project.root)), "addopts"))
    is_inserted = "importlib" not in options and (
        root == import_root(tests) or (root / "conftest.py").exists()
    )
    # `python -m pytest` puts the current folder on the path, and bare `pytest` doesn't.
    may_be_installed = root != project.root and "." in module
    is_found = not project.runner.import_from and (tests_import_it or is_inserted or may_be_installed)
    return [Loading(module), from_root] if is_found else [from_root]


def free_name(snapshot: Snapshot, usual: Path, tests: bytes) -> Path:
    """pytest can't tell two test files of one name apart, even in different folders."""
    elsewhere = {path.name for path in snapshot.sources if snapshot.root / path.parent != usual.parent}
    paths = (
        usual.with_stem(re.sub(r"(?=_tests?$)|$", f"_{number}", usual.stem, count=1)) if number > 1 else usual
        for number in itertools.count(1)
    )
    return next(
        path
        for path in paths
        if path.name not in elsewhere
        and (
            not os.path.lexists(path)
            or (path.is_file() and not path.is_symlink() and path.read_bytes() == tests)
        )
    )
