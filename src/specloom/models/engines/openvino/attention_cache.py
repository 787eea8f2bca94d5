"""Which blocks of the network's attention cache hold which tokens, so that nothing is read twice.

A full block never changes, so any number of readings may share it. The block that a reading is still
filling is its own. A reading that has ended is kept for later prompts to start from, while there is room.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

# How many tokens a block holds. OpenVINO's attention on a CPU has no other size.
BLOCK = 32


@dataclass(eq=False)
class Reading:
    """The tokens that the network has read of one text, and the blocks that hold what it made of them."""

    tokens: list[int] = field(default_factory=list)
    blocks: list[int] = field(default_factory=list)


class AttentionCache:
    def __init__(self, block_count: int, copy_block: Callable[[int, int], None]) -> None:
        """`copy_block` takes the number of a block, and that of the block to overwrite with it."""
        self._block_count, self._copy_block = block_count, copy_block
        # Taken from the end, so that memory which was never needed stays untouched.
        self._free = list(reversed(range(block_count)))
        self._users = Counter[int]()
        self._active: list[Reading] = []
        # The one that was used longest ago comes first.
        self._ended: list[Reading] = []

    def known_length(self, tokens: Sequence[int]) -> int:
        """Count the first of these tokens that have been read already."""
        return shared_length(self._closest(tokens).tokens, tokens)

    def start(self, tokens: Sequence[int]) -> Reading | None:
        """Begin a reading with as many of these tokens as are known, and with blocks for all and one more.

        Returns None if that would leave the active readings no room to grow.
        """
        source = self._closest(tokens)
        length = shared_length(source.tokens, tokens)
        reading = Reading(list(tokens[:length]), source.blocks[: length // BLOCK])
        taken = {block for other in [*self._active, reading] for block in other.blocks}
        needed = blocks_for(len(tokens) + 1) - len(reading.blocks)
        if len(taken) + needed + len(self._active) > self._block_count:
            return None

        if source in self._ended:
            self._ended.remove(source)
            self._ended.append(source)
        self._users.update(reading.blocks)
        self._active.append(reading)
        self.make_room(reading, len(tokens) + 1)
        if length % BLOCK:
            # The source may just have been dropped for its room, but nothing has overwritten its blocks yet.
            self._copy_block(source.blocks[length // BLOCK], reading.blocks[length // BLOCK])
        return reading

    def make_room(self, reading: Reading, length: int) -> bool:
        """Give a reading the blocks for so many tokens, dropping ended ones if need be. False if it can't."""
        while len(reading.blocks) < blocks_for(length):
            while not self._free and self._ended:
                self._release(self._ended.pop(0).blocks)
            if not self._free:
                return False
            reading.blocks.append(self._free.pop())
            self._users[reading.blocks[-1]] = 1
        return True

    def end(self, reading: Reading) -> None:
        self._active.remove(reading)
        filled = blocks_for(len(reading.tokens))
        self._release(reading.blocks[filled:])
        del reading.blocks[filled:]
        self._ended.append(reading)

    def _closest(self, tokens: Sequence[int]) -> Reading:
        readings = [*self._active, *self._ended]
        return max(readings, key=lambda reading: shared_length(reading.tokens, tokens), default=Reading())

    def _release(self, blocks: list[int]) -> None:
        self._users.subtract(blocks)
        self._free += [block for block in blocks if not self._users[block]]


def blocks_for(token_count: int) -> int:
    return math.ceil(token_count / BLOCK)


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """Count the tokens that two texts begin with alike."""
    for position, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return position
    return min(len(first), len(second))
