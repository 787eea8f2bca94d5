"""What several formats share."""

import re

TYPING = "from typing import *"
# human-eval's limit for a whole test.
SECONDS = 3.0
# EvalPlus makes up to a thousand calls in one test.
PLUS_SECONDS = 15.0


def seconds_for(test: str) -> float:
    return PLUS_SECONDS if "def assertion(" in test else SECONDS


def classes_under_test(reference: str, test: str) -> tuple[str, ...]:
    return tuple(
        name for name in re.findall(r"(?m)^class (\w+)", reference) if re.search(rf"\b{name}\b", test)
    )
