"""What n-gram speculation would save on the calls of a run, by their purpose.

python benchmarks/speculation.py MODEL.gguf RUN_FOLDER [CALLS]

The first few calls of each purpose are made again, greedily and one at a time. Only writing is timed.
"""

import json
import multiprocessing
import os
import secrets
import sys
from collections import Counter, defaultdict
from pathlib import Path

MATCHED, DRAFTED = 4, 8


def timed(path, events, speculate):
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx, params.n_parallel, params.verbosity = path, 4096, 1, 1
    params.hostnames, params.api_keys, params.ui = ["127.0.0.1"], [secrets.token_urlsafe()], False
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = len(os.sched_getaffinity(0))
    if speculate:
        params.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
        params.speculative.ngram_simple.size_n, params.speculative.ngram_simple.size_m = MATCHED, DRAFTED
    server, totals = xllamacpp.Server(params), defaultdict(Counter)
    for event in events:
        request = event["request"]
        prefill = [{"role": "assistant", "content": request["prefix"]}] if request["prefix"] else []
        body = {"messages": request["messages"] + prefill, "max_tokens": event["reply"]["completion_tokens"]}
        totals[event["purpose"]].update(server.handle_chat_completions({**body, "temperature": 0})["timings"])
    return totals


if __name__ == "__main__":
    path, run, count = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 6
    calls = defaultdict(dict)
    for event in map(json.loads, (run / "events.jsonl").read_text().splitlines()):
        if event["kind"] == "asked":
            calls[event["purpose"]].setdefault(event["attempt"], event)
    events = [event for by_attempt in calls.values() for event in [*by_attempt.values()][:count]]
    for speculate in (False, True):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            for purpose, total in pool.apply(timed, (path, events, speculate)).items():
                print(
                    f"{purpose}, {'with' if speculate else 'without'} speculation:"
                    f" {1000 * total['predicted_n'] / total['predicted_ms']:.1f} tokens a second,"
                    f" {total['draft_n_accepted']} of {total['draft_n']} drafted tokens kept;"
                    f" {total['prompt_ms'] / 1000:.0f} s reading,"
                    f" {total['predicted_ms'] / 1000:.0f} s writing"
                )
