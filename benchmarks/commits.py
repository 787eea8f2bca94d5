"""Replay real commits of six libraries through `specloom fix`, with each commit's own diff as the reply.

python benchmarks/commits.py FOLDER [NAME...]
    The trial. It exits with 0 if 14 commits in 15 are delivered, pytest agrees with every `verified`, and
    the median CPU time is at most 3.5 times that of one plain run of the suite.
python benchmarks/commits.py FOLDER --no-help [NAME...]
    The model gives a useless reply, which leaves only the search. It exits with 0 if nothing is verified.
python benchmarks/commits.py FOLDER --choose [NAME...]
    Only chooses the commits. The choice is kept in FOLDER/NAME.json, so delete that to choose again.

A NAME is a library, or one of its chosen commits, as in click@1a2b3c4d. FOLDER holds a git clone of each
library under its name. Each clone has a .venv, with the library installed by `pip install -e .` and with what
its tests need. The clones are left as they are. Their tests run unconfined, so take the network away first:

    unshare -rn sh -c 'ip link set lo up && python benchmarks/commits.py FOLDER'

The rule was fixed before specloom was tried on any commit. A library's *source* is the .py files of its
package, and its *tests* are the files tests/**/test_*.py. A commit's *task* is the commit's tree with its
parent's source. Take the five newest commits of HEAD, merges aside, for which all of this holds:

1. The commit changes the source, and adds or changes a test file.
2. In the task, some test of those files fails or can't be collected.
3. On the commit itself, plain pytest passes the whole suite.

`fix` gets the task, no arguments and a fresh home. A commit is *delivered* if the status is `verified` and
plain pytest then passes. "CPU s" covers the whole command and every process that it starts. "suite s" is the
CPU time of one plain run of the suite afterwards, with its bytecode already compiled.
"""

import argparse
import json
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from trials import (
    THIS_SPECLOOM,
    PytestRun,
    SpecloomRun,
    copy_environment,
    fence,
    git,
    run_pytest,
    run_specloom,
)

# Each library, and the folder of its package.
LIBRARIES = {
    "more-itertools": "more_itertools",
    "packaging": "src/packaging",
    "click": "src/click",
    "jinja": "src/jinja2",
    "python-semver": "src/semver",
    "arrow": "arrow",
}
COMMITS_PER_LIBRARY = 5
MAX_MEDIAN_RATIO = 3.5
USELESS_REPLY = "I can't see what is wrong."
COLUMNS = ("commit", "status", "pytest", "source", "calls", "CPU s", "suite s", "ratio")
ROW = "{:<24} {:<11} {:<7} {:<8} {:>5} {:>7} {:>8} {:>6}"


@dataclass(frozen=True)
class Commit:
    clone: Path
    id: str

    @property
    def label(self):
        return f"{self.clone.name}@{self.id[:8]}"

    @property
    def source(self):
        """The library's source, as a git pathspec."""
        return f":(glob){LIBRARIES[self.clone.name]}/**/*.py"

    def diff(self, *arguments):
        options = ["--no-renames", "--no-ext-diff", "--no-color", "--src-prefix=a/", "--dst-prefix=b/"]
        return git(self.clone, "diff", *options, f"{self.id}^", self.id, *arguments)

    def list_changed_tests(self):
        return self.diff("--name-only", "--diff-filter=AM", "--", ":(glob)tests/**/test_*.py").splitlines()

    @contextmanager
    def open_task(self):
        """Yield a scratch checkout of the commit with its parent's source, and an environment of its own."""
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.clone.parent) as scratch:
            root = Path(scratch, self.clone.name)
            git(scratch, "clone", "--quiet", "--no-checkout", self.clone, root)
            git(root, "checkout", "--quiet", self.id)
            git(root, "restore", "--staged", "--worktree", f"--source={self.id}^", "--", self.source)
            copy_environment(self.clone, root)
            yield root

    def restore_source(self, root):
        """Put the commit's own source in a checkout."""
        git(root, "restore", "--staged", "--worktree", f"--source={self.id}", "--", self.source)


@dataclass(frozen=True)
class Trial:
    commit: Commit
    fix: SpecloomRun
    # Of what `fix` wrote, or else of the commit itself. With no help from the model, only of what it wrote.
    suite: PytestRun | None
    has_same_source: bool

    @property
    def is_verified(self):
        return self.fix.status == "verified"

    @property
    def is_delivered(self):
        return self.is_verified and self.suite.status == 0

    @property
    def ratio(self):
        return self.fix.cpu_seconds / self.suite.cpu_seconds


def meets_rule(commit):
    tests = commit.list_changed_tests()
    if not tests:
        return False
    with commit.open_task() as root:
        if not run_pytest(root, "--exitfirst", *tests).failed:
            return False
        commit.restore_source(root)
        forget_bytecode(commit, root)
        suite = run_pytest(root, "--exitfirst")
    if suite.status != 0:
        print(f"{commit.label} fails its own suite: {sorted(suite.failed)}", file=sys.stderr, flush=True)
    return suite.status == 0


def forget_bytecode(commit, root):
    """Delete the source's bytecode: Python can't see a change of the same size within the same second."""
    for compiled in root.glob(f"{LIBRARIES[commit.clone.name]}/**/*.pyc"):
        compiled.unlink()


def choose_commits(clone):
    """Return the library's commits that the rule picks, newest first."""
    memory = clone.parent / f"{clone.name}.json"
    if not memory.exists():
        source = Commit(clone, "HEAD").source
        history = git(clone, "log", "--no-merges", "--full-history", "--format=%H", "--", source).split()
        chosen = []
        # The oldest may have no parent.
        for commit_id in history[:-1]:
            if meets_rule(Commit(clone, commit_id)):
                chosen.append(commit_id)
            if len(chosen) == COMMITS_PER_LIBRARY:
                break
        memory.write_text(json.dumps(chosen, indent=2) + "\n")
    return [Commit(clone, commit_id) for commit_id in json.loads(memory.read_text())]


def run_trial(commit, specloom, helps):
    reply = fence(commit.diff("--", commit.source), "diff") if helps else USELESS_REPLY
    with commit.open_task() as root:
        fix = run_specloom(root, reply, "fix", specloom=specloom)
        # So that git compares a new file too.
        git(root, "add", "--", commit.source)
        has_same_source = not git(root, "diff", "--name-only", commit.id, "--", commit.source)
        if fix.status != "verified":
            if not helps:
                return Trial(commit, fix, None, has_same_source)
            commit.restore_source(root)
        run_pytest(root, "--collect-only")
        return Trial(commit, fix, run_pytest(root), has_same_source)


def print_trial(trial):
    agreement, source, suite_seconds, ratio = "-", "-", "-", "-"
    if trial.is_verified:
        agreement = "agrees" if trial.is_delivered else "differs"
        source = "same" if trial.has_same_source else "differs"
    if trial.suite:
        suite_seconds, ratio = f"{trial.suite.cpu_seconds:.1f}", f"{trial.ratio:.1f}"
    cost = (len(trial.fix.prompts), f"{trial.fix.cpu_seconds:.1f}", suite_seconds, ratio)
    print(ROW.format(trial.commit.label, trial.fix.status, agreement, source, *cost), flush=True)
    for line in (trial.fix.reason, *trial.fix.notes):
        print(f"  {line}", file=sys.stderr, flush=True)


def sum_up_with_help(trials):
    """Print the totals, and return whether they meet the bar."""
    verified = sum(trial.is_verified for trial in trials)
    delivered = sum(trial.is_delivered for trial in trials)
    same = sum(trial.is_delivered and trial.has_same_source for trial in trials)
    unasked = sum(trial.is_verified and not trial.fix.prompts for trial in trials)
    median = statistics.median(trial.ratio for trial in trials)
    print(f"{delivered} of {len(trials)} are delivered, {same} of them with the commit's very source.")
    print(f"{verified - delivered} are verified against pytest's word, and {unasked} with no model call.")
    print(f"The median CPU time is {median:.2f} times that of one run of the suite.")
    is_sound = verified == delivered and not unasked
    return is_sound and 15 * delivered >= 14 * len(trials) and median <= MAX_MEDIAN_RATIO


def sum_up_without_help(trials):
    """Print the totals, and return whether they meet the bar."""
    verified = sum(trial.is_verified for trial in trials)
    leads = sum(trial.fix.status == "unverified" and bool(trial.fix.diff) for trial in trials)
    # A refusal or a crash says nothing about the search.
    stopped = sum(trial.fix.status.startswith("exit") for trial in trials)
    print(f"Of {len(trials)}, {verified} are verified, {leads} have an unverified patch, {stopped} stopped.")
    return not verified and not stopped


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(LIBRARIES), help=", ".join(LIBRARIES))
    parser.add_argument("--choose", action="store_true", help="only choose the commits")
    parser.add_argument("--no-help", dest="helps", action="store_false", help="give a useless reply")
    parser.add_argument("--specloom", type=Path, help="the command to measure. Default: this Python's")
    parser.add_argument("--jobs", type=int, default=1, help="how many commits to try at once")
    arguments = parser.parse_intermixed_args()
    for name in arguments.names:
        library = name.partition("@")[0]
        if library not in LIBRARIES:
            parser.error(f"no such library: {library}")
        if not (arguments.folder / library / ".venv").is_dir():
            parser.error(f"{arguments.folder / library} must be a git clone with a .venv")
    if arguments.specloom and not arguments.specloom.is_file():
        parser.error(f"{arguments.specloom} is not a file. Give the specloom in an environment's bin folder")
    return arguments


def main():
    arguments = parse_arguments()
    libraries = dict.fromkeys(name.partition("@")[0] for name in arguments.names)
    clones = [arguments.folder.resolve() / library for library in libraries]
    specloom = [arguments.specloom.absolute()] if arguments.specloom else THIS_SPECLOOM
    commits, trials = [], []
    # Processes, not threads: each job counts the CPU time of its own children.
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for chosen in pool.map(choose_commits, clones):
            for commit in chosen:
                if commit.clone.name in arguments.names or commit.label in arguments.names:
                    commits.append(commit)
        if not commits:
            sys.exit("No chosen commit has such a name. --choose lists a library's commits.")
        if arguments.choose:
            for commit in commits:
                print(commit.label, git(commit.clone, "log", "-1", "--format=%as %s", commit.id), end="")
            return 0
        print(ROW.format(*COLUMNS), flush=True)
        for trial in pool.map(partial(run_trial, specloom=specloom, helps=arguments.helps), commits):
            print_trial(trial)
            trials.append(trial)
    holds = sum_up_with_help(trials) if arguments.helps else sum_up_without_help(trials)
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
