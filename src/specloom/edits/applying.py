"""A reply applied to a project: all of it, or none of it and the reason."""

import re
from dataclasses import dataclass

from specloom.core.finding import Omission
from specloom.edits.blocks import with_block
from specloom.edits.edits import Block, Replacement, UnusableReplyError, edits_in
from specloom.edits.importing import unbound_names
from specloom.edits.merging import ELISION
from specloom.edits.paths import ReplyContext, path_of
from specloom.edits.replacing import change_for
from specloom.python.codebase import Codebase
from specloom.python.line_changes import changed_lines, lines_of
from specloom.python.scopes import Module
from specloom.python.syntax import parse, parse_or_error
from specloom.replies.extract import MAX_REPLY_CHARACTERS

DOCTEST = re.compile(r"(?m)^[ \t]*>>> .*(?:\n[ \t]*(?!\"\"\"|'''|>>>)\S.*)*")
MOST_EDITS = 200


class NoChangeError(UnusableReplyError):
    pass


@dataclass(frozen=True)
class AppliedReply:
    """A project after a reply, and the parts of the reply that are not in it."""

    codebase: Codebase
    omissions: tuple[Omission, ...] = ()


def read_reply(reply: str, codebase: Codebase, asked: ReplyContext) -> AppliedReply:
    """Apply every edit of a reply, or raise `UnusableReplyError` with the reason."""
    return AppliedReply(apply_reply(reply, codebase, asked))


def apply_reply(reply: str, codebase: Codebase, asked: ReplyContext) -> Codebase:
    """Raises `UnusableReplyError`."""
    edits = edits_in(reply) if len(reply) <= MAX_REPLY_CHARACTERS else None
    if edits is None or len(edits) > MOST_EDITS:
        raise UnusableReplyError("The reply is too long. Change less.")
    changed = codebase
    for edit in edits:
        if not (path := path_of(edit, changed, asked)):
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
    if not changed.changed or changed.changed == codebase.changed:
        raise NoChangeError("It changes nothing. Give whole definitions, or SEARCH/REPLACE blocks.")
    for path in changed.changed:
        _check_file(changed, path, asked)
    return changed


def _check_file(codebase: Codebase, path: str, asked: ReplyContext) -> None:
    if not path.endswith(".py"):
        return
    old, new = codebase.original.module(path), codebase.module(path)
    if isinstance(error := parse_or_error(new.text), SyntaxError):
        line = "".join(new.lines[(error.lineno or 1) - 1 :][:1]).strip()
        raise UnusableReplyError(f"{path} would not parse: {error.msg}, at `{line}`.")
    if parse(old.text) and (names := sorted(unbound_names(new) - unbound_names(old))):
        raise UnusableReplyError(f"{path} would use `{names[0]}`, which it neither defines nor imports.")
    if asked.keeps_doctests and (lost := sorted(_doctests(old) - _doctests(new))):
        raise UnusableReplyError(
            f"The doctest `{lost[0].partition(chr(10))[0]}` of {path} must stay as it is."
        )


def _doctests(module: Module) -> set[str]:
    return {re.sub(r"(?m)^[ \t]+", "", each) for each in DOCTEST.findall(module.text)}


def _text_after(edit: Block | Replacement, codebase: Codebase, path: str, asked: ReplyContext) -> str:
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
        return with_block(edit, codebase, path, asked) if edit.segment.is_python else text
    is_cut = "```" in text and edit.segment.fence.count("`") == 3
    has_gap = any(
        line.strip() == "..." or ELISION.match(line) for line in {*lines_of(edit.text)} - {*lines_of(text)}
    )
    if text.strip() and (is_cut or has_gap or 2 * len(edit.text) < len(text)):
        raise UnusableReplyError(f"That may not be all of {path}. Change it with SEARCH/REPLACE blocks.")
    return edit.text
