"""Ranking a project's files, and the definitions in them, by how likely a change is to need them."""

import ast
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from specloom.core.diagnosis import Diagnosis
from specloom.core.task import Task
from specloom.python.codebase import Codebase
from specloom.python.members import Member, case_at, files_imported_by, members_of, used_by
from specloom.python.relevance import score_files, score_members, terms_in
from specloom.strategies.changes.mentions import files_named_in, frames_in
from specloom.strategies.changes.other_files import choose_other_files, list_other_files
from specloom.strategies.changes.suspects import Focus, suspects_of

# Each term costs a pass over the project. These are for the request, and for each other source of terms.
MOST_TERMS = 60
MOST_TESTS_READ = 8
# Only so many files are parsed, beside those that the user or a test points at.
MOST_FILES = 30
# A term of the request has a weight of 1.
WEIGHT_OF_TESTS, WEIGHT_OF_EARLIER = 0.5, 0.4
# What adds to the score that words give, which is at most 1.
SUSPECTED, USED_BY_TESTS, CHANGED_EARLIER, IMPORTED = 1.5, 0.3, 0.7, 0.2


@dataclass(frozen=True)
class Whereabouts:
    """Where a change is likely to be needed. Each list has the likeliest first."""

    # The files that the user pointed at, or that the change has touched already.
    named: list[str]
    # Those, and then other source files.
    files: list[str]
    # The files that match the request and aren't Python.
    other_files: list[str]
    # All the definitions and statements of `files`.
    members: list[Member]
    # Those of them that anything points at, each with its likeliest line if one is known.
    places: list[Focus]
    # The terms that were looked for, with their weights.
    terms: Mapping[str, float]


def locate_change(
    codebase: Codebase, task: Task, tests: Sequence[str], diagnoses: Sequence[Diagnosis]
) -> Whereabouts:
    """Rank the project for a task. `tests` are the node ids of the tests that the change must pass."""
    test_code = _test_code(codebase, tests)
    terms = _weigh_terms(task, test_code, diagnoses)
    evidence = _weigh_evidence(codebase, task, test_code, diagnoses)
    named = list(dict.fromkeys([*task.files, *files_named_in(codebase, task.in_words), *codebase.changed]))

    other_files = list_other_files(codebase)
    file_scores = score_files(codebase, [*codebase.sources, *other_files], terms)
    for path in files_named_in(codebase, "\n".join(task.earlier)):
        if path in file_scores:
            file_scores[path] += CHANGED_EARLIER
    other_scores = {path: file_scores.pop(path) for path in other_files}

    paths = [path for path in named if path.endswith(".py") and path in codebase.paths]
    paths += [focus.path for focus in evidence]
    paths = list(dict.fromkeys([*paths, *_best_first(file_scores)[:MOST_FILES]]))
    scores = score_members(codebase, paths, terms)
    lines = {}
    for focus, weight in evidence.items():
        if focus.member:
            scores[focus.member] = scores.get(focus.member, 0) + weight
            lines[focus.member] = focus.line
        else:
            file_scores[focus.path] = file_scores.get(focus.path, 0) + weight

    files = _rank_files(codebase, {path: file_scores.get(path, 0) for path in paths}, scores)
    members = sorted(scores, key=lambda member: -scores[member])
    places = [Focus(member.path, member, lines.get(member, 0)) for member in members if scores[member]]
    other_files = choose_other_files(codebase, other_scores, places)
    return Whereabouts(named, list(dict.fromkeys([*named, *files])), other_files, members, places, terms)


def _rank_files(
    codebase: Codebase, file_scores: Mapping[str, float], member_scores: Mapping[Member, float]
) -> list[str]:
    """Rank files by their own score and their best member's. The best file lifts those that it imports."""
    totals = dict(file_scores)
    for member, score in member_scores.items():
        totals[member.path] = max(totals[member.path], file_scores[member.path] + score)
    for path in _best_first(totals)[:1]:
        for imported in files_imported_by(codebase, path) & totals.keys():
            totals[imported] += IMPORTED
    return _best_first(totals)


def _best_first(scores: Mapping[str, float]) -> list[str]:
    return sorted(scores, key=lambda path: (-scores[path], path))


def _test_code(codebase: Codebase, nodes: Sequence[str]) -> list[Member]:
    """Collect the first few tests, and all that is in each file that is named whole."""
    members = []
    for node in nodes[:MOST_TESTS_READ]:
        if test := case_at(codebase, node):
            members.append(test)
        elif node in codebase.paths:
            members += members_of(codebase, node)
    return list(dict.fromkeys(members))


def _weigh_terms(task: Task, test_code: Sequence[Member], diagnoses: Sequence[Diagnosis]) -> dict[str, float]:
    """Choose the terms to look for: those of earlier turns, of the tests, and of the request."""
    failures = [f"{diagnosis.node.partition('::')[2]} {diagnosis.error.text}" for diagnosis in diagnoses]
    tests = [ast.unparse(member.node) for member in test_code]
    texts = [
        ("\n".join(reversed(task.earlier)), WEIGHT_OF_EARLIER),
        ("\n".join(tests), WEIGHT_OF_TESTS),
        ("\n".join(failures) if task.mends_tests else task.in_words, 1.0),
    ]
    weights = {}
    for text, weight in texts:
        weights.update(dict.fromkeys(terms_in(text)[:MOST_TERMS], weight))
    return weights


def _weigh_evidence(
    codebase: Codebase, task: Task, test_code: Sequence[Member], diagnoses: Sequence[Diagnosis]
) -> dict[Focus, float]:
    """Weigh the code that a pasted traceback passes through, that failing tests ran, or that tests use."""
    weighed = []
    for ranking in (frames_in(codebase, task.in_words), *(suspects_of(codebase, one) for one in diagnoses)):
        weighed += [(suspect, SUSPECTED / math.sqrt(place)) for place, suspect in enumerate(ranking, 1)]
    for test in test_code:
        used = [member for member in used_by(codebase, test) if not codebase.is_test(member.path)]
        weighed += [(Focus(member.path, member), USED_BY_TESTS) for member in used]
    heaviest: dict[Member | str, tuple[Focus, float]] = {}
    for focus, weight in sorted(weighed, key=lambda pair: -pair[1]):
        heaviest.setdefault(focus.member or focus.path, (focus, weight))
    return dict(heaviest.values())
