"""Answering a model's `SHOW`, `GREP` and `RUN`, from the project's copy and within a limit on length."""

import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence

from specloom.core.candidate import Candidate
from specloom.core.checks import Effects, Job
from specloom.edits.directives import Look
from specloom.python.codebase import Codebase
from specloom.python.members import Member, members_of
from specloom.runtime.context import Context

MOST_LOOKS_AT_ONCE, MOST_MATCHES, MOST_NAMESAKES = 20, 100, 4
# In characters: a line that `GREP` gives, any other line, and all the output of one `GREP` or `RUN`.
LONGEST_OUTPUT_LINE, LONGEST_LINE, LONGEST_OUTPUT = 300, 2_000, 8_000
SECONDS_TO_RUN = 20.0
# Beside this, even a part of a key is recognised and masked.
CUT = "..."
PATH_AND_LINES = re.compile(r"(.+?)(?::|#L)(\d{1,9})(?:-L?(\d{0,9}))?")
LINES_AROUND = 40


def answer_looks(looks: Sequence[Look], base: Candidate, room: int, context: Context) -> str:
    """Answer each look from the project with `base` applied, in about `room` characters for all."""
    codebase = context.codebase_with(base.patch)
    answers = []
    for number, look in enumerate(looks):
        if room <= 0 or number == MOST_LOOKS_AT_ONCE:
            answers.append(f"There is no room for `{look}` or what follows it. Ask again if you need that.")
            break
        context.note("step", "look", str(look))
        if look.keyword == "SHOW":
            answer = show(look.argument, codebase, room)
        elif look.keyword == "GREP":
            answer = _grep(look.argument, codebase, min(room, LONGEST_OUTPUT))
        else:
            answer = _run(look.argument, base, min(room, LONGEST_OUTPUT), context)
        answers.append(answer)
        room -= len(answer)
    return "\n\n".join(answers)


def show(wanted: str, codebase: Codebase, room: int) -> str:
    """Give a file, some of its lines, a folder's list of files, or a definition. Or else say why not."""
    given = posixpath.normpath(wanted.replace("\\", "/"))
    span = PATH_AND_LINES.fullmatch(given) if given not in codebase.paths else None
    path = span[1] if span else given
    files = _files_meant(path, codebase)
    if len(files) == 1 and (files[0] == path or files[0].endswith(f"/{path}")):
        return _show_lines(files[0], _lines_meant(span), codebase, room)
    if files:
        return f"{wanted} stands for these files:\n" + _fence(_fit(files, room), len(files))

    file, _, name = given.partition(":") if ".py:" in given else ("", "", given)
    members = _find_definitions(name.strip(":").replace("::", "."), file, codebase)
    if members:
        share = room // len(members)
        return "\n\n".join(_show_lines(member.path, member.lines, codebase, share) for member in members)
    cause = codebase.why_unseen(file or path) or "the project has no such file or definition"
    return f"{wanted} can't be shown: {cause}."


def _files_meant(path: str, codebase: Codebase) -> list[str]:
    """Find files by their path, by its end, or by their folder."""
    if path == ".":
        return list(codebase.paths)
    if codebase.why_unseen(path):
        return []
    return codebase.files_at(path) or [file for file in codebase.paths if file.endswith(f"/{path}")]


def _lines_meant(span: re.Match[str] | None) -> range | None:
    if not span:
        return None
    first = int(span[2])
    if span[3] is None:
        return range(max(1, first - LINES_AROUND), first + LINES_AROUND)
    return range(max(1, first), int(span[3] or 10**9) + 1)


def _show_lines(path: str, wanted: range | None, codebase: Codebase, room: int) -> str:
    if b"\0" in codebase.data(path):
        return f"{path} can't be shown: it is binary, or in UTF-16."
    lines = codebase.text(path).removesuffix("\n").split("\n")
    first, last = (wanted.start, min(wanted.stop - 1, len(lines))) if wanted else (1, len(lines))
    if first > last:
        return f"{path} has {len(lines):,} lines."
    shown = _fit([_shorten(line, LONGEST_LINE) for line in lines[first - 1 : last]], room)
    end = first + len(shown) - 1
    heading = path if len(shown) == len(lines) else f"{path}, lines {first} to {end} of {len(lines)}"
    rest = f"\n`SHOW {path}:{end + 1}-{last}` gives the rest." if end < last else ""
    return f"{heading}\n{_fence(shown, len(shown))}{rest}"


def _find_definitions(name: str, file: str, codebase: Codebase) -> list[Member]:
    """Find a dotted name, which may begin with its module's. Failing that, its last part will do."""
    own_name = name.rpartition(".")[2]
    namesakes = []
    for path in _files_meant(file, codebase) if file else codebase.paths:
        if own_name and path.endswith(".py") and own_name.encode(errors="replace") in codebase.data(path):
            namesakes += [member for member in members_of(codebase, path) if member.own_name == own_name]

    def is_exact(member: Member) -> bool:
        module = member.path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        return f".{module}.{member.name}".endswith(f".{name}")

    exact = list(filter(is_exact, namesakes))
    # The name of a missing file, such as `rates.json`, is not that of a definition called `json`.
    may_be_inherited = name[:1].isupper() and "/" not in name
    return (exact or (namesakes if may_be_inherited else []))[:MOST_NAMESAKES]


def _grep(text: str, codebase: Codebase, room: int) -> str:
    matches = _find_lines(text.lower(), codebase)
    first = list(itertools.islice(matches, MOST_MATCHES))
    if not first:
        return f"No line of the project has `{text}`. GREP takes plain text, not a pattern."
    total = len(first) + sum(1 for _ in matches)
    return f"The lines with `{text}`:\n" + _fence(_fit(first, room), total)


def _find_lines(wanted: str, codebase: Codebase) -> Iterator[str]:
    """Find the lines that hold some text in any letter case. Those of Python files come first."""
    for path in sorted(codebase.paths, key=lambda path: not path.endswith(".py")):
        if b"\0" in codebase.data(path):
            continue
        text = codebase.text(path)
        for number, line in enumerate(text.split("\n") if wanted in text.lower() else (), 1):
            if wanted in line.lower():
                yield f"{path}:{number}: {_shorten(line.strip(), LONGEST_OUTPUT_LINE)}"


def _run(code: str, base: Candidate, room: int, context: Context) -> str:
    if not code.strip():
        return "RUN needs a fenced block of Python on the lines below it."
    (result,) = context.run(
        Job(code, (Effects(),), seconds=SECONDS_TO_RUN), "look", Candidate(base.patch, "")
    )
    # The end of long output says most.
    output = result.output.rstrip("\n")
    if len(output) > room:
        output = CUT + output[-room:]
    answer = f"The code printed this:\n{_fence([output], 1)}" if output else "The code printed nothing."
    if not result.passed:
        answer += f"\nIt then failed ({result.outcome}): {_shorten(result.detail, LONGEST_LINE)}"
    return answer


def _fit(lines: Sequence[str], room: int) -> Sequence[str]:
    """Take whole lines while there is room, and at least one."""
    lengths = itertools.accumulate(len(line) + 1 for line in lines)
    return lines[: max(1, sum(length <= room for length in lengths))]


def _shorten(line: str, longest: int) -> str:
    return line if len(line) <= longest else line[:longest] + CUT


def _fence(lines: Sequence[str], total: int) -> str:
    text = "\n".join(lines)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    more = f"\n{total - len(lines):,} more are left out." if total > len(lines) else ""
    return f"{fence}\n{text}\n{fence}{more}"
