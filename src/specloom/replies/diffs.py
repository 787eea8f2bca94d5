"""A reply that is a unified diff, as the code that it leads to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from specloom.python.indents import leading
from specloom.python.syntax import parse

HEADER = re.compile(
    r"(?:---|\+\+\+) \S|diff --git |index \w+\.\.|@@|(?:new|deleted) file mode |\\ No newline"
)


@dataclass(frozen=True)
class Patched:
    # The code that the model was shown, as changed, and the new side of each hunk that lies elsewhere.
    blocks: Sequence[str]
    # The latter's new lines, where the hunk doesn't show what they are inside of.
    adrift: Sequence[str]


def patched(text: str, shown: str) -> Patched | None:
    """None where `text` is no diff. A hunk may hold only part of `shown`, the definition that is changed."""
    lines = text.strip("\n").split("\n")
    marks = {line[:1] for line in lines if not HEADER.match(line)}
    is_marked = any(line.startswith("@@ ") for line in lines)
    is_changed = any(re.match(r"\+(?:\s*(?:def|class|return|import)\b|\s{2}|\t)", line) for line in lines)
    if "+" not in marks or not (is_marked or is_changed) or parse(text):
        return None
    base, blocks, adrift, is_placed = shown.split("\n"), [], [], False
    for hunk in hunks_in(lines):
        if (changed := _applied(hunk, base)) is not None:
            base, is_placed = changed, True
            continue
        new = [line[1:] for line in hunk if line[0] != "-"]
        blocks.append("\n".join(new) + "\n")
        for line in hunk:
            if re.match(r"[ +](?:\S|\s*(?:async )?def )", line):
                break
            adrift += [line[1:].strip()] if line[0] == "+" and line[1:].strip() else []
    return Patched([*blocks, *["\n".join(base) + "\n"] * is_placed], adrift)


def hunks_in(lines: Sequence[str]) -> list[list[str]]:
    """Each line begins with its mark. Models often leave out the space before one that stays."""
    is_exact = all(line[:1] in ("", " ", "+", "-") or HEADER.match(line) for line in lines)
    hunks: list[list[str]] = [[]]
    for line in lines:
        if HEADER.match(line):
            hunks += [[]] * (not line.startswith("\\"))
        else:
            hunks[-1].append(line if line[:1] in ("+", "-") or (line and is_exact) else f" {line}")
    return [hunk for hunk in hunks if any(line[0] != " " for line in hunk)]


def _applied(hunk: Sequence[str], base: Sequence[str]) -> list[str] | None:
    """Found by its text, as a model's line numbers mean little. It may reach past either end of `base`."""
    old = [line[1:] for line in hunk if line[0] != "+"]
    wanted, present = [line.strip() for line in old], [line.strip() for line in base]

    def overlap(offset: int) -> list[int]:
        shared = range(max(0, -offset), min(len(old), len(base) - offset))
        return (
            [at for at in shared if wanted[at]]
            if all(wanted[at] == present[at + offset] for at in shared)
            else []
        )

    offset = max(range(1 - len(old), len(base)), key=lambda each: len(overlap(each)), default=0)
    if not (shared := overlap(offset)):
        return None
    # A method is shown without its class's margin.
    margin = leading(old[shared[0]]).removesuffix(leading(base[shared[0] + offset]))
    base = [line and margin + line for line in base]
    changed = [at for at, line in enumerate(hunk) if line[0] != " "]
    start, end = offset + changed[0], offset + len(old) - (len(hunk) - 1 - changed[-1])
    # Lines that stay are needed outside `base` only where they lead up to a change.
    first, last = changed[0] if start >= 0 else 0, changed[-1] + 1 if end <= len(base) else len(hunk)
    new = [line[1:] for line in hunk[first:last] if line[0] != "-"]
    return [*base[: max(0, start)], *new, *base[max(0, end) :]]
