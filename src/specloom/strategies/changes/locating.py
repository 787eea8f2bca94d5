"""Which code a request for a change is about."""

import ast
import math
import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from specloom.python.codebase import Codebase
from specloom.python.index import Entry, entries_in, most_relevant, words_in
from specloom.python.members import Member, case_at, member_at, members_of, support_of, used_by
from specloom.python.syntax import Function, mentioned
from specloom.replies.segments import without_reasoning
from specloom.strategies.changes.briefing import Focus

TRACEBACK_LINE = re.compile(r'File "([^"\n]+)", line (\d+)|([\w./\\-]+\.py):(\d+)')
# In backticks, called, dotted, or spelled as no word is.
CODE_NAME = re.compile(r"`([\w.]+)|\b([\w.]+)\(|\b(\w+\.\w[\w.]*|\w*_\w+|\w*[a-z][A-Z]\w*)")
SHOW = re.compile(r"(?m)^[ \t`*-]*SHOW[ \t`]+([\w./:-]{1,300})")
# Each part of a request may be about other code.
CLAUSE_END = re.compile(r"[.;]\s|\n\s*\n|\n\s*[-*\d]|,? and (?=(?:an?|the|add|make|then|also)\b)")
# They say what to do, and nothing of where.
VERBS = words_in("add change make give let new should support take use which when also every please")
MOST_FILES, MOST_MEMBERS, MOST_A_CLAUSE, RELEVANT_CHARACTERS = 40, 8, 3, 2_000
# A word of a definition's name counts for this many of its signature, decorators or docstring.
NAME_WEIGHT, WEAKEST_SHARE = 3, 0.6


def focus_of(codebase: Codebase, request: str, named: Sequence[str], tests: Sequence[str]) -> list[Focus]:
    """A pasted traceback first, then what the request or the tests name, and what has the request's words."""
    traced, tested = _traced(codebase, request), _test_code(codebase, tests)
    used = [each for one in tested for each in used_by(codebase, one) if not codebase.is_test(each.path)]
    dotted = ["".join(found).strip(".") for found in CODE_NAME.findall(request)]
    # `time.sleep` is not the project's `sleep`.
    names = {
        part
        for each in dotted
        if "." not in each or each.split(".")[0] not in sys.stdlib_module_names
        for part in each.split(".")
        if part
    }
    said = [
        path
        for path in codebase.sources
        if re.search(rf"(?<![\w.]){re.escape(path.rpartition('/')[2])}\b", request)
    ]
    said += [path for each in dotted if "." in each and (path := codebase.file_of(each)) and path not in said]
    near = [*said, *(each.path for each in used), *_defining(codebase, names)]
    files = list(named) or list(dict.fromkeys([*near, *_alike(codebase, request)]))[:MOST_FILES]
    members = [
        each for path in files if path.endswith(".py") for each in members_of(codebase, path) if each.own_name
    ]
    # A test names a command or a route in a string.
    parts = [each for one in tested for each in ast.walk(one.node) if isinstance(each, ast.Constant)]
    words = set(re.findall(r"\w+", request))
    spoken = words & {*mentioned(*(each.node for each in tested)), *(each.value for each in parts)}
    exact = [each for each in members if each.own_name in names and (not each.owners or each.name in request)]
    ranked = [
        *(each for each in exact if not isinstance(each.node, ast.ClassDef)),
        *(
            each
            for each in members
            if each.own_name in spoken and (each in used or (each.path in near and not each.owners))
        ),
        *_relevant(members, request, {*near}),
        *exact,
        *(each for each in members if each.own_name in words and isinstance(each.node, ast.ClassDef)),
        *(each for each in used if each.path in files),
    ]
    chosen = [*traced, *(Focus(each.path, each) for each in dict.fromkeys(ranked))][:MOST_MEMBERS]
    return [*chosen, *map(Focus, named or said or ([] if chosen else files[:1]))]


def looked_up(codebase: Codebase, reply: str) -> list[Focus]:
    """The files and definitions that a reply asks to see."""
    found = []
    for wanted in SHOW.findall(without_reasoning(reply))[:MOST_MEMBERS]:
        file, _, name = (
            wanted.rpartition(":") if ":" in wanted or not wanted.endswith(".py") else (wanted, "", "")
        )
        files = [
            path
            for path in codebase.paths
            if f"/{path}".endswith(f"/{file.rstrip(':')}") and path.endswith(".py")
        ]
        if not name:
            found += [Focus(path, is_wanted=True) for path in files[:1]]
            continue
        parts = name.split(".")
        members = [
            each
            for path in files or _defining(codebase, {parts[-1]} - {""})[:MOST_FILES]
            for each in members_of(codebase, path)
        ]
        same = [each for each in members if each.own_name == parts[-1]]
        exact = [each for each in same if f".{name}".endswith(f".{each.name}")]
        found += [Focus(each.path, each, is_wanted=True) for each in (exact or same)[:MOST_A_CLAUSE]]
    return list(dict.fromkeys(found))


def _test_code(codebase: Codebase, nodes: Sequence[str]) -> list[Member]:
    tests = filter(None, (case_at(codebase, node) for node in nodes[:MOST_MEMBERS]))
    whole_files = [each for node in nodes if node in codebase.paths for each in members_of(codebase, node)]
    return [*(each for test in tests for each in (test, *support_of(codebase, test))), *whole_files]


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
    name = f"(?:{'|'.join(map(re.escape, names))})"
    header = re.compile(rf"(?m)^(?:[ \t]*(?:async def|def|class) {name}\b|{name} *[:=])".encode())
    counts = {path: len(header.findall(codebase.data(path))) for path in codebase.sources}
    return sorted(filter(counts.get, counts), key=lambda path: -counts[path])


def _alike(codebase: Codebase, request: str) -> list[str]:
    """Every file of a small project. Of a large one, those whose outlines have the request's words."""
    if len(codebase.sources) <= MOST_FILES:
        return codebase.sources
    entries = [each for path in codebase.sources for each in entries_in(codebase.text(path), path)]
    entries += [Entry(path, path, path) for path in codebase.sources]
    return [each.module for each in most_relevant(entries, request, RELEVANT_CHARACTERS)]


def _relevant(members: Sequence[Member], request: str, near: set[str]) -> list[Member]:
    """The best few for each clause, by the rare words that they share with it."""
    described = {
        each: _words_of(each.node) | words_in(f"{each.name} {PurePosixPath(each.path).stem}")
        for each in members
        if isinstance(each.node, Function)
    }
    frequency = Counter(word for words in described.values() for word in words)

    def score(member: Member, clause: str) -> float:
        asked, own = words_in(clause) - VERBS, words_in(member.own_name)
        weight = 1 + NAME_WEIGHT * len(own & asked) / max(1, len(own))
        shared = sum(
            math.log(1 + len(described) / frequency[word]) * (weight if word in own else 1)
            for word in described[member] & asked
        )
        is_in_named_class = any(re.search(rf"\b{each.name}\b", clause) for each in member.owners)
        is_called = bool(re.search(rf"(?<![a-z]\.)\b{member.own_name}(?:\(|`)", clause))
        return shared * (1 + 2 * is_in_named_class + 2 * is_called + 0.5 * (member.path in near))

    rows = []
    for clause in CLAUSE_END.split(request)[:MOST_MEMBERS]:
        scores = {each: score(each, clause) for each in described}
        floor = WEAKEST_SHARE * max(scores.values(), default=0)
        rows.append(sorted((each for each in scores if scores[each] > floor), key=lambda each: -scores[each]))
    return [row[at] for at in range(MOST_A_CLAUSE) for row in rows if at < len(row)]


def _words_of(node: Function) -> set[str]:
    parameters = [each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)]
    summary = (ast.get_docstring(node) or "").partition("\n\n")[0]
    marks = sorted(mentioned(*node.decorator_list))
    # Many parameters would match any request.
    return words_in(
        " ".join(
            [node.name, *parameters[:4], *marks, summary, "async" * isinstance(node, ast.AsyncFunctionDef)]
        )
    )
