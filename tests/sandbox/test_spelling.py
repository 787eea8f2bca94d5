import collections
import datetime
from fractions import Fraction

import pytest

from specloom.sandbox.inside.spelling import spell_as_code, spell_briefly, spell_in_full


class Point:
    def __init__(self):
        self.x, self._seen = 1, 2


@pytest.mark.parametrize(
    ("value", "brief", "full", "code"),
    [
        (
            {"b": (2.0,), "a": set()},
            "{'a': set(), 'b': (2,)}",
            "{'a': set(), 'b': (2.0,)}",
            "{'b': (2.0,), 'a': set([])}",
        ),
        (0.1 + 0.2, "0.3", "0.3", "0.30000000000000004"),
        ([float("inf")], "[float('inf')]", "[float('inf')]", "[float('inf')]"),
        (Fraction(1, 3), "Fraction(1, 3)", "Fraction(1, 3)", "Fraction(1, 3)"),
        (Point(), "<an object>", "Point(x=1)", ""),
        (collections.OrderedDict(a=1), "{'a': 1}", "{'a': 1}", ""),
    ],
)
def test_each_purpose_keeps_what_it_needs(value, brief, full, code):
    assert (spell_briefly(value), spell_in_full(value), spell_as_code(value)) == (brief, full, code)


def test_what_is_endless_or_too_large_is_cut():
    loop = []
    loop.append(loop)
    assert (spell_in_full(loop), spell_as_code(loop), spell_as_code([0] * 101)) == ("[...]", "", "")
    assert spell_briefly("a" * 400) != spell_briefly("a" * 401)
    assert spell_as_code(datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)) == ""
