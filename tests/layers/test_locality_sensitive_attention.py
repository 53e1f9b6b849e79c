import numpy as np
import pytest

from keras_caption.errors import ConfigError
from keras_caption.layers import LocalitySensitiveAttention
from tests.layers import oracles
from tests.layers.weights import assert_close, normal, randomised

GRID = normal(2, 3, 4, 8)
both_kinds = pytest.mark.parametrize("depthwise", [False, True], ids=["dense", "depthwise"])


def built(*arguments, **options):
    layer = LocalitySensitiveAttention(*arguments, **options)
    layer.build(GRID.shape)
    return randomised(layer)


@both_kinds
@pytest.mark.parametrize("branches", oracles.BRANCH_SUBSETS, ids="+".join)
def test_fused_and_unfused_equal_the_equations_on_every_cell(branches, depthwise):
    layer = built(branches, depthwise)
    expected = oracles.lsa(layer, GRID, branches, depthwise)
    assert_close(layer.reparameterized()(GRID), expected)
    assert_close(layer(GRID), expected)


@both_kinds
@pytest.mark.parametrize("size", [(1, 1), (1, 5), (7, 7)], ids=str)
def test_fusion_is_exact_at_any_grid_size(size, depthwise):
    layer, grid = built(depthwise=depthwise), normal(2, *size, 8)
    assert_close(layer.reparameterized()(grid), oracles.lsa(layer, grid, depthwise=depthwise))


@both_kinds
def test_fusion_leaves_two_convolutions_and_can_be_repeated(depthwise):
    fused = built(depthwise=depthwise).reparameterized()
    assert fused.count_params() == 2 * (9 * 8 * (1 if depthwise else 8) + 8)
    assert_close(fused.reparameterized()(GRID), fused(GRID))


@both_kinds
def test_a_single_channel_gives_each_cell_one_gate(depthwise):
    layer = built(depthwise=depthwise, single_channel=True)
    expected = oracles.lsa(layer, GRID, single_channel=True)
    assert_close(layer(GRID), expected)
    assert_close(layer.reparameterized()(GRID), expected)
    assert layer.reparameterized().count_params() == 2 * (9 + 1)


def test_fusion_uses_the_epsilon_where_a_channel_has_no_variance():
    layer = built()
    norm = layer.first.branches[0].norm
    norm.moving_variance.assign(np.zeros(8))
    norm.gamma.assign(np.full(8, 0.003))
    assert_close(layer.reparameterized()(GRID), oracles.lsa(layer, GRID))


@both_kinds
def test_training_uses_the_batch_statistics_and_moves_a_tenth_towards_them(depthwise):
    layer = built(depthwise=depthwise)
    norm = layer.first.branches[0].norm
    before = norm.moving_mean.numpy()
    expected = oracles.lsa(layer, GRID, depthwise=depthwise, training=True)
    assert_close(layer(GRID, training=True), expected)
    assert_close(norm.moving_mean.numpy(), 0.9 * before + 0.1 * GRID.mean(axis=(0, 1, 2)))


@pytest.mark.parametrize("branches", [(), ("5x5",), "3x3"])
def test_bad_branches_are_refused(branches):
    with pytest.raises(ConfigError, match="branches"):
        LocalitySensitiveAttention(branches)


def test_an_unbuilt_layer_cannot_be_fused():
    with pytest.raises(ConfigError, match="Build"):
        LocalitySensitiveAttention().reparameterized()
