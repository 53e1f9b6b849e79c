"""The keys and values of the words so far, (B, heads, steps * N, head width), in two forms.

An image's N hypotheses share one cache and each is shown only its own past, so beams change places
without moving it.
"""

from typing import NamedTuple

from keras import ops

from keras_caption.contract import Tensor


class FixedCache(NamedTuple):
    """Has room for every step from the start. XLA and the export formats update it in place."""

    keys: Tensor
    values: Tensor

    def with_step(self, keys: Tensor, values: Tensor, index: Tensor) -> "FixedCache":
        return FixedCache(_written(self.keys, keys, index), _written(self.values, values, index))


class GrowingCache(NamedTuple):
    """Starts empty. A plain graph copies either form at each step, and this one is half as big."""

    keys: Tensor
    values: Tensor

    def with_step(self, keys: Tensor, values: Tensor, index: Tensor) -> "GrowingCache":
        return GrowingCache(
            ops.concatenate([self.keys, keys], axis=2),
            ops.concatenate([self.values, values], axis=2),
        )


Cache = FixedCache | GrowingCache


def _written(cache: Tensor, new: Tensor, index: Tensor) -> Tensor:
    images, heads, hypotheses, head_width = ops.shape(new)
    steps = cache.shape[2] // hypotheses
    rows = ops.arange(images * heads, dtype="int32") * steps + index
    row_shape = (-1, hypotheses * head_width)
    written = ops.scatter_update(
        ops.reshape(cache, row_shape), rows[:, None], ops.reshape(new, row_shape)
    )
    return ops.reshape(written, (-1, *cache.shape[1:]))
