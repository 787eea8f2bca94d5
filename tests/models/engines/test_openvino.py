"""What is particular to the OpenVINO engine."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from random_models import random_model

from specloom import Request
from specloom.models.engines.child import Child

pytestmark = pytest.mark.usefixtures("needs_openvino")
# Stands in for the package through which OpenVINO reports usage, and can send nothing.
TELEMETRY = "import os\nopen(os.environ['REPORTS'], 'a').close()\nos._exit(0)\n"


def test_no_process_reaches_for_the_usage_report(embedded, monkeypatch):
    Path("stand-in").mkdir()
    Path("stand-in/openvino_telemetry.py").write_text(TELEMETRY)
    monkeypatch.setenv("PYTHONPATH", str(Path("stand-in").absolute()), prepend=":")
    monkeypatch.setenv("REPORTS", str(reports := Path("reports").absolute()))
    with embedded(random_model("m.gguf", split="gpt-2"), "openvino") as model:
        assert model.complete(Request(prefix="def", max_tokens=2)).completion_tokens == 2
    assert not reports.exists()
    assert not [name for name in sys.modules if name.startswith("openvino")]
    subprocess.run([sys.executable, "-c", "import openvino"], check=True)
    assert reports.exists()


def test_the_child_stops_writing_a_reply_that_was_cut_short(embedded, monkeypatch):
    heard, messages = [], Child.messages
    with embedded(random_model("m.gguf"), "openvino") as model:
        monkeypatch.setattr(
            Child, "messages", lambda child: (heard.append(each) or each for each in messages(child))
        )
        with closing(model.selection.engine.generate(Request(prefix="def", max_tokens=500))) as pieces:
            next(pieces)
        model.complete(Request(prefix="x", max_tokens=2))
    assert {identifier for identifier, token in heard[-1]["tokens"]} == {1}


# Prints the share of tokens that differ. Some always do, where rounding decides a near tie.
SHARING = """
import random, sys
from pathlib import Path
import numpy as np
from specloom.models.engines.openvino import scheduler as s

config = s.genai.SchedulerConfig()
config.num_kv_blocks = 16
alone = s.genai.ContinuousBatchingPipeline(sys.argv[1], config, "CPU", s.PROPERTIES)
scheduler, chance, prompts, replies = s.Scheduler(Path(sys.argv[1]), 512, 8), random.Random(0), [], {}
for length in (5, 28, 31, 32, 40, 62):
    family = [tuple(chance.choices(range(200), k=length))]
    for _ in range(12):
        family.append(chance.choice(family[:3]) + tuple(chance.choices(range(200), k=chance.choice((0, 1, 3, 6)))))
    for prompt in family:
        scheduler.add(s.Generation(len(prompts), prompt, 4))
        prompts.append(prompt)
    while not scheduler.is_idle:
        for identifier, token in scheduler.step():
            replies.setdefault(identifier, []).append(token)
differs = []
for identifier, prompt in enumerate(prompts):
    for at, token in enumerate(replies[identifier][:-1]):
        so_far = s.ov.Tensor(np.array([[*prompt, *replies[identifier][:at]]], np.int64))
        handle = alone.add_request(len(differs), so_far, s._config(s.Generation(0, (), 1)))
        alone.step()
        differs.append(handle.read_all()[0].generated_ids != [token])
print(np.mean(differs))
"""
SCHEDULING = """
import sys
from pathlib import Path
from specloom.models.engines.openvino.scheduler import Generation, Scheduler

scheduler = Scheduler(Path(sys.argv[1]), 512, 8)
shared, other = [*range(1, 101)], [*range(101, 201)]
for identifier, prompt in enumerate([[*shared, 7], other, shared, shared, shared]):
    scheduler.add(Generation(identifier, tuple(prompt), 50))
scheduler.cancel(4)
for step in range(4):
    print(sorted(identifier for identifier, token in scheduler.step()))
    if step == 1:
        scheduler.cancel(2)
"""


def test_a_shared_prompt_is_read_first_and_a_cancelled_reply_ends(embedded):
    with embedded(random_model("m.gguf"), "openvino") as model:
        folder = model.selection.engine._conversion.folder
    steps = subprocess.run([sys.executable, "-c", SCHEDULING, folder], capture_output=True, text=True)
    assert steps.stdout.splitlines() == ["[2]", "[2, 3]", "[0, 3]", "[0, 3]"], steps.stderr


def test_prompts_that_extend_each_other_side_by_side_get_the_replies_they_would_alone(embedded):
    """Nothing is shared with a prompt that is read alone, in a pipeline that keeps nothing."""
    with embedded(random_model("m.gguf"), "openvino") as model:
        folder = model.selection.engine._conversion.folder
    done = subprocess.run([sys.executable, "-c", SHARING, folder], capture_output=True, text=True)
    assert float(done.stdout or 1) < 0.03, done.stderr
