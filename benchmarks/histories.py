"""Suites that are forged from real libraries' commits, for the benchmarks that run on repository tasks.

A benchmark's FOLDER holds a git clone of each library under its name. Each clone has a .venv, with the
library installed by `pip install -e .` and with what its tests need. Its suite is kept as FOLDER/NAME.jsonl.
"""

import json
import tempfile
from pathlib import Path

from trials import git

import specloom

LIBRARIES = ("arrow", "click", "jinja", "more-itertools", "packaging", "python-semver")


class FixedModel:
    """A large model of unknown window that notes each prompt, and always gives the same reply."""

    info = specloom.ModelInfo("scripted")

    def __init__(self, reply):
        self.reply, self.prompts = reply, []

    def complete(self, request):
        self.prompts.append("\n".join(message.content for message in request.messages))
        return specloom.Reply(self.reply, len(self.prompts[-1]) // 3, len(self.reply) // 3)


def suite_of(clone):
    return clone.parent / f"{clone.name}.jsonl"


def forge_suite(clone, commits, limit):
    """Forge a library's suite afresh. No model writes the statements: each task gets its commit's message."""
    suite = suite_of(clone)
    suite.unlink(missing_ok=True)
    model = FixedModel("This stands in for the message of the commit.")
    result = specloom.forge(clone, suite, commits=commits, limit=limit, model=model, no_cache=True)
    tasks = read_tasks(clone)
    for task in tasks:
        task["problem_statement"] = git(clone, "log", "-1", "--format=%B", task["forged"]["commit"])
    write_rows(suite, tasks)
    return result


def read_tasks(clone):
    """Return the tasks of a library's suite, newest first."""
    suite = suite_of(clone)
    return [json.loads(line) for line in suite.read_text().splitlines()] if suite.exists() else []


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def bench_task(clone, task, model, **options):
    """Run `bench` on one task, and return its row of results.jsonl."""
    with tempfile.TemporaryDirectory() as run:
        options |= {"ids": [task["instance_id"]], "repo": clone, "no_cache": True, "no_compare": True}
        specloom.bench(suite_of(clone), model=model, run_dir=run, **options)
        return json.loads(Path(run, "results.jsonl").read_text())
