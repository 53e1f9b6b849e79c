import numpy as np
import pytest
import tensorflow as tf

from keras_caption.decoding.compiled import MIN_PADDED_BATCH, CompiledSearch
from keras_caption.decoding.rules import allowed_logits
from keras_caption.decoding.search import search
from keras_caption.decoding.settings import Decoding
from keras_caption.text import END, PAD, SPECIAL_COUNT, START, UNKNOWN
from tests.decoding.table_model import (
    MULTIPLIER,
    ROWS,
    TableModel,
    brute_force,
    is_legal,
    plain_beam,
    random_tables,
    run_search,
    score,
    unpadded,
)
from tests.layers.weights import assert_close

ALL_RULES = {"length_penalty": 0.7, "min_length": 2, "no_repeat_ngram": 2, "no_repeat_phrase": 1}
every_rule = pytest.mark.parametrize(
    "rules",
    [
        {},
        {"length_penalty": 0.7},
        {"length_penalty": 2.0},
        {"min_length": 0},
        {"min_length": 3},
        {"no_repeat_ngram": 1},
        {"no_repeat_ngram": 2},
        {"no_repeat_ngram": 3},
        {"no_repeat_phrase": 1},
        ALL_RULES,
    ],
    ids=str,
)
every_method = pytest.mark.parametrize(
    "method",
    [{"method": "greedy"}, {"beam_size": 3, "n_best": 3}, {"method": "sample", "n_best": 5}],
    ids=["greedy", "beam", "sample"],
)


def assert_found(table, tokens, scores, expected, rules):
    assert [unpadded(row) for row in tokens[: len(expected)]] == expected
    assert_close(scores[: len(expected)], [score(table, one, **rules) for one in expected], 1e-5)
    assert np.isneginf(scores[len(expected) :]).all()


@every_rule
def test_width_one_and_greedy_take_the_likeliest_legal_word(rules):
    tables = random_tables(8)
    for method in ({"method": "greedy"}, {"beam_size": 1}):
        for table, *found in zip(tables, *run_search(tables, 6, **method, **rules), strict=True):
            assert_found(table, *found, plain_beam(table, 6, 1, **rules), rules)


@every_rule
def test_a_wide_beam_ranks_every_caption_as_brute_force_does(rules):
    # There are at most 121 captions, so this beam is also wider than they and the vocabulary.
    tables = random_tables(2)
    results = run_search(tables, 4, beam_size=128, n_best=128, **rules)
    for table, *found in zip(tables, *results, strict=True):
        assert_found(table, *found, brute_force(table, 4, **rules), rules)


@every_rule
def test_a_narrow_beam_equals_a_plain_one(rules):
    tables = random_tables(6, words=5)
    results = run_search(tables, 7, beam_size=3, n_best=3, **rules)
    for table, *found in zip(tables, *results, strict=True):
        assert_found(table, *found, plain_beam(table, 7, 3, **rules), rules)


def test_a_finished_caption_outlasts_the_beams_that_push_it_out_and_end_worse():
    # Ending at once has 0.3. The word's two continuations have 0.35 each, and then fall to 0.09.
    tables = np.full((1, ROWS, 7), -30, "float32")
    tables[..., [END, 4, 5, 6]] = 0
    tables[0, START, [END, 4, 5, 6]] = np.log([0.3, 0.7, 1e-9, 1e-9])
    tables[0, START * MULTIPLIER + 4, [END, 4]] = -30
    tokens, scores = run_search(tables, 4, beam_size=2, min_length=0)
    assert unpadded(tokens[0, 0]) == (END,)
    assert_close(scores, np.log([[0.3]]))


@pytest.mark.parametrize("length_penalty", [0.0, 0.7, 2.0])
@pytest.mark.parametrize("n_best", [1, 2])
def test_stopping_early_gives_what_the_full_run_ranks_first(length_penalty, n_best):
    tables, settings = random_tables(24), {"beam_size": 4, "length_penalty": length_penalty}
    tokens, scores = run_search(tables, 8, n_best=4, **settings)
    early = CompiledSearch(TableModel(7, 8), Decoding(n_best=n_best, **settings))
    # One at a time, or the slowest image would keep the search going for all.
    for image in range(len(tables)):
        found = early(tables[image : image + 1])
        np.testing.assert_array_equal(found.tokens[0], tokens[image, :n_best])
        assert_close(found.scores[0], scores[image, :n_best], 1e-6)


@every_method
def test_a_model_that_ends_at_once_stops_the_search(method):
    model, tables = TableModel(7, 20), random_tables(2)
    tables[..., END] = 30
    found = search(model, model.encode(tables), Decoding(min_length=0, **method))
    assert [unpadded(row) for row in found.tokens[:, 0].numpy()] == [(END,)] * 2
    assert model.steps_taken <= 2


def test_the_search_stops_once_no_open_beam_can_win():
    model, tables = TableModel(7, 20), random_tables(1)
    tables[..., END] = -30
    tables[:, START, END] = 30
    search(model, model.encode(tables), Decoding(min_length=0))
    assert model.steps_taken == 1


@every_method
@pytest.mark.parametrize(("max_length", "expected"), [(None, 5), (3, 3), (50, 5)])
def test_a_model_that_never_ends_is_cut_off_at_the_lower_limit(method, max_length, expected):
    tables = random_tables(2)
    tables[..., END] = -np.inf
    tokens, scores = run_search(tables, 5, max_length=max_length, **method)
    assert tokens.shape[-1] == expected
    assert (tokens >= SPECIAL_COUNT).all() and np.isfinite(scores).all()


@every_method
def test_special_tokens_are_never_said_and_scores_are_the_models_own(method):
    tables = random_tables(4)
    tables[..., [PAD, START, UNKNOWN]] += 30
    tokens, scores = run_search(tables, 6, **method, **ALL_RULES)
    for image, hypothesis in np.ndindex(scores.shape):
        caption = unpadded(tokens[image, hypothesis])
        assert is_legal(caption, **ALL_RULES)
        assert_close(scores[image, hypothesis], score(tables[image], caption, **ALL_RULES))


@every_method
def test_rules_that_leave_no_caption_end_it_with_no_score(method):
    tokens, scores = run_search(random_tables(2, 2), 6, min_length=4, no_repeat_ngram=1, **method)
    assert np.isneginf(scores).all()
    assert all(is_legal(unpadded(row), no_repeat_ngram=1) for row in tokens[:, 0])


@pytest.mark.parametrize(
    ("said", "forbidden"),
    [
        ("cheese and", "cheese"),
        ("a hot", "hot"),
        ("a hot dog and a", "dog"),
        ("cheese and a hot dog", "cheese dog"),
        ("a", ""),
    ],
)
def test_only_the_last_word_of_a_phrase_cannot_come_again(said, forbidden):
    words = ["a", "and", "cheese", "dog", "hot"]
    ids = [SPECIAL_COUNT + words.index(word) for word in said.split()]
    tokens = tf.constant([[ids + [PAD] * (6 - len(ids))]])
    logits = tf.zeros((1, 1, SPECIAL_COUNT + len(words)))
    left = allowed_logits(logits, tokens, len(ids), Decoding(no_repeat_phrase=2))
    assert list(np.array(words)[left[0, 0, SPECIAL_COUNT:] < 0]) == forbidden.split()


@pytest.mark.parametrize("xla", [False, True])
def test_the_compiled_search_obeys_the_rules_at_every_batch_size(xla):
    decoding = Decoding(beam_size=3, n_best=2, **ALL_RULES)
    compiled = CompiledSearch(TableModel(7, 6), decoding, xla)
    for tables in (random_tables(3), random_tables(1, seed=1)):
        for table, *found in zip(tables, *compiled(tables), strict=True):
            assert_found(table, *found, plain_beam(table, 6, 3, **ALL_RULES)[:2], ALL_RULES)
    assert compiled.function.experimental_get_tracing_count() == 1


def test_xla_is_given_few_shapes():
    compiled, sizes = CompiledSearch(TableModel(7, 3), Decoding(), xla=True), []
    plain = CompiledSearch(TableModel(7, 3), Decoding())

    def recorded(features, *others):
        sizes.append(len(features))
        return plain.function(features, *others)

    compiled.function = recorded
    for count in (2, 7, 1, 16, 50, 3, 49):
        tables = random_tables(count, seed=count)
        np.testing.assert_array_equal(compiled(tables).tokens, plain(tables).tokens)
    assert sizes == [MIN_PADDED_BATCH, MIN_PADDED_BATCH, 1, MIN_PADDED_BATCH, 50, 50, 50]
