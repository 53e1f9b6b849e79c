"""A loaded backbone, and the parts that all families are built from."""

from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from PIL import Image

from keras_caption import hardware
from keras_caption.backbones.spec import BackboneSpec, load_family
from keras_caption.contract import Tensor
from keras_caption.errors import ConfigError


class Backbone:
    """A backbone with its weights, which turns images into features. See `load_backbone`.

    Attributes:
        spec: What it is.
        tower: The family's Keras layer, which holds the weights.
    """

    def __init__(self, spec: BackboneSpec, precision: str, weights: Any) -> None:
        hardware.prepare()
        self.spec = spec
        self.tower = load_family(spec.family).Tower(weights, spec, precision)
        pixels = tf.TensorSpec((None, spec.image_size, spec.image_size, 3), tf.uint8)
        # Of a plain function, TensorFlow would count every backbone's trace, and warn of retracing.
        self._compiled = tf.function(partial(_as_float16, self), [pixels], autograph=False)
        self._doubles_lone_image = spec.convolves and not hardware.gpus()

    def prepare(self, image: Image.Image) -> np.ndarray:
        """Resize an RGB image to uint8 (S, S, 3). A crop would cut off what captions mention."""
        size = self.spec.image_size
        return np.asarray(
            image.resize((size, size), Image.Resampling[self.spec.resampling.upper()])
        )

    def network(self, pixels: Tensor) -> Tensor:
        """Map pixels in 0-255 (B, S, S, 3) to float32 (B, *spec.shape), inside a graph."""
        mean, std = np.array([self.spec.mean, self.spec.std], np.float32)
        normalized = (ops.cast(pixels, "float32") - 255 * mean) / (255 * std)
        x = ops.cast(self.tower(normalized), "float32")
        return x if self.spec.cut else adaptive_average_pool(x, self.spec.grid)

    def features(self, batch: np.ndarray) -> np.ndarray:
        """Map prepared images (B, S, S, 3) to float16 (B, *spec.shape)."""
        copies = 2 if len(batch) == 1 and self._doubles_lone_image else 1
        features: np.ndarray = self._compiled(np.repeat(batch, copies, 0)).numpy()[::copies]
        if not np.isfinite(features).all():
            raise ConfigError(
                f"The backbone '{self.spec.name}' gives numbers that float16 cannot hold. "
                "If its precision is float16, choose bfloat16 or float32."
            )
        return features


def _as_float16(backbone: Backbone, pixels: Tensor) -> Tensor:
    return tf.cast(backbone.network(pixels), tf.float16)


class LoadedLayer(keras.layers.Layer):
    """A layer initialized from pretrained weights, with autocast off to mix precisions."""

    def __init__(self, precision: str, trainable: bool = False) -> None:
        super().__init__(dtype=precision, trainable=trainable, autocast=False)
        self.built = True

    def add_loaded_weight(
        self, values: np.ndarray, dtype: str | None = None, learns: bool = False
    ) -> Tensor:
        return self.add_weight(
            shape=values.shape,
            initializer=lambda shape, dtype: keras.ops.cast(values, dtype),
            dtype=dtype,
            trainable=learns,
            autocast=False,
        )

    def add_trainable_weight(self, values: np.ndarray) -> Tensor:
        """Return a float32 weight that trains if this layer does."""
        return self.add_loaded_weight(values, "float32", self.trainable)


def adaptive_average_pool(cells: Tensor, grid: int) -> Tensor:
    """Pool (B, side, side, C) to (B, grid, grid, C), as PyTorch's adaptive pooling does."""
    _, side, _, channels = cells.shape
    if side % grid == 0:
        window = side // grid
        return ops.average_pool(cells, window, window, data_format="channels_last")
    windows = np.zeros((grid, side), np.float32)
    for index in range(grid):
        start, stop = index * side // grid, -(-(index + 1) * side // grid)
        windows[index, start:stop] = 1 / (stop - start)
    pooled = ops.matmul(np.kron(windows, windows), ops.reshape(cells, (-1, side * side, channels)))
    return ops.reshape(pooled, (-1, grid, grid, channels))
