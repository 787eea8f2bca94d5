"""What several formats share."""

import re
from typing import Any

TYPING = "from typing import *"
# human-eval's limit for a whole test.
SECONDS = 3.0
# EvalPlus makes up to a thousand calls in one test.
PLUS_SECONDS = 15.0
REQUIRED_TEXTS = {"entry_point", "problem-description", "question", "question_content", "statement"}
OTHER_TEXTS = {"description", "prompt", "solution", "starter_code", "text"}
ID_KEYS = ("id", "problem-id", "problem_id", "task_id")
TEXT_LISTS = {"dependencies", "given_tests", "prompts", "test_list"}


def check_texts(record: dict[str, Any]) -> None:
    """A task is built only when it is wanted, which is too late to find that its text is a number."""
    for key, value in record.items():
        if key in REQUIRED_TEXTS or (key in OTHER_TEXTS and value is not None):
            if not isinstance(value, str):
                raise TypeError(f"its {key} must be text")
        elif key == "given_tests" and isinstance(value, str) and isinstance(record.get("test"), list):
            # LPW's HumanEval-ET has text there, which is never used.
            continue
        elif (
            key in TEXT_LISTS
            and value
            and not (isinstance(value, list) and all(isinstance(each, str) for each in value))
        ):
            raise TypeError(f"its {key} must be a list of texts")
    for part in record.get("subproblems") or ():
        check_texts(part)


def with_whole_ids(record: dict[str, Any]) -> dict[str, Any]:
    """pandas and spreadsheets write 11 as 11.0."""
    ids = {key: record[key] for key in ID_KEYS if isinstance(record.get(key), float)}
    return record | {key: int(value) for key, value in ids.items() if value.is_integer()}


def seconds_for(test: str) -> float:
    return PLUS_SECONDS if "def assertion(" in test else SECONDS


def classes_under_test(reference: str, test: str) -> tuple[str, ...]:
    return tuple(
        name for name in re.findall(r"(?m)^class (\w+)", reference) if re.search(rf"\b{name}\b", test)
    )
