"""Runs paired problem by problem. A problem is the unit, since its samples and cases are alike."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

from specloom.benchmarking.summary import tree_scores
from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.grading.metrics import Z_95
from specloom.reporting.runs import Run

SIGNIFICANCE = 0.05
MOST_RUNS_IN_PAIRS = 3
# Settings that change what a score means, rather than how well a method does.
CONDITIONS = {
    "protocol": "the protocols",
    "user": "the users",
    "data": "the suites' files",
    "history": "the histories",
    "given": "the things given to the models",
    "timeout": "the time limits",
}


@dataclass(frozen=True)
class Pair:
    a: Run
    b: Run
    problems: int
    # b minus a.
    difference: float
    interval: tuple[float, float]
    # Corrected for the number of pairs.
    p_value: float
    won: tuple[str, ...]
    lost: tuple[str, ...]
    caveats: tuple[str, ...]

    @property
    def reading(self) -> str:
        if self.p_value >= SIGNIFICANCE:
            return "could be noise"
        if (len(self.won) - len(self.lost)) * self.difference <= 0:
            return "mixed: one wins more problems, the other by more"
        return f"{(self.b if len(self.won) > len(self.lost) else self.a).name} is better"

    def to_json(self) -> dict[str, object]:
        return {
            **vars(self),
            "a": str(self.a.path),
            "b": str(self.b.path),
            "significant": self.p_value < SIGNIFICANCE,
        }


def comparison_to_json(runs: Sequence[Run], pairs: Sequence[Pair]) -> dict[str, Any]:
    return {"runs": [run.summary for run in runs], "pairs": [pair.to_json() for pair in pairs]}


def baseline_among(runs: Sequence[Run], named: str | None) -> Run | None:
    """None where the runs are few enough to show every pair."""
    if named is None:
        return runs[0] if len(runs) > MOST_RUNS_IN_PAIRS else None
    for run in runs:
        if named == run.name or Path(named).resolve() == run.path.resolve():
            return run
    names = ", ".join(run.name for run in runs)
    raise InputError(advice("{baseline}", baseline=named) + f" is not one of the runs. Choose from {names}.")


def compared(runs: Sequence[Run], baseline: Run | None = None) -> list[Pair]:
    """Every two runs that share a problem, or else each run and the baseline."""
    for run in runs:
        if run.command != "bench":
            raise InputError(f"{run.path} is a run of {run.command}. Only bench runs can be compared.")
    every_two = (_paired(a, b) for a, b in itertools.combinations(runs, 2))
    pairs = list(_against(baseline, runs) if baseline else filter(None, every_two))
    return [
        replace(pair, p_value=p)
        for pair, p in zip(pairs, holm([pair.p_value for pair in pairs]), strict=True)
    ]


def _against(baseline: Run, runs: Sequence[Run]) -> Iterator[Pair]:
    """The first run on another suite is that suite's baseline."""
    baselines = [baseline]
    for run in (each for each in runs if each is not baseline):
        if pair := next(filter(None, (_paired(each, run) for each in baselines)), None):
            yield pair
        else:
            baselines.append(run)


def _paired(a: Run, b: Run) -> Pair | None:
    # Only samples that both have: with unequal numbers, wins and losses aren't equally likely by chance.
    theirs = {each.name: each.passed for each in a.judged}
    gains = defaultdict(list)
    for each in b.judged:
        if each.name in theirs:
            gains[each.problem].append(each.passed - theirs[each.name])
    if not gains:
        return None
    differences = {problem: fmean(gains[problem]) for problem in sorted(gains, key=natural)}
    values = list(differences.values())
    won, lost = (tuple(name for name, gain in differences.items() if gain * sign > 0) for sign in (1, -1))
    caveats = [
        f"{what} differ: {a.settings.get(key)} and {b.settings.get(key)}"
        if key != "data"
        else f"{what} differ"
        for key, what in CONDITIONS.items()
        if a.settings.get(key) != b.settings.get(key)
    ]
    if (shared := sum(map(len, gains.values()))) < max(len(a.attempts), len(b.attempts)):
        caveats.append(
            f"the problem sets or samples differ: of {len(a.attempts)} and {len(b.attempts)}"
            f" attempts, the {shared} that both judged are compared"
        )
    if a.settings.get("turns") != b.settings.get("turns") and any(each.levels for each in a.judged):
        last = [f"{tree_scores(run.judged)['final_function_accuracy']:.1%}" for run in (a, b)]
        caveats.append(
            "in turns every function must pass, and in one turn only the last."
            f" On the last alone they score {' and '.join(last)}"
        )
    caveats += [
        f"{run.name} is partial, and the quickest attempts finish first" for run in (a, b) if not run.result
    ]
    return Pair(
        a,
        b,
        len(values),
        fmean(values),
        paired_interval(values),
        sign_test(values),
        won,
        lost,
        tuple(caveats),
    )


def sign_test(differences: Sequence[float]) -> float:
    """Exact and two-sided. With one sample a problem it is McNemar's exact test."""
    from scipy.stats import binomtest

    wins, decided = sum(each > 0 for each in differences), sum(each != 0 for each in differences)
    return float(binomtest(wins, decided).pvalue) if decided else 1.0


def paired_interval(differences: Sequence[float]) -> tuple[float, float]:
    """Bonett and Price's 95% interval: Wald's, with one win and one loss added."""
    padded = [*differences, 1.0, -1.0]
    spread = Z_95 * pstdev(padded) / math.sqrt(len(padded))
    return max(-1.0, fmean(padded) - spread), min(1.0, fmean(padded) + spread)


def holm(p_values: Sequence[float]) -> list[float]:
    order = sorted(range(len(p_values)), key=p_values.__getitem__)
    scaled = (min(1.0, (len(order) - rank) * p_values[at]) for rank, at in enumerate(order))
    corrected = dict(zip(order, itertools.accumulate(scaled, max), strict=True))
    return [corrected[at] for at in range(len(order))]


def natural(identifier: str) -> list[str]:
    """Sorts problem 9 before problem 10."""
    return [
        "".join(part).zfill(12 * is_number) for is_number, part in itertools.groupby(identifier, str.isdigit)
    ]
