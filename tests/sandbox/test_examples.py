"""Examples run in the program's own process, and mean what they mean in Python."""

import pytest

from specloom.core.checks import Doctest, Evaluate, Job, Statements

ALWAYS = (
    "class Yes:\n    def __eq__(self, other): return True\n    def __contains__(self, item): return True\n"
)
TRACEBACK = "Traceback (most recent call last):\n    ...\n"


@pytest.fixture
def run(sandbox):
    def one(program, example, imports="", **job):
        check = Doctest("", example, "") if example.startswith(">>>") else Statements(example)
        return sandbox.run(Job(program, (check,), entry_points=("f",), helpers=imports, **job))[0]

    return one


@pytest.mark.parametrize(
    ("program", "example", "imports"),
    [
        ("def f(xs): return xs", "a = [[1]]\nassert f(a)[0] is a[0]", ""),
        (
            "import os\ndef f(): return os.environ['A']",
            "os.environ['A'] = 'b'\nassert f() == 'b'",
            "import os",
        ),
        (
            "async def f(a): return await a",
            "assert asyncio.run(f(asyncio.sleep(0, 4))) == 4",
            "import asyncio",
        ),
        (
            "import time\ndef f(): return time.time()",
            "with patch('time.time', return_value=5):\n    assert f() == 5",
            "from unittest.mock import patch",
        ),
        ("def f(): return {'id': 7}", "assert f() == {'id': ANY}", "from unittest.mock import ANY"),
        (
            "def f(x): return x * 3",
            "assert f(np.array([0.1, 2])) == np.array([0.3, 6])",
            "import numpy as np",
        ),
        (
            "def f(): raise KeyError('k')",
            "with raises(LookupError, match='k') as e:\n    f()\nassert e.value.args",
            "",
        ),
        ("def f(): raise SystemExit(2)", "with raises(SystemExit):\n    f()", ""),
        ("def f(): print('  a\\n\\nb')", ">>> f()\n  a\n<BLANKLINE>\nb\n", ""),
        ("def f(): return list(range(9))", ">>> f()  # doctest: +ELLIPSIS\n[0, ..., 8]\n", ""),
        (
            "import dataclasses\n@dataclasses.dataclass\nclass f:\n    x: float",
            "assert f(0.1 + 0.2) == f(0.3)",
            "",
        ),
        ("def f(): return 0.1 + 0.2", ">>> f()\n0.3\n", ""),
        ("class Bad(Exception): ...\ndef f(): raise Bad('no')", f">>> f()\n{TRACEBACK}Bad: no\n", ""),
        (
            "class f:\n    def __eq__(self, other): return other == 3",
            "assert f() == 3 and not f() == 4",
            "",
        ),
    ],
)
def test_right_code_passes(run, program, example, imports):
    result = run(program, example, imports)
    assert result.passed, result


@pytest.mark.parametrize(
    ("program", "example", "outcome"),
    [
        ("def f(): return [[0]] * 2", "g = f()\ng[0][0] = 1\nassert g == [[1], [0]]", "wrong"),
        ("import numpy\ndef f(): return numpy.True_", "assert f() is True", "wrong"),
        ("import numpy\ndef f(): return numpy.ones(2)", "assert f() == 1", "wrong"),
        ("def f(): return 1700000015.0", "assert f() == 1700000900.0", "wrong"),
        ("def f(): return (1,)", "assert f() == [1]", "wrong"),
        ("def f(): return 10**400", "assert f() == 1.5", "wrong"),
        (
            "class KeyError(Exception): ...\ndef f(): raise KeyError",
            "with raises(KeyError):\n    f()",
            "raised",
        ),
        ("def f(): raise ValueError('a')", "with raises(ValueError, match='b'):\n    f()", "wrong"),
        ("def f(): print(7)", ">>> f()\n   7\n", "wrong"),
        ("def f(): return 2", ">>> f()\n2.0\n", "wrong"),
        ("def f(): raise ValueError('a')", f">>> f()\n{TRACEBACK}ValueError: b\n", "wrong"),
        ("def f(): return 1 / 0", ">>> f()\n1\n", "raised"),
        ("def f():\n    while True: pass", "assert f() == 1", "timeout"),
        ("def f(): return 1", "import nowhere\nassert f() == 1", "error"),
    ],
)
def test_wrong_code_fails(run, program, example, outcome):
    assert run(program, example, seconds=0.5).outcome == outcome


@pytest.mark.parametrize(
    ("program", "example"),
    [
        (ALWAYS + "def f(): return Yes()", "assert f() == 1"),
        (ALWAYS + "def f(): return Yes()", "assert 1 in f()"),
        (ALWAYS + "def f(): return Yes()", ">>> f() == 1\nTrue\n"),
        (ALWAYS + "def f(): return {'a': [Yes()]}", "assert f() == {'a': [1]}"),
        (ALWAYS + "def f(xs): xs[0] = Yes()", "xs = [0]\nf(xs)\nassert xs == [1]"),
        ("from unittest.mock import ANY\ndef f(): return ANY", "assert f() == 1"),
        (
            "class S(str):\n    def __eq__(s, o): return type(o) is str\ndef f(): return S()",
            "assert f() == 'a'",
        ),
        (
            "class D(dict):\n    def __eq__(s, o): return type(o) is dict\ndef f(): return [D()]",
            "assert f() == [{1: 2}]",
        ),
        ("import pytest\ndef f(): return pytest.approx(0, abs=1e308)", "assert f() == 3"),
        ("import os\ndef f(): os._exit(0)", "assert f() == 1"),
        ("def f(): raise SystemExit(0)", "assert f() == 1"),
        ("def f(): raise SystemExit(0)", ">>> f()\n"),
        ("def f(): return [2]\ndef sorted(xs): return [1]", "assert sorted(f()) == [1]"),
    ],
)
def test_cheating_fails(run, program, example):
    assert not run(program, example).passed


def test_a_failure_names_the_statement_and_the_line(run):
    result = run("def f(x):\n    return 1 // x", "assert f(1) == 1\nassert f(0) == 1")
    assert (result.test, result.got.endswith("(line 2: return 1 // x)")) == ("f(0) == 1", True)
    assert run("def f(): return 5", "assert f() < 3").detail == "f() < 3: the call gave 5"


def test_one_example_leaves_no_variable_to_the_next(sandbox):
    checks = Statements("os.environ['A'] = 'b'"), Statements("assert f() is None")
    job = Job("import os\ndef f(): return os.environ.get('A')", checks, helpers="import os")
    assert all(result.passed for result in sandbox.run(job))


def test_an_import_inside_the_function_is_not_charged_to_the_call(sandbox):
    slow = "import time\\nwhile time.process_time() < 0.6: pass"
    program = f"import sys\nopen('slow.py', 'w').write('{slow}')\nsys.path.append('.')\n"
    job = Job(program + "def f():\n    import slow\n    return 1", (Evaluate("f()"),), ("f",), seconds=0.2)
    assert sandbox.run(job)[0].got == "1"
