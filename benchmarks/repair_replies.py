"""The time of a repair's reply on the embedded engine, under several versions of specloom.

python benchmarks/repair_replies.py RUN MODEL PYTHON...

The requests are the first repairs of the run in the folder RUN. Each PYTHON is a way to start an
interpreter that has a version installed. They take turns, each with its model already loaded.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from statistics import median

REPAIRS = 20
# Answers each line of its input with the seconds to the first token and to the last, and the reply.
WORKER = """
import json, sys, time
from specloom import Message, Request
from specloom.models.registry import open_model

model = open_model(sys.argv[1], None, None, 1, lambda *progress: None)
model.complete(Request((Message("user", "Hello"),), max_tokens=2))
print(flush=True)
for line in sys.stdin:
    fields, times = json.loads(line), []
    messages = tuple(Message(**message) for message in fields.pop("messages"))
    request = Request(messages, **{**fields, "stop": tuple(fields.get("stop", ()))})
    started = time.monotonic()
    reply = model.stream(request, lambda piece: times.append(time.monotonic() - started))
    print(json.dumps([times[0], times[-1], reply.completion_tokens, reply.text]), flush=True)
model.close()
"""

run, model, pythons = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
events = map(json.loads, (run / "events.jsonl").read_text().splitlines())
requests = [event["request"] for event in events if event.get("purpose") == "repair"][:REPAIRS]
workers = []
for python in pythons:
    command = [*shlex.split(python), "-c", WORKER, model]
    workers.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
    workers[-1].stdout.readline()

answers = [[] for _ in workers]
for request in requests:
    for worker, own in zip(workers, answers, strict=True):
        print(json.dumps(request), file=worker.stdin, flush=True)
        own.append(json.loads(worker.stdout.readline()))
for python, worker, own in zip(pythons, workers, answers, strict=True):
    worker.communicate()
    firsts, lasts, tokens, texts = zip(*own, strict=True)
    alike = sum(text == first[3] for text, first in zip(texts, answers[0], strict=True))
    print(
        f"{python}: median {median(lasts):.1f} s; in all {sum(firsts):.0f} s of reading and"
        f" {sum(lasts) - sum(firsts):.0f} s of writing {sum(tokens):,} tokens;"
        f" {alike} of {len(own)} replies are the first one's"
    )
