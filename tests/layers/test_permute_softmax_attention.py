import keras
import numpy as np
import pytest

from keras_caption.errors import ConfigError
from keras_caption.layers import PermuteSoftmaxAttention
from tests.layers import oracles
from tests.layers.weights import assert_close, normal, randomised

WORDS = normal(4, 5, 8)
LENGTHS = np.array([5, 1, 3, 4], "int32")


def built(**options):
    layer = PermuteSoftmaxAttention(**options)
    layer.build(WORDS.shape)
    return randomised(layer)


def row_by_row(layer, words, lengths, rescale=False):
    result = np.zeros(words.shape)
    for row, length in enumerate(lengths):
        prefix = words[row, :length]
        scale = length if rescale else 1
        result[row, :length] = prefix * oracles.permute_softmax(layer, prefix) * scale
    return result


@pytest.mark.parametrize("rescale", [False, True])
@pytest.mark.parametrize("max_length", [None, 9])
def test_padded_rows_equal_the_equations_on_each_prefix_alone(max_length, rescale):
    layer = built(max_length=max_length, rescale=rescale)
    assert_close(layer(WORDS, lengths=LENGTHS), row_by_row(layer, WORDS, LENGTHS, rescale))
    assert_close(layer(WORDS), row_by_row(layer, WORDS, [5] * 4, rescale))


def test_the_mask_of_an_embedding_stands_in_for_lengths():
    tokens = np.where(np.arange(5) < LENGTHS[:, None], np.arange(1, 21).reshape(4, 5), 0)
    words = keras.layers.Embedding(21, 8, mask_zero=True, weights=normal(21, 8))(tokens)
    layer = built()
    assert_close(layer(words), row_by_row(layer, words.numpy(), LENGTHS))


def test_large_scores_do_not_overflow():
    layer, words = built(), WORDS * 300
    assert_close(layer(words, lengths=LENGTHS) / 300, row_by_row(layer, words, LENGTHS) / 300)


def test_a_row_of_padding_alone_comes_out_as_zeros():
    assert_close(built()(WORDS, lengths=LENGTHS * 0), np.zeros(WORDS.shape))


def test_an_unknown_length_needs_max_length():
    with pytest.raises(ConfigError, match="max_length"):
        PermuteSoftmaxAttention()(keras.Input((None, 8)))


def test_a_sequence_longer_than_max_length_is_refused():
    with pytest.raises(ConfigError, match="max_length"):
        built(max_length=3)(WORDS)
