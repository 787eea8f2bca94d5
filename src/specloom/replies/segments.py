"""A reply as stretches of Python statements, with its reasoning, prose and fences taken away."""

import html
import re
import textwrap
from dataclasses import dataclass, replace

from specloom.core.cached import cached_property
from specloom.python.indents import leading, unindented
from specloom.python.statements import CODE_START, MAX_PARSES, Statement, statements_in
from specloom.python.syntax import (
    LONGEST_CHAIN,
    is_too_deep,
    parse,
    unix_newlines,
)

FENCE = re.compile(r"^[ \t]*(?:`{3,}|~{3,})[ \t]*([\w+.-]*)[^`\n]*$|^\[/?PYTHON\]$", re.MULTILINE)
# A fence that shares its line with prose before it, or with the last line of code.
GLUED_FENCE = re.compile(r"(?<=[^\s`'\"])[ \t]*(```(?:python3?|py)?)[ \t]*$", re.MULTILINE)
PYTHON_LABEL = re.compile(r"|i?py.*|text|plaintext|code|u?diff|patch")
INDENTED_DEFINITION = re.compile(r"^([ \t]+)(?:def|class|import|from) .*\n(?:\1.*\n|[ \t]*\n)*", re.MULTILINE)
ENTITY = r"&(?:lt|gt|amp|quot|apos|#\d+|#x[\da-fA-F]+);"
# Strings and comments are matched only to be passed over.
ENTITY_IN_CODE = re.compile(
    rf"({ENTITY})|#.*|(\"\"\"|''')(?s:.*?)(?:\2|\Z)|([\"'])(?:\\.|[^\\\n])*?(?:\3|$)", re.MULTILINE
)
THINK_END = "</think>"


@dataclass(frozen=True)
class Segment:
    text: str
    fenced: bool
    # Nothing follows it, so a cut reply may have ended inside it.
    open_ended: bool
    # The fence's language, and the line of that fence.
    label: str = ""
    fence: str = ""

    @property
    def is_python(self) -> bool:
        return bool(PYTHON_LABEL.fullmatch(self.label))

    @cached_property
    def statements(self) -> list[Statement]:
        """What is too deep counts as broken, so that nothing later walks it."""
        return [
            Statement(each.text, None) if len(each.text) > LONGEST_CHAIN and is_too_deep(each.text) else each
            for each in self._parsed()
        ]

    def _parsed(self) -> list[Statement]:
        found = statements_in(self.text if parse(self.text) else unindented(self.text))
        if self.fenced or any(
            re.match(r"(?:async )?def |class |@", each.text) or each.node for each in found
        ):
            return found
        # Markdown's other kind of code block: indented, between lines of prose.
        block = INDENTED_DEFINITION.search(f"{self.text}\n")
        return statements_in(textwrap.dedent(block[0])) if block else found


def segments_of(reply: str) -> list[Segment]:
    return _python_in(answer_in(reply))


def answer_in(reply: str) -> str:
    """What follows the reasoning, for a reply that holds code."""
    reply = unix_newlines(reply)
    if THINK_END not in reply:
        return "" if reply.lstrip().startswith("<think>") else reply
    # A tag in code that parses can only be in a string or a comment.
    quoted = [each.text for each in _python_in(reply) if THINK_END in each.text and parse(each.text)]
    hidden = reply
    for code in quoted:
        hidden = hidden.replace(code, " " * len(code))
    tags = list(re.finditer(f"(?<!['\"]){THINK_END}(?!['\"])", hidden))
    return reply[tags[-1].end() :] if tags else reply


def without_reasoning(reply: str) -> str:
    """For replies that are prose."""
    answer = unix_newlines(reply).rpartition(THINK_END)[2].strip()
    return "" if answer.startswith("<think>") else answer


def _python_in(answer: str) -> list[Segment]:
    segments = (each for each in split_at_fences(answer) if each.is_python and each.text.strip())
    return list(segments)[-MAX_PARSES:]


def split_at_fences(answer: str) -> list[Segment]:
    """In any language."""
    answer = GLUED_FENCE.sub(lambda glued: _unglued(answer, glued), answer)
    segments: list[Segment] = []
    start, current = 0, Segment("", fenced=False, open_ended=False)
    for fence in FENCE.finditer(answer):
        text = answer[start : fence.start()]
        if len(segments) < MAX_PARSES and ends_inside_string(text, answer[fence.end() :]):
            continue
        # Markdown that holds a block of code is put in a longer fence.
        if not current.is_python and 0 < fence[0].count("`") < current.fence.count("`"):
            continue
        segments.append(_filled(current, text))
        start, label = fence.end(), (fence[1] or "").lower()
        is_opening = bool(label) or not current.fenced
        current = Segment("", is_opening, False, label, fence[0] if is_opening else "")
    return [*segments, replace(_filled(current, answer[start:]), open_ended=True)]


def _filled(segment: Segment, text: str) -> Segment:
    """Without the margin that Markdown gave it."""
    margin = leading(segment.fence)
    if all(line.startswith(margin) for line in text.split("\n") if line.strip()):
        text = "\n".join(line.removeprefix(margin) for line in text.split("\n"))
    return replace(segment, text=without_entities(text) if segment.is_python else text)


def without_entities(text: str) -> str:
    """Decode the escapes that HTML gave to Python code."""
    # Whether it parses can't tell: `a &gt; b` does, as two statements.
    if "&" in text and any(found[1] for found in ENTITY_IN_CODE.finditer(text)):
        return re.sub(ENTITY, lambda entity: html.unescape(entity[0]), text)
    return text


def _unglued(reply: str, glued: re.Match[str]) -> str:
    line = reply[reply.rfind("\n", 0, glued.start()) + 1 : glued.start()]
    return glued[0] if "#" in line else f"\n{glued[1]}"


def ends_inside_string(text: str, rest: str) -> bool:
    """Tell whether a fence between `text` and `rest` lies in a string of the code."""
    is_code = any(CODE_START.match(line.lstrip()) for line in text.split("\n"))
    return is_code and any(text.count(quotes) % 2 and rest.count(quotes) % 2 for quotes in ('"""', "'''"))
