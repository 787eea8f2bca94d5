"""The numbers and words that code and its description hold, since behaviour often changes at one."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from specloom.python.definitions import is_filler

# A larger number is tried only where the code compares with it. As an input it would mostly be slow.
LARGEST_PLAIN = 1_000
MOST_OF_A_KIND, LONGEST_WORD = 24, 12


@dataclass(frozen=True)
class Constants:
    numbers: tuple[float, ...] = ()
    words: tuple[str, ...] = ()


def constants_in(definitions: Sequence[ast.AST], description: str) -> Constants:
    nodes = [node for each in definitions for node in _outside_messages(each)]
    compared = {
        each for node in nodes if isinstance(node, ast.Compare) for each in (node.left, *node.comparators)
    }
    compared |= {
        node.value for node in definitions if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
    }
    values = [(node.value, node in compared) for node in nodes if isinstance(node, ast.Constant)]
    numbers = [
        value
        for value, is_compared in values
        if isinstance(value, int | float)
        and not isinstance(value, bool)
        and abs(value) <= (1e15 if is_compared else LARGEST_PLAIN)
    ]
    prose = "\n".join(line for line in description.split("\n") if "(" not in line)
    numbers += map(ast.literal_eval, re.findall(r"(?<![\w.])[1-9]\d{0,5}(?:\.\d+)?\b", prose))
    texts = [value for value, _ in values if isinstance(value, str)]
    texts += [each[1] for each in re.findall(r"(?<!\w)(['\"`])(\S+?)\1", prose)]
    # Longer strings of marks are patterns and formats, not things that an input holds.
    words = [each for each in texts if 0 < len(each) <= (LONGEST_WORD if each.isalnum() else 2)]
    return Constants(*(tuple(dict.fromkeys(each))[:MOST_OF_A_KIND] for each in (numbers, words)))  # type: ignore[arg-type]


def _outside_messages(node: ast.AST) -> Iterator[ast.AST]:
    if not (isinstance(node, ast.Raise) or (isinstance(node, ast.stmt) and is_filler(node))):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _outside_messages(child)
