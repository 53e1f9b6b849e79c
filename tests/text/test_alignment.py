import numpy as np
import pytest

from keras_caption.experiments.embedding_init import align


@pytest.mark.parametrize("seed", range(3))
def test_a_shuffled_dictionary_is_found_through_noise(seed):
    rng = np.random.default_rng(seed)
    dictionary, pairs = rng.permutation(30), []
    for _ in range(150):
        ours = rng.choice(30, 5, replace=False)
        pairs.append((ours, [*rng.permutation(dictionary[ours[:3]]), 30, rng.integers(30)]))
    weights = align(pairs, (31, 31)).toarray()
    np.testing.assert_equal(weights[:30].argmax(axis=1), dictionary)
    counts = np.bincount(np.concatenate([ours for ours, _ in pairs]), minlength=31)
    np.testing.assert_allclose(weights.sum(axis=1), counts / (counts + 1))
