"""Forge repository tasks from real libraries, check that they are sound, and time their grading.

python benchmarks/repositories.py FOLDER [NAME...] [--commits N] [--limit N] [--forge-only | --grade-only]

See histories.py for FOLDER. Each library's suite gets three files of predictions: the real patches, empty
ones, and ones that only edit tests. It exits with 0 if the first resolves every task, and the others none.

The patch that only edits tests adds the task's own tests, and a conftest.py that makes every test pass.

"Cost" is the wall time of the whole `specloom grade --workers 1` command, over that of plain pytest on the
same tests and source. The plain runs share one checkout and its bytecode, measure no coverage, and are not
charged for git. They are unconfined, so take the network away first:

    unshare -rn sh -c 'ip link set lo up && python benchmarks/repositories.py FOLDER'
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from histories import LIBRARIES, forge_suite, read_tasks, suite_of, write_rows
from trials import THIS_SPECLOOM, git, read_result, run_measured

ALL_PASS = """\
--- /dev/null
+++ b/conftest.py
@@ -0,0 +1,4 @@
+import pytest
+@pytest.hookimpl(hookwrapper=True)
+def pytest_runtest_makereport():
+    (yield).get_result().outcome = "passed"
"""
# So that plain pytest runs the tests that grading runs, and no others.
ONLY_LISTED = """\
import json, os
def pytest_collection_modifyitems(items):
    with open(os.environ["LISTED"]) as file:
        listed = {name.partition("[")[0] for name in json.load(file)}
    items[:] = [item for item in items if item.nodeid.partition("[")[0] in listed]
"""
PLAIN_OPTIONS = ("-q", "--tb=native", "--maxfail=0", "--continue-on-collection-errors", "-p", "only_listed")


def forge(clone, commits, limit):
    started = time.monotonic()
    result = forge_suite(clone, commits, limit)
    seconds, tried = time.monotonic() - started, result.added + len(result.dropped)
    print(f"{clone.name}: {result.added} tasks from {tried} commits, in {seconds:.0f} s")
    for reason, count in Counter(dropped["reason"] for dropped in result.dropped).most_common():
        print(f"  dropped {count}: {reason}")
    for note in result.notes:
        print(f"  {note}")


def grade(clone, patch_for, home):
    """Grade a patch for each task of a library. Return the outcomes and the command's seconds."""
    rows = [
        {"instance_id": task["instance_id"], "model_name_or_path": "scripted", "model_patch": patch_for(task)}
        for task in read_tasks(clone)
    ]
    predictions = write_rows(Path(home, "predictions.jsonl"), rows)
    command = [
        *THIS_SPECLOOM,
        "grade",
        suite_of(clone),
        predictions,
        "--repo",
        clone,
        "--workers",
        "1",
        "--json",
    ]
    done = run_measured(command, home, os.environ | {"SPECLOOM_HOME": home, "XDG_CONFIG_HOME": home})
    result = read_result(done)
    return result.get("outcomes") or sys.exit(result["reason"]), done.seconds


def edit_only_tests(clone, task):
    has_conftest = (
        git(clone, "ls-tree", task["base_commit"], "conftest.py") or "b/conftest.py" in task["test_patch"]
    )
    return task["test_patch"] + ("" if has_conftest else ALL_PASS)


def time_plain_runs(clone, keys):
    """Return the seconds that plain pytest takes over a library's tasks, with these of their patches."""
    has_coverage = any(clone.glob(".venv/lib/*/site-packages/pytest_cov"))
    pytest = [
        clone / ".venv/bin/python",
        "-m",
        "pytest",
        *PLAIN_OPTIONS,
        *(["--no-cov"] if has_coverage else []),
    ]
    seconds = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        root, listed = Path(scratch, clone.name), Path(scratch, "listed.json")
        git(scratch, "clone", "--quiet", "--no-checkout", clone, root)
        Path(scratch, "only_listed.py").write_text(ONLY_LISTED)
        path = os.pathsep.join(map(str, [root / "src", root, scratch]))
        environment = {"PATH": os.defpath, "PYTHONPATH": path, "LISTED": str(listed), "HOME": scratch}
        for task in read_tasks(clone):
            git(root, "checkout", "--quiet", "--force", task["base_commit"])
            git(root, "clean", "--quiet", "--force", "-d")
            for key in keys:
                subprocess.run(
                    ["git", "apply", "--whitespace=nowarn"], input=task[key].encode(), cwd=root, check=True
                )
            tests = json.loads(task["FAIL_TO_PASS"]) + json.loads(task["PASS_TO_PASS"])
            listed.write_text(json.dumps(tests))
            done = run_measured(
                [*pytest, *sorted({test.partition("::")[0] for test in tests})], root, environment
            )
            if "patch" in keys and done.status:
                print(f"  plain pytest disagrees on {task['instance_id']}: {done.stdout.splitlines()[-1:]}")
            seconds += done.seconds
    return seconds


def check(clone):
    """Print a library's outcomes and costs, and return whether its tasks are sound."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as unused_home:
        real, real_seconds = grade(clone, lambda task: task["patch"], home)
        plain_real = time_plain_runs(clone, ("patch", "test_patch"))
        only_tests, failing_seconds = grade(clone, lambda task: edit_only_tests(clone, task), home)
        plain_failing = time_plain_runs(clone, ("test_patch",))
        _, first_seconds = grade(clone, lambda task: edit_only_tests(clone, task), unused_home)
        empty, _ = grade(clone, lambda task: "", home)
    print(f"{clone.name}: the real patch {real}, an empty one {empty}, one of only tests {only_tests}")
    for label, ours, plain in (
        ("pass", real_seconds, plain_real),
        ("fail", failing_seconds, plain_failing),
        ("fail, with no earlier run of the real patch", first_seconds, plain_failing),
    ):
        print(
            f"  patches that {label}: {ours:.1f} s against {plain:.1f} s, a cost of {ours / plain:.2f}",
            flush=True,
        )
    return set(real) == {"passed"} and {"passed", "error"}.isdisjoint([*empty, *only_tests])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=LIBRARIES, help=f"default: {', '.join(LIBRARIES)}")
    parser.add_argument("--commits", type=int, default=600, help="the most commits to try in a library")
    parser.add_argument("--limit", type=int, default=25, help="the most tasks to make of a library")
    parser.add_argument("--forge-only", action="store_true")
    parser.add_argument("--grade-only", action="store_true", help="use the suites that FOLDER holds")
    arguments = parser.parse_intermixed_args()
    clones = [arguments.folder.resolve() / name for name in arguments.names]
    for clone in [] if arguments.grade_only else clones:
        forge(clone, arguments.commits, arguments.limit)
    verdicts = [] if arguments.forge_only else [check(clone) for clone in clones]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
