"""The small edits that a search tries on a program that is nearly right."""

import ast
from collections.abc import Collection

from specloom.python.edits import EditedProgram, replaced, source_at
from specloom.python.mutations import shifts, swaps
from specloom.python.syntax import parse

MAX_EDITS = 80
LONGEST_PROGRAM = 6_000
# What may be done to a result, by the type that the example expects.
WRAPPERS: dict[type, tuple[str, ...]] = {
    list: ("list({})", "sorted({})", "({})[::-1]", "sorted(set({}))"),
    tuple: ("tuple({})", "({})[::-1]"),
    set: ("set({})",),
    dict: ("dict({})",),
    str: ("str({})", "''.join({})", "' '.join({})", "({}).strip()", "({})[::-1]"),
    int: ("int({})", "round({})", "abs({})", "len({})", "sum({})", "({}) + 1", "({}) - 1"),
    float: ("round({}, 2)", "abs({})"),
    bool: ("not ({})", "bool({})"),
}


def small_edits(code: str, lines_run: Collection[str], expected: type | None) -> list[EditedProgram]:
    """Only where the failing run went, the likeliest first. No edit brings in a value from an example."""
    tree = parse(code) if len(code) <= LONGEST_PROGRAM else None
    lines = code.split("\n")
    nodes = [
        node
        for node in ast.walk(tree or ast.Module([], []))
        if isinstance(node, ast.expr | ast.stmt) and lines[node.lineno - 1].strip() in lines_run
    ]
    changes = [(node, text) for node in nodes for text in swaps(node)]
    for node in nodes:
        if isinstance(node, ast.Return) and node.value and not isinstance(node.value, ast.Constant):
            wrapped = (
                each.format(f"({source_at(code, node.value)})") for each in WRAPPERS.get(expected or type, ())
            )
            changes += [(node.value, ast.unparse(each)) for each in map(parse, wrapped) if each]
    changes += [change for node in nodes for change in shifts(node)]
    edits = {
        edit.code: edit
        for node, text in changes[:MAX_EDITS]
        if (edit := replaced(code, node, text)).code != code
    }
    return [edit for edit in edits.values() if parse(edit.code)]
