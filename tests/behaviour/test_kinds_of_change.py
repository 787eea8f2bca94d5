"""One comparison, in the real sandbox, of a project in which each module has another kind of change."""

import subprocess
import sys
import textwrap
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

from specloom.core.patch import Patch
from specloom.project.project_copy import copy_project
from specloom.project.scope import Scope
from specloom.project.versions import TwoVersions, Version
from specloom.system.settings import Settings

pytestmark = pytest.mark.slow

KINDS = tomllib.loads(Path(__file__).with_name("kinds.toml").read_text())


def edited(kind):
    code = kind["code"]
    for old, new in kind["edits"]:
        assert old in code
        code = code.replace(old, new)
    return code


def as_test(name, body):
    return f"def test_{name}(tmp_path):\n{textwrap.indent(body, '    ')}\n"


def write_modules(folder, code_of):
    folder.mkdir(exist_ok=True)
    for name, kind in KINDS.items():
        (folder / f"k_{name}.py").write_text(code_of(kind) + "\n")


def compare_kinds(root):
    write_modules(root, lambda kind: kind["code"])
    (root / "pyproject.toml").touch()
    for name, kind in KINDS.items():
        if "test" in kind:
            (root / f"test_{name}.py").write_text(f"from k_{name} import *\n{as_test(name, kind['test'])}")
    patch = Patch(tuple((f"k_{name}.py", edited(kind) + "\n") for name, kind in KINDS.items()))
    with ExitStack() as stack:
        project = copy_project(Scope("review", root=root), Settings(), stack)
        new = Version(project.codebase.with_patch(patch), project.files_of(patch))
        paths = [path for path, _ in patch.files]
        return TwoVersions(project, Version(project.codebase, {}), new, paths).compare()


def passing_tests(folder, bodies):
    """Run each test body under plain pytest, and give the numbers of those that pass."""
    tests = "\n".join(as_test(number, body) for number, body in enumerate(bodies))
    (folder / "test_kept.py").write_text(tests)
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-rp", "--tb=no", "test_kept.py"]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    return {int(line.rpartition("_")[2]) for line in output.splitlines() if line.startswith("PASSED")}


def test_each_kind_of_change(tmp_path):
    changes = compare_kinds(Path.cwd())
    found = {change.target: change for change in changes}
    expected = {
        f"k_{name}.py::{definition}": wanted
        for name, kind in KINDS.items()
        for definition, wanted in kind["expect"].items()
    }
    wrong = []
    for target in dict.fromkeys([*expected, *found]):
        behaviour, words = expected.get(target, ("absent", ""))
        change = found.get(target)
        shown = [f"{one.call}: {one.old} -> {one.new}" for one in change.differences] if change else []
        said = shown[0] if shown else change.reason if change else ""
        if not change or change.behaviour != behaviour or words not in said:
            wrong.append(f"{target} is {change and change.behaviour}, not {behaviour} ({words}): {said}")
    assert not wrong, "\n".join(wrong)

    # A difference that is kept as a test passes on its own side alone.
    differences = [change.differences[0] for change in changes if change.differences]
    kept = [
        difference for difference in differences if difference.test_of_old and "hangs" not in difference.new
    ]
    write_modules(tmp_path / "old", lambda kind: kind["code"])
    write_modules(tmp_path / "new", edited)
    unsound = []
    for own, other in (("old", "new"), ("new", "old")):
        bodies = [getattr(difference, f"test_of_{own}") for difference in kept]
        sound = passing_tests(tmp_path / own, bodies) - passing_tests(tmp_path / other, bodies)
        unsound += [body for number, body in enumerate(bodies) if number not in sound]
    assert not unsound, "\n\n".join(unsound)
    assert len(kept) >= 20
