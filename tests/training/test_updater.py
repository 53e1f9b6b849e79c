import importlib

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_caption import create_model
from keras_caption.decoding.rules import constraints_for
from keras_caption.decoding.settings import Decoding
from keras_caption.text import END, PAD, START, UNKNOWN, Vocabulary
from keras_caption.training.devices import Devices
from keras_caption.training.settings import Runtime
from keras_caption.training.updater import Updater, weighted_accuracy
from tests import tiny

FEATURES = tf.constant(np.random.default_rng(0).normal(size=(2, 3, 3, 4)), tf.float32)
TARGETS = np.int32([[[5, 6, END, PAD], [7, END, PAD, PAD]], [[4, 4, 5, 6], [PAD] * 4]])
WEIGHTS = np.array([[0.5, -1.0], [2.0, 9.0]])
SMALL = {
    "own": {"batch_norm": False},
    "lstnet": {"width": 8, "heads": 2, "hidden_width": 8, "decoder_layers": 1},
    "transformer": {
        **{"width": 8, "heads": 2, "hidden_width": 8, "encoder_layers": 1, "decoder_layers": 1},
        "lsa": True,
    },
    "merge-attn-after": {"text_units": 8, "merge_units": 8},
}


def updater_of(name="own", xla=False, dropout=0.0, optimizer=None, **options):
    importlib.import_module("tests.own_model")
    keras.utils.set_random_seed(0)
    model = create_model(name, 8, (3, 3, 4), 6, dropout=dropout, **SMALL[name])
    optimizer = optimizer or keras.optimizers.SGD(1.0)
    optimizer.build(model.trainable_weights)
    return Updater(model, optimizer, Devices(Runtime(xla=xla)), (2, 2, 6), **options)


def descent(updater, weights=WEIGHTS, seed=0):
    """How far one step of plain gradient descent moves the weights. They are then put back."""
    before = updater.model.get_weights()
    updater.update([[updater.pack(FEATURES, TARGETS, weights)]], [seed])
    moved = [old - new for old, new in zip(before, updater.model.get_weights(), strict=True)]
    updater.model.set_weights(before)
    return np.concatenate([part.ravel() for part in moved])


def test_the_step_is_the_gradient_of_weighted_caption_log_probabilities():
    updater = updater_of()
    model = updater.model
    with tf.GradientTape() as tape:
        loss = 0
        for image, row, length in [(0, 0, 3), (0, 1, 2), (1, 0, 4)]:
            words = TARGETS[image, row, :length]
            logits = model((FEATURES[image : image + 1], np.int32([[[START, *words[:-1]]]])))[0, 0]
            chosen = tf.gather(tf.nn.log_softmax(logits), words, batch_dims=1)
            loss -= WEIGHTS[image, row] * tf.reduce_sum(chosen)
    gradients = map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_weights))
    expected = np.concatenate([np.ravel(gradient) for gradient in gradients])
    np.testing.assert_allclose(descent(updater), expected, atol=1e-5)


def test_samples_are_differentiated_under_the_distribution_that_drew_them():
    drawn = Decoding(method="sample", temperature=0.5)
    constraints = constraints_for(drawn, Vocabulary(list("abc")).with_styles(["one", "two"]), 6)
    updater = updater_of(dropout=0.5, sampling=(drawn, constraints), training=False)
    model = updater.model
    with tf.GradientTape() as tape:
        logits = model((FEATURES[:1], np.int32([[[START, 5, 6]]])))[0, 0] / 0.5
        # No caption is empty, and none holds padding, the unknown token or one that starts a style.
        allowed = [[4, 5, 6], [END, 4, 5, 6], [END, 4, 5, 6]]
        loss = sum(
            tf.reduce_logsumexp(tf.gather(logits[step], words)) - logits[step, TARGETS[0, 0, step]]
            for step, words in enumerate(allowed)
        )
    gradients = map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_weights))
    expected = np.concatenate([np.ravel(gradient) for gradient in gradients])
    np.testing.assert_allclose(descent(updater, np.array([[1.0, 0], [0, 0]])), expected, atol=1e-5)


def test_an_overflow_on_one_replica_skips_the_step_even_without_clipping():
    output, errors = tiny.start_process("-m", "tests.training.overflow").communicate(timeout=600)
    assert output == "unchanged True, scale 16384\n", errors


def test_guessing_the_unknown_token_is_not_accuracy():
    words = tf.constant([UNKNOWN, 4])
    assert weighted_accuracy(tf.one_hot(words, 5), words, 1.0) == 1


def test_a_weight_that_the_loss_does_not_use_stays_as_it_is():
    """With one cell, attention has nothing to choose, so its position bias is unused."""
    model = create_model("transformer", 8, (3, 3, 4), 6, pooled_grid=1, **SMALL["transformer"])
    optimizer = keras.optimizers.SGD(1.0)
    optimizer.build(model.trainable_weights)
    updater = Updater(model, optimizer, Devices(Runtime(xla=False)), (2, 2, 6))
    unused, used = model.relative_bias.projection.kernel, model.word_bias
    before = unused.numpy(), used.numpy()
    updater.update([[updater.pack(FEATURES, TARGETS, WEIGHTS)]], [0])
    assert np.array_equal(unused.numpy(), before[0])
    assert not np.array_equal(used.numpy(), before[1])


def test_no_advantage_is_no_gradient():
    assert not descent(updater_of(), np.zeros((2, 2))).any()


def test_clipping_scales_the_whole_gradient():
    free, clipped = descent(updater_of()), descent(updater_of(clip_norm=0.5))
    np.testing.assert_allclose(clipped, 0.5 * free / np.linalg.norm(free), atol=1e-6)


def test_loss_scaling_changes_neither_the_step_nor_its_clipping():
    scaling = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(1.0))
    scaled = descent(updater_of(optimizer=scaling, clip_norm=0.5))
    np.testing.assert_allclose(scaled, descent(updater_of(clip_norm=0.5)), atol=1e-6)


def test_dropout_follows_from_the_seed_alone():
    updater = updater_of(dropout=0.5)
    first, other, again = (descent(updater, seed=seed) for seed in (1, 2, 1))
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize(
    "name",
    [
        "merge-attn-after",
        pytest.param("transformer", marks=pytest.mark.slow),
        pytest.param("lstnet", marks=pytest.mark.slow),
    ],
)
def test_xla_takes_the_same_step_as_the_graph(name):
    compiled = descent(updater_of(name, xla=True, capacity=12))
    np.testing.assert_allclose(compiled, descent(updater_of(name)), atol=2e-4)
