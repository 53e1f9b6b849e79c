import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_caption.decoding.search import search
from keras_caption.decoding.settings import Decoding
from keras_caption.text import END, PAD
from tests.layers.weights import largest_gap, named_weights, normal
from tests.models.helpers import (
    FEATURE_SHAPE,
    FEATURES,
    TOKENS,
    every_model_in_time,
    fresh_model,
    logits_of,
    ragged_positions,
    random_tokens,
    shifted_right,
    tiny_model,
)

pytestmark = every_model_in_time


def gradients_of(tape, loss, model):
    gradients = tape.gradient(loss, model.trainable_weights, unconnected_gradients="zero")
    return [tf.convert_to_tensor(gradient) for gradient in gradients]


def test_every_weight_takes_part_in_learning_eight_images_by_heart(name):
    keras.utils.set_random_seed(0)
    model = fresh_model(name)
    features = normal(8, *FEATURE_SHAPE) + 2 * normal(8, 1, 1, FEATURE_SHAPE[-1], seed=1)
    captions = random_tokens(8, 1, 5)[..., 1:]
    captions[:4, :, 2:], captions[4:, :, 3] = (END, PAD), END
    inputs, real = tf.constant(shifted_right(captions)), np.flatnonzero(captions).astype("int32")

    # One flat vector for Adam: tracing its update for each weight would be most of the test.
    weights = model.trainable_weights
    sizes = [int(np.prod(weight.shape)) for weight in weights]
    flat = keras.Variable(np.concatenate([weight.numpy().ravel() for weight in weights]))
    optimizer = keras.optimizers.Adam(0.01)
    optimizer.build([flat])

    @tf.function(autograph=False)
    def train():
        with tf.GradientTape() as tape:
            memory = model.encode(tf.constant(features), training=True)
            logits = model.decode_at(memory, inputs, tf.constant(real), training=True)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(captions.flat[real], logits)
        gradients = gradients_of(tape, losses, model)
        optimizer.apply([tf.concat([tf.reshape(part, [-1]) for part in gradients], 0)], [flat])
        for weight, values in zip(weights, tf.split(flat, sizes), strict=True):
            weight.assign(tf.reshape(values, weight.shape))
        return gradients

    paths = {id(weight): path for path, weight in named_weights(model)}
    statistics = [weight.numpy() for weight in model.non_trainable_weights]
    for weight, gradient in zip(weights, train(), strict=True):
        assert 1e-7 < np.abs(gradient).max() < np.inf, paths[id(weight)]
    for weight, before in zip(model.non_trainable_weights, statistics, strict=True):
        assert largest_gap(weight.numpy(), before) > 0, paths[id(weight)]

    for _ in range(150):
        train()
    found = search(model, model.encode(features), Decoding(method="greedy", max_length=4))
    np.testing.assert_array_equal(found.tokens, captions)


def test_every_kernel_turns_in_a_short_run(name):
    """At a real width, where a kernel that starts too large stands out from the others."""
    keras.utils.set_random_seed(0)
    is_transformer = name in ("lstnet", "transformer")
    sizes = {"width": 128, "hidden_width": 128, "lsa_depthwise": True} if is_transformer else {}
    model = fresh_model(name, feature_shape=(3, 4, 128), **sizes)
    features, tokens = normal(8, 3, 4, 128), random_tokens(8, 1, 6)
    # A depthwise 1x1 has one number for each channel, and so no direction to turn.
    kernels = {
        path: weight
        for path, weight in named_weights(model)
        if "kernel" in path and np.prod(weight.shape[:-1]) > 1
    }
    weights, rate = list(kernels.values()), 1e-3 if is_transformer else 4e-3
    before, optimizer = [weight.numpy() for weight in weights], keras.optimizers.Adam(rate)
    for _ in range(8):
        with tf.GradientTape() as tape:
            memory = model.encode(features, training=True)
            logits = model.decode(memory, tokens[..., :-1], training=True)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tokens[..., 1:], logits)
        optimizer.apply(tape.gradient(losses, weights), weights)
    for path, old, new in zip(kernels, before, weights, strict=True):
        assert np.linalg.norm(new.numpy() - old) > 0.025 * np.linalg.norm(old), path


def test_the_gradient_through_decode_at_is_the_slope_of_decode(name):
    model = tiny_model(name)
    positions, real = ragged_positions(TOKENS.shape, filler=4)
    pull = normal(len(positions), model.vocabulary_size) * real[:, None]
    with tf.GradientTape() as tape:
        logits = model.decode_at(
            model.encode(FEATURES), tf.constant(TOKENS), tf.constant(positions)
        )
        loss = tf.reduce_sum(logits * pull)
    gradients = gradients_of(tape, loss, model)
    # Uphill by the same distance in every weight, so that small gradients count too.
    uphill = [gradient / tf.norm(gradient) for gradient in gradients]

    def loss_at(distance):
        moved = zip(model.trainable_weights, uphill, strict=True)
        with keras.StatelessScope([(weight, weight + distance * way) for weight, way in moved]):
            return np.sum(logits_of(model).reshape(TOKENS.size, -1)[positions] * pull)

    slope = (loss_at(1e-4) - loss_at(-1e-4)) / 2e-4
    assert sum(float(tf.norm(part)) for part in gradients) == pytest.approx(slope, rel=0.01)
