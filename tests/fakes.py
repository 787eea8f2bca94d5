"""A scripted model, and a model server on loopback."""

import json
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

from specloom import ModelInfo, Reply

RIGHT = "```python\ndef inc(x):\n    return x + 1\n```"
WRONG = "```python\ndef inc(x):\n    return x - 1\n```"


def text_of(request):
    return "\n".join(message.content for message in request.messages) + request.prefix


def fenced(code):
    return f"```python\n{code}\n```"


def write_rows(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path(path)


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def verdicts_of(run):
    """Sorted but not merged, so that an attempt which was counted twice shows."""
    keys = ("id", "sample", "outcome", "detail", "code", "calls")
    return sorted(json.dumps([row[key] for key in keys]) for row in read_rows(Path(run, "results.jsonl")))


def inc_problem(task_id="T/0", test="assert candidate(40) == 41"):
    return {
        "task_id": task_id,
        "prompt": f'def inc(x):\n    """Add one ({task_id}).\n    >>> inc(1)\n    2\n    """\n',
        "entry_point": "inc",
        "canonical_solution": "    return x + 1\n",
        "test": f"def check(candidate):\n    {test}\n",
    }


class Scripted:
    """Gives its replies in order, and then the last for ever. A reply may be a function of the prompt."""

    def __init__(self, *replies, name="scripted", **traits):
        self.info = ModelInfo(name, **traits)
        self.requests = []
        self._replies = replies
        self._lock = threading.Lock()

    def complete(self, request):
        with self._lock:
            reply = self._replies[min(len(self.requests), len(self._replies) - 1)]
            self.requests.append(request)
        reply = reply(text_of(request)) if callable(reply) else reply
        if isinstance(reply, BaseException):
            raise reply
        return reply if isinstance(reply, Reply) else Reply(reply, 100, 10)

    @property
    def prompts(self):
        return [text_of(request) for request in self.requests]


def chat(content, finish="stop", usage=(20, 10), **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    counts = {"usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}} if usage else {}
    return 200, {"choices": [{**choice, "text": content}], **counts}


def stream(*chunks):
    return 200, "".join(json.dumps(chunk) + "\n" for chunk in chunks).encode()


def refusal(status, message, headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers or {}


class Listener(ThreadingHTTPServer):
    request_queue_size = 256


class FakeServer:
    """`answers` are (status, body[, headers]) or functions of the request's body. The last one repeats."""

    def __init__(self):
        self.answers = [chat(RIGHT)]
        self.requests = []
        self._http = Listener(("127.0.0.1", 0), self._handler())
        # A client that hangs up is part of some tests.
        self._http.handle_error = lambda *arguments: None
        self.origin = f"http://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.origin}/v1"
        self.flags = ("--model", "openai/fake", "--base-url", self.url)

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._http.shutdown()
        self._http.server_close()

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def _handler(self):
        fake = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
                fake.requests.append(SimpleNamespace(path=self.path, body=body, headers=self.headers))
                answer = fake.answers.pop(0) if len(fake.answers) > 1 else fake.answers[0]
                status, content, *extra = answer(body) if callable(answer) else answer
                data = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                headers = {"Content-Length": len(data), "Content-Type": "application/json"}
                for name, value in (headers | (extra[0] if extra else {})).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = respond

            def log_message(self, *arguments):
                pass

        return Handler


def interruptible(*arguments, **options):
    """specloom as a command that hears Ctrl-C, even where the tests themselves run in the background."""
    command = [sys.executable, "-m", "specloom", *arguments]
    return subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
    )


def engine_processes():
    """The id, the parent's id and the environment of each running engine. Linux only."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if b"models.engines" in (folder / "cmdline").read_bytes():
                parent = int((folder / "stat").read_text().rpartition(")")[2].split()[1])
                found.append((int(folder.name), parent, (folder / "environ").read_bytes()))
    return found
