"""Writing a large change one part at a time, and checking each before the next."""

import re
from collections.abc import Sequence
from dataclasses import replace

from specloom.core.candidate import Candidate
from specloom.core.checks import Job, Outcome, Pytest, Statements
from specloom.core.finding import Finding, Source
from specloom.core.task import Example
from specloom.python.codebase import Codebase
from specloom.python.members import case_at, member_named
from specloom.python.syntax import mentioned
from specloom.replies.segments import without_reasoning
from specloom.strategies.changes.attempts import Candidates, is_large
from specloom.strategies.changes.briefing import Focus
from specloom.strategies.changes.editor import Editor
from specloom.strategies.changes.parts import Part, parts_by_file, parts_by_stub, plans_in
from specloom.strategies.shared.verify import checked

# For a small model, and for a large one.
MOST_FILES_AT_ONCE = (1, 4)
TRIES_A_PART = 3
PLAN = "Write no code yet. List each file to change on a line: its path, a colon, and what changes there."


def parts_for(editor: Editor) -> list[Part]:
    """None where one reply can hold the change."""
    assignment, large = editor.assignment, is_large(editor.context)
    codebase, named = assignment.codebase.with_patch(assignment.start), assignment.named
    if len(named) > MOST_FILES_AT_ONCE[large]:
        return parts_by_file(codebase, dict.fromkeys(named, ""))
    stubs = parts_by_stub(codebase, named[0]) if assignment.fills_stubs and not large else []
    return stubs if len(stubs) > 1 else []


def built_in_parts(editor: Editor, parts: Sequence[Part]) -> Candidates:
    """With no `parts`, the model is asked for them. Only the whole is a candidate."""
    built, context = editor.start, editor.context
    if not parts:
        attempts = replace(editor.on_top_of(built), only="")
        reply = context.ask(attempts.request(attempts.prompt(instruction=PLAN)), "decompose")
        parts = parts_by_file(attempts.codebase, plans_in(without_reasoning(reply.text), attempts.codebase))
    for number, part in enumerate(parts, 1):
        context.note("step", "decompose", f"part {number} of {len(parts)}: {part.name or part.path}")
        if (built := _with_part(editor, built, part, parts[number:])).flaw:
            break
    if built is not editor.start:
        yield editor.checked(built)


def _with_part(editor: Editor, built: Candidate, part: Part, later: Sequence[Part]) -> Candidate:
    codebase = editor.assignment.codebase.with_patch(built.patch)
    attempts = editor.on_top_of(
        built, Focus(part.path, member_named(codebase, part.path, part.name) if part.name else None)
    )
    sentences = [
        f"Now write only `{part.name}`." if part.name else f"Now make only the changes to {part.path}."
    ]
    sentences += [part.plan] * bool(part.plan)
    sentences += [f"{', '.join(each.name or each.path for each in later)} will follow."] * bool(later)
    attempts, wish = (
        (replace(attempts, only=" ".join(sentences)), []) if attempts.only else (attempts, sentences)
    )
    setbacks, usable = list[str](), list[Candidate]()
    for _ in range(TRIES_A_PART):
        candidate = editor.ask(
            attempts, "write", " ".join([*setbacks, *wish]), fresh=bool(setbacks and attempts.only)
        )
        # Not every file that may change has to.
        if candidate.flaw and candidate.flaw.outcome is Outcome.EMPTY and not part.name:
            return built
        if not (fault := candidate.flaw or _fault_of(editor, candidate, part, later)):
            return candidate
        usable += [] if candidate.flaw else [candidate]
        setbacks = [f"Your last try at this part was undone: {fault.detail}"]
    return next(iter(usable), candidate)


def _fault_of(editor: Editor, candidate: Candidate, part: Part, later: Sequence[Part]) -> Finding | None:
    """A file must load. A definition must also pass its tests, if they need none of the later ones."""
    codebase, task = editor.assignment.codebase.with_patch(candidate.patch), editor.task
    if module := codebase.module_name(part.path):
        (loaded,) = editor.context.run(
            Job(candidate.code, (Statements(f"import {module}"),)), "load", candidate
        )
        # Importing its package may import a file that still asks for an old name.
        is_early = (
            later and loaded.raised and loaded.raised.is_a(ImportError) and not loaded.raised.missing_module
        )
        if not (loaded.passed or is_early):
            return Finding.of(Source.REPLY, loaded)
    if not part.name:
        return None
    results = checked(candidate, replace(task, has_final_run=False), editor.context).found(Source.EXAMPLE)
    for example, result in zip(task.examples, results, strict=True):
        names = _names_used_by(example, codebase)
        if not result.passed and part.name in names and names.isdisjoint(each.name for each in later):
            return result
    return None


def _names_used_by(example: Example, codebase: Codebase) -> set[str]:
    if not isinstance(example.check, Pytest):
        return set(re.findall(r"\w+", example.text))
    return mentioned(*(test.node for node in example.check.nodes if (test := case_at(codebase, node))))
