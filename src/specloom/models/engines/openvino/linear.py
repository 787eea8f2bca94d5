"""A linear layer in 8-bit integers throughout, which a CPU multiplies several times as fast as floats.

A few of a token's activations are far larger than the rest, and one scale for all would round the rest away.
So the activations and the weights first get the same rotation. It leaves their product as it was, and spreads
the large values over all the others. The method is QuaRot's (Ashkboos et al., 2024).
"""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from specloom.models.engines.openvino.gguf_file import Floats
from specloom.models.engines.openvino.library import ops, ov

# Under 127, since without VNNI the sum of two products must fit in 16 bits.
LARGEST_WEIGHT = 100
LARGEST_ACTIVATION = 127
# Added to the activations, since the instructions want them unsigned.
ZERO_POINT = 128


def linear(
    hidden: ov.Node, rows: Iterable[Floats], gain: Floats | float, bias: Floats | float, has_vnni: bool
) -> ov.Node:
    """`(hidden * gain) @ rows.T + bias`, for `hidden` of the shape [1, 1, tokens, width]."""
    weights, scales = map(np.concatenate, zip(*(_quantised(_rotated(each)) for each in rows), strict=True))
    width = weights.shape[1]
    signs, left, right = _rotation(width)
    grid = ops.reshape(ops.multiply(hidden, signs * gain), [-1, len(left), len(right)], False)
    grid = ops.matmul(left, ops.matmul(grid, right, False, False), False, False)
    rotated = ops.reshape(grid, [1, 1, -1, width], False)
    largest = ops.reduce_max(ops.absolute(rotated), [-1], True)
    ranges = map(np.float32, (-ZERO_POINT / LARGEST_ACTIVATION, 1, 0, 255))
    activations = ops.fake_quantize(ops.divide(rotated, largest), *ranges, 256)
    product = (_matmul if has_vnni else _convolution)(activations, weights, scales / LARGEST_ACTIVATION)
    result = ops.multiply(product, largest)
    return ops.add(result, bias) if np.any(bias) else result


def _matmul(activations: ov.Node, weights: NDArray[np.int8], scales: Floats) -> ov.Node:
    product = ops.matmul(activations, _scaled(weights, scales), False, True)
    return ops.add(product, _offsets(weights, scales)[:, 0])


def _convolution(activations: ov.Node, weights: NDArray[np.int8], scales: Floats) -> ov.Node:
    """The same product. Without VNNI, only OpenVINO's convolution has a fast kernel for integers."""
    kernel = _scaled(weights[..., None, None], scales[..., None, None])
    product = ops.convolution(
        ops.transpose(activations, [0, 3, 1, 2]), kernel, [1, 1], [0, 0], [0, 0], [1, 1]
    )
    return ops.transpose(ops.add(product, _offsets(weights, scales)[None, ..., None]), [0, 2, 3, 1])


def _scaled(weights: NDArray[np.int8], scales: Floats) -> ov.Node:
    return ops.multiply(ops.convert(ops.constant(weights), np.float32), scales)


def _offsets(weights: NDArray[np.int8], scales: Floats) -> Floats:
    """What takes the zero point out of the product again."""
    sums: Floats = weights.sum(axis=1, keepdims=True, dtype=np.int32).astype(np.float32)
    return sums * scales * np.float32(-ZERO_POINT)


def _quantised(rows: Floats) -> tuple[NDArray[np.int8], Floats]:
    scales = np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-12) / LARGEST_WEIGHT
    return np.rint(rows / scales).astype(np.int8), scales


def _rotated(rows: Floats) -> Floats:
    signs, left, right = _rotation(rows.shape[1])
    grids = ((rows * signs).reshape(-1, len(right)) @ right).reshape(-1, len(left), len(right))
    return (left @ grids).reshape(rows.shape)


@cache
def _rotation(width: int) -> tuple[Floats, Floats, Floats]:
    """Random signs, and a matrix for each side of the vector laid out as a grid, which is cheap to apply."""
    height = max(each for each in range(1, math.isqrt(width) + 1) if width % each == 0)
    signs = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), width)
    return signs, _hartley(height), _hartley(width // height)


def _hartley(size: int) -> Floats:
    """Orthogonal and evenly spread, like a Hadamard matrix, but it exists in every size."""
    angles = 2 * np.pi * np.outer(np.arange(size), np.arange(size)) / size
    matrix: Floats = ((np.cos(angles) + np.sin(angles)) / math.sqrt(size)).astype(np.float32)
    return matrix
