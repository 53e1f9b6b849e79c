import numpy as np
import pytest

from keras_caption.errors import ConfigError
from tests.layers.weights import normal
from tests.models.helpers import TOKENS, fresh_model, logits_of, stepped_logits, tiny_model

COUNTS, REGIONS = (3, 9), normal(2, 9, 5)
PADDED = REGIONS * (np.arange(9) < np.array(COUNTS)[:, None])[..., None]


@pytest.mark.parametrize("name", ["transformer", "merge-lstm"])
def test_each_image_gets_the_logits_of_its_own_regions_alone(name):
    model = tiny_model(name, feature_shape=(9, 5), padded_regions=True)
    expected = []
    for image, count in enumerate(COUNTS):
        plain = fresh_model(name, feature_shape=(count, 5))
        plain.set_weights(model.get_weights())
        expected.append(logits_of(plain, REGIONS[None, image, :count], TOKENS[None, image])[0])
    np.testing.assert_allclose(logits_of(model, PADDED), expected, atol=1e-4)
    np.testing.assert_allclose(stepped_logits(model, PADDED), expected, atol=1e-4)
    assert not np.allclose(logits_of(plain, PADDED), expected, atol=1e-2), "it masks unasked"


def test_the_mask_works_in_float16():
    model = fresh_model("transformer", "mixed_float16", (9, 5), padded_regions=True)
    assert np.isfinite(logits_of(model, PADDED * [[[1]], [[0]]])).all()


def test_a_grid_has_no_padding():
    with pytest.raises(ConfigError, match="cannot mask padding"):
        fresh_model("transformer", padded_regions=True)
