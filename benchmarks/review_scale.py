"""How the time of `review` and of `edit --same-behaviour` grows with a file and with its diff.

python benchmarks/review_scale.py [FUNCTIONS...]

The file has 25, 100 and 400 functions by default, each with a test. One of them is refactored, or all. For
`edit`, a scripted model replies with the refactored functions.

"growth" is the CPU time that each further function costs, over what it cost in the step before. It is 1 where
time grows in proportion, and about 4 where it is quadratic and the sizes grow fourfold. It is noise where
the times hardly differ. The exit status is 0 if every change is verified, and no run costs over 1.25 times
as much for each function as the one before it.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from trials import fence, git, read_result, run_specloom, run_without_model, shorten

OLD = """\
def total_{number}(prices: list[int]) -> int:
    total = 0
    for price in prices:
        if price > {number}:
            total += price
    return total
"""
NEW = """\
def total_{number}(prices: list[int]) -> int:
    return sum(price for price in prices if price > {number})
"""
TEST = """\
def test_total_{number}():
    assert totals.total_{number}([{number}, 5000]) == 5000
"""
MAX_RISE = 1.25
COLUMNS = ("command", "changed", "functions", "status", "wall s", "CPU s", "growth", "")
ROW = "{:<8} {:<8} {:>9}  {:<11} {:>6} {:>6} {:>7}  {}"


def fill(template, numbers):
    return [template.format(number=number) for number in numbers]


def make_project(root, size):
    (root / "totals.py").write_text("\n\n".join(fill(OLD, range(size))))
    (root / "test_totals.py").write_text("\n\n".join(["import totals\n", *fill(TEST, range(size))]))
    (root / "pytest.ini").touch()
    git(root, "init", "--quiet")
    git(root, "add", ".")
    identity = ["-c", "user.name=Trial", "-c", "user.email=trial@example.org", "-c", "commit.gpgsign=false"]
    git(root, *identity, "commit", "--quiet", "--message=Add the totals")


def time_review(root, size, changed):
    """Return the status, its reason, and the wall and CPU seconds."""
    functions = fill(NEW, range(changed)) + fill(OLD, range(changed, size))
    (root / "totals.py").write_text("\n\n".join(functions))
    done = run_without_model(root, "review", "--yes", "--python", sys.executable)
    result = read_result(done)
    return result["status"], result["reason"], done.seconds, done.cpu_seconds


def time_edit(root, size, changed):
    """Return the status, its reason, and the wall and CPU seconds."""
    reply = "totals.py\n" + fence("\n\n".join(fill(NEW, range(changed))))
    request = "Use sum in total_0." if changed < size else "Use sum in every function."
    edit = run_specloom(
        root, reply, "edit", request, "totals.py", "--same-behaviour", "--python", sys.executable
    )
    return edit.status, edit.reason, edit.seconds, edit.cpu_seconds


def measure_series(command, changes_all, sizes):
    """Print a row for each size, and return whether the series meets the bar."""
    time_command = time_review if command == "review" else time_edit
    holds, times, slopes = True, [], []
    for step, size in enumerate(sizes):
        with tempfile.TemporaryDirectory() as folder:
            make_project(Path(folder), size)
            status, reason, wall, cpu = time_command(Path(folder), size, size if changes_all else 1)
        times.append(cpu)
        if step:
            slopes.append((cpu - times[-2]) / (size - sizes[step - 1]))
            holds = holds and cpu / size <= MAX_RISE * times[-2] / sizes[step - 1]
        holds = holds and status == "verified"
        growth = f"{slopes[-1] / slopes[-2]:.1f}" if step > 1 and slopes[-2] > 0 else "-"
        remark = "" if status == "verified" else shorten(reason, 120)
        figures = (f"{wall:.1f}", f"{cpu:.1f}", growth)
        print(
            ROW.format(command, "all" if changes_all else "one", size, status, *figures, remark), flush=True
        )
    return holds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sizes", type=int, nargs="*", default=[25, 100, 400], metavar="FUNCTIONS")
    parser.add_argument("--only", choices=("review", "edit"), help="time one command only")
    arguments = parser.parse_args()
    sizes = sorted(set(arguments.sizes))
    if not 1 < sizes[0] <= sizes[-1] < 5000:
        parser.error("a file must have from 2 to 4,999 functions")
    print(ROW.format(*COLUMNS), flush=True)
    bars = []
    for command in [arguments.only] if arguments.only else ["review", "edit"]:
        for changes_all in (False, True):
            bars.append(measure_series(command, changes_all, sizes))
    return int(not all(bars))


if __name__ == "__main__":
    sys.exit(main())
