"""A large change as parts, each after those that it depends on."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from specloom.core.candidate import Candidate
from specloom.core.checks import Pytest
from specloom.core.draft import Draft, PartInHand
from specloom.core.finding import Source
from specloom.core.task import Example
from specloom.edits.edits import PATH
from specloom.python.codebase import Codebase
from specloom.python.members import Member, case_at, files_imported_by, member_named, members_of
from specloom.python.syntax import Definition, Function, is_stub, mentioned
from specloom.runtime.context import Context
from specloom.strategies.changes.view import show_project

MOST_PARTS = 20
MOST_FILES_AT_ONCE = {"small": 1, "large": 4}
# A line of a model's list: a bullet or a number, a path, perhaps `::name`, and what changes there.
LISTED_PART = re.compile(rf"(?m)^[\s*`\d.)-]*?({PATH})(?:::([\w.]+))?[*`]*[:\s-]+(.*)")


@dataclass(frozen=True)
class ChangePart:
    path: str
    # One definition of the file, or else all of the change to it.
    name: str = ""
    # What the model said that it needs.
    plan: str = ""


def evident_parts(draft: Draft, context: Context) -> list[ChangePart]:
    """List the parts of a change that is plainly too large for one reply. Otherwise there are none."""
    task, model_class = draft.task, context.policy.model_class
    codebase = context.codebase_with(draft.base.patch)
    if len(task.files) > MOST_FILES_AT_ONCE[model_class]:
        return _in_order([ChangePart(path) for path in task.files], codebase)
    if not (task.fills_stubs and model_class == "small"):
        return []
    # A class is written whole, since its methods share their state.
    members = members_of(codebase, task.files[0])
    stubs = [ChangePart(member.path, member.name) for member in members if _is_unwritten(member)]
    return _in_order(stubs, codebase) if len(stubs) > 1 else []


def read_parts(reply: str, codebase: Codebase) -> list[ChangePart]:
    """Read a model's list of the files and definitions to change, and put it in the order to write them."""
    parts = {}
    for path, name, plan in LISTED_PART.findall(reply)[:MOST_PARTS]:
        if not codebase.refusal(path):
            parts[path, name] = ChangePart(path, name, plan)
    return _in_order(list(parts.values()), codebase)


def draft_for_part(
    draft: Draft, built: Candidate, part: ChangePart, later: Sequence[ChangePart], context: Context
) -> Draft:
    """Pose one part as a task of its own, on top of what is `built`. The last part has to pass everything."""
    whole = draft.task
    sentences = [
        f"Now write only `{part.name}`." if part.name else f"Now make only the changes to {part.path}."
    ]
    if part.plan:
        sentences.append(part.plan)
    if later:
        sentences.append(f"{', '.join(other.name or other.path for other in later)} will follow.")
    task = replace(whole, requirement=f"{whole.requirement}\n\n{' '.join(sentences)}")
    if later:
        codebase = context.codebase_with(built.patch)
        examples = [example for example in whole.examples if _is_test_of(part, later, example, codebase)]
        task = replace(task, examples=tuple(examples), has_final_run=False)
        task = replace(task, properties=(), same_behaviour=False, faster=False)
    # What the earlier parts passed were other checks than this part's.
    built_on = built.with_findings(Source.EXAMPLE, ())
    in_hand = PartInHand(part.path, part.name, whole, is_last=not later)
    return show_project(Draft(task, draft.refinement, built_on=built_on, part=in_hand), context)


def _is_test_of(part: ChangePart, later: Sequence[ChangePart], example: Example, codebase: Codebase) -> bool:
    """Whether an example uses this definition, and none that is still to be written."""
    if isinstance(example.check, Pytest):
        tests = [case_at(codebase, node) for node in example.check.nodes]
        names = mentioned(*(test.node for test in tests if test))
    else:
        names = set(re.findall(r"\w+", example.text))
    return _own_name(part) in names and names.isdisjoint(map(_own_name, later))


def _own_name(part: ChangePart) -> str:
    return part.name.rpartition(".")[2]


def _is_unwritten(member: Member) -> bool:
    node = member.node
    if member.owners:
        return False
    if isinstance(node, ast.ClassDef):
        return any(isinstance(method, Function) and is_stub(method) for method in node.body)
    return isinstance(node, Definition) and is_stub(node)


def _in_order(parts: Sequence[ChangePart], codebase: Codebase) -> list[ChangePart]:
    """Put each part after those that it needs. Otherwise, and in a cycle, they keep their order."""
    needs = {part: _needed_by(part, parts, codebase) for part in parts}
    waiting, done = list(parts), []
    while waiting:
        done.append(_first_ready(waiting, needs))
        waiting.remove(done[-1])
    return done


def _first_ready(waiting: Sequence[ChangePart], needs: Mapping[ChangePart, set[ChangePart]]) -> ChangePart:
    for part in waiting:
        if needs[part].isdisjoint(waiting):
            return part
    return waiting[0]


def _needed_by(part: ChangePart, parts: Sequence[ChangePart], codebase: Codebase) -> set[ChangePart]:
    """Find the parts that this one names in its plan or its code, or whose files it may import."""
    is_old_file = part.path in codebase.paths
    is_old_source = is_old_file and part.path.endswith(".py")
    member = member_named(codebase, part.path, part.name) if is_old_source and part.name else None
    words = set(re.findall(r"\w+", f"{part.plan} {ast.unparse(member.node) if member else ''}"))
    imported = files_imported_by(codebase, part.path) if is_old_source else set()
    needed = set()
    for other in parts:
        # An old file can't import a new one yet, but the change may make it do so.
        may_import = other.path in imported or (is_old_file and other.path not in codebase.paths)
        if other != part and (may_import or _own_name(other) in words):
            needed.add(other)
    return needed
