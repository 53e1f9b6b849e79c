"""A user's model: `encode` and `decode`, and nothing else."""

import contextlib
from unittest import mock

import keras
from keras import ops

from keras_caption.contract import CaptionModel
from keras_caption.models import register_model, registry

TOY = "toy"


class RunningSum(CaptionModel):
    def __init__(self, vocabulary_size, feature_shape, max_length, width: int = 16, **kwargs):
        super().__init__(vocabulary_size, feature_shape, max_length, **kwargs)
        self.image = keras.layers.Dense(width)
        self.embedding = keras.layers.Embedding(vocabulary_size, width)
        self.dropout = keras.layers.Dropout(0.05)
        self.hidden = keras.layers.Dense(2 * width, activation="tanh")
        self.classifier = keras.layers.Dense(vocabulary_size, dtype="float32")

    def encode(self, features, training=False):
        return self.image(ops.mean(features, axis=(1, 2)))

    def decode(self, memory, tokens, training=False):
        words = self.dropout(self.embedding(tokens), training=training)
        return self.classifier(self.hidden(memory[:, None, None] + ops.cumsum(words, axis=2)))


@contextlib.contextmanager
def toy_registered():
    with mock.patch.dict(registry._entries):
        register_model(TOY)(RunningSum)
        yield
