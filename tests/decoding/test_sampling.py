from collections import Counter

import numpy as np
import pytest
from scipy import stats

from keras_caption.decoding.compiled import CompiledSearch
from keras_caption.decoding.settings import Decoding
from keras_caption.text import END, SPECIAL_COUNT
from tests.decoding.table_model import (
    ROWS,
    TableModel,
    brute_force,
    next_log_probabilities,
    random_tables,
    run_search,
    unpadded,
)
from tests.layers.oracles import softmax

SAMPLE = {"method": "sample", "n_best": 256}
SHARES = np.array([0.1, 0.4, 0.05, 0.25, 0.2])


def assert_drawn_from(counts, shares):
    counts, shares = np.asarray(counts), np.asarray(shares) / np.sum(shares)
    np.testing.assert_array_equal(counts[shares == 0], 0)
    expected = shares[shares > 0] * counts.sum()
    assert len(expected) == 1 or stats.chisquare(counts[shares > 0], expected).pvalue > 1e-3


@pytest.mark.parametrize(
    ("settings", "shares", "xla"),
    [
        ({}, SHARES, False),
        ({"temperature": 0.5}, SHARES**2, False),
        ({"temperature": 3.0}, SHARES ** (1 / 3), False),
        ({"temperature": 1e-3}, [0, 1, 0, 0, 0], False),
        ({"top_k": 1}, [0, 1, 0, 0, 0], False),
        ({"top_k": 2}, SHARES * [0, 1, 0, 1, 0], False),
        ({"top_k": 7}, SHARES, False),
        ({"top_k": 99}, SHARES, False),
        ({"top_p": 0.01}, [0, 1, 0, 0, 0], False),
        ({"top_p": 0.7}, SHARES * [0, 1, 0, 1, 1], False),
        # Top-p counts shares as they stand after temperature, and after top-k.
        ({"top_p": 0.7, "temperature": 0.5}, SHARES**2 * [0, 1, 0, 1, 0], False),
        ({"top_p": 0.7, "top_k": 3}, SHARES * [0, 1, 0, 1, 0], False),
        ({}, SHARES, True),
        ({"top_p": 0.9, "top_k": 4, "temperature": 0.5}, SHARES**2 * [0, 1, 0, 1, 1], True),
    ],
)
def test_words_are_drawn_in_their_shares(settings, shares, xla):
    # The special tokens are the likeliest, and must take up none of top-k or top-p.
    logits = np.log([5.0] * SPECIAL_COUNT + list(SHARES), dtype="float32")
    tables = np.tile(logits, (16, ROWS, 1))
    if xla:
        tokens, _ = CompiledSearch(TableModel(9, 1), Decoding(**SAMPLE, **settings), xla)(tables)
    else:
        tokens, _ = run_search(tables, 1, **SAMPLE, **settings)
    assert_drawn_from(np.bincount(tokens.ravel(), minlength=9), [0] * SPECIAL_COUNT + list(shares))


@pytest.mark.parametrize("xla", [False, True])
def test_whole_captions_are_drawn_in_their_shares(xla):
    # This fails if steps, hypotheses or images share their random numbers.
    (table,), allowed = random_tables(1, words=2) / 3, [END, 4, 5]

    def share(caption):
        steps = [softmax(next_log_probabilities(table, caption[:t])[allowed]) for t in range(3)]
        return np.prod([steps[t][allowed.index(word)] for t, word in enumerate(caption)])

    sample = CompiledSearch(TableModel(6, 3), Decoding(**SAMPLE, min_length=0), xla)
    counts = Counter(map(unpadded, sample(np.tile(table, (16, 1, 1))).tokens.reshape(-1, 3)))
    captions = brute_force(table, 3, min_length=0)
    assert set(counts) == set(captions)
    assert_drawn_from([counts[own] for own in captions], [share(own) for own in captions])


def test_the_seed_decides_the_samples():
    first, again, other = (run_search(random_tables(2), seed=s, **SAMPLE)[0] for s in (5, 5, 6))
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.parametrize("xla", [False, True])
def test_an_image_with_its_own_seed_gets_the_same_samples_in_any_batch(xla):
    sample = CompiledSearch(TableModel(7, 4), Decoding(method="sample", n_best=8), xla)
    tables = random_tables(3)
    tokens = sample(tables, [10, 20, 30]).tokens
    np.testing.assert_array_equal(sample(tables[[2, 2, 0]], [30, 31, 10]).tokens[::2], tokens[::-2])
    assert (sample(tables, [10, 21, 30]).tokens[1] != tokens[1]).any()
