"""A small project with a git history, and repository tasks from its commits."""

import difflib
import json
from contextlib import chdir
from pathlib import Path

from fakes import read_rows, write_rows
from repositories import commit

import specloom

SOURCE, TESTS = "src/shop/prices.py", "tests/test_prices.py"
OLD = "def total(prices):\n    return sum(prices)\n\n\ndef discount(price, percent):\n    return price - percent\n"
FIXED = OLD.replace("price - percent", "price - price * percent // 100")
LATER = FIXED + "\n\ndef from_the_future():\n    return 'a later commit'\n"
OLD_TESTS = "from shop.prices import discount, total\n\n\ndef test_total():\n    assert total([1, 2]) == 3\n"
NEW_TESTS = OLD_TESTS + "\n\ndef test_hidden_discount():\n    assert discount(200, 10) == 180\n"
SETTINGS = '[project]\nname = "shop"\nversion = "1"\n\n[tool.pytest.ini_options]\ntestpaths = ["tests"]\n'
FIRST_FILES = {
    "pyproject.toml": SETTINGS,
    ".gitignore": ".venv\n_version.py\n",
    "src/shop/__init__.py": "",
    SOURCE: OLD,
    TESTS: OLD_TESTS,
}
STATEMENT = "A discount should take that percentage off the price, in whole units."


def diff_of(files, old_files=FIRST_FILES):
    """The unified diff that gives these files their texts. None deletes one."""
    lines = []
    for path, text in files.items():
        old = old_files.get(path)
        names = ("/dev/null" if old is None else f"a/{path}", "/dev/null" if text is None else f"b/{path}")
        lines += difflib.unified_diff((old or "").splitlines(True), (text or "").splitlines(True), *names)
    return "".join(lines)


def make_clone(first=None, source=None, tests=None, **fields):
    """Make the folder `shop` with three commits, and `suite.jsonl` with the task of the second. Gives its row."""
    first, source, tests = FIRST_FILES | (first or {}), source or {SOURCE: FIXED}, tests or {TESTS: NEW_TESTS}
    Path("shop").mkdir()
    with chdir("shop"):
        base = commit(first)
        commit(source | tests)
        commit({SOURCE: LATER})
    row = {
        "instance_id": "shop-1",
        "repo": "shop",
        "base_commit": base,
        "problem_statement": STATEMENT,
        "patch": diff_of(source, first),
        "test_patch": diff_of(tests, first),
        "FAIL_TO_PASS": json.dumps([f"{TESTS}::test_hidden_discount"]),
        "PASS_TO_PASS": json.dumps([f"{TESTS}::test_total"]),
        **fields,
    }
    write_rows("suite.jsonl", [row])
    return row


def grade_patches(*patches, **settings):
    """Grade each patch as a prediction for the task of `make_clone`. Gives the result and the graded rows."""
    rows = [
        {"instance_id": "shop-1", "model_name_or_path": "agent", "model_patch": patch} for patch in patches
    ]
    settings = {"repo": "shop", "no_compare": True, "workers": 1, **settings}
    result = specloom.grade(
        "suite.jsonl", write_rows("predictions.jsonl", rows), out="graded.jsonl", **settings
    )
    return result, read_rows("graded.jsonl")


def state_of_clone():
    """Each file's bytes and time, also of those that git keeps."""
    files = [path for path in Path("shop").rglob("*") if path.is_file()]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}
