"""Lenient readers for the prose that methods ask of a model. Each returns nothing rather than guess."""

import ast
import re
from graphlib import CycleError, TopologicalSorter

from specloom.core.ports import Question
from specloom.core.task import Part
from specloom.python.syntax import BUILTINS, parse, parse_expression
from specloom.spec.examples.values import closing_bracket, leading_value, straighten

ANGLES = ("Key concepts", "Purpose", "Inputs", "Outputs", "Edge cases", "Exceptions")
MAX_QUESTIONS = 3
MAX_PARTS = 8
SHORTEST_QUOTED_LINE = 12
BULLET = r"[ \t>#*•-]*(?:\d+[.)][ \t*]*)?"
HEADING = re.compile(
    rf"^{BULLET}(key concept|(?:method )?purpose|input|output|edge case|exception)"
    r"[\w &]{0,20}[ *]*(?::[ *]*|$)",
    re.IGNORECASE | re.MULTILINE,
)
NUMBERED = re.compile(r"^[ \t#*]*(?:step )?\d+[.):]", re.IGNORECASE | re.MULTILINE)
ANSWER_LABEL = re.compile(
    rf"^{BULLET}(?:(?:suggested |likely )?answer|suggestion|a) ?\d*[ *]*:[ *]*", re.IGNORECASE
)
QUESTION_LABEL = re.compile(rf"^{BULLET}(?:(?:question|q) ?\d*[ *]*[:.][ *]*)?", re.IGNORECASE)
RESULT = re.compile(
    r"\b(?:result|output|answer|returns?|returned)\b(?: value)?(?: is| will be| would be)?[*:=` \t\n]+", re.I
)


def without_code(text: str) -> str:
    return re.sub(r"^[ \t]*```.*?(?:^[ \t]*```[ \t]*$|\Z)", "", text, flags=re.DOTALL | re.MULTILINE).strip()


def without_quotes(text: str, code: str) -> str:
    """As one paragraph, less blocks of code and any sentence that has a line of `code` in any spacing."""
    lines = {"".join(line.split()) for line in code.split("\n") if len(line.strip()) >= SHORTEST_QUOTED_LINE}
    sentences = re.split(r"\n|(?<=[a-z`)][.!?]) +(?=[A-Z])", without_code(text))
    kept = [
        sentence for sentence in sentences if not any(line in "".join(sentence.split()) for line in lines)
    ]
    return " ".join(filter(None, map(str.strip, kept)))


def read_angles(text: str) -> dict[str, str]:
    headings = list(HEADING.finditer(text))
    angles: dict[str, str] = {}
    for heading, following in zip(headings, [*headings[1:], None], strict=False):
        angle = next(each for each in ANGLES if each.lower()[:5] in heading[1].lower())
        section = text[heading.end() : following and following.start()].strip()
        # After the last angle, a model often goes on to restate them all.
        if content := " ".join((section if following else section.split("\n\n")[0]).split()):
            angles.setdefault(angle, content)
    return {angle: angles[angle] for angle in ANGLES if angle in angles}


def read_questions(text: str) -> list[Question]:
    pairs: list[list[str]] = []
    for line in filter(str.strip, text.split("\n")):
        if label := ANSWER_LABEL.match(line):
            if pairs and not pairs[-1][1]:
                pairs[-1][1] = line[label.end() :].strip()
        elif "?" in line:
            question, _, rest = QUESTION_LABEL.sub("", line).rpartition("?")
            pairs.append([f"{question}?", ANSWER_LABEL.sub("", rest.strip(" *")).strip()])
        elif pairs and not pairs[-1][1]:
            pairs[-1][1] = line.strip(" -*")
    distinct = {question: answer for question, answer in reversed(pairs) if answer}
    return [Question(*pair) for pair in reversed(distinct.items())][:MAX_QUESTIONS]


def read_plan(text: str) -> str:
    """The numbered or bulleted steps, without the talk around them."""
    lines = without_code(text).split("\n")
    marked = [at for at, line in enumerate(lines) if NUMBERED.match(line)]
    marked = marked or [at for at, line in enumerate(lines) if re.match(r"\s*[-*•] ", line)]
    if not marked:
        return ""
    end = marked[-1] + 1
    while end < len(lines) and lines[end].startswith((" ", "\t", "-")):
        end += 1
    steps = "\n".join(line.rstrip() for line in lines[marked[0] : end] if line.strip())
    return steps if re.search(r"[^\W\d]", steps) else ""


def reaches(walkthrough: str, expected: str) -> bool | None:
    """Whether a walk-through's last lines state `expected` as the result; None where that can't be read."""
    ending = "\n".join(walkthrough.strip().split("\n")[-3:])
    _, *after = RESULT.split(ending)
    stated = leading_value(straighten(after[-1])) if after else None
    got, wanted = parse_expression(stated or ""), parse_expression(expected)
    try:
        return bool(ast.literal_eval(got) == ast.literal_eval(wanted)) if got and wanted else None
    except (ValueError, TypeError):
        return None


def read_verdict(text: str) -> bool | None:
    """The stated verdict; failing that, the first word that judges."""
    judgement = r"\b(?:(yes|correct|right)|no|incorrect|wrong|not (?:correct|right))\b"
    labelled = list(re.finditer(rf"verdict\W*{judgement}", text, re.IGNORECASE))
    found = labelled[-1] if labelled else re.search(judgement, text, re.IGNORECASE)
    return bool(found[1]) if found else None


def read_tree(text: str, root: str) -> list[Part]:
    """The helpers of `root`, bottom-up. Empty where there are none or they form a cycle."""
    entries: dict[str, tuple[str, str]] = {}
    heads = list(re.finditer(rf"^{BULLET}`?(?:def )?([^\W\d]\w*)\(", text, re.MULTILINE))[: 4 * MAX_PARTS]
    for head, following in zip(heads, [*heads[1:], None], strict=False):
        close = closing_bracket(text, head.end() - 1) or head.end()
        signature = f"def {head[1]}{text[head.end() - 1 : close]}:"
        job = text[close : following and following.start()].split("\n\n")[0]
        job = " ".join(re.sub(r"\A *-> *[\w\[\], |]+", "", job).split()).lstrip("`*:–—- ")
        if job and head[1] not in BUILTINS and parse(f"{signature} ..."):
            entries.setdefault(head[1], (signature, job))
    uses = {name: _uses(job, [*entries], name) for name, (_, job) in entries.items()}
    try:
        order = [name for name in TopologicalSorter(uses).static_order() if name != root]
    except CycleError:
        return []
    if len(order) > MAX_PARTS or any(root in uses[name] for name in order):
        return []
    return [Part(name, entries[name][1], uses[name], entries[name][0]) for name in order]


def _uses(job: str, names: list[str], own: str) -> tuple[str, ...]:
    clause = re.search(
        r"\b(?:uses?|using|calls?|calling|depends on)\b(.*?)(?:\bexample\b|$)", job, re.IGNORECASE
    )
    words = re.findall(r"\w+", clause[1]) if clause else []
    return tuple(name for name in names if name != own and name in words)
