"""What reading two versions shows, before any code runs."""

import pytest

from specloom.behaviour.edits import Edits
from specloom.behaviour.statements import NEW, OLD
from specloom.behaviour.subjects import Subjects
from specloom.behaviour.users import Users
from specloom.python.codebase import Codebase


def version(files):
    return Users(
        Codebase(list(files), lambda path: files[path].encode(), lambda path: path.startswith("test_"))
    )


def edits_between(old, new):
    paths = [path for path in {**old, **new} if old.get(path) != new.get(path)]
    return Edits(version(old), version(new), paths)


def open_edits(old, new):
    """Name the edits that reading alone doesn't show to be the same."""
    return [edit.target for edit in edits_between(old, new).all if not edit.proof]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("def f(x):\n    return x + 1\n", "\ufeffdef f(x):\r\n    # Add.\r\n    return (x +\r\n 1)\r\n"),
        (
            "def f(x):\n    y = x\n    return y\n",
            "def f(x: int) -> int:\n    'Doc.'\n    z: int = x\n    return z\n",
        ),
        ("import os, sys\ndef f():\n    return os\n", "import os\ndef f():\n    return os\n"),
        ("class A(Exception):\n    code = 1\n", "class A(Exception):\n    code: int = 1\n"),
        ("def _a():\n    return _a\nX = _a\n", "def _b():\n    return _b\nX = _b\n"),
    ],
)
def test_a_change_that_needs_no_call(old, new):
    assert open_edits({"m.py": old}, {"m.py": new}) == []


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("def f(x):\n    y = x\n    return locals()\n", "def f(x):\n    z = x\n    return locals()\n", "f"),
        ("def f(a, b):\n    return a - b\n", "def f(b, a):\n    return b - a\n", "f"),
        ("def f():\n    a, b = 1, 2\n    return a\n", "def f():\n    b, a = 1, 2\n    return a\n", "f"),
        ("import web\n@web.get\ndef f(x: int): ...\n", "import web\n@web.get\ndef f(x: str): ...\n", "f"),
        (
            "import web\nclass A(web.Model):\n    x: int\n",
            "import web\nclass A(web.Model):\n    x: str\n",
            "A.x",
        ),
        ("if A:\n    X = 1\n", "if B:\n    X = 1\n", "X"),
        ("X = {}\nX['a'] = 1\n", "X = {}\nX['a'] = 2\n", "X"),
        ("import os\nos.umask(1)\n", "import os\nos.umask(2)\n", "<module>"),
        ("import os\ndef f():\n    return os\n", "def f():\n    return os\n", "os"),
    ],
)
def test_a_change_that_only_looks_harmless(old, new, name):
    assert open_edits({"m.py": old}, {"m.py": new}) == [f"m.py::{name}"]


def test_a_move_is_pure_only_if_its_names_mean_the_same():
    function = "def f():\n    return LIMIT\n"
    old = {"a.py": f"LIMIT = 1\n{function}", "b.py": "", "c.py": "LIMIT = 2\n"}
    moved = {**old, "a.py": "LIMIT = 1\nfrom b import f\n"}
    assert open_edits(old, {**moved, "b.py": f"from a import LIMIT\n{function}"}) == []
    assert open_edits(old, {**moved, "b.py": f"from c import LIMIT\n{function}"}) == ["b.py::f"]


def test_a_function_that_moves_and_is_renamed_keeps_its_old_version():
    old = {
        "fees.py": "def fee(n):\n    return n\n",
        "use.py": "from fees import fee\ndef g():\n    return fee(1)\n",
    }
    new = {
        path.replace("fees", "prices"): text.replace("fees", "prices").replace("fee", "charge")
        for path, text in old.items()
    }
    assert open_edits(old, new) == []
    assert edits_between(old, new).renamed == {"fee": "charge"}


def test_a_constant_is_followed_through_imports_values_and_private_helpers():
    old = {
        "limits.py": "MOST = 1\n",
        "use.py": "from limits import MOST as TOP\n_TWICE = 2 * TOP\ndef _cap():\n    return _TWICE\n"
        "def cap():\n    return _cap()\ndef unrelated(MOST):\n    return MOST\n",
        "other.py": "import limits\ndef most():\n    return limits.MOST\n",
    }
    subjects = Subjects(edits_between(old, {**old, "limits.py": "MOST = 2\n"}), lambda path: True)
    assert {subject.target for subject in subjects.all} == {"use.py::_cap", "use.py::cap", "other.py::most"}


def test_the_changed_statements_of_each_side():
    old = "def f(x):\n    if x:\n        print(x)\n    y = 1\n    return y\n"
    new = "def f(x):\n    y = 1\n    return sorted(\n        x, key=lambda item: y)\n"
    statements = Subjects(edits_between({"m.py": old}, {"m.py": new}), lambda path: True).statements
    assert [one.traces for one in statements if one.side == OLD] == [[2], [3], [5]]
    assert [one.traces for one in statements if one.side == NEW] == [[3, 4], [-4]]


def test_a_file_that_does_not_parse_has_no_edits():
    edits = edits_between({"m.py": "def f():\n    pass\n"}, {"m.py": "def f(:\n"})
    assert (edits.all, edits.unparsed) == ([], ["m.py"])
