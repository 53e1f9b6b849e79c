import numpy as np
import pytest

from keras_caption.decoding.compiled import CompiledSearch
from keras_caption.decoding.ensemble import Ensemble
from keras_caption.decoding.settings import Decoding
from tests.layers.oracles import log_softmax, softmax
from tests.layers.weights import assert_close, normal
from tests.models.helpers import (
    FEATURES,
    TOKENS,
    logits_of,
    rescored,
    stepped_logits,
    tiny_model,
)

# The members differ in family, and in the shape of their features.
EACH_MEMBERS_FEATURES = [FEATURES, normal(2, 9, 5)]


@pytest.fixture(scope="module")
def ensemble():
    merge = tiny_model("merge-attn-after", feature_shape=(9, 5))
    return Ensemble([tiny_model("transformer"), merge])


def test_decode_and_step_give_the_mean_of_the_probabilities(ensemble):
    members = map(logits_of, ensemble.members, EACH_MEMBERS_FEATURES)
    expected = np.log(np.mean([softmax(logits) for logits in members], axis=0))
    assert_close(log_softmax(logits_of(ensemble, EACH_MEMBERS_FEATURES)), expected)
    assert_close(log_softmax(stepped_logits(ensemble, EACH_MEMBERS_FEATURES)), expected)


def test_beam_scores_equal_rescored_log_probabilities(ensemble):
    decoding = Decoding(beam_size=3, n_best=3, min_length=3)
    tokens, scores = CompiledSearch(ensemble, decoding)(EACH_MEMBERS_FEATURES)
    assert_close(scores, rescored(ensemble, EACH_MEMBERS_FEATURES, tokens))


def test_it_has_the_attention_maps_of_both_families(ensemble):
    maps = ensemble.attention(ensemble.encode(EACH_MEMBERS_FEATURES), TOKENS)
    assert set(maps) == {"image", "encoder", "words"}


def test_an_ensemble_of_one_is_its_member():
    model = tiny_model("merge-lstm")
    assert_close(softmax(logits_of(Ensemble([model]), [FEATURES])), softmax(logits_of(model)))
