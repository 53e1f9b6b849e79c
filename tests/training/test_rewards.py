import numpy as np
import pytest

import keras_caption as kc
from keras_caption.text import END, PAD, Vocabulary
from keras_caption.training.batches import Corpus
from keras_caption.training.objectives import CorpusReward

REFERENCES = [["Red Nike shoe, size 42.", "A red shoe!"], ["The man's Dog (brown) runs."], ["Cat."]]
CANDIDATES = ["red NIKE shoe size, 42", "The Man's dog, Fido, runs", ". ."]


def rewards(as_written, **weights):
    blank = Vocabulary((), as_written=as_written)
    tokens = [list(map(blank.tokenize, captions)) for captions in REFERENCES]
    said = list(map(blank.tokenize, CANDIDATES))
    vocabulary = blank.extended(said)
    rows = [[[*vocabulary.encode(words), END, *[PAD] * 12][:12]] for words in said]
    return CorpusReward(Corpus([None] * 3, tokens, vocabulary, 12), **weights)(range(3), rows)[:, 0]


def test_the_reward_of_written_captions_is_the_standard_one():
    np.testing.assert_allclose(rewards(True), rewards(False), rtol=1e-6)
    scores = kc.score(dict(enumerate(CANDIDATES)), dict(enumerate(REFERENCES)), metrics=["CIDEr"])
    cider = 100 * rewards(True, bleu_weight=0, count_end=False)
    assert cider == pytest.approx(list(scores.per_image["CIDEr"].values()), rel=1e-5)
    assert cider[0] > 100
