"""What each way of asking again yields, on the stubs whose greedy program fails an example.

python benchmarks/prefill_variants.py SUITE [PROBLEMS]
"""

import sys
from collections import defaultdict
from contextlib import closing

import specloom
from specloom.strategies.auto.rungs import PREFILL_VARIANTS
from specloom.strategies.shared.writing import draw, write_candidate

SAMPLES = 4
tries = defaultdict(list)


def every_way(draft, context):
    first = write_candidate(draft, context)
    for variant in dict.fromkeys(PREFILL_VARIANTS) if first.failure else ():
        before = context.cost.new_tokens
        # One that starts the body is greedy the first time, which is the time that counts.
        with closing(draw(draft, context, [variant] * (1 if variant.start else SAMPLES))) as candidates:
            passes = [each.failure is None for each in candidates]
        tries[variant].append((draft.task.stub, passes, context.cost.new_tokens - before))
    return draft.with_candidate(first)


specloom.bench(
    sys.argv[1], strategy=[every_way], limit=int(sys.argv[2]) if sys.argv[2:] else None, workers=16
)
solved = {variant: {stub for stub, passes, _ in rows if any(passes)} for variant, rows in tries.items()}
for variant, rows in tries.items():
    passes = [each for _, own, _ in rows for each in own]
    alone = solved[variant].difference(*(solved[other] for other in solved if other != variant))
    print(
        f"{variant.start or variant.framing or 'plain'}: {sum(passes)} of {len(passes)} pass,"
        f" on {len(solved[variant])} of {len(rows)} problems, {len(alone)} of them in no other way;"
        f" {sum(tokens for *_, tokens in rows) / len(passes):.0f} new tokens each"
    )
