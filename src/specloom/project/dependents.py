"""Which files could run a given module, through any number of imports.

Modules are matched by the last part of their name. That errs only towards running more tests.
"""

import re
from collections import defaultdict
from pathlib import Path

from specloom.project.snapshot import Snapshot

IMPORT = re.compile(
    r"(?m)(?:^|[;:]|>>>)[ \t]*(?:from[ \t]+[\w.]+[ \t]+import[ \t]*\([^)]*|(?:from|import)[ \t](?:\\\n|.)*)"
)
# As `import_module`, `patch`, a command line or a framework's settings would name a module.
NAME_IN_QUOTES = re.compile(r"""["']([\w./:-]+)["']""")
WORD = re.compile(r"\w+")
# What another process runs can't be known.
STARTS_PROCESSES = "subprocess"


def imported_words(text: str) -> set[str]:
    return set(WORD.findall(" ".join(IMPORT.findall(text))))


def reaching(snapshot: Snapshot, file: Path, only_by_import: bool) -> set[Path]:
    named_by, within = defaultdict(list), defaultdict(list)
    for path, text in snapshot.sources.items():
        quoted = "" if only_by_import else " ".join(NAME_IN_QUOTES.findall(text))
        for word in imported_words(text).union(WORD.findall(quoted)):
            named_by[word].append(path)
        for folder in path.parents:
            within[folder].append(path)
    starters = [] if only_by_import else named_by[STARTS_PROCESSES]
    found = {file}
    waiting = [file, *(path for path in starters if "test" in path.as_posix() or snapshot.is_test(path))]
    while waiting:
        found.add(path := waiting.pop())
        # These two run for every file beneath them.
        beneath = within.pop(path.parent, []) if path.stem in ("__init__", "conftest") else []
        name = path.parent.name if path.stem in ("__init__", "__main__") else path.stem
        fresh = {*named_by.pop(name, []), *beneath} - found
        found |= fresh
        waiting += fresh
    return found
