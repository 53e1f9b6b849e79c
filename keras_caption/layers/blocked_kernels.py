"""Dense layers for a search on a CPU, which multiplies a few rows by the same kernels many times.

oneDNN copies a whole kernel into narrow blocks of columns for each product, which for a few rows
takes as long as the product itself. It reads a kernel that already lies in such blocks as it is.
TensorFlow's other kernels are slower on blocks, so they get none.
"""

from collections.abc import Iterable, Mapping

import keras
from keras import ops

from keras_caption.contract import Tensor

BLOCK = 64
# A smaller kernel stays in the processor's cache, and its blocks save less than their ops cost.
MIN_BLOCKED_SIZE = 2**18


def blocked_kernels(layers: Iterable[keras.layers.Dense]) -> dict[str, Tensor]:
    """Return the large kernels of `layers` in blocks, by the layer's name."""
    return {
        dense.name: _in_blocks(ops.cast(dense.kernel, dense.compute_dtype))
        for dense in layers
        if dense.kernel.shape[0] * dense.units >= MIN_BLOCKED_SIZE
    }


def _in_blocks(kernel: Tensor) -> Tensor:
    """Return a kernel (inputs, units) as (blocks, inputs, BLOCK), filled up with zeros."""
    inputs, units = kernel.shape
    if units % BLOCK:
        kernel = ops.concatenate([kernel, ops.zeros((inputs, -units % BLOCK), kernel.dtype)], 1)
    return ops.transpose(ops.reshape(kernel, (inputs, -1, BLOCK)), (1, 0, 2))


def apply_dense(blocked: Mapping[str, Tensor], dense: keras.layers.Dense, rows: Tensor) -> Tensor:
    """Compute `dense(rows)`, from the layer's kernel in `blocked` if it is there."""
    if dense.name not in blocked:
        return dense(rows)
    blocks = blocked[dense.name]
    products = ops.matmul(ops.expand_dims(rows, 0), blocks)  # (blocks, rows, BLOCK)
    rows = ops.reshape(ops.transpose(products, (1, 0, 2)), (-1, blocks.shape[0] * BLOCK))
    if dense.units % BLOCK:
        rows = rows[:, : dense.units]
    if dense.use_bias:
        rows = ops.add(rows, ops.cast(dense.bias, rows.dtype))
    return dense.activation(rows)
