import numpy as np
import pytest

from keras_caption.errors import ConfigError
from keras_caption.layers import LocalitySensitiveFusion
from tests.layers import oracles
from tests.layers.weights import assert_close, normal, randomised

GRIDS = [normal(2, 5, 6, 8, seed=seed) for seed in range(3)]


def built(grids=GRIDS, **options):
    layer = LocalitySensitiveFusion(**options)
    layer.build([grid.shape for grid in grids])
    return randomised(layer)


# At 5 only the columns have sources, and from 6 nothing has.
@pytest.mark.parametrize("distance", [0, 1, 2, 3, 4, 5, 6, 9])
def test_output_equals_the_equations_at_every_distance(distance):
    layer = built(distance=distance)
    assert_close(layer(GRIDS), oracles.lsf(layer, GRIDS, distance))


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("options", [{}, {"weight": 0.7}, {"use_batch_norm": False}], ids=str)
def test_output_equals_the_equations_with_each_option(options, training):
    layer = built(**options)
    expected = oracles.lsf(layer, GRIDS, training=training, **options)
    assert_close(layer(GRIDS, training=training), expected)


def test_quarters_move_as_drawn_and_edges_keep_their_values():
    down, up = [[1, 2, 3], [1, 2, 3], [4, 5, 6]], [[4, 5, 6], [7, 8, 9], [7, 8, 9]]
    right, left = [[1, 1, 2], [4, 4, 5], [7, 7, 8]], [[2, 3, 3], [5, 6, 6], [8, 9, 9]]
    still = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
    grid = np.stack([still] * 4, axis=-1)[None].astype("float32")
    layer = built([grid] * 3, weight=1.0, use_batch_norm=False)
    layer.hidden.kernel.assign(np.eye(12))
    for level, moves in enumerate([(down, up, right, left), (right, left, down, up), [still] * 4]):
        # The MLP now passes on one shifted level, and nothing else.
        layer.projection.kernel.assign(np.eye(12)[:, 4 * level : 4 * level + 4])
        assert_close((layer([grid] * 3) - grid)[0], np.stack(moves, axis=-1))


@pytest.mark.parametrize(
    ("grids", "reason"),
    [(GRIDS[:2], "exactly 3"), (GRIDS * 2, "exactly 3"), ([normal(1, 3, 3, 6)] * 3, "quarters")],
)
def test_inputs_that_the_paper_does_not_define_are_refused(grids, reason):
    with pytest.raises(ConfigError, match=reason):
        LocalitySensitiveFusion()(grids)
