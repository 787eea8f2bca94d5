"""Examples in Markdown tables: a call or its arguments in some columns, and the result in another."""

import itertools
import re
from collections.abc import Iterator

from specloom.core.task import Example, Origin
from specloom.spec.examples.bug_reports import is_called_wrong
from specloom.spec.examples.callee import Callee
from specloom.spec.examples.markdown import unmarked
from specloom.spec.examples.parser import Unread
from specloom.spec.examples.values import STRING, as_code

RULE = re.compile(r"[ \t|:]*+-[-|: \t]*+$")
CELL = re.compile(rf"(?:`[^`]*+`|(?<!\w){STRING}|\\\||[^|])*")
EXPECTED = re.compile(r"\b(?:expect|should|want|correct)")
RESULT = re.compile(r"\b(?:outputs?|out|results?|returns?|answer|gives)\b")
INPUTS = re.compile(r"(?:\w+ )?(?:inputs?|in|arguments?|args|parameters|calls?|expression|code|example)")
ASIDE = re.compile(
    r"#|no\.?|case|test(?: case)?|notes?|why|comments?|explanation|description|reason|remarks?|"
    r"|(?:time|seconds|ms|memory|speed|complexity)\b.*"
    r"|(?:actual|current|got|now|today|wrong)\b.*"
)


def table_examples(text: str, callee: Callee, origin: Origin) -> Iterator[Example | Unread]:
    for is_table, run in itertools.groupby(text.split("\n"), lambda line: "|" in line):
        lines = list(run)
        rule = next((at for at, line in enumerate(lines) if at and RULE.match(line)), 0) if is_table else 0
        if not rule or not (columns := _columns(header := _cells(lines[rule - 1]), callee)):
            continue
        inputs, result = columns
        heading = header[result].lower()
        is_announced = EXPECTED.search(heading) or RESULT.search(heading) or _name(header[inputs[0]], callee)
        for line in lines[rule + 1 :]:
            row, example = _cells(line), None
            if len(row) == len(header) and not any(map(_disowns, row[result + 1 :])):
                example = callee.example(row[inputs[0]], row[result], origin) if len(inputs) == 1 else None
                arguments = [(_name(header[at], callee), as_code(row[at])) for at in inputs if row[at]]
                if arguments and not example:
                    example = callee.example_for(arguments, row[result], origin)
            if example or is_announced:
                yield example or Unread(line)


def _disowns(note: str) -> bool:
    return is_called_wrong("", "", note)


def _cells(line: str) -> list[str]:
    line, cells, at = line.strip().removeprefix("|"), [], 0
    while at < len(line) and (cell := CELL.match(line, at)):
        cells.append(unmarked(f"`{cell[0]}").replace("\\|", "|"))
        at = cell.end() + 1
    return cells


def _name(heading: str, callee: Callee) -> str:
    """The parameter that a column stands for, if any."""
    word = heading.partition("(")[0].partition(":")[0].strip().replace(" ", "_")
    return next((name for name in callee.names if name == word), "") or next(
        (name for name in callee.names if name.lower() == word.lower()), ""
    )


def _columns(header: list[str], callee: Callee) -> tuple[list[int], int] | None:
    """Those of the inputs, and that of the result."""
    headings = [heading.lower() for heading in header]
    named = [at for at, heading in enumerate(header) if _name(heading, callee)]
    others = [at for at, heading in enumerate(headings) if at not in named and not ASIDE.fullmatch(heading)]
    results = [
        *(at for at in others if EXPECTED.search(headings[at])),
        *(at for at in others if RESULT.search(headings[at])),
        # As in a column "roman" for `to_roman`, or "f(n)" for `f`.
        *(at for at in others[-1:] if _is_named_after(headings[at], callee.name.lower())),
    ]
    # Whatever its heading, the one column that follows the inputs.
    rest = [at for at in others if not INPUTS.fullmatch(headings[at])]
    if not (results := results or (rest if len(rest) == 1 else [])):
        return None
    unnamed = [at for at in others if at not in results]
    whole = [at for at in unnamed if INPUTS.fullmatch(headings[at])]
    inputs = (
        whole[-1:] if whole and not named else sorted([*named, *(at for at in unnamed if at < results[0])])
    )
    return (inputs, results[0]) if inputs else None


def _is_named_after(heading: str, name: str) -> bool:
    return any(word == name or (len(word) > 2 and word in name) for word in re.findall(r"\w+", heading))
