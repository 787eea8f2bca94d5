"""How fast a model reads and writes on this machine."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from specloom.core.exchange import Request
from specloom.models.engines.embedded import EmbeddedModel

# About 190 tokens, as in a typical first try. A model goes on counting, so its replies reach their cap.
COUNTING = ", ".join(map(str, range(10, 57))) + ","


@dataclass(frozen=True)
class Speed:
    """In tokens a second."""

    reading: float
    # By the number of samples at once, for all of them together.
    writing: Mapping[int, float]


def measure_speed(model: EmbeddedModel, batches: Sequence[int], reply_tokens: int = 12) -> Speed:
    """Of a model that has loaded. No engine can have read this prompt before, as it begins with the time."""
    request = Request(prefix=f"{str(time.time_ns())[:-7:-1]}\n{COUNTING}", max_tokens=1)
    started = time.monotonic()
    reading = model.complete(request).prompt_tokens / (time.monotonic() - started)
    longer = replace(request, max_tokens=reply_tokens)
    return Speed(reading, {batch: _writing(model, [longer] * batch) for batch in batches})


def _writing(model: EmbeddedModel, requests: list[Request]) -> float:
    """Timed from when every sample has begun, so that no reading counts."""
    times: list[list[float]] = [[] for _ in requests]

    def write(request: Request, own: list[float]) -> None:
        model.stream(request, lambda piece: own.append(time.monotonic()))

    model.prepare(requests)
    started = time.monotonic()
    with ThreadPoolExecutor(len(requests)) as threads:
        list(threads.map(write, requests, times))
    ended, all_begun = time.monotonic(), max(own[0] for own in times)
    if later := sum(each > all_begun for own in times for each in own):
        return later / (ended - all_begun)
    return sum(map(len, times)) / (ended - started)
