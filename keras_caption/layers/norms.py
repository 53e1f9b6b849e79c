"""Normalisation with the settings of LSTNet's released code, which are not Keras's defaults."""

from typing import Any

import keras

EPSILON = 1e-5


def layer_norm(**kwargs: Any) -> keras.layers.LayerNormalization:
    return keras.layers.LayerNormalization(epsilon=EPSILON, **kwargs)


def batch_norm(**kwargs: Any) -> keras.layers.BatchNormalization:
    return keras.layers.BatchNormalization(epsilon=EPSILON, momentum=0.9, **kwargs)
