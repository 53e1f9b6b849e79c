import numpy as np
import pytest

from keras_caption.decoding.compiled import CompiledSearch
from keras_caption.decoding.rules import constraints_for
from keras_caption.decoding.settings import Decoding
from keras_caption.errors import ConfigError
from keras_caption.text import START, Vocabulary, tokenize
from tests.decoding.table_model import (
    MULTIPLIER,
    ROWS,
    TableModel,
    brute_force,
    random_tables,
    run_search,
    score,
    unpadded,
)
from tests.layers.weights import assert_close

VOCABULARY = Vocabulary(["a", "dog", "runs"]).with_styles(["plain", "terse"])
A, DOG, RUNS, TERSE = range(4, 8)
TABLES = random_tables(3, words=4)


@pytest.fixture(scope="module")
def wide_search():
    decoding = Decoding(beam_size=128, n_best=6)
    return CompiledSearch(TableModel(8, 4), decoding, vocabulary=VOCABULARY)


@pytest.mark.parametrize(
    ("constraints", "prefix", "banned"),
    [
        ({}, (), set()),
        ({"prefix": "A dog"}, (A, DOG), set()),
        ({"ban": ["Dog", "zebra"]}, (), {DOG}),
        ({"prefix": "runs", "ban": "a"}, (RUNS,), {A}),
    ],
)
def test_one_graph_finds_the_best_captions_that_obey(wide_search, constraints, prefix, banned):
    tokens, scores = wide_search(TABLES, None, Decoding(beam_size=128, n_best=6, **constraints))
    for table, rows, found_scores in zip(TABLES, tokens, scores, strict=True):
        expected = [
            caption
            for caption in brute_force(table, 4)
            if caption[: len(prefix)] == prefix and not {TERSE, *banned} & set(caption)
        ][:6]
        assert list(map(unpadded, rows)) == expected
        assert_close(found_scores, [score(table, caption) for caption in expected], 1e-5)
    assert wide_search.function.experimental_get_tracing_count() == 1


def test_a_style_is_the_token_that_the_model_is_given_first(wide_search):
    tables = np.zeros((1, ROWS, 8), "float32")
    tables[0, START, A] = tables[0, TERSE, RUNS] = tables[0, TERSE * MULTIPLIER + RUNS, DOG] = 30
    first = {
        style: wide_search(tables, None, Decoding(beam_size=128, n_best=6, style=style)).tokens
        for style in (None, "plain", "terse")
    }
    assert first[None][0, 0, 0] == first["plain"][0, 0, 0] == A
    assert first["terse"][0, 0, :2].tolist() == [RUNS, DOG]


@pytest.mark.parametrize("method", [{"method": "sample", "n_best": 8}, {"no_repeat_ngram": 1}])
def test_a_prefix_is_said_by_every_method_and_may_repeat_itself(method):
    decoding = Decoding(prefix="dog dog", ban=["runs"], **method)
    tokens = CompiledSearch(TableModel(8, 5), decoding, vocabulary=VOCABULARY)(TABLES).tokens
    assert (tokens[..., :2] == DOG).all()
    assert not np.isin(tokens, [RUNS, TERSE]).any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"style": "tersse"}, "no style 'tersse'.*terse"),
        ({"prefix": "a zebra"}, "does not know 'zebra'"),
        ({"prefix": "a dog", "ban": ["dog"]}, "'dog' is in the prefix"),
        ({"prefix": "a a a", "max_length": 3}, "1 to 2 words, not 3"),
        ({"prefix": "..."}, "not 0"),
        ({"ban": ["a dog"]}, "single words"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        constraints_for(Decoding(**settings), VOCABULARY, 9)


def test_a_search_without_a_vocabulary_does_not_ignore_words():
    with pytest.raises(ConfigError, match="constraints"):
        run_search(TABLES, ban=["dog"])


def test_styles_keep_their_ids_and_no_text_spells_one():
    grown = VOCABULARY.extended([["cat"]]).with_styles(["new", "terse"])
    assert [grown.start_of(style) for style in grown.styles] == [START, TERSE, 9]
    assert Vocabulary.from_dict(grown.to_dict()) == grown
    assert TERSE not in grown.encode(tokenize(grown.words[TERSE - 4]))
