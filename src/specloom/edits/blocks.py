"""A Python file after a block of code: the block less its demos, merged in, with its imports."""

import ast
import re

from specloom.edits.edits import Block, UnusableReplyError
from specloom.edits.importing import with_imports
from specloom.edits.merging import Merge
from specloom.edits.paths import ReplyContext
from specloom.python.codebase import Codebase
from specloom.python.definitions import bound_by, is_filler
from specloom.python.scopes import Module, imported_by, one_statement_a_line
from specloom.python.statements import statements_in
from specloom.python.syntax import TOO_DEEP, Definition, is_too_deep, mentioned, parse, parse_or_error
from specloom.python.tidy import Import, is_main_guard
from specloom.replies.demos import Demos

ASKS_FOR_A_SCRIPT = re.compile(r"(?i)\bscript\b|__main__|command.line|python3? -m")


def with_block(edit: Block, codebase: Codebase, path: str, asked: ReplyContext) -> str:
    code, file = edit.code, codebase.module(path)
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


def _meant(merge: Merge, asked: ReplyContext) -> list[ast.stmt]:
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
