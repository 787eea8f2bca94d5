"""One job, given to any of the commands, so that a test can hold them all to the same result."""

from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import pytest
from fakes import FakeServer, chat
from projects import make, read_tree

import specloom
from specloom.system.settings import load_settings

# The commands that write into a file that exists. "into" is `solve --into`, and "output" is `solve -o`.
CHANGING = ("into", "fix", "edit")
WRITING = (*CHANGING, "output")
# Stands for the body of the job's function, in the text of app.py.
BODY = "<body>"


@dataclass(frozen=True)
class Job:
    """A function of app.py that is to pass some examples.

    `solve --into` finds a stub there, `fix` and `edit` find the old body, and `solve -o` finds no app.py.
    `fix` gets the examples as a test. `check` finds the old body, and judges that.
    """

    name: str
    source: str
    examples: tuple[str, ...]
    old_body: str = "return None"
    files: dict[str, str] = field(default_factory=dict)

    def write_project(self, command):
        make(self.files)
        if command != "output":
            body = "raise NotImplementedError" if command == "into" else self.old_body
            make({"app.py": self.source.replace(BODY, body)})
        if command == "fix":
            asserts = "".join(f"    assert {example}\n" for example in self.examples)
            make({"test_wanted.py": f"from app import {self.name}\n\n\ndef test_wanted():\n{asserts}"})

    def list_arguments(self, command):
        """The name of the function or MCP tool that is the command, and its keywords for this job."""
        request, examples = f"{self.name}: make it give what is wanted", list(self.examples)
        return {
            "into": ("solve", {"requirement": request, "examples": examples, "into": "app.py"}),
            "output": ("solve", {"requirement": request, "examples": examples, "output": "app.py"}),
            "fix": ("fix", {}),
            "edit": ("edit", {"request": request, "examples": examples}),
            "check": ("check", {"target": f"app.py::{self.name}", "examples": examples}),
        }[command]


def run_job(command, job, reply="", *, settings=None, over_mcp=False, prepare=lambda: None, **arguments):
    """Write the job's project, and run the command with a server that always gives `reply`.

    `reply` may be a function that returns the text. `prepare` is called once the project is written.
    The status is "refused" if the command raised an error.
    """
    job.write_project(command)
    prepare()
    before = read_tree()
    name, keywords = job.list_arguments(command)
    with FakeServer() as server:
        server.answers = [lambda body: chat(reply() if callable(reply) else reply)]
        model = {"model": "openai/fake", "base_url": server.url, "max_calls": 1, "no_cache": True}
        settings = {} if command == "check" else model | (settings or {})
        call = _call_tool if over_mcp else _call_function
        result = call(name, keywords | arguments, settings)
    rows = result["examples"]["results"] if "examples" in result else []
    return SimpleNamespace(
        command=command,
        status=result["status"],
        reason=result["reason"],
        said=" ".join([result["status"], result["reason"], *result.get("notes", [])]),
        failing=[row["text"] for row in rows if not row["passed"]],
        prompts=["\n".join(message["content"] for message in body["messages"]) for body in server.bodies],
        wrote=read_tree() != before,
    )


def _call_function(name, keywords, settings):
    try:
        return getattr(specloom, name)(**keywords, **settings).to_json()
    except specloom.SpecloomError as error:
        return {"status": "refused", "reason": str(error)}


def _call_tool(name, keywords, settings):
    mcp_server = pytest.importorskip("specloom.cli.mcp_server", exc_type=ModuleNotFoundError)
    return getattr(mcp_server.Tools(load_settings(settings), Path.cwd()), name)(**keywords)
