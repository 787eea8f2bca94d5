"""A bench run's results: appended as they come, and held in memory without their code."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from specloom.benchmarking.attempts import Finished
from specloom.benchmarking.summary import AttemptResult
from specloom.core.checks import Outcome
from specloom.core.digest import digest
from specloom.runtime.journal import EVENTS, RESULTS, RunFolder, read_log, read_manifest, to_json
from specloom.system.files import replacing

# A problem's id and a sample's number.
Key = tuple[str, int]
# Each row repeats these from the manifest, so that the rows of many runs can go into one table.
LABELS = ("suite", "model", "strategy")


def is_blank(run: Path) -> bool:
    """No reply and no verdict yet, as after a mistyped model."""
    return (
        read_manifest(run)["command"] == "bench"
        and not any(read_log(run / EVENTS, lambda line: json.loads(line)["kind"] == "asked"))
        and all(each.outcome is Outcome.ERROR for each in read_log(run / RESULTS, AttemptResult.parse))
    )


def _label_older_rows(path: Path, labels: Mapping[str, str]) -> None:
    """Add the labels to a log that an earlier release began, so that all its rows have the same keys."""
    if all(read_log(path, lambda line: labels.keys() <= dict(json.loads(line)).keys())):
        return
    with replacing(path, is_private=True) as temporary, temporary.open("w") as file:
        for row in read_log(path, lambda line: {**labels, **json.loads(line)}):
            file.write(to_json(row) + "\n")


class ResultLog:
    def __init__(self, run: RunFolder, manifest: Mapping[str, Any]) -> None:
        self._run = run
        self._labels = {name: manifest[name] for name in LABELS}
        _label_older_rows(run.path / RESULTS, self._labels)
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
        self._log.append({**self._labels, **vars(result)})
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
