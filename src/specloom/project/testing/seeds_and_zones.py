"""Running checks again under another hash seed and time zone, since the user's next run may have either."""

import ast
import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from specloom.core.checks import Checkpoint, CheckResult, Job, Outcome
from specloom.project.reach import Obligation, checkpoints_of, reach_of
from specloom.python.syntax import module_of
from specloom.sandbox.pool import SandboxPool

# A set of two comes out in the same order under every other seed, so code with sets gets more of them.
MOST_SEEDS, SECONDS_FOR_SEEDS = 8, 1.5
# Each with its spelling for a machine that has no zone files.
WEST, EAST = ("Pacific/Marquesas", "WEST+9:30"), ("Pacific/Chatham", "EAST-12:45")
READS_THE_CLOCK = re.compile(r"timestamp|localtime|mktime|astimezone|ctime|strftime|\.now\(|\.today\(")
MAY_READ_CLOCK_OR_DICE = re.compile(r"\b(?:time|datetime|date|tz\w*|zoneinfo|random|secrets|uuid)\b")
# Runs with a hash seed and a time zone, and gives the first failure. No zone means the machine's.
Attempt = Callable[[int, str | None], CheckResult | None]


def may_vary(code: str) -> bool:
    """Whether the code could give another result under another hash seed or time zone, or by chance."""
    return bool(READS_THE_CLOCK.search(code) or MAY_READ_CLOCK_OR_DICE.search(code) or _may_use_hashes(code))


def run_examples_afresh(pool: SandboxPool, job: Job, obligations: Sequence[Obligation]) -> CheckResult:
    """The final run where there is no pytest to ask: the job's examples, in fresh interpreters."""
    job = replace(job, checkpoints=tuple(checkpoints_of(obligations)))
    reached: set[Checkpoint] = set()

    def attempt(seed: int, zone: str | None) -> CheckResult | None:
        results = pool.run_afresh(job, seed, zone)
        reached.update(job.checkpoints[index] for result in results for index in result.reached)
        return next((result for result in results if not result.passed), None)

    failure = try_variations(job.program, attempt) if job.checks else None
    words = re.findall(r"\w+", " ".join(getattr(check, "source", "") for check in job.checks))
    return failure or CheckResult(Outcome.PASSED, reach=reach_of(obligations, reached, lambda: words))


def try_variations(code: str, attempt: Attempt) -> CheckResult | None:
    """Make the attempt under as many seeds and zones as the code calls for, and explain any failure."""
    own_zone, end = os.environ.get("TZ"), time.monotonic() + SECONDS_FOR_SEEDS
    zones = [
        name if os.path.exists(f"/usr/share/zoneinfo/{name}") else spelled
        for name, spelled in ((EAST, WEST) if time.localtime().tm_gmtoff < 0 else (WEST, EAST))
    ]
    # One zone moves a morning to another date, and the other an evening.
    fewest = len(zones) if READS_THE_CLOCK.search(code) else 1
    for seed in range(1, 1 + (MOST_SEEDS if _may_use_hashes(code) else fewest)):
        zone = zones[(seed - 1) % len(zones)]
        failure = attempt(seed, zone)
        if failure and failure.outcome is Outcome.ERROR:
            return failure
        if failure:
            return attempt(0, own_zone) or _explain(failure, seed, zone, bool(attempt(seed, own_zone)))
        if seed >= fewest and time.monotonic() > end:
            break
    return None


def _explain(failure: CheckResult, seed: int, zone: str, fails_in_own_zone: bool) -> CheckResult:
    if fails_in_own_zone:
        cause = f"With PYTHONHASHSEED={seed}, so the code depends on the order of a set, or on chance"
    else:
        cause = f"With TZ={zone}, so the code depends on the local time zone"
    return replace(failure, got=f"{failure.got}. {cause}", conclusive=False)


def _may_use_hashes(code: str) -> bool:
    return any(
        isinstance(node, ast.Set | ast.SetComp)
        or getattr(node, "id", "") in ("set", "frozenset", "hash", "Set", "FrozenSet", "AbstractSet")
        or (isinstance(node, ast.BinOp) and ".keys()" in code)
        for node in ast.walk(module_of(code))
    )
