"""Building blocks that several models and layers share."""

from functools import partial
from typing import Any

import keras
import numpy as np

from keras_caption.text import END, PAD, SPECIAL_COUNT, START, UNKNOWN

NORM_EPSILON = 1e-5
layer_norm = partial(keras.layers.LayerNormalization, epsilon=NORM_EPSILON)
batch_norm = partial(keras.layers.BatchNormalization, epsilon=NORM_EPSILON, momentum=0.9)
# Added to float32 logits only: in float16 it would be -inf.
MASKED = -1e9


class Composite(keras.layers.Layer):
    """A layer whose weights all lie in sublayers, which build themselves when first called."""

    def build(self, input_shape: Any) -> None:
        # Without a `build`, Keras traces each level of nesting again, which takes seconds.
        pass


def word_prior(shape: tuple[int], dtype: str | None = None) -> np.ndarray:
    """Return an initializer for the output bias: Zipf's law, as the vocabulary is commonest first.

    From a flat start, the quickest way to learn how common words are is to saturate the network to
    a constant output, and a model then needs an epoch or more to start using its inputs.
    """
    rank = np.arange(shape[0]) - SPECIAL_COUNT + 1.0
    rank[[PAD, START, END, UNKNOWN]] = shape[0], shape[0], 1, 10
    return (-1.2 * np.log(rank + 1)).astype("float32")
