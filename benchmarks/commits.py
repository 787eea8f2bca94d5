"""Replay real commits through `fix`, with each commit's own diff as the model's reply.

python benchmarks/commits.py FOLDER [NAME...] [--tasks N] [--no-help]

It runs `bench --given tests --strategy auto` on the newest tasks of each library's suite, which
repositories.py forges. A task is *delivered* if `fix` says `verified` and its patch resolves the task. It
exits with 0 if no `verified` patch fails its task, and 14 tasks in 15 are delivered.

With --no-help the reply is useless, which leaves only the search. Then nothing may be verified.
"""

import argparse
import re
import sys
import time
from collections import Counter
from pathlib import Path

from histories import LIBRARIES, FixedModel, bench_task, read_tasks
from trials import fence, shorten

USELESS_REPLY = "I can't see what is wrong."


def reply_with_source(task):
    """Give the commit's changes to Python files. Its changelog is no part of a fix."""
    diffs = re.split(r"(?m)^(?=diff --git )", task["patch"])
    return fence("".join(diff for diff in diffs if diff.partition("\n")[0].endswith(".py")), "diff")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=LIBRARIES, help=f"default: {', '.join(LIBRARIES)}")
    parser.add_argument("--tasks", type=int, default=5, help="how many of each library")
    parser.add_argument("--no-help", dest="helps", action="store_false", help="give a useless reply")
    arguments = parser.parse_intermixed_args()

    counts = Counter()
    for clone in (arguments.folder.resolve() / name for name in arguments.names):
        for task in read_tasks(clone)[: arguments.tasks] or sys.exit(
            f"Forge {clone.name} with repositories.py."
        ):
            started = time.monotonic()
            model = FixedModel(reply_with_source(task) if arguments.helps else USELESS_REPLY)
            row = bench_task(clone, task, model, given="tests", strategy="auto")
            counts[row["status"], row["outcome"] == "passed"] += 1
            words, seconds = shorten(row["reason"] or row["detail"], 200), time.monotonic() - started
            print(
                f"{row['id']:<30} {row['status']:<11} {row['outcome']:<8} {seconds:4.0f} s  {words}",
                flush=True,
            )

    delivered, wrong = counts["verified", True], counts["verified", False]
    resolved = sum(count for (_, is_resolved), count in counts.items() if is_resolved)
    print(
        f"Of {counts.total()}: {resolved} resolved, {delivered} delivered, {wrong} verified and not resolved."
    )
    holds = 15 * delivered >= 14 * counts.total() if arguments.helps else not delivered
    return int(bool(wrong) or not holds)


if __name__ == "__main__":
    sys.exit(main())
