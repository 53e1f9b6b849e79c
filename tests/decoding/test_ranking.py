import numpy as np
import pytest
import scipy
import tensorflow as tf

from keras_caption.decoding.rules import IMPOSSIBLE
from keras_caption.decoding.search import BLOCK, log_normalizer, top_words
from tests.layers.weights import assert_close, normal


@pytest.mark.parametrize("words", [7, 10 * BLOCK, 10 * BLOCK + 1, 2543])
def test_top_words_equals_top_k(words):
    logits, count = normal(3, 2, words), 5
    logits[0, 0, -5:] += 10  # All in the last blocks.
    logits[0, 1, 5:] = IMPOSSIBLE
    for found in (top_words(tf.constant(logits), count), _compiled(logits, count)):
        np.testing.assert_array_equal(tuple(found), tuple(tf.math.top_k(logits, count)))


def _compiled(logits, count):
    return tf.function(top_words, jit_compile=True, autograph=False)(logits, count)


@pytest.mark.parametrize("scale", [0, 1, 200])
def test_the_normalizer_is_log_sum_exp(scale):
    logits = scale * normal(3, 2, 1000)
    logits[..., 0] = -np.inf
    assert_close(log_normalizer(logits), scipy.special.logsumexp(logits, -1, keepdims=True))
