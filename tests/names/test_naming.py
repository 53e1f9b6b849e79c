"""The search around a name, against brute force, and the filling of its placeholder."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from keras_caption.decoding.compiled import CompiledSearch
from keras_caption.decoding.naming import Naming
from keras_caption.decoding.rules import Prompts, constraints_for
from keras_caption.decoding.search import SearchResult, search
from keras_caption.decoding.settings import Decoding
from keras_caption.names.name_list import CUES, PLACEHOLDERS, TOKENS, Name, built_in_names, own_name
from keras_caption.names.recognizer import NONE, Recognized
from keras_caption.text import END, PAD, Vocabulary
from tests.decoding.table_model import TableModel, next_log_probabilities, random_tables, unpadded

SMALL = Vocabulary(["x", "y", *TOKENS])
X, Y, SINGULAR, PLURAL, MASS, CUE = SMALL.encode(["x", "y", *PLACEHOLDERS, CUES["animal"]])
TABLES, STEPS = random_tables(3, len(SMALL.words)), 4
# A count noun, no name, and a mass noun.
OPEN = [[1, 1, 0], [0, 0, 0], [0, 0, 1]]
LOOK_ALIKES = [[Y], [], []]
PROMPTS = Prompts(
    *map(tf.constant, ([[CUE], [PAD], [CUE]], [[SINGULAR, PLURAL, MASS]] * 3, OPEN)),
    tf.constant([[int(word in barred) for word in range(len(SMALL))] for barred in LOOK_ALIKES]),
)


def searched(**settings):
    decoding, model = Decoding(**settings), TableModel(len(SMALL), STEPS)
    constraints = constraints_for(decoding, SMALL, STEPS, prompted=True)
    return search(model, model.encode(TABLES), decoding, None, True, constraints, PROMPTS)


def legal_captions(image, prefix=(), min_length=1):
    placeholders = list(itertools.compress([SINGULAR, PLURAL, MASS], OPEN[image]))
    cue = (CUE,) * bool(placeholders)
    for length in range(max(min_length, len(prefix)), STEPS - len(cue) + 1):
        for words in itertools.product([X, Y, *placeholders], repeat=length):
            ending, said = (
                (END,) * (len(cue) + length < STEPS),
                sum(w in placeholders for w in words),
            )
            if set(words[len(prefix) :]) & set(LOOK_ALIKES[image]):
                continue
            if words[: len(prefix)] == prefix and (said == len(cue) or not (said or ending)):
                yield (*cue, *words, *ending)


def score(image, caption, length_penalty):
    places = range(caption[0] == CUE, len(caption))
    total = sum(next_log_probabilities(TABLES[image], caption[:t])[caption[t]] for t in places)
    return total / len(places) ** length_penalty


@pytest.mark.parametrize(
    ("settings", "rules"),
    [({}, {}), ({"prefix": "y"}, {"prefix": (Y,)}), ({"min_length": 2}, {"min_length": 2})],
)
@pytest.mark.parametrize("penalty", [0, 1])
def test_a_wide_beam_equals_brute_force(settings, rules, penalty):
    tokens, scores = searched(beam_size=64, n_best=3, length_penalty=penalty, **settings)
    for image in range(3):
        ranked = sorted(legal_captions(image, **rules), key=lambda c: -score(image, c, penalty))
        assert list(map(unpadded, tokens[image].numpy())) == ranked[:3]
        expected = [score(image, caption, penalty) for caption in ranked[:3]]
        np.testing.assert_allclose(scores[image], expected, rtol=1e-4)


@pytest.mark.parametrize("settings", [{"method": "greedy"}, {"method": "sample", "n_best": 20}])
def test_other_methods_obey_the_prompts(settings):
    for image, rows in enumerate(searched(**settings).tokens.numpy()):
        assert set(map(unpadded, rows)) <= set(legal_captions(image))


@pytest.mark.parametrize("xla", [False, True])
def test_a_compiled_search_keeps_each_prompt_with_its_image(xla):
    compiled = CompiledSearch(TableModel(len(SMALL), STEPS), Decoding(), xla, SMALL, prompted=True)
    np.testing.assert_array_equal(compiled(TABLES, prompts=PROMPTS).tokens, searched().tokens)


SPELLED = "a an A two the of on and black white plate photo man"
WORDS = Vocabulary([*SPELLED.split(), *TOKENS])


def seeing(text, familiar=(), rival=0.1, words=WORDS, **settings):
    """A `Naming` whose recognizer is sure of `text`."""
    [name] = [each for each in built_in_names() if each.name == text] or [own_name(text)]

    class Sure(SimpleNamespace):
        def __call__(self, _):
            return Recognized(
                tf.constant([[0, NONE]]), tf.constant([[0.9, 0]]), tf.constant([[0.2, rival]])
            )

    return Naming(Sure(names=[name, Name("beaver")]), familiar, words, Decoding(**settings), 14)


def filled(text, written, **settings):
    """The best caption, if the recognizer sees `text` and the decoder writes `written`."""

    def find(prompts):
        cue = [int(prompts.cue[0, 0])] * bool(prompts.cue[0, 0])
        placeholders = dict(zip(["ONE", "MANY", "SOME"], PLACEHOLDERS, strict=True))
        ids = [*cue, *WORDS.encode(placeholders.get(word, word) for word in written.split()), END]
        return SearchResult(
            np.array([[ids + [PAD] * (14 - len(ids))]], "int32"), np.zeros((1, 1), "f4")
        )

    naming = seeing(text, **settings)
    tokens = naming.search(None, find).tokens[0, 0].numpy()
    assert unpadded(tokens)[-1] == END
    return naming.vocabulary.decode(tokens)


@pytest.mark.parametrize(
    ("name", "written", "expected"),
    [
        ("otter", "a ONE on a plate", "an otter on a plate"),
        ("otter", "A ONE", "An otter"),
        ("otter", "a black ONE", "a black otter"),
        ("ukulele", "an ONE", "a ukulele"),
        ("goose", "two MANY", "two geese"),
        ("rice", "a plate of SOME", "a plate of rice"),
        ("scissors", "a MANY on a plate", "scissors on a plate"),
        ("Arc de Triomphe replica", "a ONE", "an Arc de Triomphe replica"),
        (
            "my old bike",
            "a man and a black and white ONE on a plate",
            "a man and my old bike on a plate",
        ),
        ("the Eiffel Tower", "a black ONE", "the Eiffel Tower"),
        ("salt & pepper shaker", "a ONE", "a salt & pepper shaker"),
        ("bar chart", "a man", "a bar chart"),
        ("x-ray", "a man", "an x-ray"),
        ("sheet music", "a man", "sheet music"),
    ],
)
def test_a_name_gets_its_article_and_number(name, written, expected):
    assert filled(name, written) == expected


def test_settings_and_familiar_names_are_obeyed():
    assert filled("otter", "a man", familiar={"otter"}) == "a man"
    assert filled("otter", "a man", familiar={"beaver"}, rival=0.19) == "a man"
    assert filled("otter", "a ONE", familiar={"beaver"}) == "an otter"
    assert filled("my otter", "a ONE", familiar={"beaver"}, rival=0.2) == "my otter"
    assert filled("otter", "a ONE", prefix="a") == "a otter"
    assert filled("bar chart", "a photo of a ONE", prefix="a photo of") == "a photo of a bar chart"


@pytest.mark.parametrize(
    ("name", "familiar", "expected"),
    [
        ("saxophone", (), ["guitar", "Guitars"]),
        ("saxophone", ("saxophone",), []),
        ("pomegranate", (), ["apple"]),  # "orange" is also a color.
        ("crib", (), []),  # It may well stand by a bed.
    ],
)
def test_a_prompt_bars_the_nouns_that_the_thing_is_mistaken_for(name, familiar, expected):
    nouns = ["man", "guitar", "Guitars", "apple", "orange", "bed"]
    words, barred = Vocabulary(["a", "an", "and", *nouns, *TOKENS], as_written=True), []

    def find(prompts):
        barred.extend(words.tokens(np.flatnonzero(prompts.look_alikes)))
        return SearchResult(np.zeros((1, 1, 14), "int32"), np.zeros((1, 1), "f4"))

    seeing(name, familiar, words=words).search(None, find)
    assert barred == expected
