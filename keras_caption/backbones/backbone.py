"""A loaded backbone: pictures in, a grid of features out."""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops
from PIL import Image

from keras_caption import hardware
from keras_caption.backbones.families import load_family
from keras_caption.backbones.pooling import adaptive_average_pool
from keras_caption.backbones.spec import BackboneSpec
from keras_caption.contract import Tensor
from keras_caption.errors import ConfigError


class Backbone:
    """Made by `load_backbone`.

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
        self._doubles_lone_picture = spec.convolves and not hardware.gpus()

    def prepare(self, image: Image.Image) -> np.ndarray:
        """Squash an RGB picture to uint8 (S, S, 3). A crop would cut off what captions mention."""
        size = self.spec.image_size
        return np.asarray(
            image.resize((size, size), Image.Resampling[self.spec.resampling.upper()])
        )

    def network(self, pixels: Tensor) -> Tensor:
        """Pixels in 0-255 (B, S, S, 3) -> float32 (B, *spec.shape), for use inside a graph."""
        mean, std = np.array([self.spec.mean, self.spec.std], np.float32)
        normalised = (ops.cast(pixels, "float32") - 255 * mean) / (255 * std)
        x = ops.cast(self.tower(normalised), "float32")
        return x if self.spec.cut else adaptive_average_pool(x, self.spec.grid)

    def features(self, batch: np.ndarray) -> np.ndarray:
        """Prepared pictures (B, S, S, 3) -> float16 (B, *spec.shape)."""
        copies = 2 if len(batch) == 1 and self._doubles_lone_picture else 1
        features: np.ndarray = self._compiled(np.repeat(batch, copies, 0)).numpy()[::copies]
        if not np.isfinite(features).all():
            raise ConfigError(
                f"The backbone '{self.spec.name}' gives numbers that float16 cannot hold. "
                "If its precision is float16, choose bfloat16 or float32."
            )
        return features


def _as_float16(backbone: Backbone, pixels: Tensor) -> Tensor:
    return tf.cast(backbone.network(pixels), tf.float16)
