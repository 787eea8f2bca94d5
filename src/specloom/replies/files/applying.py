"""A reply applied to a project: all of it, or none of it and the reason."""

import ast
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from specloom.python.codebase import Codebase
from specloom.python.definitions import bound_by, is_filler
from specloom.python.indents import unindented
from specloom.python.members import Member, members_of
from specloom.python.scopes import Module, imported_by, one_statement_a_line
from specloom.python.splicing.changes import changed_lines, lines_of
from specloom.python.statements import statements_in
from specloom.python.syntax import TOO_DEEP, Definition, is_too_deep, mentioned, parse, parse_or_error
from specloom.python.tidy import Import, is_main_guard
from specloom.replies.demos import Demos
from specloom.replies.extract import MAX_REPLY_CHARACTERS
from specloom.replies.files.edits import PATH, Block, Replacement, UnusableReplyError, edits_in
from specloom.replies.files.importing import unbound_names, with_imports
from specloom.replies.files.merging import ELISION, Merge
from specloom.replies.files.replacing import change_for, places_of

REMOVAL = re.compile(r"(?i)\b(?:remov|delet|drop|renam|mov|replac|inlin|merg|split)(?:e|es|ed|ing|s)?\b")
ASKS_FOR_A_SCRIPT = re.compile(r"(?i)\bscript\b|__main__|command.line|python3? -m")
DOCTEST = re.compile(r"(?m)^[ \t]*>>> .*(?:\n[ \t]*(?!\"\"\"|'''|>>>)\S.*)*")
MOST_EDITS = 200
NO_CHANGE = "It changes nothing. Give whole definitions, or SEARCH/REPLACE blocks."


@dataclass(frozen=True)
class Asked:
    """What the model was asked about. It decides where an edit with no path goes."""

    # The likeliest first.
    files: Sequence[str] = ()
    members: Sequence[Member] = ()
    request: str = ""

    @property
    def removable(self) -> set[str]:
        return set(re.findall(r"\w+", self.request)) if REMOVAL.search(self.request) else set()


def applied(reply: str, codebase: Codebase, asked: Asked) -> Codebase:
    """Raises `UnusableReplyError`."""
    edits = edits_in(reply) if len(reply) <= MAX_REPLY_CHARACTERS else None
    if edits is None or len(edits) > MOST_EDITS:
        raise UnusableReplyError("The reply is too long. Change less.")
    changed = codebase
    for edit in edits:
        if not (path := _path_of(edit, changed, asked)):
            continue
        text = _text_after(edit, changed, path, asked)
        try:
            after = changed.with_text(path, text)
        except UnicodeEncodeError as error:
            raise UnusableReplyError(
                f"{path} is in {error.encoding}, which can't hold {error.object[error.start]!r}."
            ) from error
        # To quote a test is not to change it.
        if after.changed != changed.changed and (refusal := codebase.refusal(path)):
            raise UnusableReplyError(f"{path} can't be changed: {refusal}.")
        changed = after
    if changed.changed == codebase.changed:
        raise UnusableReplyError(NO_CHANGE)
    for path in changed.changed:
        check_file(changed, path)
    return changed


def check_file(codebase: Codebase, path: str) -> None:
    if not path.endswith(".py"):
        return
    old, new = codebase.original.module(path), codebase.module(path)
    if isinstance(error := parse_or_error(new.text), SyntaxError):
        line = "".join(new.lines[(error.lineno or 1) - 1 :][:1]).strip()
        raise UnusableReplyError(f"{path} would not parse: {error.msg}, at `{line}`.")
    if parse(old.text) and (names := sorted(unbound_names(new) - unbound_names(old))):
        raise UnusableReplyError(f"{path} would use `{names[0]}`, which it neither defines nor imports.")
    if lost := sorted(_doctests(old) - _doctests(new)):
        raise UnusableReplyError(
            f"The doctest `{lost[0].partition(chr(10))[0]}` of {path} must stay as it is."
        )


def _doctests(module: Module) -> set[str]:
    return {re.sub(r"(?m)^[ \t]+", "", each) for each in DOCTEST.findall(module.text)}


def _path_of(edit: Block | Replacement, codebase: Codebase, asked: Asked) -> str:
    """Empty for a block that is no edit, such as a command or an example of use."""
    if edit.path:
        return _spelled_out(edit.path, codebase, asked)
    if isinstance(edit, Block):
        return _home_of(edit, codebase, asked)
    holding = [path for path in asked.files if places_of(edit.old, lines_of(codebase.text(path)))]
    if len(fitting := holding or asked.files[:1]) != 1:
        raise UnusableReplyError("It isn't clear which file is meant. Put its path on the line above.")
    return fitting[0]


def _spelled_out(given: str, codebase: Codebase, asked: Asked) -> str:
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


def _home_of(block: Block, codebase: Codebase, asked: Asked) -> str:
    if not block.segment.is_python or block.segment.label in ("text", "plaintext", "pycon"):
        return ""
    files = [path for path in asked.files if path.endswith(".py")]
    code = _code_of(block)
    if not (tree := parse(code)) or (files and not parse(codebase.text(files[0]))):
        if not re.search(r"(?m)^\s*(?:async def|def|class) \w", code):
            return ""
        return next(iter(files), "")
    defined = {each.name for each in tree.body if isinstance(each, Definition)}
    demos = Demos(statements_in(code), defined & _names_in(codebase, files), set())
    names = (defined - demos.tests) or {
        name for each in tree.body if isinstance(each, ast.Assign | ast.AnnAssign) for name in bound_by(each)
    } & _names_in(codebase, files)
    # A file with no definition is a script, which any statements may be meant for.
    is_script = len(files) == 1 and not any(
        isinstance(each, Definition) for each in codebase.module(files[0]).tree.body
    )
    if not names:
        return files[0] if is_script and codebase.text(files[0]).strip() else ""
    homes = {next((path for path in files if name in _names_in(codebase, [path])), "") for name in names} - {
        ""
    }
    said = [each for each in re.findall(PATH, block.segment.heading[-300:]) if each.endswith(".py")]
    named = {path for path in files for each in said if f"/{path}".endswith(f"/{each}")}
    editable = {path for path in files if not codebase.refusal(path)}
    for fitting in (homes, homes & named, set() if homes else named & editable, set() if homes else editable):
        if len(fitting) == 1:
            return fitting.pop()
    if not homes and asked.members:
        return asked.members[0].path
    raise UnusableReplyError("It isn't clear which file a block is for. Put its path on the line above it.")


def _names_in(codebase: Codebase, files: Sequence[str]) -> set[str]:
    return {each.own_name for path in files for each in members_of(codebase, path)}


def _code_of(block: Block) -> str:
    return block.text if parse(block.text) else unindented(block.text)


def _text_after(edit: Block | Replacement, codebase: Codebase, path: str, asked: Asked) -> str:
    text = codebase.text(path)
    if isinstance(edit, Replacement):
        lines = lines_of(text)
        original = [each for each in asked.members if each.path == path]
        headers = {
            line
            for line in lines
            for each in original
            if re.search(rf"\b(?:def|class) {each.own_name}\b", line)
        }
        return "".join(f"{line}\n" for line in changed_lines(lines, [change_for(edit, lines, path, headers)]))
    if path.endswith(".py"):
        return _merged(edit, codebase, path, asked) if edit.segment.is_python else text
    is_cut = "```" in text and edit.segment.fence.count("`") == 3
    has_gap = any(
        line.strip() == "..." or ELISION.match(line) for line in {*lines_of(edit.text)} - {*lines_of(text)}
    )
    if text.strip() and (is_cut or has_gap or 2 * len(edit.text) < len(text)):
        raise UnusableReplyError(f"That may not be all of {path}. Change it with SEARCH/REPLACE blocks.")
    return edit.text


def _merged(edit: Block, codebase: Codebase, path: str, asked: Asked) -> str:
    code, file = _code_of(edit), codebase.module(path)
    if isinstance(error := parse_or_error(code), SyntaxError) or is_too_deep(code):
        cause = f"{error.msg} (line {error.lineno})" if isinstance(error, SyntaxError) else TOO_DEEP
        raise UnusableReplyError(f"The block for {path} doesn't parse: {cause}. Give whole definitions.")
    if not parse(file.text):
        if 2 * len(code) < len(file.text):
            raise UnusableReplyError(f"{path} doesn't parse, so change it with SEARCH/REPLACE blocks.")
        return code
    block = one_statement_a_line(Module(code))
    focus = [each.name for each in asked.members if each.path == path]
    merge = Merge(file, block, focus, asked.removable)
    statements = _meant(merge, asked)
    if not file.text.strip() and len(statements) == sum(map(_is_substance, block.tree.body)):
        text = code
    else:
        text = merge.text(statements)
    exports = path.endswith("__init__.py") or not statements
    first_party = {name for each in codebase.sources for name in each.removesuffix(".py").split("/")[:2]}
    offered = imported_by(*block.tree.body)
    return with_imports(
        file if file.text.strip() else Module(""),
        text,
        [] if text is code else offered,
        exports,
        first_party,
        asked.removable,
    )


def _is_substance(node: ast.stmt) -> bool:
    return not (isinstance(node, Import) or is_filler(node))


def _meant(merge: Merge, asked: Asked) -> list[ast.stmt]:
    """The block's statements, less those that only try it out."""
    file, nodes = merge.file, list(filter(_is_substance, merge.block.tree.body))
    runs = [each for each in file.tree.body if _is_substance(each) and not bound_by(each)]
    wants_script = bool(ASKS_FOR_A_SCRIPT.search(asked.request))
    if (merge.is_whole and any(not is_main_guard(each) for each in runs)) or (
        wants_script and not file.binders
    ):
        return nodes
    statements = statements_in(merge.block.text)
    defined = {each.name for each in nodes if isinstance(each, Definition)}
    known = {*file.binders, *re.findall(r"\w+", asked.request), *(each.own_name for each in asked.members)}
    demos = Demos(statements, defined & known, {*file.binders, *merge.block.binders})
    plain = {each.node.lineno for each in demos.plain if each.node}
    keeps_guard = wants_script or any(map(is_main_guard, runs))
    guards = [each for each in nodes if is_main_guard(each) and keeps_guard]
    tests = demos.tests - mentioned(*guards)
    kept = [
        each
        for each in nodes
        if each in guards
        or bound_by(each) & {*file.binders}
        or not (each.lineno in plain or bound_by(each) & tests)
    ]
    used = mentioned(*(each for each in kept if not isinstance(each, ast.Assign)), file.tree)
    dropped = mentioned(*(each for each in nodes if each not in kept))
    # `result = f(1)`, which only a demo printed.
    return [
        each
        for each in kept
        if not isinstance(each, ast.Assign) or not bound_by(each) <= dropped - used - known
    ]
