"""A bench run's results: appended as they come, and held in memory without their code."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from specloom.benchmarking.attempts import Finished
from specloom.benchmarking.summary import AttemptResult
from specloom.core.checks import Outcome
from specloom.core.digest import digest
from specloom.runtime.journal import EVENTS, RESULTS, RunFolder, read_log, read_manifest, to_json
from specloom.system.files import replacing

# A problem's id and a sample's number.
Key = tuple[str, int]


def is_blank(run: Path) -> bool:
    """No reply and no verdict yet, as after a mistyped model."""
    return (
        read_manifest(run)["command"] == "bench"
        and not any(read_log(run / EVENTS, lambda line: json.loads(line)["kind"] == "asked"))
        and all(each.outcome is Outcome.ERROR for each in read_log(run / RESULTS, AttemptResult.parse))
    )


class ResultLog:
    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._log = run.open_log(RESULTS)
        self.results: dict[Key, AttemptResult] = {}
        self.code_digests: dict[Key, str] = {}
        for each in self._log.read(AttemptResult.parse):
            self.results[each.id, each.sample] = replace(each, code={})
            self.code_digests[each.id, each.sample] = digest(each.code)

    def is_done(self, key: Key) -> bool:
        return key in self.results and self.results[key].outcome is not Outcome.ERROR

    def enter(self, finished: Finished) -> Finished:
        result = finished.result
        for event in finished.events:
            self._run.recorder(result.name)(event)
        self._log.append(result)
        self.results[result.id, result.sample] = replace(result, code={})
        return finished

    def write_samples(self, wanted: Sequence[Key]) -> None:
        """The wanted attempts in order, and after them any others that the run holds."""
        starts, position = dict.fromkeys(wanted, 0), 0
        with (
            (self._run.path / RESULTS).open("rb") as log,
            replacing(self._run.path / "samples.jsonl", is_private=True) as temporary,
            temporary.open("w") as file,
        ):
            for line in log:
                if line.strip():
                    row = json.loads(line)
                    starts[row["id"], row["sample"]] = position
                position += len(line)
            for start in starts.values():
                log.seek(start)
                if code := json.loads(log.readline())["code"]:
                    file.write(to_json(code) + "\n")
