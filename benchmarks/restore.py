"""Blank out five functions in each of three real packages, and restore them with `--into` and their tests.

python benchmarks/restore.py FOLDER [MODEL]

FOLDER holds the packages' unpacked source distributions. With no MODEL, a script gives the original code.
"""

import ast
import shutil
import sys
import tempfile
import time
from pathlib import Path

import specloom

TARGETS = {
    "inflection-*": {
        (
            "inflection/__init__.py",
            "test_inflection.py",
        ): "dasherize ordinalize transliterate underscore ordinal"
    },
    "boltons-*": {
        ("boltons/mathutils.py", "tests/test_mathutils.py"): "clamp ceil floor",
        ("boltons/strutils.py", "tests/test_strutils.py"): "indent is_uuid",
    },
    "toolz-*": {
        ("toolz/itertoolz.py", "toolz/tests/test_itertoolz.py"): "first isiterable frequencies take count"
    },
}


class Original:
    def __init__(self, code):
        self.info, self._code = specloom.ModelInfo("original"), code

    def complete(self, request):
        return specloom.Reply(f"```python\n{self._code}\n```")


def tree(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def restore(root, file, tests, name, model):
    lines = file.read_bytes().splitlines(keepends=True)
    node = next(each for each in ast.parse(b"".join(lines)).body if getattr(each, "name", "") == name)
    head, tail = b"".join(lines[: node.body[0].end_lineno]), b"".join(lines[node.end_lineno :])
    file.write_bytes(head + b"    raise NotImplementedError\n" + tail)
    before, started = tree(root), time.monotonic()
    solution = specloom.solve(
        name, into=file, tests=tests, model=model or Original(ast.unparse(node)), no_cache=not model
    )
    after = tree(root)
    assert {path for path, data in before.items() if after[path] != data} <= {file}
    # New imports are the only lines that may come between the old ones above the body.
    written = iter(after[file].splitlines(keepends=True))
    assert all(line in written for line in head.splitlines(keepends=True))
    assert after[file].endswith(tail)
    new = [path.name for path in after.keys() - before.keys()]
    print(
        f"{root.name} {name}: {solution.status}, {len(solution.examples)} examples, {solution.calls}"
        f" calls, {time.monotonic() - started:.0f} s {new}",
        flush=True,
    )
    return solution.status == "verified"


verified = []
for pattern, files in TARGETS.items():
    source = next(Path(sys.argv[1]).glob(pattern))
    for (file, tests), names in files.items():
        for name in names.split():
            with tempfile.TemporaryDirectory() as folder:
                root = shutil.copytree(source, Path(folder, source.name))
                verified.append(
                    restore(root, root / file, root / tests, name, sys.argv[2] if sys.argv[2:] else None)
                )
print(f"{sum(verified)} of {len(verified)} verified")
