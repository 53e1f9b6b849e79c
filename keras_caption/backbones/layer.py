"""The base of layers whose weights come from a file."""

import keras
import numpy as np

from keras_caption.contract import Tensor


class LoadedLayer(keras.layers.Layer):
    """Born with its weights. It casts nothing unasked, so one layer can mix precisions."""

    def __init__(self, precision: str, trainable: bool = False) -> None:
        super().__init__(dtype=precision, trainable=trainable, autocast=False)
        self.built = True

    def hold(self, values: np.ndarray, dtype: str | None = None, learns: bool = False) -> Tensor:
        return self.add_weight(
            shape=values.shape,
            initializer=lambda shape, dtype: keras.ops.cast(values, dtype),
            dtype=dtype,
            trainable=learns,
            autocast=False,
        )

    def learn(self, values: np.ndarray) -> Tensor:
        """A float32 weight that trains if this layer does."""
        return self.hold(values, "float32", self.trainable)
