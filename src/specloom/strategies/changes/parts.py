"""A large change as parts, each after those that it depends on."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from specloom.edits.edits import PATH
from specloom.python.codebase import Codebase
from specloom.python.members import Member, files_imported_by, members_of
from specloom.python.syntax import Definition, Function, is_stub

MOST_PARTS = 20


@dataclass(frozen=True)
class Part:
    path: str
    # One definition of the file, or else all of the change to it.
    name: str = ""
    # What the model said that it needs.
    plan: str = ""


def parts_by_file(codebase: Codebase, plans: Mapping[str, str]) -> list[Part]:
    """A new file comes before the old ones, which can't import it yet."""
    new = {path for path in plans if path not in codebase.paths}
    needs = {
        path: set()
        if path in new
        else new | (files_imported_by(codebase, path) if path.endswith(".py") else set())
        for path in plans
    }
    return [Part(path, plan=plans[path]) for path in _in_order(needs)]


def parts_by_stub(codebase: Codebase, path: str) -> list[Part]:
    """A class is written whole, since its methods share their state."""
    members = [each for each in members_of(codebase, path) if not each.owners and _is_unwritten(each)]
    words = {each.name: set(re.findall(r"\w+", ast.unparse(each.node))) for each in members}
    return [Part(path, name) for name in _in_order(words)]


def plans_in(reply: str, codebase: Codebase) -> dict[str, str]:
    """For each file that a line of the reply begins with, the rest of that line."""
    lines = re.findall(rf"(?m)^[\s*`\d.)-]*?({PATH})[*`]*[:\s-]+(.*)", reply)
    return {path: plan for path, plan in lines[:MOST_PARTS] if not codebase.refusal(path)}


def _is_unwritten(member: Member) -> bool:
    node = member.node
    if isinstance(node, ast.ClassDef):
        return any(isinstance(each, Function) and is_stub(each) for each in node.body)
    return isinstance(node, Definition) and is_stub(node)


def _in_order(needs: Mapping[str, set[str]]) -> Sequence[str]:
    """Otherwise in the order given, which also settles a cycle."""
    done: list[str] = []
    while waiting := [each for each in needs if each not in done]:
        done.append(
            next((each for each in waiting if not needs[each].intersection(waiting) - {each}), waiting[0])
        )
    return done
