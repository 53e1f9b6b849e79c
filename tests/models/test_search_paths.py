"""What a plain graph does to search faster, against the eager search of fixed shapes."""

import numpy as np
import pytest
import tensorflow as tf

from keras_caption import hardware
from keras_caption.decoding.compiled import CompiledSearch
from keras_caption.decoding.search import search
from keras_caption.decoding.settings import Decoding
from keras_caption.layers import blocked_kernels
from keras_caption.models import create_model
from keras_caption.text import END
from tests.layers.weights import assert_close, normal
from tests.models.helpers import every_model, tiny_model


@every_model
def test_the_state_of_some_images_steps_as_it_would_have_among_all(name):
    model, kept = tiny_model(name), np.array([2, 0])
    features, tokens = (
        normal(3, *model.feature_shape),
        np.arange(4, 10, dtype="int32").reshape(3, 2),
    )
    memory = model.encode(features)
    _, state = model.step(memory, model.init_growing_state(memory, 2, 4), tokens, 0)
    fewer = model.map_images(lambda part: tf.gather(part, kept), state)
    logits, _ = model.step(model.encode(features[kept]), fewer, tokens[kept], 1)
    assert model.can_drop_images()
    assert_close(logits, np.asarray(model.step(memory, state, tokens, 1)[0])[kept])


@pytest.fixture
def model(monkeypatch):
    """Its kernels are all blocked, and are narrower than a block, whole blocks, or neither."""
    monkeypatch.setattr(blocked_kernels, "MIN_BLOCKED_SIZE", 0)
    monkeypatch.setattr(hardware, "uses_onednn", lambda: True)
    sizes = {"width": 16, "heads": 2, "hidden_width": 128, "encoder_layers": 1, "decoder_layers": 1}
    return create_model("transformer", 70, (2, 2, 8), 6, **sizes)


def test_blocked_kernels_give_the_same_captions_and_follow_the_weights(model):
    features, decoding = normal(6, 2, 2, 8), Decoding(n_best=2)
    compiled = CompiledSearch(model, decoding)
    for seed in range(2):
        model.set_weights([0.5 * normal(*weight.shape, seed=seed) for weight in model.weights])
        model.word_bias.assign(2.0 * (np.arange(70) == END))
        found, expected = compiled(features), search(model, model.encode(features), decoding)
        np.testing.assert_array_equal(found.tokens, expected.tokens)
        assert_close(found.scores, expected.scores)
    assert_close(CompiledSearch(model.for_search(), decoding)(features).scores, expected.scores)


def test_kernels_are_laid_out_once_and_the_model_is_left_as_it_is(model):
    view = model.for_search()
    assert view.for_search() is view
    assert model.for_search() is not model


def test_kernels_stay_whole_without_onednn(model, monkeypatch):
    monkeypatch.setattr(hardware, "uses_onednn", lambda: False)
    assert model.for_search() is model
