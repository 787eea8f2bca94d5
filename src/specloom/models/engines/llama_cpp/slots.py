"""Which of the engine's slots has read which prompt."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from specloom.core.exchange import shared_start

# Characters. Fewer are read again sooner than they are copied.
WORTH_SHARING = 8


class Slots:
    """Sends a prompt to the slot that has read most of it already.

    The server would choose too, but it takes a moment to free a slot whose reply we cut short,
    and by then the next turn has gone to a slot that must read the whole program again.
    """

    def __init__(self, count: int) -> None:
        # The prompts whose state any slot can load, and the files that hold it.
        self.saved: dict[str, str] = {}
        self._last_prompts = dict.fromkeys(range(count), "")
        self._changed = threading.Condition()

    @contextmanager
    def closest_to(self, prompt: str) -> Iterator[tuple[int, str | None]]:
        """A free slot, and the file to load into it if that holds more of the prompt."""
        with self._changed:
            self._changed.wait_for(lambda: self._last_prompts)
            slot = max(sorted(self._last_prompts), key=lambda slot: _shared(prompt, self._last_prompts[slot]))
            read = _shared(prompt, self._last_prompts.pop(slot))
        files = {_shared(prompt, saved): file for saved, file in self.saved.items()}
        most = max(files, default=0)
        try:
            yield slot, files[most] if most > read + WORTH_SHARING else None
        finally:
            with self._changed:
                self._last_prompts[slot] = prompt
                self._changed.notify_all()


def _shared(first: str, second: str) -> int:
    return len(shared_start(first, second))
