"""Which code a request for a change is about."""

import ast
import re
from collections.abc import Sequence

from specloom.python.codebase import Codebase
from specloom.python.index import Entry, entries_in, most_relevant
from specloom.python.members import Member, case_at, member_at, members_of, support_of, used_by
from specloom.python.syntax import Definition, mentioned
from specloom.strategies.changes.briefing import Focus

TRACEBACK_LINE = re.compile(r'File "([^"\n]+)", line (\d+)|([\w./\\-]+\.py):(\d+)')
# In backticks, called, dotted, or spelled as no word is.
CODE_NAME = re.compile(r"`([\w.]+)|(\w+)\(|\b(\w+\.\w[\w.]*|\w*_\w+|\w*[a-z][A-Z]\w*)")
MOST_FILES, MOST_MEMBERS, RELEVANT_CHARACTERS = 6, 12, 800


def focus_of(codebase: Codebase, request: str, named: Sequence[str], tests: Sequence[str]) -> list[Focus]:
    """A pasted traceback first, then what the request names, what the tests use, and what has its words."""
    traced = _traced(codebase, request)
    tested = [
        one
        for node in tests[:MOST_MEMBERS]
        if (test := case_at(codebase, node))
        for one in (test, *support_of(codebase, test))
    ]
    tested += [each for node in tests if node in codebase.paths for each in members_of(codebase, node)]
    used = [each for one in tested for each in used_by(codebase, one) if not codebase.is_test(each.path)]
    names = {part for found in CODE_NAME.findall(request) for part in "".join(found).split(".") if part}
    said = [
        path
        for path in codebase.sources
        if re.search(rf"(?<![\w.]){re.escape(path.rpartition('/')[2])}\b", request)
    ]
    files = (
        list(named)
        or [
            *dict.fromkeys(
                [
                    *(each.path for each in traced),
                    *said,
                    *_defining(codebase, names),
                    *(each.path for each in used),
                    *_alike(codebase, request),
                ]
            )
        ][:MOST_FILES]
    )
    members = [
        each for path in files if path.endswith(".py") for each in members_of(codebase, path) if each.own_name
    ]
    words, attributes = set(re.findall(r"\w+", request)), mentioned(*(each.node for each in tested))
    ranked = [
        *(each for each in members if each.owners and each.name in request),
        *(each for each in members if each.own_name in names and not isinstance(each.node, ast.ClassDef)),
        *(each for each in members if each.own_name in words and isinstance(each.node, Definition)),
        *(each for each in members if each.owners and each.own_name in attributes and each.owner in used),
        *(each for each in used if each.path in files),
        *_relevant(members, request),
    ]
    chosen = [*traced, *(Focus(each.path, each) for each in dict.fromkeys(ranked))][:MOST_MEMBERS]
    return [*chosen, *map(Focus, named or said)]


def _traced(codebase: Codebase, request: str) -> list[Focus]:
    """The innermost frame first. Its path may be another machine's."""
    found = []
    for match in reversed(TRACEBACK_LINE.findall(request)):
        given, line = "/" + (match[0] or match[2]).replace("\\", "/"), int(match[1] or match[3])
        tail = "/".join(given.split("/")[-2:])
        paths = [
            path
            for path in codebase.sources
            if given.endswith(f"/{path}") or f"/{path}".endswith(f"/{tail}".replace("//", "/"))
        ]
        if paths and (member := member_at(codebase, max(paths, key=len), line)):
            found.append(Focus(member.path, member, line))
    return found


def _defining(codebase: Codebase, names: set[str]) -> list[str]:
    if not names:
        return []
    name = f"(?:{'|'.join(names)})"
    header = re.compile(rf"(?m)^(?:[ \t]*(?:async def|def|class) {name}\b|{name} *[:=])".encode())
    counts = {path: len(header.findall(codebase.data(path))) for path in codebase.sources}
    return sorted(filter(counts.get, counts), key=lambda path: -counts[path])


def _alike(codebase: Codebase, request: str) -> list[str]:
    entries = [each for path in codebase.sources for each in entries_in(codebase.text(path), path)]
    entries += [Entry(path, path, path) for path in codebase.sources]
    found = [each.module for each in most_relevant(entries, request, RELEVANT_CHARACTERS)]
    return found or codebase.sources[: MOST_FILES * (len(codebase.sources) <= MOST_FILES)]


def _relevant(members: Sequence[Member], request: str) -> list[Member]:
    by_name = {each.name: each for each in members if isinstance(each.node, Definition)}
    entries = [
        Entry(name, f"{name} {(ast.get_docstring(each.node) or '')[:100]}")
        for name, each in by_name.items()
        if isinstance(each.node, Definition)
    ]
    return [by_name[each.name] for each in most_relevant(entries, request, RELEVANT_CHARACTERS)]
