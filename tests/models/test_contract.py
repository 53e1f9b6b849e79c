"""What training and search rely on, for every model in the registry."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_caption.models import model_entry
from keras_caption.text import PAD
from tests.layers.weights import assert_close, largest_gap
from tests.models.helpers import (
    FEATURES,
    MAX_LENGTH,
    TOKENS,
    every_model,
    logits_of,
    ragged_positions,
    random_tokens,
    stepped_logits,
    tiny_model,
)
from tests.models.toy import TOY

pytestmark = every_model


def assert_real_tokens_match(logits, expected, positions, real):
    assert np.isfinite(logits).all()
    assert_close(
        np.asarray(logits)[real], expected.reshape(-1, expected.shape[-1])[positions[real]]
    )


@pytest.mark.parametrize("shape", [(2, 3, MAX_LENGTH), (2, 1, 2)], ids=str)
def test_step_equals_decode(name, shape):
    model, tokens = tiny_model(name), random_tokens(*shape)
    assert_close(stepped_logits(model, tokens=tokens), logits_of(model, tokens=tokens))


def test_step_equals_decode_after_reordering_and_the_state_keeps_its_shapes(name):
    def layout(state):
        return [(tuple(part.shape), part.dtype) for part in keras.tree.flatten(state)]

    model, rng = tiny_model(name), np.random.default_rng(0)
    memory = model.encode(FEATURES)
    state = model.init_state(memory, 3, 6)
    first_layout, history = layout(state), TOKENS.copy()
    for index in range(6):
        history[..., index] = TOKENS[..., index]
        logits, state = model.step(
            memory, state, tf.constant(TOKENS[..., index]), tf.constant(index)
        )
        assert_close(logits, model.decode(memory, history)[:, :, index])
        parents = rng.integers(0, 3, (2, 3), "int32")
        state = model.reorder(state, tf.constant(parents))
        history = np.take_along_axis(history, parents[..., None], axis=1)
        assert layout(state) == first_layout


@pytest.mark.parametrize("filler", [0, 4, TOKENS.size])
def test_decode_at_equals_decode_at_real_tokens(name, filler):
    model = tiny_model(name)
    positions, real = ragged_positions(TOKENS.shape, filler, seed=filler)
    logits = model.decode_at(model.encode(FEATURES), tf.constant(TOKENS), tf.constant(positions))
    assert_real_tokens_match(logits, logits_of(model), positions, real)


@pytest.mark.filterwarnings("ignore:You are using a softmax")
def test_decode_at_traced_with_unknown_sizes_equals_decode(name):
    model = tiny_model(name)
    traced = tf.function(
        lambda features, *where: model.decode_at(model.encode(features), *where),
        [
            tf.TensorSpec((None, *model.feature_shape)),
            tf.TensorSpec((None, None, None), tf.int32),
            tf.TensorSpec((None,), tf.int32),
        ],
        autograph=False,
    )
    for shape, filler in [((2, 3, MAX_LENGTH), 5), ((2, 3, 4), 0), ((2, 2, 5), 2), ((1, 1, 1), 0)]:
        features, tokens = FEATURES[: shape[0]], random_tokens(*shape)
        positions, real = ragged_positions(shape, filler)
        logits = traced(features, tokens, positions)
        assert_real_tokens_match(logits, logits_of(model, features, tokens), positions, real)


def test_a_token_changes_its_own_and_later_logits_only(name):
    model, changed = tiny_model(name), TOKENS.copy()
    changed[..., 3] = PAD
    before, after = logits_of(model), logits_of(model, tokens=changed)
    assert_close(after[:, :, :3], before[:, :, :3], 1e-5)
    assert np.abs(after - before)[:, :, 3:].max(axis=-1).min() > 1e-4


def test_extra_padding_changes_nothing(name):
    model, short = tiny_model(name), TOKENS[..., :3]
    padded = np.pad(short, [(0, 0), (0, 0), (0, MAX_LENGTH - 3)], constant_values=PAD)
    assert_close(logits_of(model, tokens=padded)[:, :, :3], logits_of(model, tokens=short))


def test_a_caption_depends_on_its_own_image_and_on_no_neighbor(name):
    model, caption = tiny_model(name), TOKENS[1:, 2:]
    in_batch = logits_of(model)[1:, 2:]
    assert_close(logits_of(model, FEATURES[1:], caption), in_batch)
    assert largest_gap(logits_of(model, FEATURES[:1], caption), in_batch) > 1e-2


def test_calling_the_model_is_encode_then_decode(name):
    model = tiny_model(name)
    assert_close(model((FEATURES, TOKENS)), logits_of(model))


def test_the_training_flag_reaches_dropout(name):
    model = tiny_model(name)
    dropped = model.decode(model.encode(FEATURES), TOKENS, training=True)
    assert largest_gap(dropped, logits_of(model)) > 1e-3


def test_for_inference_gives_the_same_logits_and_leaves_the_original_untouched(name):
    model = tiny_model(name)
    weights, config, expected = model.get_weights(), model.get_config(), logits_of(model)
    assert_close(logits_of(model.for_inference()), expected)
    assert model.get_config() == config
    np.testing.assert_equal(model.get_weights(), weights)
    np.testing.assert_array_equal(logits_of(model), expected)


def test_attention_maps_are_causal_distributions(name):
    model = tiny_model(name)
    memory = model.encode(FEATURES)
    maps, of_prefix = model.attention(memory, TOKENS), model.attention(memory, TOKENS[..., :3])
    shapes = {"image": (2, 3, 6, 3, 4), "encoder": (2, 3, 4, 3, 4), "words": (2, 3, 6, 6)}
    expected = {"transformer": {"image", "encoder"}, "merge": {"words"}}
    has_maps = name not in (TOY, "merge-lstm")
    assert set(maps) == (expected[model_entry(name).family] if has_maps else set())
    for kind, weights in maps.items():
        assert weights.shape == shapes[kind]
        assert np.min(weights) >= 0
        assert_close(
            np.reshape(weights, (*weights.shape[:3], -1)).sum(-1), np.ones(shapes[kind][:3])
        )
        leading = tuple(slice(size) for size in of_prefix[kind].shape)
        assert_close(weights[leading], of_prefix[kind])
    if "words" in maps:
        assert not np.triu(maps["words"], 1).any()
