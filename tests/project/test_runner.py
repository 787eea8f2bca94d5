"""Files that are laid over a project's copy for one run of its tests."""

import py_compile
from contextlib import ExitStack
from pathlib import Path

from projects import make

from specloom.project.project_copy import copy_project
from specloom.project.pytest_runner import PytestPlan
from specloom.project.scope import Scope
from specloom.system.settings import load_settings

TEST = """import importlib.util, pathlib

def test_layout():
    assert not importlib.util.find_spec("added")
    assert pathlib.Path("was_a_file").read_text() == "old"
    assert pathlib.Path("kept/data.txt").exists() and not pathlib.Path("kept/new.py").exists()
    assert (pathlib.Path("link.txt").read_text(), pathlib.Path("kept/data.txt").read_text()) == ("old", "data")
"""


def test_a_deleted_file_takes_its_bytecode_and_its_empty_package_with_it():
    deleted = ["added/__init__.py", "added/inner/code.py", "was_a_file/now.txt", "kept/new.py"]
    make({**dict.fromkeys(deleted, ""), "kept/data.txt": "data", "test_layout.py": TEST})
    py_compile.compile("added/__init__.py")
    Path("link.txt").symlink_to("kept/data.txt")
    files = {"was_a_file": b"old", "link.txt": b"old", "never_there.py": None, **dict.fromkeys(deleted)}
    with ExitStack() as stack:
        project = copy_project(Scope("edit"), load_settings({}), stack)
        report = project.runner.run({project.root / path: data for path, data in files.items()}, PytestPlan())
    assert [(case.outcome, case.message) for case in report.cases.values()] == [("passed", "")]
    assert Path("added/__init__.py").exists()
