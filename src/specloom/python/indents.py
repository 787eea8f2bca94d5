"""Moving code between depths and styles of indentation, without changing a string in it."""

import ast
import re
import textwrap
from collections.abc import Sequence
from functools import lru_cache

from specloom.python.syntax import Definition, first_line, last_line, parse

INDENTED_HEADER = re.compile(r"^([ \t]+)(?:@\w|(?:async )?def |class )", re.MULTILINE)


def leading(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def text_before(lines: Sequence[str], node: ast.stmt | ast.expr | ast.alias) -> str:
    """On its first line. Columns count UTF-8 bytes."""
    return lines[node.lineno - 1].encode()[: node.col_offset].decode()


def text_after(lines: Sequence[str], node: ast.stmt | ast.expr | ast.alias) -> str:
    return lines[last_line(node) - 1].encode()[node.end_col_offset :].decode()


def indent_unit(lines: Sequence[str], module: ast.Module) -> str:
    margins = (text_before(lines, inner) for node in module.body for inner in getattr(node, "body", [])[:1])
    return next((margin for margin in margins if margin.isspace()), "    ")


def reindented(
    lines: Sequence[str], node: ast.stmt, span: range, old: str, new: str, unit: str = ""
) -> list[str]:
    """The lines of `node` in `span`, from 1, moved from the margin `old` to `new` and indented by `unit`."""
    own_unit, frozen = unit and _even_unit(lines, node), _inside_strings(lines, node)
    moved = []
    for number in span:
        line = lines[number - 1]
        if number not in frozen:
            # Python counts indentation from the last form feed.
            line = re.sub(r"^\s*\f", "", line)
            margin, depth = leading(line).removeprefix(old), 0
            while own_unit and margin.startswith(own_unit):
                margin, depth = margin.removeprefix(own_unit), depth + 1
            line = new + unit * depth + margin + line.lstrip(" \t") if line.strip() else ""
        moved.append(line)
    return moved


def shifted_out(code: str, node: ast.stmt) -> str:
    lines = _lines_of(code)
    span = range(first_line(node), last_line(node) + 1)
    return "\n".join(reindented(lines, node, span, leading(lines[node.lineno - 1]), ""))


def unindented(text: str) -> str:
    """Code as it stood in a class or a block, perhaps below its imports or with its first line stripped."""
    attempts = [text]
    if header := INDENTED_HEADER.search(text):
        attempts.append(textwrap.indent(text[: header.start()], header[1]) + text[header.start() :])
    for attempt in attempts:
        match parse(block := f"if True:\n{attempt}"):
            case ast.Module(body=[ast.If(body=[first, *_], orelse=[]) as node]):
                lines = block.split("\n")
                span = range(2, len(lines) + 1)
                return "\n".join(reindented(lines, node, span, leading(lines[first.lineno - 1]), ""))
    return textwrap.dedent(text)


@lru_cache(maxsize=2)
def _lines_of(code: str) -> tuple[str, ...]:
    """An outline shifts out each method of one file in turn."""
    return tuple(code.split("\n"))


def _even_unit(lines: Sequence[str], node: ast.stmt) -> str:
    """Empty where blocks are indented unevenly, as two depths could then become one."""
    outer = leading(lines[node.lineno - 1])
    statements = (each for each in ast.walk(node) if isinstance(each, ast.stmt))
    starts = {leading(lines[each.lineno - 1]) for each in statements if text_before(lines, each).isspace()}
    margins = {margin.removeprefix(outer) for margin in starts} - {""}
    unit = min(margins, key=len, default="    ")
    return "" if any(margin.replace(unit, "") for margin in margins) else unit


def _inside_strings(lines: Sequence[str], node: ast.stmt) -> set[int]:
    """Docstrings don't count: their margin means nothing."""
    frozen: set[int] = set()
    docstrings = set()
    for each in ast.walk(node):
        if isinstance(each, Definition) and isinstance(each.body[0], ast.Expr):
            docstrings.add(each.body[0].value)
        elif isinstance(each, ast.Constant | ast.JoinedStr) and each not in docstrings:
            broken = lines[each.lineno - 1 : last_line(each) - 1]
            # Adjacent literals may span lines without any newline being part of them.
            if any(re.search(r"\"\"\"|'''|\\$", line) for line in broken):
                frozen.update(range(each.lineno + 1, last_line(each) + 1))
    return frozen
