"""Which code a request for a change is about."""

import ast
import re
import sys
from collections.abc import Sequence
from pathlib import PurePosixPath

from specloom.python.codebase import Codebase
from specloom.python.index import Entry, Ranking, entries_in, most_relevant, words_in
from specloom.python.members import Member, case_at, member_at, members_of, support_of, used_by
from specloom.python.syntax import Function, mentioned
from specloom.strategies.changes.briefing import Focus

TRACEBACK_LINE = re.compile(r'File "([^"\n]+)", line (\d+)|([\w./\\-]+\.py):(\d+)')
# In backticks, called, dotted, or spelled as no word is.
CODE_NAME = re.compile(r"`([\w.]+)|\b([\w.]+)\(|\b(\w+\.\w[\w.]*|\w*_\w+|\w*[a-z][A-Z]\w*)")
# Each part of a request may be about other code.
CLAUSE_END = re.compile(r"[.;]\s|\n\s*\n|\n\s*[-*\d]|,? and (?=(?:an?|the|add|make|then|also)\b)")
# They say what to do, and nothing of where.
VERBS = words_in("add change make give let new should support take use which when also every please")
MOST_FILES, MOST_MEMBERS, MOST_A_CLAUSE, RELEVANT_CHARACTERS = 40, 8, 3, 2_000
# Of the best score for a clause. Whole functions are shown, so only close runners-up are worth the room.
CLOSE_SHARE = 0.6
# Many parameters would match any request.
PARAMETERS_DESCRIBED = 4


def focus_of(codebase: Codebase, request: str, named: Sequence[str], tests: Sequence[str]) -> list[Focus]:
    """Choose the code to show for a request, the likeliest first.

    That is the frames of a pasted traceback, then what the request or its tests name, and then the functions
    that have the request's words. `named` are the only files that may change, if the user gave any.
    """
    test_code = _test_code(codebase, tests)
    used_by_tests = []
    for member in test_code:
        used_by_tests += [used for used in used_by(codebase, member) if not codebase.is_test(used.path)]
    dotted_names = ["".join(groups).strip(".") for groups in CODE_NAME.findall(request)]
    names = _parts_of(dotted_names)
    files_mentioned = _files_mentioned(codebase, request, dotted_names)
    near = [*files_mentioned, *(used.path for used in used_by_tests), *_files_defining(codebase, names)]
    files = list(named) or list(dict.fromkeys([*near, *_files_with_words(codebase, request)]))[:MOST_FILES]
    members = []
    for path in files:
        if path.endswith(".py"):
            members += [member for member in members_of(codebase, path) if member.own_name]

    words = set(re.findall(r"\w+", request))
    shared_with_tests = words & _names_and_strings_in(test_code)
    spelled_out, tested, classes = [], [], []
    for member in members:
        if member.own_name in names and (not member.owners or member.name in request):
            spelled_out.append(member)
        is_at_hand = member in used_by_tests or (member.path in near and not member.owners)
        if member.own_name in shared_with_tests and is_at_hand:
            tested.append(member)
        if member.own_name in words and isinstance(member.node, ast.ClassDef):
            classes.append(member)
    ranked = [member for member in spelled_out if not isinstance(member.node, ast.ClassDef)]
    ranked += [*tested, *_best_for_each_clause(members, request, set(near)), *spelled_out, *classes]
    ranked += [used for used in used_by_tests if used.path in files]

    chosen = _frames_in(codebase, request) + [Focus(member.path, member) for member in dict.fromkeys(ranked)]
    whole_files = named or files_mentioned or ([] if chosen else files[:1])
    return [*chosen[:MOST_MEMBERS], *map(Focus, whole_files)]


def _test_code(codebase: Codebase, nodes: Sequence[str]) -> list[Member]:
    """Collect the first few tests with their fixtures and helpers, and each file that is named whole."""
    members = []
    for node in nodes[:MOST_MEMBERS]:
        if test := case_at(codebase, node):
            members += [test, *support_of(codebase, test)]
    for node in nodes:
        if node in codebase.paths:
            members += members_of(codebase, node)
    return members


def _names_and_strings_in(members: Sequence[Member]) -> set[str]:
    """Collect what some tests refer to. They name a command or a route in a string."""
    found = mentioned(*(member.node for member in members))
    for member in members:
        for node in ast.walk(member.node):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                found.add(node.value)
    return found


def _parts_of(dotted_names: Sequence[str]) -> set[str]:
    """Split names at their dots, and leave out the standard library's: `time.sleep` isn't the project's."""
    names = set()
    for dotted in dotted_names:
        parts = dotted.split(".")
        if len(parts) == 1 or parts[0] not in sys.stdlib_module_names:
            names.update(parts)
    return names - {""}


def _frames_in(codebase: Codebase, request: str) -> list[Focus]:
    """Place the frames of a pasted traceback, the innermost first. Its paths may be another machine's."""
    found = []
    for quoted_path, quoted_line, plain_path, plain_line in reversed(TRACEBACK_LINE.findall(request)):
        given = "/" + (quoted_path or plain_path).replace("\\", "/")
        line = int(quoted_line or plain_line)
        tail = ("/" + "/".join(given.split("/")[-2:])).replace("//", "/")
        paths = [path for path in codebase.sources if given.endswith(f"/{path}") or f"/{path}".endswith(tail)]
        if paths and (member := member_at(codebase, max(paths, key=len), line)):
            found.append(Focus(member.path, member, line))
    return found


def _files_mentioned(codebase: Codebase, request: str, dotted_names: Sequence[str]) -> list[str]:
    """Find the files that a request gives by their name, or as a dotted module."""
    files = []
    for path in codebase.sources:
        if re.search(rf"(?<![\w.]){re.escape(path.rpartition('/')[2])}\b", request):
            files.append(path)
    for dotted in dotted_names:
        if "." in dotted and (path := codebase.file_of(dotted)) and path not in files:
            files.append(path)
    return files


def _files_defining(codebase: Codebase, names: set[str]) -> list[str]:
    """Find the files that define any of these names, those with the most first."""
    if not names:
        return []
    name = f"(?:{'|'.join(map(re.escape, names))})"
    header = re.compile(rf"(?m)^(?:[ \t]*(?:async def|def|class) {name}\b|{name} *[:=])".encode())
    counts = {path: len(header.findall(codebase.data(path))) for path in codebase.sources}
    return sorted(filter(counts.get, counts), key=lambda path: -counts[path])


def _files_with_words(codebase: Codebase, request: str) -> list[str]:
    """List the files whose outlines have the request's words, or every file of a small project."""
    if len(codebase.sources) <= MOST_FILES:
        return codebase.sources
    entries: list[Entry] = []
    for path in codebase.sources:
        entries += entries_in(codebase.text(path), path)
    entries += [Entry(path, path, path) for path in codebase.sources]
    return [entry.module for entry in most_relevant(entries, request, RELEVANT_CHARACTERS)]


def _best_for_each_clause(members: Sequence[Member], request: str, near: set[str]) -> list[Member]:
    """Rank the functions for each clause of a request. Give every clause's best, then every second best."""
    functions = [member for member in members if isinstance(member.node, Function)]
    ranking = Ranking([(member.own_name, _describe(member)) for member in functions])
    rows = []
    for clause in CLAUSE_END.split(request)[:MOST_MEMBERS]:
        scores = {}
        for member, score in zip(functions, ranking.score(words_in(clause) - VERBS), strict=True):
            if score:
                scores[member] = score * _boost(member, clause, near)
        floor = CLOSE_SHARE * max(scores.values(), default=0)
        close = [member for member, score in scores.items() if score > floor]
        rows.append(sorted(close, key=scores.__getitem__, reverse=True))
    return [row[place] for place in range(MOST_A_CLAUSE) for row in rows if place < len(row)]


def _boost(member: Member, clause: str, near: set[str]) -> float:
    """Weigh what points to a function beside its words: its class, a call of it, or its file."""
    boost = 1.0
    if any(re.search(rf"\b{owner.name}\b", clause) for owner in member.owners):
        boost += 2
    if re.search(rf"(?<![a-z]\.)\b{member.own_name}(?:\(|`)", clause):
        boost += 2
    if member.path in near:
        boost += 0.5
    return boost


def _describe(member: Member) -> str:
    """Gather a function's words: of its file, class, first parameters, decorators and docstring."""
    node = member.node
    assert isinstance(node, Function)
    parameters = [part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)]
    parts = [PurePosixPath(member.path).stem, member.name, *parameters[:PARAMETERS_DESCRIBED]]
    parts += sorted(mentioned(*node.decorator_list))
    parts.append((ast.get_docstring(node) or "").partition("\n\n")[0])
    if isinstance(node, ast.AsyncFunctionDef):
        parts.append("async")
    return " ".join(parts)
