"""A model whose features are its logits, and plain searches over it to compare with."""

import itertools

import numpy as np
import tensorflow as tf

from keras_caption.contract import CaptionModel
from keras_caption.decoding.search import search
from keras_caption.decoding.settings import Decoding
from keras_caption.text import END, PAD, SPECIAL_COUNT, START
from tests.layers.oracles import log_softmax
from tests.layers.weights import normal

ROWS, MULTIPLIER = 101, 13


class TableModel(CaptionModel):
    """Looks up a hash of the whole prefix, so a beam that gets another's state goes astray."""

    def __init__(self, vocabulary_size, max_length):
        super().__init__(vocabulary_size, (ROWS, vocabulary_size), max_length)
        self.steps_taken = 0

    def encode(self, features, training=False):
        return tf.convert_to_tensor(features)

    def init_state(self, memory, hypotheses, max_length):
        return tf.zeros((tf.shape(memory)[0], hypotheses), tf.int32)

    def step(self, memory, state, tokens, index):
        self.steps_taken += 1
        state = (state * MULTIPLIER + tokens) % ROWS
        return tf.gather(memory, state, batch_dims=1), state


def random_tables(images, words=3, seed=0):
    """(B, ROWS, V) logits, with `words` real words after the special tokens."""
    return 1.5 * normal(images, ROWS, SPECIAL_COUNT + words, seed=seed)


def run_search(tables, steps=4, seeds=None, **settings):
    model = TableModel(tables.shape[-1], steps)
    seeds = None if seeds is None else tf.constant(seeds)
    found = search(model, model.encode(tables), Decoding(**settings), seeds)
    return found.tokens.numpy(), found.scores.numpy()


def unpadded(row):
    caption = tuple(np.trim_zeros(row, "b").tolist())
    assert PAD not in caption and END not in caption[:-1]
    return caption


def next_log_probabilities(table, prefix):
    row = 0
    for token in (START, *prefix):
        row = (row * MULTIPLIER + token) % ROWS
    return log_softmax(table[row])


def score(table, caption, length_penalty=0.0, **_):
    total = sum(next_log_probabilities(table, caption[:t])[word] for t, word in enumerate(caption))
    return total / len(caption) ** length_penalty


def is_legal(caption, min_length=1, no_repeat_ngram=0, no_repeat_phrase=0, **_):
    ended = caption[-1] == END
    words = caption[:-1] if ended else caption
    if any(word < SPECIAL_COUNT for word in words) or (ended and len(words) < min_length):
        return False
    if no_repeat_phrase and says_a_last_word_again(words, no_repeat_phrase):
        return False
    ngrams = [words[i : i + no_repeat_ngram] for i in range(len(words) - no_repeat_ngram + 1)]
    return not no_repeat_ngram or len(ngrams) == len(set(ngrams))


def says_a_last_word_again(words, function_words):
    for place, word in enumerate(words):
        runs = itertools.groupby(words[:place], lambda said: said >= SPECIAL_COUNT + function_words)
        if word in [list(run)[-1] for is_phrase, run in runs if is_phrase]:
            return True
    return False


def ranked(table, captions, **rules):
    legal = [caption for caption in captions if is_legal(caption, **rules)]
    return sorted(legal, key=lambda caption: -score(table, caption, **rules))


def brute_force(table, steps, **rules):
    """Every legal caption, best first: those that end, and those cut off at the limit."""
    words = range(SPECIAL_COUNT, table.shape[-1])
    ended = [(*said, END) for n in range(steps) for said in itertools.product(words, repeat=n)]
    return ranked(table, [*ended, *itertools.product(words, repeat=steps)], **rules)


def plain_beam(table, steps, width, **rules):
    """The best of the captions that ever finished in the beam, where all compete for places."""
    beams, finished = [()], set()
    for _ in range(steps):
        ended = [beam for beam in beams if END in beam]
        words = range(table.shape[-1])
        grown = [(*beam, word) for beam in beams if END not in beam for word in words]
        beams = ranked(table, ended + grown, **rules)[:width]
        finished |= {beam for beam in beams if END in beam}
    return ranked(table, finished | set(beams), **rules)[:width]
