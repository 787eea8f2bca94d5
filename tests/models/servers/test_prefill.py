from pathlib import Path

import pytest
from fakes import RIGHT, chat, read_rows, stream

SOLVE = ("solve", "inc(x): add one", "-e", "inc(1) == 2", "--json", "--prefill")
PREFILL = '```python\ndef inc(x):\n    """Add one."""'
BODY = "\n    return x + 1"


@pytest.mark.parametrize("reply", [BODY, PREFILL + BODY, f"{BODY}\n```\nThis adds one."])
def test_a_server_continues_the_signature_whether_or_not_it_sends_it_back(server, cli, reply):
    server.answers = [chat(reply)]
    done = cli(*SOLVE, *server.flags)
    (body,) = server.bodies
    assert body["messages"][-1] == {"role": "assistant", "content": PREFILL}
    assert (body["continue_final_message"], body["add_generation_prompt"]) == (True, False)
    assert body["stop"] == ["\n```"]
    asked = [each for each in read_rows(Path(done.json["run"], "events.jsonl")) if each["kind"] == "asked"]
    assert (done.status, asked[0]["reply"]["text"]) == (0, BODY)


def test_ollama_continues_it_too(server, cli):
    server.answers = [stream({"message": {"content": BODY}, "done": True})]
    assert cli(*SOLVE, "--model", "ollama/fake", "--base-url", server.url).status == 0
    assert server.bodies[0]["messages"][-1] == {"role": "assistant", "content": PREFILL}
    assert server.bodies[0]["options"]["stop"] == ["\n```"]


@pytest.mark.parametrize("reply", [RIGHT, f"Here it is:\n{RIGHT}", "<think>Add one.</think>"])
def test_a_server_that_begins_anew_is_named_as_the_cause(server, cli, reply):
    server.answers = [chat(reply)]
    done = cli(*SOLVE, *server.flags)
    assert (done.status, "Leave out --prefill" in done.err, len(server.requests)) == (3, True, 1)


def test_the_stronger_model_begins_its_own_replies(server, cli):
    server.answers = [chat("\n    return x"), chat(RIGHT)]
    flags = ("--strategy", "direct", "--escalate", "openai/strong")
    assert cli(*SOLVE, *server.flags, *flags).status == 0
    assert [body["messages"][-1]["role"] for body in server.bodies] == ["assistant", "user"]


@pytest.mark.parametrize(("reply", "continues"), [(BODY, True), (RIGHT, False)])
def test_doctor_tries_it(server, cli, reply, continues):
    server.answers = [chat(reply, usage=(3000, 5))]
    assert cli("doctor", "--prefill", "--json", *server.flags).json["checks"]["prefill"]["ok"] is continues
