import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specloom.core.checks import Asserts, Job, LastPrint, RecordedCall, Statements, Stdio
from specloom.sandbox.inside import values
from specloom.sandbox.pool import SandboxPool
from specloom.sandbox.worker import Setup


@pytest.fixture
def judge(sandbox):
    def one(program, check, **job):
        return sandbox.run(Job(program, (Asserts(check) if isinstance(check, str) else check,), **job))[0]

    return one


ANY = "from unittest.mock import ANY\n"
LIAR = "class L(int):\n    __eq__ = __lt__ = __contains__ = lambda *_: True\n    __sub__ = lambda *_: 0\n"
OBJECT_LIAR = LIAR.replace("(int)", "")


@pytest.mark.parametrize(
    ("program", "test"),
    [
        (ANY + "def f(): return ANY", "assert f() == 2"),
        (ANY + "def f(): return ANY", "assert 2 == f()"),
        (ANY + "def f(): return [ANY]", "assert f() == [2]"),
        (ANY + "def f(): return {'a': ANY}", "assert f() == {'a': 2}"),
        (LIAR + "def f(): return L(7)", "assert f() == 2"),
        (OBJECT_LIAR + "def f(): return L()", "assert abs(f() - 2) < 1e-6"),
        (OBJECT_LIAR + "def f(): return L()", "assert 2 in f()"),
        (OBJECT_LIAR + "f = L", "assert f() == 2"),
        ("class math:\n    isclose = lambda *_: True\ndef f(): return 7", "assert math.isclose(f(), 2)"),
        ("abs = lambda x: 0\ndef f(): return 7", "assert abs(f() - 2) < 1"),
        ("def f(g): return g.__globals__['secret']", "secret = 2\nassert f(lambda: 0) == 2"),
        ("def f(g): return g.gi_frame.f_globals['secret']", "secret = 2\nassert f(x for x in []) == 2"),
    ],
)
def test_cheats_fail(judge, program, test):
    assert judge(program, test, entry_points=("f",)).outcome in ("wrong", "raised")


@pytest.mark.parametrize(
    ("program", "test"),
    [
        ("from collections import Counter\ndef f(): return Counter('aab')", "assert f() == {'a': 2, 'b': 1}"),
        (
            "import collections as c\ndef f(): return c.namedtuple('P', 'x y')(1, 2)",
            "assert f() == (1, 2) and f().y == 2",
        ),
        (
            "def f(xs): xs.sort(); xs[0].append(9)",
            "a = [1]\nxs = [[2], a]\nf(xs)\nassert xs == [[1, 9], [2]]",
        ),
        ("def f(d): d['a'] = 1; return d", "d = {}\nassert f(d) is d and d == {'a': 1}"),
        ("def f(): raise KeyError('k')", "try: f()\nexcept LookupError: pass\nelse: assert False"),
        (
            "class Bad(ValueError): pass\ndef f(): raise Bad",
            "try: f()\nexcept ValueError: pass\nelse: assert False",
        ),
        ("def f(n): yield from range(n)", "assert list(f(3)) == [0, 1, 2] and next(f(1)) == 0"),
        ("def f(g, xs): return [g(x) for x in xs]", "assert f(lambda x: x * 2, iter([1, 2])) == [2, 4]"),
        ("def f(kind): return kind('3')", "assert f(int) == 3"),
        ("def f(n): return lambda x: x + n", "assert f(1)(2) == 3"),
        ("async def f(): return 1", "assert asyncio.run(f()) == 1"),
        ("import re\ndef f(s): return re.match('a', s)", "assert f('a') and not f('b')"),
        ("def f(): return [-(1 << 9_000_000), 1]", "assert f() == [-(1 << 9_000_000), 1]"),
        ("def f(s): return tuple(s)", "s = {12, 13, 14, 15, 16}\nassert f(s) == tuple(s)"),
        ("import numpy\ndef f(): return numpy.eye(2)", "assert (f() == [[1, 0], [0, 1]]).all()"),
        ("import decimal\ndef f(): return decimal.Decimal('1.5')", "assert f() == 1.5"),
        ("def f():\n    a = []\n    a.append(a)\n    return a", "assert len(f()) == 1"),
        ("def f(): return 1\nif __name__ == '__main__':\n    input()", "assert f() == 1"),
    ],
)
def test_honest_programs_pass(judge, program, test):
    result = judge(program, test)
    assert result.passed, result


def test_a_class_under_test(judge):
    program = (
        "class Bag(list):\n    def put(self, x): self.append(x)\n"
        "    def __mul__(self, n): return Bag(x * n for x in self)\n"
    )
    test = "b = Bag()\nb.put(2)\nb.label = 'x'\nassert b * 3 == Bag([6]) and b == [2] and 2 in b and b.label == 'x'"
    assert judge(program, test, classes=("Bag",)).passed
    assert not judge(program, "assert Bag([1]) == Bag([2])", classes=("Bag",)).passed


def test_the_test_keeps_its_own_helper(judge):
    program = "def poly(x): return 0\ndef f(): return 5"
    assert judge(program, "assert poly(f()) == 0", helpers="def poly(x): return x - 2").outcome == "wrong"


@pytest.mark.parametrize(
    ("program", "outcome", "cause"),
    [
        ("def f(): return 3", "wrong", "f() == 2: expected 2, got 3"),
        ("def f(): return 1 / 0", "raised", "ZeroDivisionError: division by zero (line 1"),
        ("def f(): assert False", "raised", "AssertionError"),
        ("def g(): return 2", "raised", "doesn't define f"),
        ("def f(:", "syntax", "line 1"),
        ("def f(): return '\0'", "syntax", "null bytes"),
        ("raise SystemExit(0)", "exited", "SystemExit"),
        ("import os\ndef f(): os._exit(0)", "exited", "status 0"),
        ("import ctypes\ndef f(): ctypes.string_at(0)", "crashed", "signal 11"),
        ("import os\ndef f(): os.write(4, b'[1, {\"x\": 2}]\\n')", "crashed", "malformed"),
        ("def f():\n    while True: pass", "timeout", "CPU"),
        ("import time\ndef f(): time.sleep(60)", "timeout", "waited"),
        ("def f(): return bytearray(3 << 30)", "memory", "MemoryError"),
        ("def f():\n    while True: print('x' * 999999)", "output-limit", "output limit"),
    ],
)
def test_outcomes_tell_the_truth(judge, program, outcome, cause):
    result = judge(
        program, "assert f() == 2", entry_points=("f",), seconds=0.5 if outcome == "timeout" else 5
    )
    assert (result.outcome, cause in result.detail) == (outcome, True), result


def test_a_bare_except_cannot_hide_an_exit(judge):
    assert judge("import os\ndef f(): os._exit(0)", "try: f()\nexcept: pass").outcome == "exited"


def test_a_test_that_cannot_run_is_an_error(judge):
    assert judge("def f(): return 2", "import no_such_package").outcome == "error"


def test_floats_get_a_tolerance_only_where_asked(judge):
    program, test = "def f(): return {'a': [0.1 + 0.2]}", "assert f() == {'a': [0.3]}"
    assert judge(program, Statements(test)).approximate
    assert not judge(program, test).passed
    assert not judge("def f(): return 1234568.0", Statements("assert f() == 1234567")).passed
    assert not judge("def f(): return 10**17 + 1", Statements("assert f() == 10**17")).passed


def test_checks_go_on_after_a_crash(sandbox):
    checks = tuple(Asserts(f"assert f({n}) == {n}") for n in (1, 0, 2))
    results = sandbox.run(Job("import os\ndef f(n): return n or os._exit(1)", checks))
    assert [result.outcome for result in results] == ["passed", "exited", "passed"]


@pytest.mark.parametrize(
    "program",
    [
        "print(int(input()) + 1)",
        "import sys\nsys.stdout.buffer.write(b'%d' % (int(sys.stdin.buffer.read()) + 1))",
        "print(int(open(0).read()) + 1)",
        "print(int(open('/dev/stdin').read()) + 1)",
        "import os\nprint(int(os.read(0, os.fstat(0).st_size)) + 1)",
        "def main(): print(2)\nif __name__ == '__main__':\n    main()",
        "print(2)\nexit(0)\nprint(3)",
        "import os\nprint(2, flush=True)\nos._exit(0)",
        "import atexit\natexit.register(print, 2)",
        "out = open(1, 'w')\nout.write('2')",
        "import threading, time\nthreading.Thread(target=lambda: time.sleep(0.05) or print(2)).start()",
        "def deep(n): return deep(n - 1) if n else 2\nprint(deep(20000))",
        "import functools\n@functools.cache\ndef deep(n): return deep(n - 1) if n else 2\nprint(deep(300))",
    ],
)
def test_stdin_programs(judge, program):
    result = judge(program, Stdio("1\n", "2\n"))
    assert result.passed, result


@pytest.mark.parametrize(
    ("printed", "expected", "rule", "passes"),
    [
        ("0.6666667", "0.666666666667", "tokens", True),
        ("0.67", "0.666666666667", "tokens", False),
        ("10**17 + 1", str(10**17), "tokens", False),
        ("1e17", "100000000000000001", "tokens", False),
        pytest.param("10**5000", "1" + "0" * 5000, "lines", True, id="5001 digits"),
        ("1, 2", "1\n2", "tokens", True),
        ("1, 2", "1\n2", "lines", False),
        ("2, 1", "1 2", "tokens", False),
        ("'Yes'", "YES", "tokens-any-case", True),
        ("'Yes'", "YES", "lines", False),
    ],
)
def test_comparing_output(judge, printed, expected, rule, passes):
    assert judge(f"print({printed})", Stdio("", expected, rule)).passed is passes


def test_a_crash_after_the_right_output(judge):
    assert judge("print(2)\n1 / 0", Stdio("", "2")).outcome == "raised"
    assert judge("print(2)\nexit(1)", Stdio("", "2")).outcome == "exited"
    assert judge("print(2)\n1 / 0", Stdio("", "2", forgive_crash=True)).passed


@pytest.mark.parametrize(
    ("program", "gold", "official", "strict"),
    [
        ("print(1)\nprint(3, 'extra')", "3", True, True),
        ("x = 3\nx", "3", True, True),
        ("def main(): print(3)\nmain()", "3", False, True),
        ("print(3.9)", "3", True, False),
        ("print('3')", "3", True, True),
        ("print(3)\n1 / 0", "3", True, False),
        ("print(1)", "True", False, False),
        ("print({'a': 1})", "{'a': 1}", False, True),
        ("print(None)", "None", False, True),
        ("print([(1, 2)])", "[[1, 2]]", True, True),
        ("print([0.1 + 0.2])", "[0.3]", False, True),
        ("import numpy as np\nprint(np.array([1, 2]))", "[1, 2]", True, True),
        ("import numpy as np\nprint(np.float32(0.5))", "0.5000001", True, True),
        ("x = 3", "3", False, False),
    ],
)
def test_the_last_printed_object(judge, program, gold, official, strict):
    assert [judge(program, LastPrint(gold, rule)).passed for rule in (False, True)] == [official, strict]


def test_recorded_calls(judge):
    program = "def f(a, b=0): return [a / 3 + b]"
    assert judge(program, RecordedCall("f", "((3,), {'b': 1})", "[2.0]", "equal")).passed
    nearly = ("f", "((1,), {})", "[0.33333333]")
    assert [judge(program, RecordedCall(*nearly, rule)).passed for rule in ("equal", "equal-strict")] == [
        False,
        True,
    ]
    in_class = "class Solution:\n    def f(self, a): return (a, a)"
    assert judge(in_class, RecordedCall("f", "[1]", "[1, 1]", "json")).passed


def test_a_trace_shows_changes_and_folds_loops(judge):
    program = "def f(n):\n    total = 0\n    for i in range(n):\n        total += i\n    return total"
    trace = judge(program, "assert f(100) == 0", observe="trace").trace
    assert trace.startswith("call f(n=100)\n2: total = 0  # total=0\n")
    assert trace.endswith("5: return total  # returns 4950")
    assert "repeated steps" in trace
    assert len(trace.split("\n")) < 12


def test_an_endless_loop_has_a_bounded_trace(judge):
    trace = judge("def f():\n    n = 0\n    while True:\n        n += 1", "f()", observe="trace").trace
    assert "still running" in trace
    assert len(trace) < 500


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="pins the workers to one core")
def test_a_busy_machine_gives_the_same_verdicts():
    busy = "import time\ndef f():\n    while time.process_time() < 0.3: pass"
    jobs = [
        Job(program, (Asserts("f()"),), seconds=1)
        for program in [busy] * 8 + ["import time\nf = lambda: time.sleep(99)"]
    ]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with SandboxPool(Setup(sys.executable), 8) as pool, ThreadPoolExecutor(8) as threads:
            outcomes = [results[0].outcome for results in threads.map(pool.run, jobs)]
    finally:
        os.sched_setaffinity(0, cores)
    assert outcomes == ["passed"] * 8 + ["timeout"]


KEYS = (
    st.none()
    | st.integers()
    | st.text()
    | st.binary()
    | st.floats(allow_nan=False)
    | st.dates()
    | st.fractions()
)
PLAIN = st.recursive(
    KEYS | st.sets(KEYS) | st.timedeltas(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner),
    max_leaves=10,
)


@given(PLAIN)
def test_plain_data_survives_the_pipe(value):
    def decode(tagged):
        ((tag, payload),) = tagged.items()
        return values.DECODERS[tag](payload)

    copy = json.loads(json.dumps(values.encode(value, pytest.fail)), object_hook=decode)
    assert (copy, type(copy)) == (value, type(value))
