"""Interactive sessions as people paste them, put into the form that `doctest.DocTestParser` reads."""

import re
from collections.abc import Iterator

from specloom.spec.examples.markdown import FENCE
from specloom.spec.examples.values import open_brackets

PROMPT = re.compile(r"( *+(?:[-*] ++|Examples?: *+)?)(?:>>>(?!>)|In ?\[[\d *]*+\]:) ?(.*)")
CONTINUATION = re.compile(r" *+\.\.\.+:? ?(.*)")
IPYTHON_OUTPUT = re.compile(r" *+Out ?\[\d*+\]: ?(.*)")
CLAUSE = re.compile(r"\s|(?:else|elif|except|finally)\b")
END_OF_DOCSTRING = re.compile(r" *+(?:\"\"\"|''') *+$")


def trimmed(text: str) -> str:
    """Without blank space around it, except before a first prompt, whose margin its output shares."""
    return re.sub(r"\A\s*\n", "", text).rstrip() if text.lstrip().startswith(">>>") else text.strip()


def split_transcripts(text: str) -> Iterator[tuple[bool, str]]:
    """In order: each doctest example (True), dedented, and each line of prose (False)."""
    original = text.split("\n")
    lines = [*(line.expandtabs() for line in original), ""]
    at, fence = 0, ""
    while at < len(original):
        if prompt := PROMPT.match(lines[at]):
            source, at = _source(lines, at)
            output, at = _output(lines, at, len(prompt[1]), fence)
            yield True, "\n".join([">>> " + "\n... ".join(source), *output])
            continue
        if mark := FENCE.match(lines[at]):
            fence = "" if mark[1][0] == fence else fence or mark[1][0]
        yield False, original[at]
        at += 1


def _source(lines: list[str], at: int) -> tuple[list[str], int]:
    """The statement that begins on line `at`, and the number of the line after it."""
    prompt = PROMPT.match(lines[at])
    assert prompt
    source = [prompt[2].lstrip()]
    depth = open_brackets(source[0])
    is_block = False
    for following in range(at + 1, len(lines)):
        line, last = lines[following], source[-1].rstrip()
        is_block = is_block or last.endswith(":")
        if continued := CONTINUATION.match(line):
            code = continued[1]
        elif again := PROMPT.match(line):
            code = again[2]
            if not (depth > 0 or last.endswith("\\") or last[:1] == "@" or (is_block and CLAUSE.match(code))):
                break
        elif depth > 0 and line[len(prompt[1]) :][:1] in (" ", *")]}") and line.strip():
            code = line[len(prompt[1]) :]
        else:
            break
        source.append(code)
        depth += open_brackets(code)
    at += len(source)
    while source[1:] and not source[-1].strip():
        source.pop()
    return source, at


def _output(lines: list[str], at: int, margin: int, fence: str) -> tuple[list[str], int]:
    # A notebook leaves a blank line between a cell and its result.
    if at + 1 < len(lines) and not lines[at].strip() and IPYTHON_OUTPUT.match(lines[at + 1]):
        at += 1
    output: list[str] = []
    while (line := lines[at]).strip() and not PROMPT.match(line) and not END_OF_DOCSTRING.match(line):
        indent = len(line) - len(line.lstrip(" "))
        closes_fence = (mark := FENCE.match(line)) and mark[1][0] == fence
        if closes_fence or (output and indent < margin):
            break
        margin = min(margin, indent)
        result = IPYTHON_OUTPUT.match(line)
        output += filter(str.strip, [result[1] if result else line[margin:]])
        at += 1
    return output, at
