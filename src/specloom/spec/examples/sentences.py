"""Examples in running text: a call on plain values, then an arrow or a verb, then the result."""

import ast
import re
from collections.abc import Iterator

from specloom.core.task import Example, Origin
from specloom.python.syntax import parse_expression
from specloom.spec.examples.bug_reports import REACH, are_all_called_wrong, is_called_wrong
from specloom.spec.examples.expected_errors import ERROR_NAME, read_error
from specloom.spec.examples.markdown import unmarked
from specloom.spec.examples.parser import ARROW, MAX_EXAMPLES, RAISES, VERB, Unread, equality, raising
from specloom.spec.examples.values import (
    MAX_EXAMPLE_CHARACTERS,
    MISLEADING,
    closing_bracket,
    has_plain_arguments,
    leading_value,
    python_constants,
    straighten,
)

AFTER_CALL = re.compile(
    rf"[`*; \t]*+(?:(?:#++|//)[ \t]*+)?(?:(?:(?:{ARROW})\s*+)?{RAISES}|(?:{ARROW}|={{1,3}}|{VERB})[`* \t]*+)"
)
# The call is then only part of what has the value, as in `2 * f(1) == 4`.
OPERATOR_BEFORE = re.compile(r"(?:[\w)\]] ?(?:[+/%]|\*\*?)|[\d)\]] ?-|\bnot) ?\Z")
# After anything else, such as a unit or an operator, the value is only part of what was meant.
END_OF_VALUE = re.compile(
    r"[ \t]*+(?:$|[`.,;:!()#|—–\"']|//|--? |\*\*"
    r"|(?i:and|as|because|but|for|if|instead|rather|since|so|when|whereas|which|while)\b)",
    re.MULTILINE,
)


def sentence_examples(text: str, name: str, origin: Origin) -> Iterator[Example | Unread]:
    mentions = [found.start() for found in re.finditer(rf"(?<![\w.]){re.escape(name)} ?\(", text)]
    for start, end in list(zip(mentions, [*mentions[1:], len(text)], strict=False))[: 5 * MAX_EXAMPLES]:
        snippet = straighten(text[start : min(end, start + MAX_EXAMPLE_CHARACTERS)])
        close = closing_bracket(snippet, snippet.index("("))
        call = python_constants(snippet[:close])
        node = parse_expression(call) if close else None
        after = AFTER_CALL.match(snippet, close or 0)
        if not (after and isinstance(node, ast.Call) and has_plain_arguments(node)):
            continue
        before, rest = text[max(start - REACH, 0) : start], python_constants(snippet[after.end() :])
        error = after["error"] or re.match(ERROR_NAME, rest)
        value = "" if error else leading_value(rest)
        remark = rest.partition(value)[2] if value else rest
        is_meant = not (
            OPERATOR_BEFORE.search(before.replace(" **", " "))
            or is_called_wrong(before, after[0], remark)
            or are_all_called_wrong(text[start : start + REACH])
        )
        if is_meant and error:
            stated = snippet[after.start("error") if after["error"] else after.end() :]
            has_line = not unmarked(before.rpartition("\n")[2]) and ("\n" in stated or end == len(text))
            yield raising(call, read_error(stated, stands_alone=has_line), origin)
        elif is_meant and value and END_OF_VALUE.match(remark) and not MISLEADING.match(rest):
            yield equality(call, value, origin)
        # With no argument or with a default, it may be a signature.
        elif node.args or value:
            yield Unread(snippet, call)
