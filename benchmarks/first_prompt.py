"""How often the first prompt of `fix` and of `edit` holds every line that a real commit changed.

python benchmarks/first_prompt.py FOLDER [--set tuning|held-out] [--only LIBRARY...] [--tasks N]
    It exits with 0 if that is so for 85% of the tasks under `fix`, and 80% under `edit`.

See histories.py for FOLDER. The libraries are those of review.toml, in its two sets. Tune on the tuning set
only. Each gives its newest tasks, whatever their size, from a suite that is forged if FOLDER lacks it.
`bench` gives `fix` a task's failing tests, and `edit` its commit's message.

The *lines to change* are the lines of the package's .py files that the real patch alters or removes. Where it
only adds lines, the line above or the one below must be shown. Blank lines don't count. A command that sends
no prompt has missed.
"""

import argparse
import difflib
import re
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from histories import FixedModel, bench_task, forge_suite, read_tasks
from review import LIBRARIES
from trials import git, shorten

TARGETS = {"fix": 0.85, "edit": 0.80}
GIVEN = {"fix": "tests", "edit": "statement"}
MOST_COMMITS = 300
HUNK = re.compile(r"(?m)^@@ -(\d+)(?:,(\d+))? ")
ROW = "{:<28} {:<7} {:<7} {:>10}  {}"


@dataclass(frozen=True)
class Trial:
    # Empty if none was sent.
    prompt: str
    # The lines to change that the prompt lacks, as `path:line`.
    missed: list[str]
    # Some of the package's source is not in the prompt.
    is_selection: bool

    @property
    def holds_all(self):
        return bool(self.prompt) and not self.missed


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


def list_places_to_change(diff, lines):
    """List the places where a diff changes a file. Each is a set of lines, of which one must be shown."""
    places = []
    for start_text, count_text in HUNK.findall(diff):
        start, count = int(start_text), int(count_text or 1)
        altered = [{number} for number in range(start, start + count) if number in lines]
        above = [number for number in lines if number <= start][-1:]
        below = [number for number in lines if number > start][:1]
        places += altered or [{*above, *below}]
    return [place for place in places if place]


def judge_prompt(clone, task, prompt):
    base, library = task["base_commit"], LIBRARIES[clone.name]
    missed, is_selection = [], False
    for path in git(clone, "ls-tree", "-r", "--name-only", base).splitlines():
        # An older commit may have the package at the top.
        is_in_package = path.removeprefix("src/").startswith(library["package"].removeprefix("src/"))
        if not (is_in_package and path.endswith(".py")) or re.search(r"(^|/|_)test", path):
            continue
        lines = number_lines(git(clone, "show", f"{base}:{path}"))
        shown = find_shown_lines(prompt, path, lines)
        is_selection = is_selection or len(shown) < len(lines)
        diff = git(clone, "diff", "--unified=0", base, task["forged"]["commit"], "--", path)
        missed += [
            f"{path}:{min(place)}" for place in list_places_to_change(diff, lines) if place.isdisjoint(shown)
        ]
    return Trial(prompt, missed, is_selection)


def run_trial(clone, task, command):
    model = FixedModel("I can't tell.")
    row = bench_task(clone, task, model, given=GIVEN[command], max_calls=1)
    trial = judge_prompt(clone, task, model.prompts[0] if model.prompts else "")
    detail = " ".join(trial.missed) if trial.prompt else row["detail"]
    outcome = "holds" if trial.holds_all else "misses"
    print(ROW.format(row["id"], command, outcome, f"{len(trial.prompt):,}", shorten(detail, 100)), flush=True)
    return trial


def sum_up(command, trials):
    """Print a command's totals, and return whether they meet its target."""
    held = sum(trial.holds_all for trial in trials)
    median = statistics.median(len(trial.prompt) for trial in trials)
    print(f"{command}: {held} of {len(trials)}, {held / len(trials):.0%}. Median: {median:,.0f} characters.")
    selections = [trial.holds_all for trial in trials if trial.is_selection]
    print(f"  Where the prompt shows only part of the source: {sum(selections)} of {len(selections)}.")
    return held >= TARGETS[command] * len(trials)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", choices=["tuning", "held-out"], default="tuning")
    parser.add_argument("--only", nargs="+", choices=list(LIBRARIES), metavar="LIBRARY")
    parser.add_argument("--tasks", type=int, default=5, help="how many of each library")
    arguments = parser.parse_args()

    in_set = [name for name, library in LIBRARIES.items() if library["set"] == arguments.set]
    trials = {command: [] for command in TARGETS}
    print(ROW.format("task", "command", "prompt", "characters", "what it lacks"), flush=True)
    for clone in (arguments.folder.resolve() / name for name in arguments.only or in_set):
        if not read_tasks(clone):
            forge_suite(clone, MOST_COMMITS, arguments.tasks)
        for task in read_tasks(clone)[: arguments.tasks]:
            for command in trials:
                trials[command].append(run_trial(clone, task, command))
    verdicts = [sum_up(command, trials[command]) for command in trials]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
