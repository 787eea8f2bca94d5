"""Results that an earlier release stored, in the form that today's code reads."""

import re
from typing import Any

EXCEPTION = re.compile(r"\b(NameError|UnboundLocalError|ModuleNotFoundError|ImportError)\b")
BASES = {"UnboundLocalError": "NameError", "ModuleNotFoundError": "ImportError"}
MODULE = re.compile(r"No module named '([\w.]+)")
MISCALLED = re.compile(
    r"doesn't define (\w+)|TypeError: (.*(?:(?:positional|keyword) argument|multiple values))"
)


def migrate_result(row: dict[str, Any]) -> dict[str, Any]:
    row = _with_exception(row)
    if isinstance(row.get("rung"), str):
        row = {**row, "rung": row["rung"].replace(", mended", ", auto-fixed")}
    return row


def _with_exception(row: dict[str, Any]) -> dict[str, Any]:
    """A row with no `raised` key has its exception only as text. This reads as much as a report needs."""
    if "raised" in row or row["outcome"] != "raised":
        return row
    detail = row.get("detail", "")
    call, error, module = (each.search(detail) for each in (MISCALLED, EXCEPTION, MODULE))
    kind = error[1] if error else "TypeError" if call else "Exception"
    raised = {
        "kind": kind,
        "classes": [kind, BASES.get(kind, "Exception")],
        "module": module[1] if module else "",
        "miscalled": (call[1] or call[2].partition("(")[0]) if call else "",
    }
    return {**row, "raised": raised}
