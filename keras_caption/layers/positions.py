"""How the Transformer learns where a word or a cell is."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_caption.contract import Tensor


def sinusoids(length: int, width: int) -> np.ndarray:
    """The Transformer's position codes (length, width), with sines and cosines interleaved."""
    channel = np.arange(width)
    angles = np.arange(length)[:, None] * 10000.0 ** (-(channel - channel % 2) / width)
    return np.where(channel % 2, np.cos(angles), np.sin(angles)).astype("float32")


def grid_sinusoids(rows: int, columns: int, width: int) -> np.ndarray:
    """Codes (rows * columns, width): half of the channels for the row, half for the column."""
    row, column = np.divmod(np.arange(rows * columns), columns)
    halves = sinusoids(rows, width // 2)[row], sinusoids(columns, width - width // 2)[column]
    return np.concatenate(halves, axis=-1)


class RelativePositionBias(keras.layers.Layer):
    """A learned addition to each head's logits, from how far apart two cells are."""

    def __init__(self, rows: int, columns: int, heads: int, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        # The possible distances are as many as the cells: compute each once, then look it up.
        row, column = np.divmod(np.arange(rows * columns), columns)
        self.distance_of_pair = abs(row[:, None] - row) * columns + abs(column[:, None] - column)
        geometry = np.zeros((rows * columns, 4))
        geometry[:, :2] = np.log(np.maximum(np.stack([row, column], axis=-1) / 2, 1e-3))
        angles = 100 * geometry[..., None] * 1000.0 ** (-np.arange(8) / 8)
        angles = angles.reshape(rows * columns, 32)
        self.codes = np.concatenate([np.sin(angles), np.cos(angles)], axis=-1).astype("float32")
        # Start near ln 1: a pair that starts below the ReLU's knee is masked and gets no gradient.
        self.projection = keras.layers.Dense(
            heads,
            activation="relu",
            kernel_initializer=keras.initializers.RandomNormal(stddev=0.02),
            bias_initializer="ones",
            dtype="float32",
        )
        self.projection.build(self.codes.shape)
        self.built = True

    def table(self) -> Tensor:
        """The bias (heads, cells, cells)."""
        strength = self.projection(ops.convert_to_tensor(self.codes))
        bias = ops.transpose(ops.log(ops.maximum(strength, 1e-6)))
        return ops.take(bias, self.distance_of_pair.astype("int32"), axis=1)
