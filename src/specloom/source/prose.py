"""Examples that stand inside a requirement: doctests, and calls followed by an arrow or a verb."""

import ast
import re
import textwrap
from collections.abc import Iterator

from specloom.core.errors import InputError
from specloom.core.task import Example, Origin
from specloom.source import examples
from specloom.source.examples import ARROW, MAX_EXAMPLE_CHARACTERS, MISLEADING, RAISES, STRING, VERB, is_value
from specloom.source.syntax import parse, parse_expression

PROMPT = re.compile(r"[ \t]*>>>(?: |$)(.*)")
END_OF_OUTPUT = re.compile(r"\s*(?:$|>>>|```|\"\"\"|''')")
BRACKET_OR_STRING = re.compile(rf"{STRING}|[()\[\]{{}}]")
AFTER_CALL = re.compile(
    rf"[` \t]*(?:#+[ \t]*)?(?:(?:(?:{ARROW})\s*)?{RAISES}|(?:{ARROW}|={{1,3}}|{VERB})[` \t]*)"
)
# After anything else, such as a unit or an operator, the value is only part of what was meant.
END_OF_VALUE = re.compile(
    r"[ \t]*(?:$|[`.,;:!()#|—–\"']|//|--? |\*\*"
    r"|(?i:and|as|because|but|for|if|since|so|when|whereas|which|while)\b)",
    re.MULTILINE,
)
MAX_EXAMPLES = 200


def find_examples(text: str, name: str, origin: Origin = "requirement") -> list[Example]:
    doctests, prose = _read_doctests(text, name, origin)
    found = [*doctests, *_read_prose(prose, name, origin)]
    return list({example.text: example for example in found}.values())


def closing_bracket(text: str, opening: int) -> int | None:
    """The offset after the bracket that closes the one at `opening`."""
    depth = 0
    for token in BRACKET_OR_STRING.finditer(text, opening, opening + MAX_EXAMPLE_CHARACTERS):
        depth += (token[0] in "([{") - (token[0] in ")]}") if len(token[0]) == 1 else 0
        if not depth:
            return token.end()
    return None


def _read_doctests(text: str, name: str, origin: Origin) -> tuple[list[Example], str]:
    lines = text.split("\n")
    found: list[Example] = []
    prose, setup = [], ""
    at = 0
    while at < len(lines) and len(found) <= MAX_EXAMPLES:
        prompt = PROMPT.match(lines[at])
        at += 1
        if not prompt:
            prose.append(lines[at - 1])
            continue
        source, start = prompt[1], at
        while at < len(lines) and not END_OF_OUTPUT.match(lines[at]):
            at += 1
        output = lines[start:at]
        while output and output[0].lstrip().startswith("... "):
            source += "\n" + output.pop(0).lstrip()[4:]
        source = examples.straighten(source).strip()
        if (
            len(output) > 1
            and "print" not in source
            and _is_value(output[0])
            and not _is_value(output[1])
            and not _is_value("".join(output))
        ):
            # People often go on with prose right below the value.
            output, at = output[:1], at - len(output) + 1
        if re.search(r"doctest:.*\+(?:SKIP|ELLIPSIS)", source):
            continue
        example = _doctest(source, textwrap.dedent("\n".join(output)).strip(), origin, setup)
        if example and name in examples.called_names(examples.source_of(example)):
            found.append(example)
        if _changes_state(source, setup) and not (example and " raises " in example.text.split("\n")[-1]):
            setup = f"{setup}\n{source}".strip()[:MAX_EXAMPLE_CHARACTERS]
    return found, "\n".join(prose)


def _changes_state(source: str, setup: str) -> bool:
    tree = parse(source)
    if not tree or not tree.body:
        return False
    if not isinstance(tree.body[0], ast.Expr | ast.Assert):
        return True
    variables = set(re.findall(r"^(\w+) *=", setup, re.MULTILINE))
    return "(" in source and any(
        isinstance(node, ast.Name) and node.id in variables for node in ast.walk(tree)
    )


def _is_value(text: str) -> bool:
    return is_value(parse_expression(examples.python_constants(examples.straighten(text))))


def _doctest(source: str, output: str, origin: Origin, setup: str) -> Example | None:
    node = parse_expression(source)
    if not output or not parse(source):
        if isinstance(node, ast.Call) and _has_plain_arguments(node) and isinstance(node.func, ast.Name):
            return examples.asserting(f"{ast.get_source_segment(source, node)} is None", origin)
        try:
            return examples.read_example(f"{setup}\n{source}", origin) if not _is_setup(source) else None
        except InputError:
            return None
    code = ast.get_source_segment(source, node) or source if node else source
    if output.startswith("Traceback"):
        error = re.search(r"^(?!Traceback)(?:\w+\.)*([A-Z]\w*)", output, re.MULTILINE)
        return examples.raising(code, error[1] if error else "Exception", origin, setup)
    if error := re.match(r"[A-Z]\w*(?:Error|Exception)\b", output):
        return examples.raising(code, error[0], origin, setup)
    value = examples.python_constants(examples.straighten(output))
    wanted = parse_expression(value)
    if node and wanted and is_value(wanted) and not code.startswith("print(") and not MISLEADING.match(value):
        return examples.equality(code, ast.get_source_segment(value, wanted) or value, origin, setup)
    if node is None and "print" not in source:
        # An assignment shows nothing, so what follows it is prose.
        return None
    return examples.showing(code, output.replace("<BLANKLINE>", ""), origin, setup)


def _is_setup(source: str) -> bool:
    tree = parse(source)
    return bool(tree and tree.body and not isinstance(tree.body[-1], ast.Expr | ast.Assert))


def _has_plain_arguments(call: ast.Call) -> bool:
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    return all(is_value(argument) or isinstance(argument, ast.Lambda) for argument in arguments)


def _read_prose(text: str, name: str, origin: Origin) -> Iterator[Example]:
    mentions = [found.start() for found in re.finditer(rf"(?<![\w.]){re.escape(name)} ?\(", text)]
    for start, end in list(zip(mentions, [*mentions[1:], len(text)], strict=False))[: 5 * MAX_EXAMPLES]:
        snippet = examples.straighten(text[start : min(end, start + MAX_EXAMPLE_CHARACTERS)])
        close = closing_bracket(snippet, snippet.index("("))
        call = examples.python_constants(snippet[:close])
        node = parse_expression(call) if close else None
        after = AFTER_CALL.match(snippet, close or 0)
        if not (after and isinstance(node, ast.Call) and _has_plain_arguments(node)):
            continue
        rest = snippet[after.end() :]
        error = after["error"] or next(iter(re.findall(r"\A[A-Z]\w*(?:Error|Exception)\b", rest)), "")
        if error:
            yield examples.raising(call, error, origin)
        elif (value := leading_value(rest)) and _is_whole(value, rest):
            yield examples.equality(call, value, origin)


def _is_whole(value: str, text: str) -> bool:
    after = examples.python_constants(text).partition(value)[2]
    return bool(END_OF_VALUE.match(after)) and not MISLEADING.match(text)


def leading_value(text: str) -> str | None:
    """The longest value that `text` starts with, before any remark on it."""
    text = examples.python_constants(text.lstrip(" \t"))
    inside = (closing_bracket(text, 0) or 0) if text[:1] in ("(", "[", "{") else 0
    line = text[:inside] + text[inside:].partition("\n")[0]
    breaks = [
        found.start() for found in re.finditer(rf"{STRING}|\s|[`;)]|[.,](?!\d)|$", line) if len(found[0]) < 2
    ]
    for end in reversed([end for end in breaks if end >= inside][:40]):
        value = line[:end].rstrip(" .,")
        if is_value(node := parse_expression(value)) and node:
            return ast.get_source_segment(value, node)
    return None
