"""A result that a comment gives for the code before it, as in `print(f(1))  # 2`."""

import ast
import re

from specloom.core.checks import Doctest
from specloom.core.task import Example, Origin
from specloom.python.awaiting import awaits
from specloom.python.syntax import parse_expression, text_of
from specloom.spec.examples.bug_reports import is_called_wrong
from specloom.spec.examples.parser import ARROW, VERB
from specloom.spec.examples.results import stated_error, stated_value, with_result

PRINTS = r"(?i:(?:expected )?(?:outputs?|prints?)|should (?:output|print))\b"
MARKER = re.compile(
    rf"\s*+(?:(?P<text>{ARROW}|{PRINTS})|={{1,2}}|{VERB}|(?i:expected(?: result)?|expects?|result)\b)"
    r"(?: is\b)?[ \t]*+:?\s*+"
)
REMARK_WORD = re.compile(
    r"\W*+|.*:|(?:ok(?:ay)?|fine|good|works|fails|passes|crashes|error|empty|slow|todo|fixme|noqa|test|example"
    r"|demo|debug|usage|check)\W*+",
    re.IGNORECASE,
)
ROUGH = re.compile(r"(?:[~≈]|about|approx)|[-\d.]+(?:\.\.\.|…)", re.IGNORECASE)
RETURNS_TEXT = re.compile(
    r"-> ?str\b|\b(?:returns?|as|to|into) (?:an?|the|its) (?:\w+ )?string\b", re.IGNORECASE
)


def _is_printed_text(comment: str, shown: ast.expr) -> bool:
    """One word, or words that repeat an argument, as "Hello, Al" does for `greet("Al")`."""
    if len(words := comment.split()) == 1:
        return not REMARK_WORD.fullmatch(comment)
    texts = [part.value for part in ast.walk(shown) if isinstance(part, ast.Constant)]
    quoted = any(mark in comment for mark in "'\"`")
    return (
        len(words) < 5
        and not quoted
        and any(
            isinstance(text, str) and text[1:] and text in comment and " is " not in comment for text in texts
        )
    )


def states_error(comment: str) -> bool:
    marker = MARKER.match(comment)
    return bool(stated_error(comment[marker.end() if marker else 0 :]))


def states_result(comment: str) -> bool:
    return bool(MARKER.match(comment) or stated_error(comment) or stated_value(comment))


def commented(code: str, comment: str, origin: Origin, setup: str, returns_text: bool) -> Example | None:
    """`print` hides a string's quotes, so `returns_text` tells whether `# 101` means a number."""
    marker = MARKER.match(comment)
    result = comment[marker.end() if marker else 0 :].strip()
    if ROUGH.match(result):
        return None
    match parse_expression(code):
        case ast.Call(func=ast.Name(id="print"), args=[shown], keywords=[]) if not isinstance(
            shown, ast.Starred
        ):
            example = with_result(text_of(code, shown), result, origin, setup)
            is_text = returns_text and bool(re.fullmatch(r"[-\d.]+", result))
            if example and not is_text:
                return example
            is_text = is_text or _is_printed_text(result, shown)
        case ast.Call(func=ast.Name(id="print")):
            is_text = False
        case _:
            says_printed = marker and "print" in marker[0].lower()
            if not says_printed:
                return with_result(code, result, origin, setup)
            is_text = False
    # Without a marker, words in a comment may as well be a remark.
    if not (is_text or (marker and marker["text"])) or not result or is_called_wrong("", "", result):
        return None
    whole = f"{setup}\n{code}".strip()
    session = ">>> " + code.replace("\n", "\n... ") + f"\n{result}"
    return (
        None
        if awaits(whole)
        else Example(f"{whole} shows {result!r}", Doctest(setup, session, whole), origin)
    )
