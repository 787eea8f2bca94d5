"""Which rows may be trained on, and a count of those that may not."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from specloom.core.advice import advice
from specloom.core.digest import digest
from specloom.core.ports import Progress
from specloom.system.secrets.finding import Syntax, find_secrets
from specloom.system.secrets.masking import ERASED
from specloom.training.overlap import OverlapIndex
from specloom.training.rows import Row

TEST_PROBLEM = "from a benchmark's test problems"
SECRETS = "with what looks like a secret"
# JSON can hold one, and no tokenizer can.
HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")


class Selection:
    def __init__(self, allow_test_problems: bool, progress: Progress) -> None:
        self.overlap = OverlapIndex(progress)
        # By reason.
        self.dropped: Counter[str] = Counter()
        # Those whose test problems were kept.
        self.benchmarks: set[str] = set()
        self._allow_test_problems = allow_test_problems
        self._seen: set[str] = set()

    def of(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            benchmark = row.source.benchmark or self.overlap.benchmark_in(row.text)
            if reason := self._against(row, benchmark):
                self.dropped[reason] += 1
            else:
                self.benchmarks |= {benchmark} - {""}
                yield replace(row, source=replace(row.source, benchmark=benchmark))

    @property
    def notes(self) -> tuple[str, ...]:
        kept = f"The data holds test problems of {' and '.join(sorted(self.benchmarks))}."
        return (*[kept] * bool(self.benchmarks), *self.overlap.notes)

    @property
    def explanation(self) -> str:
        """For an error that says that too little is left."""
        counts = ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.most_common())
        remedy = advice(
            " A score means nothing once a model has trained on its problems. Use others, such as MBPP's ids"
            " 511-974, or insist with {allow_test_problems}."
        )
        return f" Left out: {counts}." * bool(counts) + (remedy if TEST_PROBLEM in self.dropped else "")

    def _against(self, row: Row, benchmark: str) -> str:
        if benchmark and not self._allow_test_problems:
            return TEST_PROBLEM
        if HALF_A_CHARACTER.search(row.text):
            return "with a broken Unicode character"
        if ERASED in row.text or find_secrets(row.text, Syntax.CODE):
            return SECRETS
        if (key := digest(" ".join(row.text.split()))) in self._seen:
            return "repeated"
        self._seen.add(key)
        return ""
