"""What each way of asking again yields for its tokens, on the stubs whose greedy program fails an example.

python benchmarks/prefill_variants.py SUITE...
"""

import sys
from collections import defaultdict
from dataclasses import replace

import specloom
from specloom.core.candidate import Plan
from specloom.strategies.papers.lpw_plan import propose_plan
from specloom.strategies.shared.writing import PrefillVariant, draw, write_candidate

STARTS = "result =|if|# Use|# Initialize|def|import|return|for|# The idea:|# Plan:\n# 1.".split("|")
PLAIN_SAMPLES = 6
REPLY_TOKENS = 200
tries = defaultdict(list)


def every_way(draft, context):
    def tally(name, make, *arguments):
        before = context.cost.new_tokens
        candidate = make(*arguments)
        tries[name].append((draft.task.stub, candidate.failure is None, context.cost.new_tokens - before))
        return candidate

    def sampled(start):
        return next(draw(short, context, [PrefillVariant(start)]))

    def planned():
        return write_candidate(short, context, Plan(propose_plan(draft, context)))

    if '"""' not in draft.task.stub:
        return draft
    first = tally("the first try", write_candidate, draft, context)
    if first.failure:
        short = replace(draft, task=replace(draft.task, max_tokens=REPLY_TOKENS))
        for start in [""] * PLAIN_SAMPLES + STARTS:
            tally(repr(start) if start else "a plain sample", sampled, start)
        tally("a plan, then code", planned)
    return draft.with_candidate(first)


for suite in sys.argv[1:]:
    specloom.bench(suite, strategy=[every_way], workers=8)
for name, rows in tries.items():
    stubs, passes, tokens = zip(*rows, strict=True)
    solved = {stub for stub, passed in zip(stubs, passes, strict=True) if passed}
    print(
        f"{name}: {sum(passes)} of {len(rows)} pass, on {len(solved)} problems;"
        f" {sum(tokens) / len(rows):.0f} new tokens each,"
        f" {1000 * sum(passes) / sum(tokens):.1f} passes in 1,000"
    )
