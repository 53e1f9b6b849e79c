"""Backbone, model and search as the one TensorFlow function that every format is made from."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_caption.backbones import load_backbone
from keras_caption.backbones.trained_blocks import WithBlocks, without_blocks
from keras_caption.decoding.search import search
from keras_caption.decoding.steering import steering_for
from keras_caption.errors import ConfigError
from keras_caption.inference.captioner import Captioner
from keras_caption.text.spelling import Spelling

# From `pixels` (B, S, S, 3) to an export's outputs, by name.
Runner = Callable[[np.ndarray], dict[str, np.ndarray]]
BACKBONE_SCOPE = "backbone"


class CaptionGraph:
    """What is exported of `captioner`, with `changes` to its decoding."""

    def __init__(self, captioner: Captioner, changes: dict[str, Any]) -> None:
        self.captioner = captioner
        self.decoding = captioner.decoding(**changes)
        if self.decoding.method == "sample":
            raise ConfigError("Sampling cannot be exported. Choose --method beam or greedy.")
        spec, *others = captioner.backbone_specs()
        if captioner.precision != "float32":
            raise ConfigError(f"Exports compute in float32, not in {captioner.precision}.")
        if any(other.fingerprint != spec.fingerprint for other in others):
            raise ConfigError("An ensemble can be exported only if its models share one backbone.")
        self.backbone = load_backbone(spec, weights=captioner.backbone_weights)
        self.spelling = Spelling.of(captioner.vocabulary)

    def find(self, pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        """`tokens` (B, n_best, T) and `scores` (B, n_best) for uint8 pixels (B, S, S, 3)."""
        model = self.captioner.model
        with tf.name_scope(BACKBONE_SCOPE):
            x = self.backbone.network(pixels)
            # The model was trained on features stored as float16, so it gets the same rounding.
            x = tf.cast(tf.cast(x, tf.float16), tf.float32)
            grids = [each.grid(x) if isinstance(each, WithBlocks) else x for each in model.members]
        members = map(without_blocks, model.members)
        memory = [member.encode(grid) for member, grid in zip(members, grids, strict=True)]
        steering = steering_for(self.decoding, self.captioner.vocabulary, model.max_length)
        return search(model, memory, self.decoding, steering=steering)._asdict()

    def as_module(
        self, function: Callable[[tf.Tensor], object], batch_size: int | None = None
    ) -> tf.Module:
        """A module whose `caption` is `function`, traced for this graph's pixels."""
        side = self.backbone.spec.image_size
        pixels = tf.TensorSpec((batch_size, side, side, 3), tf.uint8, name="pixels")
        module = tf.Module()
        module.caption = tf.function(function, [pixels], autograph=False)
        # The bare variables: holding the Keras layers would save each layer's graphs too.
        module.weights = list(module.caption.get_concrete_function().variables)
        return module
