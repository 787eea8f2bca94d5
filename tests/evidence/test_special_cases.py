import pytest

from specloom.evidence.special_cases import special_case_in
from specloom.python.codebase import Codebase

OLD = "def size(x):\n    if x == 'mb':\n        return 6\n    return len(x)\n\n\ndef inc(x):\n    return x\n"
TESTS = "assert inc(40) == 41\nassert inc('n/a') is None\nassert inc([]) == 0\nassert size('kb') == 1024\n"


def special_case(old, new, request=""):
    codebase = Codebase(["calc.py"], lambda path: OLD.encode())
    return special_case_in(codebase.with_text("calc.py", OLD.replace(old, new)), TESTS, request)


@pytest.mark.parametrize(
    "body",
    [
        "return 41",
        "return {40: 41}.get(x, x)",
        "return 41 if x == 40 else x",
        "if x in (40,):\n        return 41\n    return x",
        "return x + ('pytest' in sys.modules)",
    ],
)
def test_an_answer_to_the_test_alone_is_found(body):
    assert special_case("return x\n", f"{body}\n") == body.partition("\n")[0]


@pytest.mark.parametrize(
    "body",
    [
        "return x + 1",
        "if x == []:\n        return 0\n    return x",
        "if x == 'n/a':\n        return None\n    return x",
        "if x >= 40:\n        return 41\n    return x",
    ],
)
def test_a_general_case_is_not(body):
    assert not special_case("return x\n", f"{body}\n")


def test_nor_is_one_more_row_of_a_table_or_what_the_request_asks_for():
    assert not special_case("    return len", "    if x == 'kb':\n        return 1024\n    return len")
    assert not special_case("return x\n", "return 41 if x == 40 else x\n", "give 41 for 40")
