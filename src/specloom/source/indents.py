"""Moving code between depths and styles of indentation, without changing a string in it."""

import ast
import re

from specloom.source.syntax import Definition, first_line, module_of


def leading(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def indent_unit(code: str) -> str:
    found = re.search(
        r"(?m)^(?:async |def |class |if |for |while |try|with ).*:[ \t]*\n\s*?^([ \t]+)\S", code
    )
    return found[1] if found else "    "


def reindented(code: str, first: int, last: int, old: str, new: str, unit: str | None = None) -> list[str]:
    """Lines `first` to `last`, from 1, moved from the margin `old` to `new`, and indented by `unit`."""
    own_unit, frozen = indent_unit(code), _inside_strings(code)
    lines = []
    for number, line in enumerate(code.split("\n")[first - 1 : last], first):
        if number not in frozen:
            margin, depth = leading(line).removeprefix(old), 0
            while unit and margin.startswith(own_unit):
                margin, depth = margin.removeprefix(own_unit), depth + 1
            line = new + (unit or "") * depth + margin + line.lstrip(" \t") if line.strip() else ""
        lines.append(line)
    return lines


def shifted_out(code: str, node: ast.stmt) -> str:
    margin = leading(code.split("\n")[node.lineno - 1])
    return "\n".join(reindented(code, first_line(node), node.end_lineno or 0, margin, ""))


def _inside_strings(code: str) -> set[int]:
    """Docstrings don't count: their margin means nothing."""
    nodes = list(ast.walk(module_of(code)))
    documented = [
        node for node in nodes if isinstance(node, Definition) and ast.get_docstring(node) is not None
    ]
    docstrings = {id(getattr(node.body[0], "value", None)) for node in documented}
    strings = [
        node
        for node in nodes
        if isinstance(node, ast.Constant | ast.JoinedStr) and id(node) not in docstrings
    ]
    long_ones = [node for node in strings if node.lineno != node.end_lineno]
    # Adjacent literals may span lines without any newline being part of them.
    unbroken = [
        node for node in long_ones if re.search(r"\"\"\"|'''|\\\n", ast.get_source_segment(code, node) or "")
    ]
    return {line for node in unbroken for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)}
