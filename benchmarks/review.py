"""Run `specloom review` on real commits, each without its new tests.

python benchmarks/review.py FOLDER [--set tuning|held-out] [--only NAME...] [--label LABEL] [--keep DIR]
    It exits with 0 if the figures meet the bar that it prints beside them.

A NAME is a library, a commit's first digits, or both, as in click@1a2b3c4d. FOLDER holds a git clone of each
library of review.toml under its name. Each clone has a .venv, with the library installed by
`pip install -e .` and with what its tests need, which for python-fire includes IPython. The clones are left
as they are. One plain run of each suite is timed, unconfined, so take the network away first, or pass
--no-timing:

    unshare -rn sh -c 'ip link set lo up && python benchmarks/review.py FOLDER'

`review` gets the parent's checkout, made as for a repository task, with the commit's changes to the package
laid in the working tree, and a fresh home. Tune on the tuning set only: the held-out set has other libraries.
A held-out set whose reviews have been studied joins the tuning set, and new libraries take its place.

The rule was fixed before `review` was tried on any commit. Walk a library's history from the newest commit,
merges aside. Take those that change at most 80 lines of the package's .py files, tests aside, and whose
parent's suite runs in the .venv. Read each one's diff and label it, until the library has its quota of each
label. No commit is passed over for being hard. Once only refactorings are wanted, a message that tells of a
fix or a feature is enough to pass on. Where too few turn up, the set's first libraries give one more each.

behaviour    A caller on Linux and Python 3.11 can observe a difference. It *mends one function* if it is a
             bug fix within a single function.
refactoring  Executable code changed, it is meant to behave as before, and no difference was seen on valid
             input to the public interface. Work on speed and memory counts as this.
(left out)   Only docs, comments, annotations, casts, formatting, unused imports, version numbers or packaging
             changed, or only what other platforms or versions of Python run.

The labels are model-labelled. Each review has the first of these outcomes that fits:

call       A call is shown that differs.
interface  A signature or a default differs, or a public name is added or removed.
same       Every entry is `same`.
same+      So is every entry but those of private names that were added or removed.
nothing    There is no entry.
unknown    Anything else. A broken test alone shows no difference.
stopped    The command refused or crashed.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from trials import Finished, git, read_result, run_pytest, run_without_model, shorten

from specloom.project.git.checkout import open_checkout
from specloom.project.git.clone import open_clone
from specloom.system.settings import Settings

LIBRARIES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
# The `call` of a difference that looks at a definition, or at a constant's value, instead of running code.
LOOKS_AT_INTERFACE = re.compile(r"(the signature of |issubclass\(|importing ).*|[^(]*")
SPARE_SECONDS = 5
COLUMNS = ("commit", "label", "outcome", "wall s", "CPU s", "suite s", "clearest difference, or reason")
ROW = "{:<26} {:<12} {:<9} {:>6} {:>6} {:>7}  {}"


@dataclass(frozen=True)
class Commit:
    clone: Path
    id: str
    label: str
    mends_one_function: bool = False

    @property
    def name(self):
        return f"{self.clone.name}@{self.id[:8]}"

    def is_named(self, name):
        return name in (self.clone.name, self.name) or self.id.startswith(name)

    @contextmanager
    def open_parent(self):
        """Yield a checkout of the commit's parent, and the PYTHONPATH with which the .venv uses it."""
        clone = open_clone(self.clone, Settings())
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, self.clone.name)
            # An open checkout has a child process, for which a measured run would wait.
            with open_checkout(clone) as checkout:
                checkout.move_to(git(self.clone, "rev-parse", f"{self.id}^").strip())
                shutil.copytree(checkout.root, root, symlinks=True)
            yield root, clone.environment.python_path(root, root)

    def diff_of_package(self):
        library = LIBRARIES[self.clone.name]
        tests = ["**/tests/**", *library.get("tests", [])]
        source = [library["package"], *(f":(exclude,glob){pattern}" for pattern in tests)]
        return git(self.clone, "diff-tree", "--patch", "--binary", f"{self.id}^", self.id, "--", *source)


@dataclass(frozen=True)
class Trial:
    commit: Commit
    done: Finished
    result: dict
    # The wall time of one plain run of the library's suite.
    suite_seconds: float | None

    @property
    def changes(self):
        return self.result.get("changes", [])

    @property
    def outcome(self):
        if self.result["status"].startswith("exit"):
            return "stopped"
        if self.list_differing_calls():
            return "call"
        if self.list_interface_changes():
            return "interface"
        behaviours = {change["behaviour"] for change in self.changes}
        if not behaviours:
            return "nothing"
        if behaviours == {"same"}:
            return "same"
        return "unknown" if "unknown" in behaviours else "same+"

    def list_differing_calls(self):
        calls = []
        for change in self.changes:
            for difference in change["differences"]:
                if not LOOKS_AT_INTERFACE.fullmatch(difference["call"]):
                    calls.append(describe_difference(difference))
        return calls

    def list_interface_changes(self):
        found = []
        for change in self.changes:
            if change["behaviour"] in ("added", "removed") and is_public(change["target"]):
                found.append(f"{change['target']} is {change['behaviour']}")
            for difference in change["differences"]:
                if LOOKS_AT_INTERFACE.fullmatch(difference["call"]):
                    found.append(describe_difference(difference))
        return found

    def list_differences(self):
        return self.list_differing_calls() + self.list_interface_changes()

    def explain(self):
        """Return the clearest difference, or else why there is none."""
        if self.list_differences():
            return self.list_differences()[0]
        for change in self.changes:
            if change["behaviour"] == "unknown":
                return f"{change['target']}: {change.get('reason') or self.result['reason']}"
        return self.result["reason"]


def describe_difference(difference):
    return f"{difference['call']}: {difference['old']} -> {difference['new']}"


def is_public(target):
    file, _, name = target.partition("::")
    for part in (*Path(file).with_suffix("").parts, *name.split(".")):
        if part.startswith("_") and not part.endswith("__"):
            return False
    return True


def time_suite(commit):
    """Return the wall time of one plain run of the parent's suite, with its bytecode already compiled."""
    with commit.open_parent() as (root, path):
        options = {"environment": commit.clone / ".venv", "python_path": path}
        run_pytest(root, "--collect-only", **options)
        suite = run_pytest(root, **options)
    if not suite.passed:
        sys.exit(f"No test passes before {commit.name}. Install what its tests need in {commit.clone}/.venv.")
    return suite.seconds


def run_trial(commit, suite_seconds):
    with commit.open_parent() as (root, path):
        git(root, "init")
        git(root, "add", "--all", "--force")
        git(root, "-c", "user.name=a", "-c", "user.email=a@example.invalid", "commit", "-m", "parent")
        subprocess.run(["git", "apply"], input=commit.diff_of_package().encode(), cwd=root, check=True)
        flags = ("--yes", "--python", commit.clone / ".venv")
        done = run_without_model(root, "review", *flags, python_path=path)
    return Trial(commit, done, read_result(done), suite_seconds)


def print_trial(trial):
    label = "one function" if trial.commit.mends_one_function else trial.commit.label
    suite = "-" if trial.suite_seconds is None else f"{trial.suite_seconds:.1f}"
    times = (f"{trial.done.seconds:.1f}", f"{trial.done.cpu_seconds:.1f}", suite)
    explanation = shorten(trial.explain(), 200)
    print(ROW.format(trial.commit.name, label, trial.outcome, *times, explanation), flush=True)


def describe_share(count, trials):
    return f"{count} of {len(trials)} ({count / len(trials):.0%})"


def sum_up_shown(title, trials, percent):
    """Print for how many commits a difference is shown, and return whether that meets the bar."""
    outcomes = Counter(trial.outcome for trial in trials)
    shown = outcomes["call"] + outcomes["interface"]
    print(f"{title}: a difference is shown for {describe_share(shown, trials)}. The bar is {percent}%.")
    print(f"  {outcomes['call']} by a call, {outcomes['interface']} only by a signature, default or name.")
    return 100 * shown >= percent * len(trials)


def sum_up_called_same(trials):
    """Print how many changes of behaviour passed for none, and return whether that meets the bar."""
    same = sum(trial.outcome in ("same", "same+", "nothing") for trial in trials)
    print(f"  Called same, or given no entry: {describe_share(same, trials)}. The bar is at most 10%.")
    return 10 * same <= len(trials)


def sum_up_refactorings(trials):
    """Print the totals and each accusation, and return whether they meet the bar if every input is valid."""
    outcomes = Counter(trial.outcome for trial in trials)
    accused = [trial for trial in trials if trial.list_differences()]
    print(f"Refactorings: {describe_share(outcomes['same'], trials)} are same. The bar is 70%.")
    print(f"  {outcomes['same+']} more are same but for private names that were added or removed.")
    print(f"  Accused: {describe_share(len(accused), trials)}. The bar is at most 1, on valid input.")
    for trial in accused:
        for difference in trial.list_differences():
            print(f"    {trial.commit.name} {shorten(difference, 400)}")
    return len(accused) <= 1 and 10 * outcomes["same"] >= 7 * len(trials)


def sum_up_times(trials):
    """Print the median times, and return whether they meet the bar. Untimed suites set none."""
    wall = statistics.median(trial.done.seconds for trial in trials)
    cpu = statistics.median(trial.done.cpu_seconds for trial in trials)
    print(f"The median review takes {wall:.1f} s, and {cpu:.1f} s of CPU.")
    if trials[0].suite_seconds is None:
        return True
    ratios = [trial.done.seconds / (2 * trial.suite_seconds + SPARE_SECONDS) for trial in trials]
    median, within = statistics.median(ratios), sum(ratio <= 1 for ratio in ratios)
    print(f"  Against two runs of its suite and {SPARE_SECONDS} s, the median is {median:.2f}. The bar is 1.")
    print(f"  Within that time: {describe_share(within, trials)}.")
    return median <= 1


def sum_up(trials):
    """Print the figures, and return whether they all meet the bar."""
    changes = [trial for trial in trials if trial.commit.label == "behaviour"]
    fixes = [trial for trial in changes if trial.commit.mends_one_function]
    refactorings = [trial for trial in trials if trial.commit.label == "refactoring"]
    stopped = sum(trial.outcome == "stopped" for trial in trials)
    bars = [not stopped]
    if changes:
        bars.append(sum_up_shown("Changes of behaviour", changes, 85))
        bars.append(sum_up_called_same(changes))
    if fixes:
        bars.append(sum_up_shown("Those that mend one function", fixes, 80))
    if refactorings:
        bars.append(sum_up_refactorings(refactorings))
    bars.append(sum_up_times(trials))
    if stopped:
        print(f"Refused or crashed: {describe_share(stopped, trials)}.")
    return all(bars)


def list_commits(folder, set_name):
    commits = []
    for name, library in LIBRARIES.items():
        if library["set"] == set_name:
            commits += [Commit(folder / name, **commit) for commit in library["commits"]]
    return commits


def parse_arguments():
    """Return the arguments, with the commits that they select as `commits`."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", choices=("tuning", "held-out"), default="tuning")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="libraries or commits")
    parser.add_argument("--label", choices=("behaviour", "one-function", "refactoring"))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="where to keep each review's JSON")
    parser.add_argument("--no-timing", dest="times_suites", action="store_false", help="run no plain suite")
    arguments = parser.parse_args()
    commits = list_commits(arguments.folder.resolve(), arguments.set)
    for name in arguments.only:
        if not any(commit.is_named(name) for commit in commits):
            parser.error(f"the {arguments.set} set has no library or commit {name}. See review.toml")
    if arguments.only:
        commits = [commit for commit in commits if any(map(commit.is_named, arguments.only))]
    if arguments.label == "one-function":
        commits = [commit for commit in commits if commit.mends_one_function]
    elif arguments.label:
        commits = [commit for commit in commits if commit.label == arguments.label]
    if not commits:
        parser.error("none of those commits has that label")
    for commit in commits:
        if not (commit.clone / ".venv").is_dir():
            parser.error(f"{commit.clone} must be a git clone with a .venv")
    arguments.commits = commits
    return arguments


def main():
    arguments = parse_arguments()
    kept = arguments.keep or Path(tempfile.mkdtemp(prefix="reviews-"))
    kept.mkdir(parents=True, exist_ok=True)
    print(f"Each review's JSON is kept in {kept}.")
    print(ROW.format(*COLUMNS), flush=True)
    suite_seconds, trials = {}, []
    for commit in arguments.commits:
        if arguments.times_suites and commit.clone not in suite_seconds:
            suite_seconds[commit.clone] = time_suite(commit)
        trial = run_trial(commit, suite_seconds.get(commit.clone))
        (kept / f"{commit.name}.json").write_text(json.dumps(trial.result, indent=2) + "\n")
        print_trial(trial)
        trials.append(trial)
    return int(not sum_up(trials))


if __name__ == "__main__":
    sys.exit(main())
