"""Put a recognized name into a caption: prompt the search, and then fill its placeholder.

All of it runs on token ids, so that exports have it too. The names get ids past the model's own.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_caption.decoding.rules import Prompts, banned_words, constraints_for
from keras_caption.decoding.search import SearchResult, take
from keras_caption.decoding.settings import Decoding
from keras_caption.errors import ConfigError
from keras_caption.names.masking import MODIFIERS
from keras_caption.names.name_list import NON_PHOTOGRAPH, PLACEHOLDERS, Name, look_alikes
from keras_caption.names.recognizer import NONE, Recognizer
from keras_caption.text import END, PAD, SPECIAL_COUNT, Vocabulary
from keras_caption.text.vocabulary import folded

ARTICLES = (("a", "an"), ("A", "An"))
# A cue, an article, a placeholder and the end token.
MIN_STEPS = 4
# In cosine, how far a built-in name must beat the familiar ones to be prompted. Short of that,
# the model's own word is about as right, and is the one that people would say.
MIN_MARGIN = 0.025


class Named(NamedTuple):
    """The result of a search with names.

    Attributes:
        tokens: (B, n_best, T) ids of `Naming.vocabulary`, then padding.
        scores: (B, n_best).
        names: (B, 2) indices into `Naming.names`, surest first, then -1.
        written: (B, n_best, T) what the model wrote, with its cue and placeholder.
        places: (B, n_best, T) where each of `tokens` stands in `written`.
    """

    tokens: tf.Tensor
    scores: tf.Tensor
    names: tf.Tensor
    written: tf.Tensor
    places: tf.Tensor


class Naming:
    """The use of names under one set of decoding settings.

    Args:
        recognizer: With the user's names and banned words.
        familiar: Built-in names that are never prompted: the model has its own words for them.
        vocabulary: The model's.
        decoding: The settings.
        max_length: The model's.

    Attributes:
        vocabulary: The model's words, and then the names.
        names: The text of each name.
    """

    def __init__(
        self,
        recognizer: Recognizer,
        familiar: Collection[str],
        vocabulary: Vocabulary,
        decoding: Decoding,
        max_length: int,
    ) -> None:
        names, self._recognize = recognizer.names, recognizer
        self.names = [name.name for name in names]
        plurals = [name.plural or name.name for name in names]
        self.vocabulary = vocabulary.extended([*ARTICLES, self.names, plurals])
        encode, banned = self.vocabulary.encode, banned_words(decoding, vocabulary)
        prefix = constraints_for(decoding, vocabulary, max_length).prefix
        self._steps, self._prefix_length = len(prefix), int(np.count_nonzero(prefix))
        has_room = self._steps >= max(self._prefix_length + MIN_STEPS, decoding.min_length + 1)
        if decoding.names and not has_room:
            raise ConfigError("max_length leaves no room for a name. Raise it, or give no names.")
        self._articles = [encode(pair) for pair in ARTICLES if banned.isdisjoint(ARTICLES[0])]
        # A non-photograph's whole caption is its name, unless the settings ask for more.
        may_stand_alone = not decoding.prefix and decoding.min_length <= 1 and self._articles

        def table(of: Callable[[Name], object], dtype: str = "int32") -> np.ndarray:
            return np.array([of(name) for name in names], dtype)

        self._is_familiar = table(lambda name: name.role != "own" and name.name in familiar, "f4")
        is_new = (self._is_familiar == 0) * has_room
        self._cues = is_new * np.array(encode(name.cue for name in names), "int32")
        self._placeholders = np.array(encode(PLACEHOLDERS), "int32")
        self._fitting = table(
            lambda name: [placeholder in name.placeholders for placeholder in PLACEHOLDERS]
        )
        self._spellings = np.array([encode(self.names), encode(plurals)], "int32").T
        self._takes_an = table(lambda name: name.article == "an")
        self._has_determiner = table(lambda name: name.has_determiner)
        is_non_photograph = table(lambda name: name.category == NON_PHOTOGRAPH)
        needs_margin = table(lambda name: name.role != "own") > is_non_photograph
        self._min_margins = (MIN_MARGIN * needs_margin).astype("float32")
        self._stands_alone = is_new * is_non_photograph * bool(may_stand_alone)
        words = [""] * SPECIAL_COUNT + list(map(folded, vocabulary.words))
        self._modifies = np.array([word in MODIFIERS for word in words], "int32")
        [self._and] = encode(["and"])
        categories = list(dict.fromkeys(name.category for name in names))
        self._categories = table(lambda name: categories.index(name.category))
        nouns = (look_alikes(category) - MODIFIERS for category in categories)
        self._look_alikes = np.array([[word in each for word in words] for each in nouns], "int32")

    def search(self, vectors: tf.Tensor, find: Callable[[Prompts], SearchResult]) -> Named:
        """Recognize the images' `vectors` (B, C), let `find` search, and put the names in."""
        recognized = self._recognize(vectors)
        first = recognized.indices[:, :1]  # (B, 1)
        name = tf.maximum(first, 0)
        cosines = recognized.cosines
        rival = tf.reduce_max(cosines + 2 * (self._is_familiar - 1), axis=1, keepdims=True)
        margin = tf.reduce_max(cosines, axis=1, keepdims=True) - rival
        is_prompted = (first != NONE) & (margin >= tf.gather(self._min_margins, name))
        cue = tf.where(is_prompted, tf.gather(self._cues, name), PAD)
        is_cued = tf.cast(cue != PAD, tf.int32)
        is_open = is_cued * tf.gather(self._fitting, name[:, 0])
        barred = is_cued * tf.gather(self._look_alikes, tf.gather(self._categories, name[:, 0]))
        prompts = Prompts(cue, tf.zeros_like(is_open) + self._placeholders, is_open, barred)
        written, scores = map(tf.convert_to_tensor, find(prompts))

        if self._stands_alone.any():
            alone = (cue != PAD) & (tf.gather(self._stands_alone, name) > 0)  # (B, 1)
            written = tf.where(alone[..., None], self._name_alone(cue, is_open), written)
            score = tf.math.log(tf.minimum(recognized.probabilities[:, :1], 1.0))
            is_best = np.arange(scores.shape[1]) == 0
            scores = tf.where(alone, tf.where(is_best, score, float("-inf")), scores)

        filled = self._filled(written, name[..., None], cue[..., None] != PAD)
        rows, shape = tf.reshape(filled, (-1, self._steps)), (-1, *filled.shape[1:])
        rank = tf.cast(rows != PAD, tf.float32) * self._steps - np.arange(self._steps, dtype="f4")
        places = tf.math.top_k(rank, self._steps).indices  # Padding goes to the end.
        tokens, places = tf.reshape(take(rows, places), shape), tf.reshape(places, shape)
        return Named(tokens, scores, recognized.indices, written, places)

    def _name_alone(self, cue: tf.Tensor, is_open: tf.Tensor) -> tf.Tensor:
        """Return the caption (B, 1, T) that is only "a <name>". `_filled` mends its article."""
        placeholder = tf.gather(
            self._placeholders, tf.argmax(tf.cast(is_open, tf.float32), axis=1)
        )[:, None]
        zero = tf.zeros_like(cue)
        tokens = tf.concat([cue, zero + self._articles[0][0], placeholder, zero + END], axis=1)
        return tf.pad(tokens, [(0, 0), (0, self._steps - MIN_STEPS)])[:, None]

    def _filled(self, written: tf.Tensor, name: tf.Tensor, is_cued: tf.Tensor) -> tf.Tensor:
        """Fill the placeholders in `written` (B, N, T). What must go becomes padding."""
        place = np.arange(self._steps)
        singular, plural, mass = (
            written == placeholder for placeholder in self._placeholders.tolist()
        )
        is_free = is_cued & (place > self._prefix_length)
        tokens = tf.where(is_cued & (place == 0), PAD, written)
        for a, an in self._articles:
            is_article = is_free & ((written == a) | (written == an))
            agreeing = tf.where(tf.gather(self._takes_an, name) > 0, an, a)
            tokens = tf.where(is_article & _next(singular), agreeing, tokens)
            tokens = tf.where(is_article & _next(plural | mass), PAD, tokens)
        if self._has_determiner.any():
            brings_own = is_free & (tf.gather(self._has_determiner, name) > 0)
            tokens = tf.where(brings_own & self._leading_up_to(singular, written), PAD, tokens)
        spellings = tf.gather(self._spellings, name)  # (B, 1, 1, 2)
        tokens = tf.where(singular | mass, spellings[..., 0], tokens)
        return tf.where(plural, spellings[..., 1], tokens)

    def _leading_up_to(self, is_placeholder: tf.Tensor, written: tf.Tensor) -> tf.Tensor:
        """Mark the article and adjectives before a placeholder, as in "a black and white"."""
        modifies = tf.gather(self._modifies, written) > 0
        after_modifier = tf.concat([modifies[..., :1], modifies[..., :-1]], axis=-1)
        modifies |= (written == self._and) & after_modifier & _next(modifies)
        # From each place on: the words that are no modifiers, and how many follow the placeholder.
        others = tf.cumsum(tf.cast(~modifies, tf.float32), axis=-1, reverse=True)
        from_placeholder = tf.reduce_sum(
            others * tf.cast(is_placeholder, tf.float32), axis=-1, keepdims=True
        )
        return modifies & (others == from_placeholder)


def unnamed(found: SearchResult) -> Named:
    """Return the result of a search without names in the same form."""
    places = np.broadcast_to(np.arange(found.tokens.shape[-1]), found.tokens.shape)
    return Named(*found, np.empty((len(found.tokens), 0), "int32"), found.tokens, places)


def _next(mask: tf.Tensor) -> tf.Tensor:
    """Return, for each place (..., T), the value at the next one."""
    return tf.concat([mask[..., 1:], tf.zeros_like(mask[..., :1])], axis=-1)
