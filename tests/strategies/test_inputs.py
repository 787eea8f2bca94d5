import ast

from hypothesis import given
from hypothesis import strategies as st

from specloom.core.checks import Evaluate
from specloom.python.syntax import names_in
from specloom.spec.examples.parser import read_example
from specloom.strategies.evidence.inputs import fitted, probes_from, read_calls

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=6,
)


def test_variations_cover_empty_negative_repeated_and_boundary():
    probes = probes_from([read_example("f([1, 2, 3]) == 6"), read_example("f(7) == 1")])
    edges = {probe.call.expression: probe.edge for probe in probes}
    assert {"f([])": True, "f(-7)": True, "f([1, 2, 3, 1])": False, "f(8)": False}.items() <= edges.items()


def test_an_argument_that_is_changed_in_place_is_varied_where_it_is_set():
    probe = probes_from([read_example("xs = [2, 1, 3]; f(xs); xs == [1, 2, 3]")])[0]
    assert probe.call == Evaluate("xs", "xs = [3, 1, 2]\nf(xs)")


@given(st.lists(VALUES, max_size=3))
def test_every_probe_is_python(arguments):
    for probe in probes_from([read_example(f"f(*{arguments!r}, {', '.join(map(repr, arguments))}) == 1")]):
        assert isinstance(ast.parse(probe.call.expression, mode="eval").body, ast.Call)


@given(st.lists(st.sampled_from(["f(", ")", "[", "1", ",", "'", "\n", "x", "open(", "“"])).map("".join))
def test_proposed_calls_hold_only_values(text):
    assert all(names_in(call.expression)[1] == {"f"} for call in read_calls(text, "f"))


def test_proposed_calls_are_fitted_to_the_signature():
    calls = read_calls("f(1, 2, 3)\nf()\nf([4])", "f")
    assert [each.expression for each in fitted(calls, "def f(xs): pass", "f")] == ["f([1, 2, 3])", "f([4])"]
    assert [each.expression for each in fitted(calls, "def f(a, b=0): pass", "f")] == ["f([4])"]


def test_proposed_calls_do_not_depend_on_the_names_of_parameters():
    calls = read_calls("f(b=2, a=1)\nf(1, c=3)\nf(1, b=2, d=4)", "f")
    kept = fitted(calls, "def f(a, b=0, c=0, *, d=0): pass", "f")
    assert [each.expression for each in kept] == ["f(1, 2)", "f(1, c=3)", "f(1, 2, d=4)"]
