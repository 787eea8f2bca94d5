from dataclasses import replace
from pathlib import Path

import pytest
from fakes import Scripted, chat, fenced
from projects import make, pytest_passes

import specloom
from specloom.core.checks import Evaluate, Job, Survey
from specloom.evidence.speed import Timing
from specloom.inputs.enlarging import ladders_from

pytestmark = [pytest.mark.evidence, pytest.mark.slow]

UNIQUE = """def unique(items: list[int]) -> list[int]:
    kept = []
    for item in items:
        if item not in kept:
            kept.append(item)
    return kept
"""
QUICK = "def unique(items: list[int]) -> list[int]:\n    return list(dict.fromkeys(items))"
REORDERS = "def unique(items: list[int]) -> list[int]:\n    return sorted(set(items))"
CART = """class Cart:
    def __init__(self, prices):
        self.prices = prices

    def total(self, discount):
        return round(sum(self.prices) * discount(), 2)
"""
TEST_CART = """from cart import Cart


def test_total():
    assert Cart([1.25, 2]).total(lambda: 0.5) > 0
    assert Cart([]).total(lambda: 1) == 0
"""


def edit(*codes, file="lib.py", **options):
    model = Scripted(*map(fenced, codes))
    options = {"same_behaviour": True, "no_cache": True, **options}
    return specloom.edit("Tidy it.", file, model=model, **options), model


def test_a_change_of_behaviour_goes_back_to_the_model(cli, server):
    make({"lib.py": UNIQUE})
    server.answers = [chat(fenced(REORDERS)), chat(fenced(QUICK))]
    result = cli("edit", "Simplify unique.", "lib.py", "--same-behaviour", "--json", *server.flags).json
    assert result["reason"].startswith("the change passed the comparison with the old code")
    assert "unique([1, 0]) == [1, 0]" in server.bodies[1]["messages"][0]["content"]
    assert "fromkeys" in Path("lib.py").read_text()
    assert pytest_passes()


def test_the_calls_of_the_tests_are_compared_even_where_the_tests_still_pass():
    make({"cart.py": CART, "test_cart.py": TEST_CART})
    method = (
        "class Cart:\n    def total(self, discount):\n        return round(discount() * sum(self.prices), {})"
    )
    solution, _ = edit(method.format(1), file="cart.py", strategy="direct")
    assert (solution.status, Path("cart.py").read_text()) == ("failed", CART)
    found = solution.counterexample
    assert ("test_cart.py::test_total" in found.call, found.expected, found.got) == (True, "1.62", "1.6")
    solution, _ = edit(method.format(2), file="cart.py")
    assert (solution.status, solution.examples[0].detail) == ("verified", "agreed on 2 calls from your tests")
    assert solution.files == (Path("cart.py"),)


def test_what_varies_between_runs_of_the_old_code_is_no_difference():
    code = "import os\n\n\ndef tag(n: int):\n    return os.urandom(8).hex() if n == 7000 else n + n\n"
    make({"lib.py": code, "test_lib.py": "from lib import tag\n\n\ndef test_tag():\n    assert tag(7000)\n"})
    assert edit(code.replace("n + n", "2 * n"))[0].status == "verified"


@pytest.mark.parametrize(
    ("old", "new", "status", "words"),
    [
        (
            "def f(x):\n    return x.size",
            "def f(x):\n    return x.size + 0",
            "unverified",
            "no input could be made",
        ),
        ("def f(x: int):\n    print(x)", "def f(x: int):\n    print(-x)", "unverified", "nothing to compare"),
        (
            "RATE = 2\ndef f(x: int):\n    return x",
            "RATE = 3\ndef f(x: int):\n    return +x",
            "unverified",
            "RATE changed",
        ),
        ("RATE = 2\ndef f(x: int):\n    return x * RATE", "RATE = 3", "failed", "f(1)"),
        ("def f(x: int):\n    return x", "def f(x: int, y: int):\n    return x", "failed", "TypeError"),
        (
            "def f(x: int):\n    if x < 0:\n        raise ValueError(x)\n    return x",
            "def f(x: int):\n    return abs(x)",
            "failed",
            "expected raises ValueError",
        ),
        (
            "def _g(x: int):\n    return x + 1\ndef f(x: int):\n    return _g(x)",
            "def _g(x: int, step: int):\n    return x + step\ndef f(x: int):\n    return _g(x, 1)",
            "verified",
            "old code",
        ),
        (
            "def f(x: int):\n    return x\ndef g(x: int):\n    return -x",
            "<<<<<<< SEARCH\ndef g(x: int):\n    return -x\n=======\n>>>>>>> REPLACE",
            "failed",
            "lib.py::g is gone",
        ),
    ],
)
def test_what_is_compared(old, new, status, words):
    make({"lib.py": f"{old}\n"})
    solution, _ = edit(new, strategy="direct")
    assert (solution.status, words in solution.reason) == (status, True), solution.reason


TWICE = "def twice(x: int):\n    return x + x\n"
STOCK = """class Stock:
    def __init__(self, count: int):
        self._count = count

    def take(self, n: int) -> bool:
        self._count -= n
        return True
"""


@pytest.mark.parametrize(
    ("code", "old", "new", "status"),
    [
        ("_RATE = 2\ndef fee(order):\n    return order.size * _RATE\n", "= 2", "= 3", "unverified"),
        (
            "from math import floor\ndef low(row):\n    return floor(row.x)\n",
            "import floor",
            "import ceil as floor",
            "unverified",
        ),
        ("class Point(dict):\n    pass\n", "(dict)", "", "unverified"),
        ("LIMITS = {}\nLIMITS['b'] = 5\n", "5", "500", "unverified"),
        (STOCK, "-=", "+=", "failed"),
        (STOCK, "_count", "_left", "verified"),
        (
            "def f(xs: list[int]):\n    return sorted(xs)\n",
            "return sorted(xs)",
            "xs.sort()\n    return xs",
            "failed",
        ),
        ("def f(xs: list[int]):\n    return {x: 0 for x in sorted(xs)}\n", "sorted(xs)", "xs", "failed"),
        ("def f(n: int):\n    return 2 * n // 2\n", "//", "/", "failed"),
        ("def f(width: int):\n    return width\n", "width", "w", "failed"),
        ("def f(n: int):\n    return [n] * 3000\n", "3000", "2999", "failed"),
        ("def f(n: int):\n    'Raises KeyError.'\n    return {1: 5, 2: 6}[n]\n", "[n]", ".get(n)", "failed"),
        (
            "from collections import namedtuple\nR = namedtuple('R', 'q')\ndef f(n: int):\n    return R(n)\n",
            "R(n)",
            "(n,)",
            "failed",
        ),
    ],
)
def test_a_change_beside_a_harmless_one(code, old, new, status):
    make({"lib.py": code + TWICE})
    changed = code.replace(old, new) + TWICE.replace("x + x", "2 * x")
    solution, _ = edit(f"<<<<<<< SEARCH\n{code}{TWICE}=======\n{changed}>>>>>>> REPLACE", strategy="direct")
    assert solution.status == status, solution.reason


def test_the_whole_call_is_timed_whatever_its_function_is_called(sandbox):
    survey = Survey((Evaluate("f(1)"),), "f")
    (result,) = sandbox.run(Job("import time\nf = lambda n: time.sleep(0.01)", (survey,)))
    assert result.surveyed.observations[0].spent >= 0.01


@pytest.fixture
def clock(monkeypatch):
    """Each survey takes as long as its code has lines, so that no test depends on the machine's speed."""
    from specloom.project.project_workspace import ProjectWorkspace

    real = ProjectWorkspace.run

    def run(self, job):
        results = real(self, job)
        if job.checks[0].kind != "survey":
            return results
        surveyed, spent = results[0].surveyed, job.program.count("\n") / 1000
        observations = tuple(replace(observation, spent=spent) for observation in surveyed.observations)
        return (replace(results[0], surveyed=replace(surveyed, observations=observations)),)

    monkeypatch.setattr(ProjectWorkspace, "run", run)


def test_only_a_measured_speed_up_is_accepted(clock):
    make({"lib.py": UNIQUE})
    solution, model = edit(UNIQUE.replace("kept", "seen"), QUICK, same_behaviour=False, faster=True)
    assert "not clearly faster: 1.00 times" in model.prompts[1]
    assert (solution.status, "It is 3.0 times as fast for unique" in solution.reason) == ("verified", True)


def test_a_difference_on_large_inputs_alone_is_found(clock):
    make({"lib.py": UNIQUE})
    solution, _ = edit(QUICK.replace("(items))", "(items[:99]))"), faster=True, strategy="direct")
    assert (solution.status, "range(" in solution.counterexample.call) == ("failed", True)


def test_a_speed_up_must_clear_the_noise():
    assert Timing("", [10, 11, 12, 10, 11], [5, 6, 5, 7, 5]).is_faster
    assert not Timing("", [10, 11, 12, 10, 11], [5, 6, 5, 10.5, 5]).is_faster
    assert not Timing("", [11] * 5, [10] * 5).is_faster


@pytest.mark.parametrize(
    "call",
    [
        "f([3, 1, 2], 3)",
        "f({'a': (1, 2.5)}, key='ab')",
        "f(7)",
        "f([dict(name='a', age=3)])",
        "f('two words')",
        "f([['a'], ['b']], {1}, (1, 2))",
        "f([{'a': None}])",
    ],
)
def test_enlarged_calls_grow(call):
    ladders = list(ladders_from(Evaluate(call)))
    sizes = [
        [len(repr(eval(each.expression, {"f": lambda *a, **k: (a, k)}))) for each in one] for one in ladders
    ]
    assert sizes
    assert all(each == sorted(each) and each[0] < each[-1] for each in sizes)
