"""Reading numbers and texts out of code and its comments, to vary inputs with."""

import ast
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from specloom.behaviour.edits import Edit
from specloom.behaviour.mismatches import Mismatch, is_compound
from specloom.behaviour.showing import literal_in
from specloom.inputs.shapes import literal_of
from specloom.python.syntax import mentioned, parse_expression

MOST_PATTERNS, TEXTS_FOR_A_PATTERN, MOST_QUOTED, LONGEST_TEXT = 3, 10, 3, 40
NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
QUOTED = re.compile(rf"""(?<!\w)(["'`])([^"'`]{{1,{LONGEST_TEXT}}})\1""")
PIECE = re.compile(r"[^\W\d_]+|\d+|[^\w\s]+|\s")


def texts_in_values(mismatches: Sequence[Mismatch]) -> list[str]:
    """Make texts from what differs in a value: matches of its patterns, and the keys that one side lacks."""
    texts = []
    for mismatch in mismatches[:MOST_PATTERNS]:
        old, new = mismatch.old, mismatch.new
        if is_compound(old) and is_compound(new):
            keys = [literal_in(key[1:-1]) for key in sorted(old[1].keys() ^ new[1].keys())]
            texts += [key for key in keys if isinstance(key, str)]
        for tree in (new, old):
            # A text that is no pattern matches itself.
            code = f"re.compile({tree})" if isinstance(literal_in(tree), str) else str(tree)
            texts += pattern_texts(filter(None, [parse_expression(code)]))
    return texts


def quoted_in_new_comments(edits: Sequence[Edit]) -> list[str]:
    """A comment that comes with a fix often quotes the input that went wrong."""
    quoted = []
    for edit in edits:
        old_lines = set(edit.old.text if edit.old else ())
        for line in edit.new.text if edit.new else ():
            if line not in old_lines:
                quoted += [match[2] for match in QUOTED.finditer(line.partition("# ")[2])]
    return quoted[:MOST_QUOTED]


def constants_in(nodes: Iterable[ast.AST]) -> Iterator[str | float]:
    """Yield numbers and short texts, and the words and marks that texts are made of."""
    for node in nodes:
        value = node.value if isinstance(node, ast.Constant) else None
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
            base, exponent = literal_of(node.left), literal_of(node.right)
            if type(base) is int and type(exponent) is int and 0 < base <= 1024 and 0 < exponent <= 100:
                value = base**exponent
        if isinstance(value, bytes):
            value = value.decode("latin-1")
        if isinstance(value, str):
            if 0 < len(value) <= LONGEST_TEXT:
                yield value
            if NUMBER.fullmatch(value):
                yield float(value) if "." in value else int(value)
            pieces = PIECE.findall(value[:2_000])
            yield from pieces
            yield from (mark for piece in pieces if not piece.isalnum() for mark in piece)
        elif isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf:
            yield value


def pattern_texts(nodes: Iterable[ast.AST]) -> list[str]:
    """Make texts that match the regular expressions in some code."""
    patterns = []
    for node in nodes:
        if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("re.") and node.args:
            pattern = literal_of(node.args[0])
            is_verbose = not mentioned(node).isdisjoint({"VERBOSE", "X"})
            if isinstance(pattern, str | bytes):
                patterns.append((pattern, re.VERBOSE if is_verbose else 0))
    if not patterns:
        return []
    # Imported here, since Hypothesis takes a while.
    from specloom.inputs.patterns import texts_matching

    return [
        text
        for pattern, flags in list(dict.fromkeys(patterns))[:MOST_PATTERNS]
        for text in texts_matching(pattern, flags, TEXTS_FOR_A_PATTERN)
    ]
