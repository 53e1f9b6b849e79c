"""Locality-Sensitive Fusion (LSF), and the baseline fusions of LSTNet's Table 9.

The paper names the baselines without formulas. Each takes the encoder layers' grids, lowest first,
and like LSF adds `weight` times its result to the top one, so that only the fusion differs.
"""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_caption.contract import Tensor
from keras_caption.errors import ConfigError
from keras_caption.layers.common import Composite, batch_norm
from keras_caption.layers.locality_sensitive_attention import GridConvolution

# Each is an axis of (B, H, W, C) and a direction along it.
DOWN, UP, RIGHT, LEFT = (1, 1), (1, -1), (2, 1), (2, -1)


def shift(grid: Tensor, axis: int, offset: int) -> Tensor:
    """Move cells by `offset` along `axis`. A cell with no source keeps its own value."""
    size = grid.shape[axis]
    sources = [cell - offset if 0 <= cell - offset < size else cell for cell in range(size)]
    return ops.take(grid, sources, axis=axis)


def shift_quarters(grid: Tensor, moves: Sequence[tuple[int, int]], distance: int) -> list[Tensor]:
    """Shift each quarter of the channels in its own direction."""
    quarters = ops.split(grid, 4, axis=-1)
    return [
        shift(quarter, axis, direction * distance)
        for quarter, (axis, direction) in zip(quarters, moves, strict=True)
    ]


@keras.saving.register_keras_serializable("keras_caption")
class LocalitySensitiveFusion(keras.layers.Layer):
    """LSF: mixes three encoder layers across neighboring cells (Ma et al., 2023, Section 3.3).

    Takes a list of three grids (B, H, W, C), lowest layer first, with C a multiple of 4. Shifts the
    channel quarters of the first two, and adds an MLP of all three to the last.

    Args:
        distance: How many cells each quarter moves. With 0 this is a plain MLP fusion.
        weight: The paper's lambda, which scales the MLP's output.
        use_batch_norm: Normalize after both of the MLP's maps, as the authors' code does.

    Example:
        >>> grids = [keras.random.normal((2, 7, 7, 16)) for _ in range(3)]
        >>> tuple(LocalitySensitiveFusion()(grids).shape)
        (2, 7, 7, 16)
    """

    def __init__(
        self, distance: int = 1, weight: float = 0.2, use_batch_norm: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.distance = distance
        self.weight = weight
        self.use_batch_norm = use_batch_norm

    def build(self, input_shape: Sequence[tuple[int, ...]]) -> None:
        if len(input_shape) != 3:
            raise ConfigError("LSF is defined for a list of exactly 3 encoder layers' outputs.")
        channels = input_shape[-1][-1]
        if channels % 4:
            raise ConfigError(f"LSF shifts quarters of the channels, and {channels} has none.")
        policy = self.dtype_policy
        norm = batch_norm if self.use_batch_norm else keras.layers.Identity
        self.hidden = keras.layers.Dense(3 * channels, use_bias=False, dtype=policy)
        self.hidden_norm = norm(dtype=policy)
        self.projection = keras.layers.Dense(channels, use_bias=False, dtype=policy)
        self.projection_norm = norm(dtype=policy)
        for layer in (self.hidden, self.hidden_norm, self.projection):
            layer.build((None, 3 * channels))
        self.projection_norm.build((None, channels))

    def call(self, grids: Sequence[Tensor], training: bool = False) -> Tensor:
        low, middle, top = grids
        aligned = [
            *shift_quarters(low, (DOWN, UP, RIGHT, LEFT), self.distance),
            *shift_quarters(middle, (RIGHT, LEFT, DOWN, UP), self.distance),
            top,
        ]
        joined = ops.concatenate(aligned, axis=-1)  # (B, H, W, 3C)
        cells = ops.reshape(joined, (-1, joined.shape[-1]))
        cells = ops.relu(self.hidden_norm(self.hidden(cells), training=training))
        cells = self.projection_norm(self.projection(cells), training=training)  # (cells, C)
        return top + self.weight * ops.reshape(cells, ops.shape(top))

    def compute_output_shape(self, input_shape: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
        return input_shape[-1]

    def get_config(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("distance", "weight", "use_batch_norm")}
        return {**super().get_config(), **options}


class SumFusion(keras.layers.Layer):
    """The sum of the layers."""

    def __init__(self, weight: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.weight = weight

    def call(self, grids: Sequence[Tensor]) -> Tensor:
        return grids[-1] + self.weight * sum(grids[1:], grids[0])


class ConvolutionFusion(Composite):
    """One 3x3 convolution over the concatenated layers."""

    def __init__(self, channels: int, weight: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.weight = weight
        self.convolution = GridConvolution(3, use_bias=True, filters=channels)

    def call(self, grids: Sequence[Tensor]) -> Tensor:
        return grids[-1] + self.weight * self.convolution(ops.concatenate(grids, axis=-1))


class PyramidFusion(Composite):
    """A feature pyramid's finest output: lateral 1x1 convolutions, summed, then smoothed by a 3x3.

    All layers have one resolution, so the top-down path needs no upsampling.
    """

    def __init__(self, channels: int, depth: int, weight: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.weight = weight
        self.laterals = [GridConvolution(1, use_bias=True, filters=channels) for _ in range(depth)]
        self.smoothing = GridConvolution(3, use_bias=True, filters=channels)

    def call(self, grids: Sequence[Tensor]) -> Tensor:
        levels = [lateral(grid) for lateral, grid in zip(self.laterals, grids, strict=True)]
        return grids[-1] + self.weight * self.smoothing(sum(levels[1:], levels[0]))
