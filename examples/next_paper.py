"""A new backbone and a new model against a baseline, with a figure and a table for the paper."""

import keras
from keras import layers, ops

import keras_caption as kc


@kc.register_backbone("random-conv", summary="One untrained convolution", image_size=56)
def random_conv():
    ink = layers.Rescaling(-1 / 32, 255 / 32)  # White becomes 0.
    convolution = layers.Conv2D(32, 8, strides=8, activation="relu")  # To a grid of 7 x 7.
    return keras.Sequential([keras.Input((56, 56, 3)), ink, convolution])


@kc.register_model("gru", summary="A GRU that reads the whole grid with every word")
class GridGRU(kc.CaptionModel):
    def __init__(self, width: int = 64, **sizes):
        super().__init__(**sizes)
        self.width = width
        self.image = keras.Sequential(
            [layers.Flatten(), layers.Dense(width), layers.LayerNormalization()]
        )
        self.embedding = layers.Embedding(self.vocabulary_size, width, "he_normal")
        self.gru = layers.GRU(width, return_sequences=True)
        self.classifier = layers.Dense(self.vocabulary_size)

    def encode(self, features, training=False):  # (B, H, W, C) to (B, width)
        return self.image(features)

    def decode(self, memory, tokens, training=False):  # (B, N, T) to (B, N, T, V)
        images, captions, length = ops.shape(tokens)
        words = self.embedding(tokens) + memory[:, None, None]
        states = self.gru(ops.reshape(words, (-1, length, self.width)))
        return self.classifier(ops.reshape(states, (images, captions, length, self.width)))


result = kc.compare(
    models=["merge-lstm", "gru"],
    baseline="merge-lstm",
    data="demo",
    backbone="random-conv",
    seeds=1,  # A verdict takes three or more.
    settings={
        "cross_entropy": {"epochs": 3, "learning_rate": 0.01},
        "scst.epochs": 0,
        "decoding.method": "greedy",
        "scoring.metrics": ["BLEU-4", "ROUGE-L", "CIDEr"],
    },
    callbacks=lambda name, seed: [keras.callbacks.CSVLogger(f"{name}-{seed}.csv", append=True)],
    out="paper",
)
print(result)
print("Figure:", result.path / "figures" / "scores.pdf")
print("Table:", result.path / "comparison.tex")
