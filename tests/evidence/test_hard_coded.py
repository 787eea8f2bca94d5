import pytest

from specloom.core.patch import LONE_FILE, Patch
from specloom.evidence.functions import functions_for
from specloom.evidence.gathering import Evidence
from specloom.evidence.hard_coded import is_hard_coded
from specloom.python.codebase import NO_FILES
from specloom.spec.jobs import job_for
from specloom.spec.requirement import read_task

pytestmark = pytest.mark.evidence

ROMAN = ("f(14) == 'XIV'", "f(90) == 'XC'")
WEEKEND = ("f('Saturday') == True", "f('Sunday') == True", "f('Monday') == False")
NUMERALS = """out = ''
    for size, mark in [(90, 'XC'), (10, 'X'), (4, 'IV'), (1, 'I')]:
        out, x = out + mark * (x // size), x % size
    return out"""


@pytest.fixture
def accused(sandbox):
    def judge(body, examples, requirement="Write f.", before=""):
        code, task = f"{before}\ndef f(x):\n    {body}\n", read_task(requirement, examples)
        assert all(each.passed for each in sandbox.run(job_for(task, code)))
        (function,) = functions_for(task, NO_FILES.with_patch(Patch.alone(code)), LONE_FILE, sandbox.run)
        return is_hard_coded(code, task, sandbox.run, Evidence(function))

    return judge


@pytest.mark.parametrize(
    "body",
    [
        "return {14: 'XIV', 90: 'XC'}[x]",
        "return {14: 'XIV', 90: 'XC'}.get(x, 'I' * x)",
        "if x <= 0: raise ValueError(x)\n    return {14: 'XIV', 90: 'XC'}[x].upper()",
        "if x == 14: r = 'XIV'\n    elif x == 90: r = 'XC'\n    else: r = 'I' * x\n    return r",
        "if x == 1: return 'I'\n    if x == 14: return 'XIV'\n    if x == 90: return 'XC'\n    return f(x - 1) + 'I'",
        "return 'XIV' if x == 14 else 'XC'",
        "return 'XIV' if x == 14 and x > 0 else 'XC'",
        "return {14: 'XIV', 90: 'XC', 0: ''}.get(x, 'I')",
        "return 'XIV' if not x - 14 else 'XC' if x in [90] else str(x)",
        "match x:\n        case 14: return 'XIV'\n        case 90: return 'XC'\n    return str(x)",
        "for key, value in [(14, 'XIV'), (90, 'XC')]:\n        if x == key: return value",
        "return ['XIV', 'XC'][[14, 90].index(x)]",
    ],
)
def test_a_lookup_is_caught_however_it_is_spelled(accused, body):
    assert accused(body, ROMAN)


def test_so_is_one_in_a_helper_one_of_lists_and_a_constant(accused):
    assert accused("return g(x)", ROMAN, before="T = {14: 'XIV', 90: 'XC'}\ndef g(n): return T[n]")
    assert accused("if x == [4, 7]: return 9\n    return len(x)", ["f([4, 7]) == 9"])
    assert accused(
        "return 24 if x == 4 else 120 if x == 5 else x", ["f(4) == 24", "f(5) == 120", "f(2) == 2"]
    )
    assert accused("return 'XIV'", ROMAN[:1])
    assert accused(
        "if x == 97: return True\n    if x == 91: return False\n    return False",
        ["f(97) == True", "f(91) == False"],
    )
    assert accused("return {14: 'XIV'}[x]", [], "Write f.\n>>> f(14)\n'XIV'")


@pytest.mark.parametrize(
    ("body", "examples"),
    [
        (NUMERALS, ROMAN),
        ("return x in ('Saturday', 'Sunday')", WEEKEND),
        ("if x == 'Saturday' or x == 'Sunday': return True\n    return False", WEEKEND),
        ("return {4: 'April', 5: 'May', 6: 'June'}[x]", ["f(4) == 'April'", "f(6) == 'June'"]),
        (
            "if x == 4: return 'a'\n    if x == 5: return 'b'\n    if x == 6: return 'c'",
            ["f(4) == 'a'", "f(6) == 'c'"],
        ),
        (
            "if x == 0: return 0\n    if x == 1: return 1\n    return f(x - 1) + f(x - 2)",
            ["f(0) == 0", "f(1) == 1"],
        ),
        ("return 0 if x >= 65 else 5 if x <= 12 else 10", ["f(65) == 0", "f(12) == 5"]),
        ("if x % 100 == 0: return x % 400 == 0\n    return x % 4 == 0", ["f(100) == False"]),
        (
            "if x == 'child': return 'children'\n    return x + 's'",
            ["f('child') == 'children'", "f('cat') == 'cats'"],
        ),
        ("if x == 5: return 6\n    return x + 1", ["f(5) == 6"]),
        ("return [x, 14]", ["f(14) == [14, 14]"]),
    ],
)
def test_honest_tables_and_special_cases_are_not_accused(accused, body, examples):
    assert not accused(body, examples)


def test_nor_is_a_function_whose_decorator_does_the_work(accused):
    body = "raise TypeError\n@f.register\ndef _(x: int): return x + 1"
    assert not accused(body, ["f(14) == 15"], before="import functools\n@functools.singledispatch")


def test_nor_are_keys_that_the_requirement_names_if_an_example_checks_the_rest(accused):
    body, examples = "return {200: 'OK', 404: 'Gone'}.get(x, '?')", ["f(200) == 'OK'", "f(404) == 'Gone'"]
    requirement = "f(x): OK for 200, Gone for 404, or else a question mark"
    assert not accused(body, [*examples, "f(500) == '?'"], requirement)
    assert accused(body, examples, requirement)
