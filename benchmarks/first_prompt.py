"""How often the first prompt of `fix` and of `edit` holds every line that a real commit changed.

python benchmarks/first_prompt.py FOLDER [--set tuning|held-out] [--command fix|edit] [--only LIBRARY...]
    It exits with 0 if that is so for 85% of the commits under `fix`, and 80% under `edit`.

FOLDER is that of review.py: a git clone of each library of review.toml, each with a .venv. The commits' tests
run unconfined once, to find those that fail, so take the network away first:

    unshare -rn sh -c 'ip link set lo up && python benchmarks/first_prompt.py FOLDER'

The commits are those of review.toml, in its two sets, which have different libraries. None of them changes
over 80 lines. So each library of commits.py adds its five newest commits that have failing tests, whatever
their size. All of those are in the tuning set. Tune on that set only.

A commit's *failing tests* are those of its changed test files that pass on the commit, and that fail or can't
be collected with its parent's source. They are kept in FOLDER/first_prompt.json.

fix   gets the commit with its parent's source, and the failing tests. A commit with none is left out.
edit  gets the parent, and the commit's message.

The model is a large one of unknown window. It notes the first prompt and refuses it, which ends the command.
The *lines to change* are the lines of the package's .py files, tests aside, that the commit alters or
removes. Where it only adds lines, the line above or the one below must be shown. Blank lines don't count. A
command that sends no prompt has missed.
"""

import argparse
import difflib
import json
import os
import re
import statistics
import sys
import tempfile
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import commits
import review
from trials import THIS_SPECLOOM, git, read_result, run_measured, run_without_model, shorten

TARGETS = {"fix": 0.85, "edit": 0.80}
TEST_FILES = (":(glob)**/test_*.py", ":(glob)**/*_test.py", ":(glob)**/tests.py")
HUNK = re.compile(r"(?m)^@@ -(\d+)(?:,(\d+))? ")
FAILED_TEST = re.compile(r"(?m)^(?:FAILED|ERROR) ([^\s\[]+)")
ROW = "{:<28} {:<7} {:<7} {:>10}  {}"


class RefusingModel(BaseHTTPRequestHandler):
    """A Chat Completions server that notes each prompt, and answers that the key is wrong."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.prompts.append("\n".join(message["content"] for message in request["messages"]))
        self.send_error(401)

    def log_message(self, *arguments):
        pass


@dataclass(frozen=True)
class Trial:
    # Empty if none was sent.
    prompt: str
    # The lines to change that the prompt lacks, as `path:line`.
    missed: list[str]

    @property
    def holds_all(self):
        return bool(self.prompt) and not self.missed


def source_of(commit):
    """Return the library's source as git pathspecs."""
    library = review.LIBRARIES[commit.clone.name]
    tests = ["**/tests/**", *library.get("tests", [])]
    return [library["package"], *(f":(exclude,glob){pattern}" for pattern in tests)]


def list_changed(commit, kinds, pathspecs):
    options = ["--name-only", "--no-renames", f"--diff-filter={kinds}"]
    return git(commit.clone, "diff", *options, f"{commit.id}^", commit.id, "--", *pathspecs).splitlines()


@contextmanager
def open_checkout(commit, with_new_tests):
    """Yield a scratch checkout with the parent's source. All else is the commit's, or the parent's too."""
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=commit.clone.parent) as scratch:
        root = Path(scratch, commit.clone.name)
        commit.check_out_parent(root)
        if with_new_tests:
            git(root, "checkout", "--quiet", commit.id)
            git(root, "restore", "--staged", "--worktree", f"--source={commit.id}^", *source_of(commit))
        yield root


def run_tests(root, files):
    """Run some test files with plain pytest, and list the tests that fail."""
    options = ["-rfE", "--tb=no", "--color=no", "--continue-on-collection-errors"]
    environment = {"PATH": f"{root}/.venv/bin:{os.defpath}", "PYTHONDONTWRITEBYTECODE": "1"}
    done = run_measured([".venv/bin/python", "-m", "pytest", *options, *files], root, environment)
    return list(dict.fromkeys(FAILED_TEST.findall(done.stdout)))


def find_failing_tests(commit):
    """List the tests that the commit's source mends, from an earlier run's notes if they have them."""
    memory = commit.clone.parent / "first_prompt.json"
    known = json.loads(memory.read_text()) if memory.exists() else {}
    if commit.name in known:
        return known[commit.name]
    failing = []
    if files := list_changed(commit, "AM", TEST_FILES):
        with open_checkout(commit, with_new_tests=True) as root:
            if failing := run_tests(root, files):
                git(root, "reset", "--quiet", "--hard")
                failing_anyway = run_tests(root, files)
                failing = [test for test in failing if test not in failing_anyway]
    memory.write_text(json.dumps({**known, commit.name: failing}, indent=2) + "\n")
    return failing


def list_commits(clone):
    """List the library's commits of review.toml, and those that commits.py's libraries add."""
    library = review.LIBRARIES[clone.name]
    listed = [review.Commit(clone, **entry) for entry in library["commits"]]
    newest = []
    if clone.name in commits.LIBRARIES:
        source = commits.Commit(clone, "HEAD").source
        for commit_id in git(clone, "log", "--no-merges", "--format=%H", "--", source).split():
            commit = review.Commit(clone, commit_id, "behaviour")
            if find_failing_tests(commit):
                newest.append(commit)
            if len(newest) == commits.COMMITS_PER_LIBRARY:
                break
    return list({commit.name: commit for commit in (*listed, *newest)}.values())


def record_first_prompt(root, arguments, specloom):
    """Run a command of specloom, and return its first prompt, or else "" and the reason."""
    with ThreadingHTTPServer(("127.0.0.1", 0), RefusingModel) as server:
        server.prompts = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        model = ["--model", "openai/scripted", "--base-url", f"http://127.0.0.1:{server.server_port}/v1"]
        done = run_without_model(root, *arguments, "--yes", "--no-cache", *model, specloom=specloom)
        server.shutdown()
    return (server.prompts[0], "") if server.prompts else ("", read_result(done)["reason"])


def number_lines(text):
    """Map line numbers to lines, without the blank ones and the `...` that stands for a gap."""
    lines = enumerate(text.replace("\r\n", "\n").split("\n"), 1)
    return {number: line for number, line in lines if line.strip() not in ("", "...")}


def find_shown_lines(prompt, path, lines):
    """Return the numbers of a file's lines that stand in that file's block of the prompt."""
    block = re.search(rf"(?ms)^{re.escape(path)}(?: \([^\n]*\))?\n(`{{3,}})\w*\n(.*?)^\1$", prompt)
    shown = list(number_lines(block[2]).values()) if block else []
    matcher = difflib.SequenceMatcher(None, list(lines.values()), shown, autojunk=False)
    numbers, found = list(lines), set()
    for start, _, size in matcher.get_matching_blocks():
        found.update(numbers[start : start + size])
    return found


def list_places_to_change(commit, path, lines):
    """List the places where the commit changes a file. Each is a set of lines, of which one must be shown."""
    places = []
    diff = git(commit.clone, "diff", "--unified=0", f"{commit.id}^", commit.id, "--", path)
    for start_text, count_text in HUNK.findall(diff):
        start, count = int(start_text), int(count_text or 1)
        altered = [{number} for number in range(start, start + count) if number in lines]
        above = [number for number in lines if number <= start][-1:]
        below = [number for number in lines if number > start][:1]
        places += altered or [{*above, *below}]
    return [place for place in places if place]


def list_missed_lines(commit, prompt):
    missed = []
    for path in list_changed(commit, "MD", source_of(commit)):
        if path.endswith(".py"):
            lines = number_lines(git(commit.clone, "show", f"{commit.id}^:{path}"))
            shown = find_shown_lines(prompt, path, lines)
            places = list_places_to_change(commit, path, lines)
            missed += [f"{path}:{min(place)}" for place in places if place.isdisjoint(shown)]
    return missed


def run_trial(commit, command, specloom):
    with open_checkout(commit, with_new_tests=command == "fix") as root:
        if command == "fix":
            arguments = find_failing_tests(commit)
        else:
            message = root.parent / "request.txt"
            message.write_text(git(commit.clone, "log", "-1", "--format=%B", commit.id))
            arguments = [message]
        prompt, reason = record_first_prompt(root, [command, *arguments], specloom)
    trial = Trial(prompt, list_missed_lines(commit, prompt))
    outcome, detail = "holds" if trial.holds_all else "misses", reason or " ".join(trial.missed)
    print(ROW.format(commit.name, command, outcome, f"{len(prompt):,}", shorten(detail, 100)), flush=True)
    return trial


def sum_up(command, trials):
    """Print a command's totals, and return whether they meet its target."""
    held = sum(trial.holds_all for trial in trials)
    median = statistics.median(len(trial.prompt) for trial in trials)
    print(f"{command}: {held} of {len(trials)}, {held / len(trials):.0%}. Median: {median:,.0f} characters.")
    return held >= TARGETS[command] * len(trials)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", choices=["tuning", "held-out"], default="tuning")
    parser.add_argument("--command", choices=list(TARGETS), help="default: both")
    parser.add_argument("--only", nargs="+", choices=list(review.LIBRARIES), metavar="LIBRARY")
    parser.add_argument("--specloom", type=Path, help="the command to measure. Default: this Python's")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    in_set = [name for name, library in review.LIBRARIES.items() if library["set"] == arguments.set]
    specloom = [arguments.specloom.absolute()] if arguments.specloom else THIS_SPECLOOM
    trials = {command: [] for command in TARGETS if arguments.command in (None, command)}
    print(ROW.format("commit", "command", "prompt", "characters", "what it lacks"), flush=True)
    for name in arguments.only or in_set:
        for commit in list_commits(arguments.folder.resolve() / name):
            for command in trials:
                if command == "edit" or find_failing_tests(commit):
                    trials[command].append(run_trial(commit, command, specloom))
    verdicts = [sum_up(command, trials[command]) for command in trials if trials[command]]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
