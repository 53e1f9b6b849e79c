"""LSTNet's Tables 4 to 10. Variants share their weights, so only the option can tell them apart."""

import functools
import itertools

import pytest

from tests.layers.oracles import BRANCH_SUBSETS, BRANCHES
from tests.layers.weights import assert_close, largest_gap, normal, randomised
from tests.models import oracles
from tests.models.helpers import TOKENS, fresh_model, logits_of

FEATURES = 2 * normal(2, 7, 7, 5)
# Parts that a table does not vary are left out or shallow, because building them is the cost.
LSA_ONLY, NO_LSA = {"fusion": "none", "encoder_layers": 1}, {"lsa": False}
TABLES = {
    "4-branches": (LSA_ONLY, [NO_LSA, *({"lsa_branches": subset} for subset in BRANCH_SUBSETS)]),
    "5-arrangement": (LSA_ONLY, [{"lsa_arrangement": at} for at in ("before", "after", "beside")]),
    "6-distance": (NO_LSA, [{"shift_distance": distance} for distance in range(5)]),
    "7-lambda": (NO_LSA, [{"fusion_weight": weight} for weight in (0.1, 0.2, 0.3, 0.5, 0.7)]),
    "8-modules": ({}, [{"lsa": on, "fusion": f} for on in (False, True) for f in ("none", "lsf")]),
    "9-fusion": (NO_LSA, [{"fusion": f} for f in ("none", "mlp", "sum", "conv", "fpn", "lsf")]),
    "10-grid": (LSA_ONLY, [{"pooled_grid": side} for side in range(1, 8)]),
}
SWEEPS = ("6-distance", "7-lambda", "10-grid")
# Options that a row may name although they are the defaults, so that tables can share a build.
DEFAULTS = {
    "lsa": True,
    "lsa_branches": BRANCHES,
    "lsa_arrangement": "after",
    "fusion": "lsf",
    "fusion_weight": 0.2,
    "shift_distance": 1,
}


@functools.cache
def logits_and_oracle(encoder_layers=3, **options):
    depths = {"encoder_layers": encoder_layers, "decoder_layers": 1}
    model = randomised(fresh_model("lstnet", feature_shape=(7, 7, 5), **depths, **options))
    return logits_of(model, FEATURES), oracles.transformer(model, FEATURES, TOKENS, **options)[0]


def test_two_builds_of_one_variant_agree_so_a_difference_means_something():
    first, _ = logits_and_oracle(**DEFAULTS | LSA_ONLY)
    second, _ = logits_and_oracle.__wrapped__(**LSA_ONLY)
    assert largest_gap(first, second) == 0


@pytest.mark.parametrize(
    "table", [pytest.param(name, marks=[pytest.mark.slow] * (name in SWEEPS)) for name in TABLES]
)
def test_every_row_computes_its_own_function_which_is_the_oracles(table):
    common, rows = TABLES[table]
    results = {str(row): logits_and_oracle(**DEFAULTS | common | row) for row in rows}
    for logits, expected in results.values():
        assert_close(logits, expected)
    for first, second in itertools.combinations(results, 2):
        assert largest_gap(results[first][0], results[second][0]) > 1e-3, (first, second)
