"""Backbone, model and search as the one TensorFlow function that every format is made from."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from keras_caption.backbones import load_backbone
from keras_caption.decoding.rules import constraints_for
from keras_caption.decoding.search import search
from keras_caption.errors import ConfigError
from keras_caption.inference.captioner import Captioner
from keras_caption.inference.matching import image_vectors
from keras_caption.text.spelling import Spelling

# From `pixels` (B, S, S, 3) to an export's outputs, by name.
Runner = Callable[[np.ndarray], dict[str, np.ndarray]]
BACKBONE_SCOPE = "backbone"


class CaptionGraph:
    """The computation to export: `captioner`, with `changes` to its decoding settings."""

    def __init__(self, captioner: Captioner, changes: dict[str, Any]) -> None:
        self.backend = backend = captioner.backend.require_keras("be exported again")
        self.decoding = captioner.decoding(**changes)
        if self.decoding.method == "sample":
            raise ConfigError("Sampling cannot be exported. Choose --method beam or greedy.")
        spec, *others = backend.backbone_specs()
        if backend.precision != "float32":
            raise ConfigError(f"Exports compute in float32, not in {backend.precision}.")
        if any(other.fingerprint != spec.fingerprint for other in others):
            raise ConfigError("An ensemble can be exported only if its models share one backbone.")
        self.backbone = load_backbone(spec, weights=backend.backbone_weights)
        self.naming = backend.naming(self.decoding)
        self.vocabulary = backend.vocabulary_for(self.decoding)
        self.spelling = Spelling.of(self.vocabulary)

    def find(self, pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        """Return `tokens`, `scores` and any `names`, as in `Named`, for uint8 (B, S, S, 3)."""
        model = self.backend.model
        with tf.name_scope(BACKBONE_SCOPE):
            x = self.backbone.network(pixels)
            # The model was trained on features stored as float16, so it gets the same rounding.
            x = tf.cast(tf.cast(x, tf.float16), tf.float32)
            grids = [member.to_grid(x) for member in model.members]
        members = [member.without_blocks() for member in model.members]
        memory = [member.encode(grid) for member, grid in zip(members, grids, strict=True)]
        vocabulary, naming = self.backend.vocabulary, self.naming
        constraints = constraints_for(self.decoding, vocabulary, model.max_length, bool(naming))
        find = partial(search, model, memory, self.decoding, None, True, constraints)
        if not naming:
            return find()._asdict()
        named = naming.search(image_vectors(x), find)
        return {"tokens": named.tokens, "scores": named.scores, "names": named.names}

    def as_module(
        self, function: Callable[[tf.Tensor], object], batch_size: int | None = None
    ) -> tf.Module:
        """Return a module whose `caption` is `function`, traced for this graph's pixels."""
        side = self.backbone.spec.image_size
        pixels = tf.TensorSpec((batch_size, side, side, 3), tf.uint8, name="pixels")
        module = tf.Module()
        module.caption = tf.function(function, [pixels], autograph=False)
        # The bare variables: holding the Keras layers would save each layer's graphs too.
        module.weights = list(module.caption.get_concrete_function().variables)
        return module
