"""A GGUF file's decoder as an OpenVINO model, for the runner alone.

OpenVINO finds attention by the pattern that transformers exports, and puts paged attention in its place. The
runner feeds all the tokens of a step as one list, so the hidden state has the shape [1, 1, tokens, width].
"""

import itertools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from specloom.models.engines.architectures import ARCHITECTURES
from specloom.models.engines.openvino.gguf_file import Floats, GgufFile
from specloom.models.engines.openvino.library import ops, ov
from specloom.models.engines.openvino.linear import linear

EMBEDDING_GROUP = 32


class Decoder:
    def __init__(self, file: GgufFile, has_vnni: bool) -> None:
        self._file = file
        self._has_vnni = has_vnni
        self._heads: int = file.setting("attention.head_count")
        self._key_heads: int = file.setting("attention.head_count_kv", self._heads)
        self._inputs = {
            "input_ids": ops.parameter([-1, -1], np.int64),
            "attention_mask": ops.parameter([-1, -1], np.int64),
            "position_ids": ops.parameter([-1, -1], np.int64),
            "beam_idx": ops.parameter([-1], np.int32),
            "sampled_tokens_indices": ops.parameter([-1], np.int64),
        }
        for name, parameter in self._inputs.items():
            parameter.set_friendly_name(name)
            parameter.output(0).set_names({name})
        self._mask = ops.unsqueeze(ops.convert(self._inputs["attention_mask"], np.float32), [1, 2])
        self._cos, self._sin = self._position_angles()
        self._caches: list[ov.Node] = []

    def build(self, progress: Callable[[int, int], None]) -> ov.Model:
        hidden, layers = self._embedded(), self._file.setting("block_count")
        for layer in range(layers):
            hidden = ops.add(hidden, self._attention(hidden, layer))
            hidden = ops.add(hidden, self._feed_forward(hidden, f"blk.{layer}."))
            progress(layer + 1, layers + 1)
        hidden = ops.gather(hidden, self._inputs["sampled_tokens_indices"], 2)
        output = "output" if "output.weight" in self._file.tensors else "token_embd"
        logits = ops.reshape(
            self._linear(hidden, "output_norm", output), [-1, 1, self._height(output)], False
        )
        logits.output(0).set_names({"logits"})
        return ov.Model([ops.result(logits)], self._caches, [*self._inputs.values()])

    def _embedded(self) -> ov.Node:
        """Rows are picked before they are scaled, or OpenVINO would expand the whole table at each start."""
        width = self._file.setting("embedding_length")
        size = math.gcd(width, EMBEDDING_GROUP)
        groups = (rows.reshape(len(rows), -1, size) for rows in self._file.rows("token_embd.weight"))
        table, scales = (
            ops.gather(ops.constant(np.concatenate(parts)), self._inputs["input_ids"], 0)
            for parts in zip(*map(_in_bytes, groups), strict=True)
        )
        return ops.reshape(ops.multiply(ops.convert(table, np.float32), scales), [1, 1, -1, width], False)

    def _attention(self, hidden: ov.Node, layer: int) -> ov.Node:
        block, size = f"blk.{layer}.", self._file.head_size
        names = [f"{block}attn_{part}" for part in "qkv"]
        counts = [self._heads, self._key_heads, self._key_heads]
        together = ops.reshape(
            self._linear(hidden, f"{block}attn_norm", *names), [-1, 1, sum(counts), size], False
        )
        queries, keys, values = map(self._by_head, ops.variadic_split(together, 2, counts).outputs(), names)
        if ARCHITECTURES[self._file.architecture].rotates_in(layer):
            queries, keys = self._positioned(queries), self._positioned(keys)
        attended = ops.scaled_dot_product_attention(
            queries, self._with_past(keys), self._with_past(values), self._mask
        )
        joined = ops.reshape(attended, [1, 1, -1, self._heads * size], False)
        return self._linear(joined, None, f"{block}attn_output")

    def _feed_forward(self, hidden: ov.Node, block: str) -> ov.Node:
        together = self._linear(hidden, f"{block}ffn_norm", f"{block}ffn_gate", f"{block}ffn_up")
        gate, up = ops.split(together, 3, 2).outputs()
        return self._linear(ops.multiply(ops.swish(gate), up), None, f"{block}ffn_down")

    def _by_head(self, heads: ov.Output, name: str) -> ov.Node:
        if f"{name}_norm.weight" in self._file.tensors:
            heads = ops.multiply(self._normalised(heads), self._file.vector(f"{name}_norm.weight")).output(0)
        return ops.transpose(heads, [0, 2, 1, 3])

    def _position_angles(self) -> tuple[ov.Node, ov.Node]:
        size = self._file.head_size
        frequencies = self._file.setting("rope.freq_base", 10000.0) ** -(np.arange(0, size, 2) / size)
        if "rope_freqs.weight" in self._file.tensors:
            frequencies /= self._file.vector("rope_freqs.weight")
        positions = ops.unsqueeze(ops.convert(self._inputs["position_ids"], np.float32), [1, 3])
        angles = ops.multiply(positions, np.tile(frequencies, 2).astype(np.float32))
        return ops.cos(angles), ops.sin(angles)

    def _positioned(self, heads: ov.Node) -> ov.Node:
        first, second = ops.variadic_split(heads, 3, [self._file.head_size // 2] * 2).outputs()
        turned = ops.concat([ops.multiply(second, np.float32(-1)), first], -1)
        return ops.add(ops.multiply(heads, self._cos), ops.multiply(turned, self._sin))

    def _with_past(self, heads: ov.Node) -> ov.Node:
        info, size = ov.op.util.VariableInfo(), self._file.head_size
        info.data_shape = ov.PartialShape([-1, self._key_heads, -1, size])
        info.data_type, info.variable_id = ov.Type.f32, f"cache{len(self._caches)}"
        cache, nothing = (
            ov.op.util.Variable(info),
            ops.constant(np.zeros((1, self._key_heads, 0, size), np.float32)),
        )
        whole = ops.concat(
            [ops.gather(ops.read_value(nothing, cache), self._inputs["beam_idx"], 0), heads], -2
        )
        self._caches.append(ops.assign(whole, cache))
        if self._heads == self._key_heads:
            return whole
        repeats = [1, 1, self._heads // self._key_heads, 1, 1]
        repeated = ops.broadcast(ops.unsqueeze(whole, 2), repeats, broadcast_spec="BIDIRECTIONAL")
        return ops.reshape(repeated, [0, self._heads, -1, size], True)

    def _normalised(self, hidden: ov.Node | ov.Output) -> ov.Node:
        epsilon = np.float32(self._file.setting("attention.layer_norm_rms_epsilon"))
        variance = ops.reduce_mean(ops.power(hidden, np.float32(2)), [-1], True)
        return ops.multiply(hidden, ops.power(ops.sqrt(ops.add(variance, epsilon)), np.float32(-1)))

    def _linear(self, hidden: ov.Node, norm: str | None, *names: str) -> ov.Node:
        """Layers with one input are joined, so that it is rotated and rounded once."""
        return linear(
            self._normalised(hidden) if norm else hidden,
            itertools.chain.from_iterable(self._file.rows(f"{name}.weight") for name in names),
            self._file.vector(f"{norm}.weight") if norm else 1.0,
            np.concatenate([self._bias(name) for name in names]),
            self._has_vnni,
        )

    def _bias(self, name: str) -> Floats:
        if f"{name}.bias" in self._file.tensors:
            return self._file.vector(f"{name}.bias")
        return np.zeros(self._height(name), np.float32)

    def _height(self, name: str) -> int:
        return len(self._file.tensors[f"{name}.weight"].data)


def _in_bytes(groups: Floats) -> tuple[NDArray[np.int8], Floats]:
    scales = np.maximum(np.abs(groups).max(axis=-1, keepdims=True), 1e-12) / 127
    return np.rint(groups / scales).astype(np.int8), scales
