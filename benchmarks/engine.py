"""Eight candidates for each of ten problems: specloom's engine path against a plain xllamacpp client.

python benchmarks/engine.py MODEL.gguf [PROBLEMS]

The problems are the first of `starter`. The plain client asks for one reply after another.
"""

import json
import multiprocessing
import os
import secrets
import sys
import time
from contextlib import closing

import specloom
from specloom.strategies.shared.writing import PrefillVariant, draw
from specloom.suites.suite import Suite

CANDIDATES = 8
path, count = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 10


def plain(stubs):
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx, params.n_parallel, params.verbosity = path, 4096, 1, 1
    params.hostnames, params.api_keys, params.ui = ["127.0.0.1"], [secrets.token_urlsafe()], False
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = len(os.sched_getaffinity(0))
    server, tokens = xllamacpp.Server(params), 0
    for done, stub in enumerate(stubs):
        print(f"plain: {done} of {len(stubs)} problems, {tokens:,} tokens", file=sys.stderr, flush=True)
        messages = [{"role": "user", "content": f"Complete this function:\n{stub}"}]
        for seed in range(CANDIDATES):
            answer = server.handle_chat_completions(
                {"messages": messages, "max_tokens": 512, "temperature": 0.8, "seed": seed}
            )
            tokens += answer["usage"]["completion_tokens"]
    return tokens


def candidates(draft, context):
    with closing(draw(draft, context, [PrefillVariant()] * CANDIDATES)) as drawn:
        for candidate in drawn:
            draft = draft.with_candidate(candidate)
    return draft


if __name__ == "__main__":
    with Suite("starter") as suite:
        stubs = [suite[each].prompt for each in suite.select(limit=count)]
    started = time.monotonic()
    run = specloom.bench("starter", limit=count, model=path, strategy=[candidates], workers=1, no_cache=True)
    ours = time.monotonic() - started
    events = map(json.loads, (run.run / "events.jsonl").read_text().splitlines())
    waiting = sum(event["reply"]["seconds"] for event in events if event["kind"] == "asked")
    print(
        f"specloom: {ours:.0f} s, {run.completion_tokens:,} tokens,"
        f" {run.completion_tokens / ours:.1f} a second",
        flush=True,
    )
    print(f"  {1 - waiting / ours:.1%} of that time was not spent waiting for the model", flush=True)
    started = time.monotonic()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        tokens = pool.apply(plain, (stubs,))
    theirs = time.monotonic() - started
    print(
        f"plain: {theirs:.0f} s, {tokens:,} tokens, {tokens / theirs:.1f} a second;"
        f" {theirs / ours:.1f} times as long"
    )
