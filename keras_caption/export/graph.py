"""Backbone, model and search as the one TensorFlow function that every format is made from."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from keras_caption.backbones.backbone import Backbone
from keras_caption.decoding.ensemble import Ensemble
from keras_caption.decoding.search import search
from keras_caption.decoding.settings import Decoding


@dataclass(frozen=True)
class CaptionGraph:
    backbone: Backbone
    model: Ensemble
    decoding: Decoding

    def find(self, pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        """`tokens` (B, n_best, T) and `scores` (B, n_best) for uint8 pixels (B, S, S, 3)."""
        return self.find_in(self.backbone.network(pixels))

    def find_in(self, features: tf.Tensor) -> dict[str, tf.Tensor]:
        # The model was trained on features stored as float16, so it gets the same rounding here.
        features = tf.cast(tf.cast(features, tf.float16), tf.float32)
        memory = self.model.encode([features] * len(self.model.members))
        return search(self.model, memory, self.decoding)._asdict()

    def as_module(
        self, function: Callable[[tf.Tensor], object], batch_size: int | None = None
    ) -> tf.Module:
        """A module whose `caption` is `function`, traced for this graph's pixels."""
        side = self.backbone.spec.image_size
        pixels = tf.TensorSpec((batch_size, side, side, 3), tf.uint8, name="pixels")
        module = tf.Module()
        module.caption = tf.function(function, [pixels], autograph=False)
        # The bare variables: holding the Keras layers would save each layer's own graphs too.
        module.weights = list(module.caption.get_concrete_function().variables)
        return module
