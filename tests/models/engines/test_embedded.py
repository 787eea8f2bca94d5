import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import httpx2
import pytest

from specloom import Message, Request
from specloom.core.errors import WindowError
from specloom.models.engines.embedded import EmbeddedModel


@pytest.fixture(scope="module")
def engine(tiny_gguf):
    with closing(EmbeddedModel(tiny_gguf, "tiny", window=512, attempts=2)) as model:
        yield model


def test_the_converted_model_makes_sense(engine):
    reply = engine.complete(Request((Message("user", "What is the capital of France?"),), max_tokens=16))
    assert "Paris" in reply.text
    assert reply.prompt_tokens > reply.completion_tokens > 0


def test_raw_text_stops_and_caps(engine):
    counting = "1, 2, 3, 4, 5,"
    capped = engine.complete(Request(prefix=counting, max_tokens=5))
    stopped = engine.complete(Request(prefix=counting, stop=("8",)))
    assert (capped.text, capped.truncated, capped.completion_tokens) == (" 6, 7", True, 5)
    assert (stopped.text, stopped.truncated) == (" 6, 7, ", False)


def test_a_prompt_with_unicode_line_separators(engine):
    assert engine.complete(Request(prefix="one\u2028two\x85three", max_tokens=2)).prompt_tokens > 3


def test_seeds_differ_and_requests_share_the_engine(engine):
    requests = [
        Request(prefix="Once upon a time", temperature=1.5, max_tokens=8, seed=seed) for seed in range(3)
    ]
    with ThreadPoolExecutor(3) as threads:
        assert len({reply.text for reply in threads.map(engine.complete, requests)}) == 3


def test_each_shared_prompt_is_read_once_whichever_slot_needs_it(tiny_gguf):
    requests = [
        Request((Message("user", words * 20),), prefix=prefix)
        for words in ("one two three ", "red green blue ")
        for prefix in ("four", "five")
    ]
    with closing(EmbeddedModel(tiny_gguf, "tiny", 512)) as model, ExitStack() as held:
        model.prepare(requests)
        client, read = model._connect(), {}
        for prompt in (model._render(client, each) for each in requests):
            slot = held.enter_context(model._slot_for(client, prompt))
            answer = client.post("/completion", json={"prompt": prompt, "n_predict": 1, "id_slot": slot})
            read[slot] = answer.json()["timings"]["prompt_n"]
    assert len(read) == 4
    assert max(read.values()) < 5


def test_a_prompt_over_the_window_is_refused(engine):
    assert engine.loaded_window() == 512
    with pytest.raises(WindowError, match="--window"):
        engine.complete(Request(prefix="word " * 600))


def test_the_engines_port_needs_its_key(engine):
    engine.loaded_window()
    address = engine._client.base_url
    assert address.host == "127.0.0.1"
    assert httpx2.post(f"{address}/completion", json={"prompt": "a"}, trust_env=False).status_code == 401


def test_solve_and_doctor_on_a_gguf_file(cli, tiny_gguf):
    done = cli(
        "solve",
        "inc(x): return x plus one",
        "-e",
        "inc(1) == 2",
        "--model",
        tiny_gguf,
        "--max-calls",
        1,
        "--json",
    )
    assert (done.json["calls"], done.json["code"].startswith(("def inc(x):", "import"))) == (1, True)
    assert cli("doctor", "--model", tiny_gguf, "--json").json["checks"]["window"] == {
        "ok": True,
        "detail": "4,096 tokens",
    }
    assert "Raise --window" in cli("doctor", "--model", tiny_gguf, "--window", 512).out


def test_files_that_are_no_model(cli, tiny_gguf):
    Path("text.gguf").write_text("<html>")
    with tiny_gguf.open("rb") as whole:
        Path("cut.gguf").write_bytes(whole.read(3_000_000))
    os.mkdir("other")
    Path("other/config.json").write_text(json.dumps({"model_type": "codegen"}))
    expected = {
        "text.gguf": (2, "not a GGUF"),
        "cut.gguf": (3, "can't load"),
        "no.gguf": (2, "No such"),
        "other": (2, "hf/other"),
    }
    for model, (status, cause) in expected.items():
        done = cli("solve", "inc(x)", "--model", model)
        assert (done.status, cause in done.err) == (status, True), done.err
