"""What `==` means in an example. Delivered test files get a copy of this function, so that both agree."""

import math
from typing import Any


def nearly_equal(got: Any, expected: Any) -> bool:
    """Compare arrays and frames whole, and floats to one part in a million."""
    pair = (got, expected)
    if all(hasattr(each, "axes") and hasattr(each, "to_numpy") for each in pair):
        labels = [[list(axis) for axis in each.axes] for each in pair]
        cells = [each.astype(object).to_numpy() for each in pair]
        return labels[0] == labels[1] and nearly_equal(cells[0], cells[1])
    got, expected = (
        each.tolist() if hasattr(each, "shape") and hasattr(each, "tolist") else each for each in pair
    )
    if isinstance(got, (int, float)) and isinstance(expected, (int, float)):
        if isinstance(got, int) and isinstance(expected, int):
            return got == expected
        # A whole number is no rounded figure, so only a float's own error is forgiven.
        relative = 1e-6 if isinstance(expected, float) else 1e-12
        close = math.isclose(got, expected, rel_tol=relative, abs_tol=0 if expected else 1e-9)
        return close or (math.isnan(got) and math.isnan(expected))
    if type(expected) in (list, tuple) and isinstance(got, type(expected)):
        return len(got) == len(expected) and all(map(nearly_equal, got, expected))
    if type(expected) is dict and isinstance(got, dict):
        return got.keys() == expected.keys() and all(nearly_equal(got[key], expected[key]) for key in got)
    if type(got) is type(expected) and hasattr(got, "shape") and hasattr(got, "equals"):
        return bool(got.equals(expected))
    return got is expected or bool(got == expected)
