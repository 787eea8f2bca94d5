"""Which file an edit is for."""

import ast
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from specloom.edits.edits import (
    LONGEST_PATH_LINE,
    PATH,
    Block,
    Replacement,
    UnusableReplyError,
)
from specloom.edits.removals import names_to_remove
from specloom.edits.replacing import places_of
from specloom.python.codebase import Codebase
from specloom.python.definitions import bound_by
from specloom.python.line_changes import lines_of
from specloom.python.members import Member, members_of
from specloom.python.statements import statements_in
from specloom.python.syntax import (
    module_of,
    names_defined,
    parse,
)
from specloom.replies.demos import Demos


@dataclass(frozen=True)
class ReplyContext:
    """What the model was asked about. It decides where an edit with no path goes."""

    # The likeliest first.
    files: Sequence[str] = ()
    members: Sequence[Member] = ()
    request: str = ""
    # Whether the doctests that are there must stay as they are, as they must under `fix`.
    keeps_doctests: bool = True

    @property
    def removable(self) -> set[str]:
        return names_to_remove(self.request)


def path_of(edit: Block | Replacement, codebase: Codebase, asked: ReplyContext) -> str:
    """Empty for a block that is no edit, such as a command or an example of use."""
    if edit.path:
        return _spelled_out(edit.path, codebase, asked)
    if isinstance(edit, Block):
        return _home_of(edit, codebase, asked)
    holding = [path for path in asked.files if places_of(edit.old, lines_of(codebase.text(path)))]
    if len(fitting := holding or asked.files[:1]) != 1:
        raise UnusableReplyError("It isn't clear which file is meant. Put its path on the line above.")
    return fitting[0]


def _spelled_out(given: str, codebase: Codebase, asked: ReplyContext) -> str:
    path = posixpath.normpath(given.replace("\\", "/"))
    if path in codebase.paths or path in asked.files:
        return path
    # Models shorten `src/package/module.py`.
    ending = [each for each in asked.files if each.endswith(f"/{path}")]
    if len(ending) == 1:
        return ending[0]
    if refusal := codebase.refusal(path):
        raise UnusableReplyError(f"{given} can't be changed: {refusal}.")
    return path


def _home_of(block: Block, codebase: Codebase, asked: ReplyContext) -> str:
    files = [path for path in asked.files if path.endswith(".py")]
    if not files or not block.segment.is_python or block.segment.label in ("text", "plaintext"):
        return ""
    if not (parse(block.code) and parse(codebase.text(files[0]))):
        return files[0] if re.search(r"(?m)^\s*(?:async def|def|class) \w", block.code) else ""
    if not (names := _subjects_of(block.code, _names_in(codebase, files))):
        # A file with no definition is a script, which any statements may be meant for.
        is_script = (
            len(files) == 1 and codebase.text(files[0]).strip() and not names_defined(codebase.text(files[0]))
        )
        return files[0] if is_script else ""
    homes = {next((path for path in files if name in _names_in(codebase, [path])), "") for name in names} - {
        ""
    }
    mentions = re.findall(PATH, block.segment.heading[-LONGEST_PATH_LINE:])
    said = {path for path in files for each in mentions if f"/{path}".endswith(f"/{each}")}
    editable = {path for path in files if not codebase.refusal(path)}
    choices = [homes, homes & said]
    if not homes:
        focused = {each.path for each in asked.members[:1]}
        choices = [said & editable, _defining_all(codebase, names), editable, focused]
    if found := next((each for each in choices if len(each) == 1), None):
        return found.pop()
    raise UnusableReplyError("It isn't clear which file a block is for. Put its path on the line above it.")


def _subjects_of(code: str, known: set[str]) -> set[str]:
    """What it defines other than tests, or else the `known` names that it assigns to."""
    defined = names_defined(code)
    assignments = [each for each in module_of(code).body if isinstance(each, ast.Assign | ast.AnnAssign)]
    tests = Demos(statements_in(code), defined & known, set()).tests
    return (defined - tests) or (set().union(*map(bound_by, assignments)) & known)


def _names_in(codebase: Codebase, files: Sequence[str]) -> set[str]:
    return {each.own_name for path in files for each in members_of(codebase, path)}


def _defining_all(codebase: Codebase, names: set[str]) -> set[str]:
    """Among the files that may change, whether or not they were shown."""
    near = (path for path in codebase.sources if all(name.encode() in codebase.data(path) for name in names))
    return {path for path in near if names <= _names_in(codebase, [path]) and not codebase.refusal(path)}
