"""Why a test failed is read from its exception. What its message says excuses nothing."""

import re
from pathlib import Path

import pytest
from projects import INC, STUB, TEST_INC, make, said, solve

from specloom import SpecloomError

pytestmark = pytest.mark.slow

INTO = {"into": "calc.py", "examples": ["inc(1) == 2"]}
SPECIFIED = {"into": "calc.py", "tests": "tests/test_inc.py"}
# It calls the target without naming it.
INDIRECT = "import calc, os\ndef test_it(request):\n    assert vars(calc)['in' + 'c'](9) == 10\n"


@pytest.mark.parametrize(
    "above_one",
    [
        "raise NotImplementedError",
        "return _later()\n\n\ndef _later():\n    raise NotImplementedError",
        "raise ValueError('Permission denied: NotImplementedError, ModuleNotFoundError, START')",
        "import no_such_package",
    ],
)
def test_the_new_codes_own_error_excuses_no_test(above_one, monkeypatch):
    monkeypatch.setenv("START", "8")
    make({"calc.py": STUB, "test_it.py": INDIRECT})
    solution = solve(f"def inc(x):\n    if x == 1:\n        return 2\n    {above_one}", **INTO)
    assert (solution.status, "test_it" in solution.reason) == ("unverified", True)


@pytest.mark.parametrize(
    ("then", "status"),
    [
        ("import other; other.later()", "verified"),
        ("import no_such_package", "verified"),
        ("raise RuntimeError('Nein') from OSError(13, 'Keine Berechtigung')", "verified"),
        ("request.getfixturevalue('absent')", "verified"),
        ("os.environ['ST' + 'ART']", "verified"),
        ("{}['ST' + 'ART']", "unverified"),
        ("assert not 'NotImplementedError, ModuleNotFoundError or Permission denied'", "unverified"),
    ],
)
def test_a_test_that_goes_on_to_fail_is_left_out_only_for_a_known_cause(then, status, monkeypatch):
    monkeypatch.setenv("START", "8")
    other = "class Todo(NotImplementedError): ...\ndef later(): raise Todo\n"
    make({"calc.py": STUB, "other.py": other, "test_it.py": f"{INDIRECT}    {then}\n"})
    assert solve(INC, **INTO).status == status


@pytest.mark.parametrize(
    ("first", "status"),
    [
        ("raise ValueError('Out of order')", "verified"),
        ("raise ValueError('Permission denied')", "unverified"),
        ("raise RuntimeError('Nein') from socket.gaierror(-3, 'Namensfehler')", "unverified"),
        ("assert not subprocess.getoutput('echo Permission denied')", "unverified"),
        ("pytest.skip('Permission denied')", "unverified"),
        ("raise RuntimeError('Please set START')", "unverified"),
    ],
)
def test_a_test_that_the_sandbox_may_have_stopped_withholds_the_verdict(first, status, monkeypatch):
    monkeypatch.setenv("START", "8")
    test = f"import calc, pytest, socket, subprocess\ndef test_it():\n    {first}\n    calc.inc(1)\n"
    make({"calc.py": STUB, "test_it.py": test})
    assert solve(INC, **INTO).status == status


def test_a_test_that_fails_differently_in_a_child_process_counts():
    test = (
        "import subprocess, sys\ndef test_it():\n"
        "    assert subprocess.getoutput(sys.executable + ' calc.py 2>&-') == '10'\n"
    )
    make({"calc.py": f"{STUB}\n\nif __name__ == '__main__':\n    print(inc(9))\n", "test_it.py": test})
    statuses = [solve(code, **INTO).status for code in ("def inc(x):\n    return (x + 1) % 10", INC)]
    assert statuses == ["unverified", "verified"]


@pytest.mark.parametrize("file", ["conftest.py", "tests/test_inc.py", "calc.py"])
def test_an_import_that_only_speaks_of_a_stub_is_refused(file):
    make({"calc.py": STUB, "conftest.py": "", "tests/test_inc.py": TEST_INC})
    Path(file).write_text(Path(file).read_text() + "\nraise NotImplementedError('not on this platform')\n")
    with pytest.raises(SpecloomError, match="not on this platform"):
        solve(INC, **SPECIFIED)


def test_a_conftest_may_wrap_the_stubs_error():
    conftest = "import calc\ntry: calc.inc(1)\nexcept Exception: raise RuntimeError('no')\n"
    make({"calc.py": STUB, "conftest.py": conftest, "tests/test_inc.py": TEST_INC})
    assert solve(INC, **SPECIFIED).status == "verified"


@pytest.mark.parametrize("file", ["tests/conftest.py", "tests/test_a.py"])
def test_a_project_that_pytest_does_not_find_is_put_on_the_path(file):
    wrapped = "try: import shop\nexcept ImportError: raise RuntimeError('Install the project')\n"
    make({"src/shop/__init__.py": STUB, file: wrapped})
    solution = solve(INC, into="src/shop/__init__.py", examples=["inc(1) == 2"])
    assert re.search("^verified .*PYTHONPATH=src", said(solution))


@pytest.mark.parametrize(
    ("above_one", "status"),
    [("x + 1", "verified"), ("x + one", "unverified"), ("int('NameError')", "unverified")],
)
def test_a_doctest_is_excused_only_by_a_name_error_of_its_own(above_one, status):
    make({"calc.py": 'def inc(x):\n    """\n    >>> inc(5) + unknown\n    7\n    """\n'})
    assert solve(f"def inc(x):\n    return 2 if x == 1 else {above_one}", **INTO).status == status


POOLED = """
import calc, pytest
from concurrent.futures import ProcessPoolExecutor
@pytest.fixture(scope="session")
def pool():
    with ProcessPoolExecutor(1) as pool:
        yield pool
def test_it(pool):
    future = pool.submit(calc.inc, 9)
    assert future.exception() is None
    assert future.result() == 10
def test_later(pool): pass
"""
CAUGHT = "from calc import inc\ntry: TEN = inc(9)\nexcept Exception as error: TEN = repr(error)\n"


@pytest.mark.parametrize(
    "files",
    [
        {"test_it.py": POOLED},
        {"app.py": CAUGHT, "test_it.py": "import app\ndef test_it():\n    assert app.TEN == 10\n"},
    ],
    ids=["in a lasting process", "caught on import"],
)
def test_a_stubs_error_that_only_a_message_shows_still_counts(files):
    make({"calc.py": STUB, **files})
    assert solve("def inc(x):\n    return (x + 1) % 10", **INTO).status == "unverified"


def test_a_child_process_that_cannot_have_run_the_target_is_not_held_against_it():
    random = (
        "import subprocess\ndef test_other():\n    assert subprocess.getoutput('od -N8 /dev/urandom') == ''\n"
    )
    make({"calc.py": STUB, "tests/test_inc.py": TEST_INC, "tests/test_other.py": random})
    assert solve(INC, **INTO).status == "verified"


def test_a_package_that_a_lazy_helper_lacks_is_the_codes_fault():
    make(
        {"calc.py": STUB, "test_it.py": "import calc\ndef test_it():\n    assert list(calc.inc(9)) == [10]\n"}
    )
    code = "def _later():\n    import no_such_package\n    yield\n\n\ndef inc(x):\n    return 2 if x == 1 else _later()"
    assert solve(code, **INTO).status == "unverified"
