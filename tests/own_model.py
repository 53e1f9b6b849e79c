"""A user's own model, with `encode` and `decode` alone. It traces in a fraction of a second."""

import keras
from keras import ops

import keras_caption as kc


@kc.register_model("own", summary="A running mean of words, gated by the image", backbone="patches")
class OwnModel(kc.CaptionModel):
    def __init__(self, width: int = 16, dropout: float = 0.2, batch_norm: bool = True, **sizes):
        super().__init__(**sizes)
        self.image = keras.layers.Dense(width)
        self.norm = keras.layers.BatchNormalization() if batch_norm else keras.layers.Identity()
        self.embedding = keras.layers.Embedding(self.vocabulary_size, width)
        self.dropout = keras.layers.Dropout(dropout)
        self.classifier = keras.layers.Dense(self.vocabulary_size)

    def encode(self, features, training=False):
        return self.norm(self.image(ops.mean(features, axis=(1, 2))), training=training)

    def decode(self, memory, tokens, training=False):
        words = self.embedding(tokens)
        mixed = 8 * words + ops.cumsum(words, axis=2) + memory[:, None, None]
        return self.classifier(self.dropout(ops.tanh(mixed), training=training))
