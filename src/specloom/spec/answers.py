"""A user's answer to "what should this call give?", as a test."""

import re
from dataclasses import replace

from specloom.core.checks import Evaluate
from specloom.core.errors import InputError
from specloom.core.ports import Choice
from specloom.core.task import Example
from specloom.python.syntax import BUILTINS, parse_expression
from specloom.spec.examples.expected_errors import ERROR_NAME, read_error
from specloom.spec.examples.parser import RAISES, asserting, checking, equality, raising
from specloom.spec.examples.values import is_value, python_constants, straighten

LONGEST_OPTION = 200


def is_offerable(behaviour: str) -> bool:
    """A hang, an object, or an exception that only one program defines can't become a test for all."""
    if behaviour.startswith("raises "):
        return behaviour.removeprefix("raises ") in BUILTINS - {
            "NameError",
            "UnboundLocalError",
            "RecursionError",
        }
    return len(behaviour) <= LONGEST_OPTION and is_value(parse_expression(behaviour))


def choice_of(call: Evaluate, behaviour: str) -> Choice:
    """Whether the call should do that. An iterator is asked about as a list."""
    if behaviour.startswith("iter("):
        call, behaviour = replace(call, expression=f"list({call.expression})"), behaviour[len("iter(") : -1]
    return Choice(call, (behaviour,), confirms=True)


def in_words(behaviour: str) -> str:
    return behaviour if behaviour.startswith("raises ") else f"gives {behaviour}"


def denial_of(choice: Choice) -> str:
    """The answer of one who knows that the option is wrong, and doesn't say what is right."""
    return f"not {choice.options[0]}"


def example_from(choice: Choice, answer: str) -> Example:
    """Raises `InputError` for an answer that is neither a value nor an exception."""
    answer, call = straighten(answer.strip()), choice.call
    if choice.confirms and answer == denial_of(choice):
        if choice.options[0].startswith("raises "):
            return checking(call.expression, "answer", call.setup)
        return asserting(f"{call.expression} != {choice.options[0]}", "answer", call.setup)
    named = re.fullmatch(rf"{RAISES}|(?P<bare>{ERROR_NAME})", answer)
    if named and ((error := named["error"] or named["bare"]) in BUILTINS or error.islower()):
        # The call may be in the set-up, where the example looks at an argument afterwards.
        return raising("\n".join(filter(None, [call.setup, call.expression])), read_error(error), "answer")
    if not is_value(parse_expression(python_constants(answer))):
        raise InputError(
            f"{answer!r} is not a Python value. Put text in quotes, or name a built-in exception:"
            " raises ValueError"
        )
    return equality(call.expression, python_constants(answer), "answer", call.setup)
