"""LSTNet's Tables 4 to 10. Variants share their weights, so only the option can tell them apart."""

import itertools

import pytest

from tests.layers.oracles import BRANCH_SUBSETS
from tests.layers.weights import assert_close, largest_gap, normal, randomised
from tests.models import oracles
from tests.models.helpers import TOKENS, fresh_model, logits_of

FEATURES = 2 * normal(2, 7, 7, 5)
# Parts that a table does not vary are left out or shallow, because building them is the cost.
LSA_ONLY, NO_LSA = {"fusion": "none", "encoder_layers": 1}, {"lsa": False}
TABLES = {
    "4-branches": (LSA_ONLY, [NO_LSA, *({"lsa_branches": own} for own in BRANCH_SUBSETS)]),
    "5-arrangement": (LSA_ONLY, [{"lsa_arrangement": at} for at in ("before", "after", "beside")]),
    "6-distance": (NO_LSA, [{"shift_distance": distance} for distance in range(5)]),
    "7-lambda": (NO_LSA, [{"fusion_weight": weight} for weight in (0.1, 0.2, 0.3, 0.5, 0.7)]),
    "8-modules": ({}, [{"lsa": on, "fusion": f} for on in (False, True) for f in ("none", "lsf")]),
    "9-fusion": (NO_LSA, [{"fusion": f} for f in ("none", "mlp", "sum", "conv", "fpn", "lsf")]),
    "10-grid": (LSA_ONLY, [{"pooled_grid": side} for side in range(1, 8)]),
}


def variant(**options):
    model = fresh_model("lstnet", feature_shape=(7, 7, 5), decoder_layers=1, **options)
    return randomised(model)


def test_two_builds_of_one_variant_agree_so_a_difference_means_something():
    first, second = (logits_of(variant(**LSA_ONLY), FEATURES) for _ in range(2))
    assert largest_gap(first, second) == 0


@pytest.mark.parametrize("table", TABLES)
def test_every_row_computes_its_own_function_which_is_the_oracles(table):
    common, rows = TABLES[table]
    results = {}
    for row in rows:
        options = common | row
        model = variant(**options)
        options.pop("encoder_layers", None)
        results[str(row)] = logits_of(model, FEATURES)
        assert_close(results[str(row)], oracles.transformer(model, FEATURES, TOKENS, **options)[0])
    for first, second in itertools.combinations(results, 2):
        assert largest_gap(results[first], results[second]) > 1e-3, (first, second)
