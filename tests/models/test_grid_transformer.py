import keras
import numpy as np
import pytest

from keras_caption.errors import ConfigError
from keras_caption.layers import LocalitySensitiveAttention
from keras_caption.models import create_model
from tests.layers.weights import assert_close, named_weights, normal
from tests.models import oracles
from tests.models.helpers import (
    FEATURES,
    TOKENS,
    fresh_model,
    logits_of,
    stepped_logits,
    tiny_model,
)

PLAIN = {"lsa": False, "fusion": "none"}
REGIONS = (9, 5)


@pytest.mark.parametrize(("name", "options"), [("lstnet", {}), ("transformer", PLAIN)])
def test_logits_and_attention_maps_equal_the_oracle(name, options):
    model = tiny_model(name)
    logits, on_cells, among_cells = oracles.transformer(model, FEATURES, TOKENS, **options)
    maps = model.attention(model.encode(FEATURES), TOKENS)
    assert_close(logits_of(model), logits)
    assert_close(maps["image"], on_cells.reshape(*TOKENS.shape, 3, 4))
    assert_close(maps["encoder"], among_cells.reshape(2, 3, 4, 3, 4))


@pytest.mark.parametrize("form", ["lsa_depthwise", "lsa_single_channel"])
def test_tied_embeddings_and_light_gates_equal_the_oracle_before_and_after_fusing(form):
    options = {"tie_embeddings": True, form: True}
    model = tiny_model("lstnet", **options)
    expected, _, _ = oracles.transformer(model, FEATURES, TOKENS, **options)
    fused = model.for_inference()
    assert fused.count_params() < model.count_params()
    assert fused.for_inference() is fused
    assert_close(logits_of(model), expected)
    assert_close(stepped_logits(fused), expected)


@pytest.mark.parametrize("left_out", ["relative_positions", "absolute_positions"])
def test_each_kind_of_position_can_be_left_out(left_out):
    model = tiny_model("transformer", **{left_out: False})
    expected, _, _ = oracles.transformer(model, FEATURES, TOKENS, **PLAIN, **{left_out: False})
    assert_close(logits_of(model), expected)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_grid_of_one_cell_equals_the_oracle_and_draws_no_warning():
    model, grid = tiny_model("lstnet", feature_shape=(3, 3, 5), pooled_grid=1), normal(2, 3, 3, 5)
    expected, _, _ = oracles.transformer(model, grid, TOKENS, pooled_grid=1)
    assert_close(logits_of(model, grid), expected)


@pytest.mark.parametrize("options", [{"lsa": False}, {"fusion": "none"}, {}], ids=str)
def test_a_seed_starts_the_plain_transformers_weights_alike_with_lsa_or_lsf(options):
    """That is what pairs the seeds of a study."""

    def start(**options):
        keras.utils.set_random_seed(3)
        return {path: w.numpy() for path, w in named_weights(fresh_model("lstnet", **options))}

    whole, part = start(**options), start(**PLAIN)
    assert part.keys() < whole.keys()
    for path, weight in part.items():
        np.testing.assert_array_equal(weight, whole[path], path)


def test_the_plain_transformer_takes_regions_in_any_order():
    model, regions = tiny_model("transformer", feature_shape=REGIONS), normal(2, *REGIONS)
    no_positions = {"relative_positions": False, "absolute_positions": False}
    expected, _, _ = oracles.transformer(model, regions, TOKENS, **PLAIN, **no_positions)
    assert_close(logits_of(model, regions), expected)
    assert_close(stepped_logits(model, np.roll(regions, 4, axis=1)), expected)
    assert model.attention(model.encode(regions), TOKENS) == {}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"feature_shape": REGIONS, "fusion": "none"}, "regions, not a grid"),
        ({"feature_shape": REGIONS, "lsa": False}, "regions, not a grid"),
        ({"feature_shape": REGIONS, "pooled_grid": 2, **PLAIN}, "cannot be pooled"),
        ({"feature_shape": (3, 3, 5), "pooled_grid": 4}, "cannot be pooled"),
        ({"encoder_layers": 2}, "3 encoder layers"),
        ({"heads": 3}, "multiple of the heads"),
        ({"width": 6}, "quarters"),
        ({"lsa_branches": []}, "branches"),
    ],
    ids=str,
)
def test_what_cannot_work_is_refused_with_its_reason(options, reason):
    with pytest.raises(ConfigError, match=reason):
        fresh_model("lstnet", **options)


def test_parameter_counts_at_the_papers_sizes():
    model = create_model("lstnet", 10_201)
    lsa = sum(layer.lsa.count_params() for layer in model.encoder)
    lsf = model.fusion.count_params()
    assert (model.count_params() - lsa - lsf) / 1e6 == pytest.approx(33.6, abs=0.05)
    assert lsf / 1e6 == pytest.approx(3.1, abs=0.06)
    assert lsa / 1e6 == pytest.approx(17.3, abs=0.05)

    depthwise = LocalitySensitiveAttention(depthwise=True)
    depthwise.build((None, 7, 7, 512))
    trainable = sum(np.prod(weight.shape) for weight in depthwise.trainable_weights)
    assert 3 * trainable / 1e6 == pytest.approx(0.05, abs=0.005)
