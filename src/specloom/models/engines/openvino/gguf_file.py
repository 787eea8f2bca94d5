"""The settings and weights of a GGUF file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from specloom.models.engines.architectures import ARCHITECTURES

Floats = NDArray[np.float32]
HEADS_AT_ONCE = 4


class GgufFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._reader = gguf.GGUFReader(path)
        self.tensors = {tensor.name: tensor for tensor in self._reader.tensors}
        # Those that `rows` has not been asked for.
        self.unread = set(self.tensors)
        self.architecture: str = self.field("general.architecture")

    @property
    def head_size(self) -> int:
        even_share = self.setting("embedding_length") // self.setting("attention.head_count")
        return int(self.setting("attention.key_length", even_share))

    def field(self, key: str, default: Any = None) -> Any:
        found = self._reader.get_field(key)
        return found.contents() if found else default

    def setting(self, key: str, default: Any = None) -> Any:
        return self.field(f"{self.architecture}.{key}", default)

    def vector(self, name: str) -> Floats:
        return np.concatenate([*self.rows(name)])

    def rows(self, name: str) -> Iterator[Floats]:
        """A few at a time, and not through the reader's map of the file, whose pages would stay resident."""
        tensor, count = self.tensors[name], HEADS_AT_ONCE * self.head_size
        self.unread.discard(name)
        with self._path.open("rb") as file:
            file.seek(tensor.data_offset)
            for start in range(0, len(tensor.data), count):
                part = tensor.data[start : start + count]
                stored = np.fromfile(file, part.dtype, part.size).reshape(part.shape)
                yield self._in_halves(gguf.dequantize(stored, tensor.tensor_type), name)

    def _in_halves(self, rows: Floats, name: str) -> Floats:
        """Order the rows of queries and keys so that the network can rotate each head's two halves."""
        if not ARCHITECTURES[self.architecture].pairs_neighbours or name.split(".")[-2] not in (
            "attn_q",
            "attn_k",
        ):
            return rows
        return rows.reshape(-1, self.head_size // 2, 2, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)
