"""The files and lines of a project that a text points at."""

import posixpath
import re
from collections import defaultdict

from specloom.python.codebase import Codebase
from specloom.python.members import member_at
from specloom.strategies.changes.suspects import Focus

TRACEBACK_LINE = re.compile(r'File "([^"\n]+)", line (\d+)|([\w./\\-]+\.py):(\d+)')
DOTTED_WORD = re.compile(r"(?<![\w/-])[\w/-]+(?:\.[\w/-]+)+")


def frames_in(codebase: Codebase, request: str) -> list[Focus]:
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


def files_named_in(codebase: Codebase, text: str) -> list[str]:
    """Find the files that a text gives by their path, by an end of it that no other has, or as a module."""
    by_name = defaultdict(list)
    for path in codebase.paths:
        by_name[posixpath.basename(path)].append(path)
    files = []
    for word in dict.fromkeys(DOTTED_WORD.findall(text)):
        namesakes = by_name[posixpath.basename(word)]
        # A diff or a traceback puts more in front of the path.
        whole = [path for path in namesakes if f"/{word}".endswith(f"/{path}")]
        shortened = [path for path in namesakes if path.endswith(f"/{word}")]
        if whole:
            files.append(max(whole, key=len))
        elif len(shortened) == 1:
            files += shortened
        elif module := codebase.file_of(word):
            files.append(module)
    return [path for path in files if not codebase.is_test(path) and is_text(codebase, path)]


def is_text(codebase: Codebase, path: str) -> bool:
    return b"\0" not in codebase.data(path)
