import numpy as np
import pytest

from keras_caption.layers.transformer import RelativePositionBias
from tests.layers import oracles
from tests.layers.weights import assert_close, randomised


@pytest.mark.parametrize("size", [(1, 1), (2, 5), (5, 2), (7, 7)], ids=str)
def test_relative_bias_equals_the_formula(size):
    layer = randomised(RelativePositionBias(*size, heads=3))
    # Compared before the logarithm too, which magnifies rounding near the ReLU's knee.
    expected = oracles.relative_positions(layer, *size)
    assert_close(np.exp(layer.table()), np.exp(expected), 1e-5)
    assert_close(layer.table(), expected, 1e-2)


def test_relative_bias_has_a_floor_that_stays_finite():
    layer = RelativePositionBias(2, 2, heads=1)
    layer.projection.bias.assign([-100.0])
    assert_close(layer.table(), np.full((1, 4, 4), np.log(1e-6)))
