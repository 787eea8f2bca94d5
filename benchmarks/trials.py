"""What the trials on projects share: measured runs of specloom and of plain pytest."""

import ctypes
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

# -E and -P keep the project off specloom's own path, since it imports h11, jinja2 and packaging itself.
THIS_SPECLOOM = (sys.executable, "-E", "-P", "-m", "specloom")
PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str
    seconds: float
    cpu_seconds: float


@dataclass(frozen=True)
class PytestRun:
    passed: set[str]
    failed: set[str]
    seconds: float
    cpu_seconds: float
    status: int

    def is_no_worse_than(self, before):
        # Some tests' parameters are named anew in each run, after the time.
        now = Counter(name.partition("[")[0] for name in self.passed)
        then = Counter(name.partition("[")[0] for name in before.passed)
        return self.failed <= before.failed and now >= then and self.status <= before.status


@dataclass(frozen=True)
class SpecloomRun:
    status: str
    reason: str
    notes: list[str]
    diff: str
    seconds: float
    cpu_seconds: float
    prompts: list[str]


class ScriptedModel(BaseHTTPRequestHandler):
    """A Chat Completions server that gives its `reply` in answer to everything."""

    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.prompts.append(json.loads(request)["messages"][0]["content"])
        streamed = json.loads(request).get("stream")
        message = {"role": "assistant", "content": self.server.reply}
        choice = {"index": 0, "finish_reason": "stop", "delta" if streamed else "message": message}
        usage = {"prompt_tokens": len(request) // 3, "completion_tokens": len(self.server.reply) // 3}
        body = json.dumps({"choices": [choice], "usage": usage})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.end_headers()
        self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if streamed else body).encode())

    def log_message(self, *arguments):
        pass


def fence(text, language="python"):
    """Put text in a Markdown code block whose fence is longer than any inside it."""
    marks = "```"
    while marks in text:
        marks += "`"
    return f"{marks}{language}\n{text}{marks}"


def shorten(text, width):
    """Return the text on one line of at most that width."""
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 3] + "..."


def git(folder, *arguments):
    return subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True).stdout.decode()


def run_measured(command, folder, environment):
    """Run a command, and count the CPU time of every process that it starts.

    The kernel adds a process's time to whoever waits for it. On Linux this process adopts the command's
    orphans and waits for them too, so it must have no other children meanwhile.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    started, used_before = time.monotonic(), count_children_cpu_seconds()
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    seconds = time.monotonic() - started
    with suppress(ChildProcessError):
        while True:
            os.wait()
    used = count_children_cpu_seconds() - used_before
    return Finished(done.returncode, done.stdout, done.stderr, seconds, used)


def count_children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_pytest(root, *arguments, environment=None, python_path=""):
    """Run the pytest of an environment, by default the project's own .venv, as its developer would."""
    programs = Path(environment or Path(root, ".venv"), "bin").absolute()
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    variables |= {"PATH": f"{programs}:{os.defpath}", "PYTHONPATH": python_path}
    passed, failed = set(), set()
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.xml")
        command = [programs / "python", "-m", "pytest", f"--junitxml={report}", *arguments]
        done = run_measured(command, root, variables)
        cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
        for case in cases:
            name, marks = f"{case.get('classname')}::{case.get('name')}", {child.tag for child in case}
            if marks & {"failure", "error"}:
                failed.add(name)
            elif "skipped" not in marks:
                passed.add(name)
    return PytestRun(passed, failed, done.seconds, done.cpu_seconds, done.status)


def run_without_model(root, *arguments, python_path=""):
    """Run a command of specloom in a project, with a fresh home and `--json`. Return how it ended."""
    with tempfile.TemporaryDirectory() as home:
        own_settings = {"SPECLOOM_HOME": home, "XDG_CONFIG_HOME": home, "no_proxy": "127.0.0.1"}
        own_settings["PYTHONPATH"] = python_path
        return run_measured([*THIS_SPECLOOM, *arguments, "--json"], root, os.environ | own_settings)


def read_result(done):
    """Return the JSON that specloom printed. After a refusal or a crash, its `status` is the exit status."""
    try:
        result = json.loads(done.stdout)
    except ValueError:
        result = {}
    if done.status not in (0, 1) or "status" not in result:
        result["status"] = f"exit {done.status}"
    result["reason"] = result.get("reason") or str(result.get("error") or done.stderr)
    return result


def run_specloom(root, reply, *arguments):
    """Run a command of specloom in a project, with a fresh home and a model that always gives `reply`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel) as server:
        server.reply, server.prompts = reply, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        model = ["--model", "openai/scripted", "--base-url", f"http://127.0.0.1:{server.server_port}/v1"]
        done = run_without_model(root, *arguments, "--yes", "--no-cache", *model)
        server.shutdown()
    result = read_result(done)
    status, reason = result["status"], result["reason"]
    notes, diff = result.get("notes", []), result.get("diff", "")
    return SpecloomRun(status, reason, notes, diff, done.seconds, done.cpu_seconds, server.prompts)
