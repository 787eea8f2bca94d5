"""Requests in and tokens out of OpenVINO GenAI's batching pipeline, a step at a time."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from specloom.models.engines.openvino.library import genai, ov

Tokens = tuple[int, ...]
# The pipeline keeps and shares what it has read in blocks of this many tokens.
BLOCK = 32
# Room for each sequence, on average. Past that, the pipeline sets one aside and reads it again later.
TOKENS_A_SEQUENCE = 512
PROPERTIES = {
    # bf16, the default where a CPU has it, would round the activations a second time.
    "INFERENCE_PRECISION_HINT": "f32",
    "KV_CACHE_PRECISION": "f16",
    # The sandbox, and perhaps a second engine, share these cores.
    "ENABLE_CPU_PINNING": False,
}


@dataclass(frozen=True)
class Generation:
    id: int
    prompt: Tokens
    max_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0


class Scheduler:
    def __init__(self, folder: Path, window: int, sequences: int) -> None:
        config = genai.SchedulerConfig()
        config.enable_prefix_caching = True
        config.max_num_seqs = config.max_num_batched_tokens = max(256, 2 * sequences)
        config.num_kv_blocks = max(window, sequences * TOKENS_A_SEQUENCE) // BLOCK + 2
        self._pipeline = genai.ContinuousBatchingPipeline(folder, config, "CPU", PROPERTIES)
        self._waiting: dict[int, Generation] = {}
        self._handles: dict[int, Any] = {}
        # Those that have started and have no token yet.
        self._reading: set[int] = set()
        self._just_read: Tokens = ()
        # The pipeline cancels a request whose handle is dropped.
        self._keeper: Any = None
        self._serials = itertools.count()

    @property
    def is_idle(self) -> bool:
        return not (self._waiting or self._handles)

    def warm_up(self) -> None:
        """The first step lays the weights out for this CPU, and shows whether the model runs at all."""
        self.add(Generation(-1, (0,), 1))
        while not self.is_idle:
            list(self.step())

    def add(self, generation: Generation) -> None:
        self._waiting[generation.id] = generation

    def cancel(self, identifier: int) -> None:
        self._waiting.pop(identifier, None)
        if identifier in self._reading:
            self._reading.remove(identifier)
            self._just_read = ()
        if handle := self._handles.pop(identifier, None):
            handle.stop()

    def step(self) -> Iterator[tuple[int, int | None]]:
        """Each generation's new tokens, and then None if it has ended."""
        if not self._reading:
            self._start_some()
        self._pipeline.step()
        for identifier, handle in [*self._handles.items()]:
            while handle.can_read():
                for output in handle.read().values():
                    for token in output.generated_ids:
                        self._reading.discard(identifier)
                        yield identifier, token
            if handle.get_status() != genai.GenerationStatus.RUNNING:
                self._reading.discard(identifier)
                del self._handles[identifier]
                yield identifier, None

    def _start_some(self) -> None:
        """One prompt at a time: first for one request, and once it is read for all that have it.

        The pipeline lets requests share a prompt's last, partly filled block. Two that read on from there in
        the same step would overwrite each other's tokens in it.
        """
        waiting = [*self._waiting.values()]
        if just_read := self._just_read:
            # A reply takes that block over, unless another request holds it. This one keeps it for later.
            self._keeper = self._submit(Generation(-1, just_read, 1))
            starting = [each for each in waiting if each.prompt == just_read]
        else:
            beginnings = [each for each in waiting if each.prompt == waiting[0].prompt[: len(each.prompt)]]
            starting = sorted(beginnings, key=lambda each: len(each.prompt))[:1]
        self._just_read = starting[0].prompt if starting and not just_read else ()
        for each in starting:
            self._handles[each.id] = self._submit(self._waiting.pop(each.id))
            self._reading.add(each.id)

    def _submit(self, generation: Generation) -> Any:
        tokens = ov.Tensor(np.array([generation.prompt], np.int64))
        return self._pipeline.add_request(next(self._serials), tokens, _config(generation))


def _config(generation: Generation) -> Any:
    """The defaults are neutral: no top-k, and no penalties."""
    config = genai.GenerationConfig()
    config.max_new_tokens = generation.max_tokens
    if generation.temperature:
        config.do_sample, config.rng_seed = True, generation.seed
        config.temperature, config.top_p = generation.temperature, generation.top_p
    return config
