import pytest

from specloom.evidence.likeness import is_alike


@pytest.mark.parametrize(
    ("got", "expected", "agree"),
    [
        (0.1 + 0.2, 0.3, True),
        (1e-10, 0.0, True),
        (2.0, 2, True),
        (2.0000001, 2, False),
        (1_000_000.01, 1_000_000.0, False),
        (10**20 + 1, 10**20, False),
        (10**400, 1.5, False),
    ],
)
def test_a_result_has_an_examples_tolerance(got, expected, agree):
    assert is_alike(f"[{got!r}]", f"[{expected!r}]", is_exact=False) == agree
