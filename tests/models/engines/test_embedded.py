"""What every engine guarantees, on a real model."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from specloom import Message, Request

COUNTING = "1, 2, 3, 4, 5,"


@pytest.fixture(scope="module")
def model(embedded, tiny_gguf, engine):
    with embedded(tiny_gguf, engine, attempts=2) as model:
        yield model


def test_the_converted_model_makes_sense(model):
    question = Request((Message("user", "What is the capital of France?"),), max_tokens=7)
    reply = model.complete(question)
    assert (reply.text, reply.prompt_tokens) == ("The capital of France is Paris.", 37)
    ended = model.complete(
        Request(
            (Message("user", "Write `inc`."),),
            prefix="Sorry. I hope this helps! Let me know if you have any questions or need further assistance",
        )
    )
    assert (ended.text, ended.truncated, ended.completion_tokens) == (".", False, 2)


def test_raw_text_stops_and_caps(model):
    capped = model.complete(Request(prefix=COUNTING, max_tokens=5))
    stopped = model.complete(Request(prefix=COUNTING, stop=("8",)))
    assert (capped.text, capped.truncated, capped.completion_tokens) == (" 6, 7", True, 5)
    assert (stopped.text, stopped.truncated, stopped.completion_tokens) == (" 6, 7, ", False, 8)


def test_a_prefilled_reply_ends_with_its_function(model):
    prefix = '```python\ndef inc(x):\n    """Return x plus one."""'
    request = Request((Message("user", "Write `inc` and a test."),), prefix=prefix, until_defined="inc")
    shown = []
    reply = model.stream(request, shown.append)
    assert reply.text.rstrip() == "".join(shown).rstrip() == "\n    return x + 1"
    assert reply.completion_tokens < 12


def test_a_prefill_that_ends_inside_a_token_goes_on_as_if_it_had_not_been_split(model):
    reply = model.complete(Request(prefix="Monday, Tuesday, Wednesday, Th", max_tokens=2))
    assert (reply.text, reply.completion_tokens) == ("ursday, Friday", 2)


def test_characters_that_span_tokens_and_unicode_line_separators(model):
    assert model.complete(Request(prefix="one\u2028two\x85three", max_tokens=2)).prompt_tokens > 3
    assert model.complete(Request(prefix="a ☃ b, " * 5 + "a", max_tokens=5)).text.startswith(" ☃ b")


def test_a_sample_depends_on_its_seed(model):
    requests = [Request(prefix="Once upon a time", temperature=1.5, max_tokens=4, seed=at) for at in range(3)]
    with ThreadPoolExecutor(3) as threads:
        together = [reply.text for reply in threads.map(model.complete, requests)]
    assert len(set(together)) == 3
    # A prompt that is read afresh rounds differently from one that is cached.
    _, cached, again = (model.complete(requests[2]) for _ in range(3))
    assert cached == again


def test_samples_that_share_a_prompt_come_out_as_they_would_alone(model):
    shared = Request(prefix=f"The numbers, in order: {', '.join(map(str, range(10, 30)))},", max_tokens=7)
    requests = [replace(shared, prefix=shared.prefix + more) for more in ("", "", " 30,", " 30, 31,")]
    with ThreadPoolExecutor(4) as threads:
        texts = [reply.text for reply in threads.map(model.complete, requests)]
    assert texts == [" 30, 31", " 30, 31", " 31, 32", " 32, 33"]


def test_solve_on_a_gguf_file(cli, tiny_gguf):
    flags = ("--model", tiny_gguf, "--engine", "llama.cpp", "--max-calls", 1, "--json")
    done = cli("solve", "inc(x): return x plus one", "-e", "inc(1) == 2", *flags)
    assert (done.json["calls"], done.json["code"].startswith(("def inc(x):", "import"))) == (1, True)


def test_files_that_are_no_model(cli, tiny_gguf):
    Path("text.gguf").write_text("<html>")
    with tiny_gguf.open("rb") as whole:
        Path("cut.gguf").write_bytes(whole.read(3_000))
    os.mkdir("other")
    Path("other/config.json").write_text(json.dumps({"model_type": "codegen"}))
    expected = {
        "text.gguf": (2, "not a GGUF"),
        "cut.gguf": (3, "llama.cpp can't load"),
        "no.gguf": (2, "No such"),
        "other": (2, "hf/other"),
    }
    for model, (status, cause) in expected.items():
        done = cli("solve", "inc(x)", "--model", model)
        assert (done.status, cause in done.err) == (status, True), done.err
