"""The public layers in a user's own functional model, with no `CaptionModel` in sight."""

import keras
import numpy as np
import pytest

from keras_caption.layers import (
    LocalitySensitiveAttention,
    LocalitySensitiveFusion,
    PermuteSoftmaxAttention,
)
from tests.layers.weights import assert_close, largest_gap, normal, randomised

INPUTS = [normal(4, 3, 3, 8), normal(4, 5, 8, seed=1), np.array([5, 2, 3, 1], "int32")]


def functional_model(dtype=None):
    """No option is at its default, so that one which is not saved changes the outputs."""
    grid, words = keras.Input((3, 3, 8)), keras.Input((None, 8))
    lengths = keras.Input((), dtype="int32")
    dense = LocalitySensitiveAttention(("identity", "3x3"), dtype=dtype)(grid)
    depthwise = LocalitySensitiveAttention(("3x3",), depthwise=True, dtype=dtype)(dense)
    fused = LocalitySensitiveAttention(fused=True, dtype=dtype)(depthwise)
    joined = LocalitySensitiveFusion(2, 0.5, dtype=dtype)([dense, depthwise, fused])
    joined = LocalitySensitiveFusion(use_batch_norm=False, dtype=dtype)([dense, depthwise, joined])
    attended = PermuteSoftmaxAttention(7, rescale=True, dtype=dtype)(words, lengths=lengths)
    model = keras.Model([grid, words, lengths], [joined, attended])
    for layer in model.layers:
        randomised(layer)
    return model


def test_fit_moves_every_weight_and_the_saved_model_gives_the_same_outputs(tmp_path):
    model = functional_model()
    before = model.get_weights()
    model.compile(keras.optimizers.SGD(0.05), ["mse", "mse"], jit_compile=False)
    losses = model.fit(INPUTS, INPUTS[:2], epochs=3, shuffle=False, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    assert all(largest_gap(*pair) > 0 for pair in zip(before, model.get_weights(), strict=True))

    model.save(tmp_path / "own.keras")
    loaded = keras.saving.load_model(tmp_path / "own.keras", compile=False)
    for actual, expected in zip(loaded(INPUTS), model(INPUTS), strict=True):
        assert_close(actual, expected, 1e-6)


@pytest.mark.parametrize(("half", "tolerance"), [("float16", 0.01), ("bfloat16", 0.05)])
def test_a_mixed_dtype_reaches_every_sublayer_and_stays_near_float32(half, tolerance):
    model = functional_model(f"mixed_{half}")
    assert {weight.dtype for weight in model.weights} == {"float32"}
    for actual, expected in zip(model(INPUTS), functional_model()(INPUTS), strict=True):
        assert actual.dtype == half
        assert largest_gap(actual, expected) < tolerance * np.abs(expected).max()
