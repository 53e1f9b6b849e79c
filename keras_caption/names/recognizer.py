"""Recognize names in an image, by comparing its SigLIP 2 vector with theirs.

It is written in operations that every export format has.
"""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_caption.names.name_list import NON_PHOTOGRAPH, Name, built_in_names, subtree_ends

VECTORS_FILE = Path(__file__).with_name("vectors.npz")
NONE = -1
# Multiplies the cosines before the softmax.
SCALE = 120.0
# What a name needs, with the probability of its descendants. No more than two can have it.
MIN_PROBABILITY, MOST_NAMES = 0.4, 2
# What a broad name needs, and what a name needs to replace a parent that is not broad.
MIN_SURE = 0.6
# What all non-photographs need together, or half as much if one of them is the best match and
# people have almost nothing. Two people talking would otherwise be "a chat conversation".
MIN_NON_PHOTOGRAPH, MAX_PEOPLE = 0.5, 0.015
# In cosine, by how much an animal or a likeness must beat every description of a person.
PERSON_MARGIN = 0.02
# In cosine, the user's names' head start, since they share probability with built-in synonyms.
OWN_BONUS = 0.01
# Likewise for these and their children, which otherwise lose to the thing that is drawn.
ARTWORK, ARTWORK_BONUS = ("drawing", "logo"), 0.02
# No text describes a blank image to SigLIP 2, so it is known by its likeness to other blank ones.
BLANK, MIN_BLANK_COSINE = "blank image", 0.93


class Recognized(NamedTuple):
    """Each image's names, surest first.

    Attributes:
        indices: (B, MOST_NAMES) into the recognizer's names, then `NONE`.
        probabilities: (B, MOST_NAMES).
        cosines: (B, N) with every name.
    """

    indices: tf.Tensor
    probabilities: tf.Tensor
    cosines: tf.Tensor


@functools.cache
def stored_vectors() -> dict[str, np.ndarray]:
    """Return the unit vectors of the built-in "names", of "people" and of "blank" images."""
    with np.load(VECTORS_FILE) as stored:
        return {key: stored[key].astype("float32") for key in stored}


def name_vectors(names: Sequence[Name], encode: Callable[[list[str]], np.ndarray]) -> np.ndarray:
    """Return the names' unit vectors (N, C), given a function from texts to their vectors."""
    vectors = keras.utils.normalize(encode([prompt for name in names for prompt in name.prompts]))
    sums = vectors.reshape(len(names), -1, vectors.shape[-1]).sum(axis=1)
    return np.asarray(keras.utils.normalize(sums), "float32")


class Recognizer:
    """Zero-shot recognition over the tree of names. Unsure of a child, it gives the parent.

    Args:
        own: The user's names. Each takes the category of the nearest built-in name.
        own_vectors: Their `name_vectors`.
        banned: Words in lower case. A name that holds one is never given.

    Attributes:
        names: The built-in names, then the user's.
    """

    def __init__(
        self,
        own: Sequence[Name] = (),
        own_vectors: np.ndarray | None = None,
        banned: Collection[str] = (),
    ) -> None:
        stored, names = stored_vectors(), list(built_in_names())
        vectors = stored["names"]
        if own_vectors is not None:
            nearest = (own_vectors @ vectors.T).argmax(axis=1)
            names += [
                replace(name, category=names[place].category)
                for name, place in zip(own, nearest, strict=True)
            ]
            vectors = np.concatenate([vectors, own_vectors])
        self.names = names
        self._vectors, self._people, self._blanks = vectors, stored["people"], stored["blank"]

        def marked(test: Callable[[Name], object]) -> np.ndarray:
            return np.array([bool(test(name)) for name in names], "float32")

        broad = {name.name for name in names if name.role == "broad"}
        is_broad, is_own = marked(lambda n: n.role == "broad"), marked(lambda n: n.role == "own")
        refines = marked(lambda name: name.parent and name.parent not in broad)
        is_banned = marked(lambda name: banned and not name.words().isdisjoint(banned))
        needed = np.where(np.maximum(is_broad, refines), MIN_SURE, MIN_PROBABILITY)
        self._needed = (needed + is_banned).astype("float32")
        self._is_kind = marked(lambda name: not name.parent) * (1 - is_banned)
        is_artwork = marked(lambda name: (name.parent or name.name) in ARTWORK)
        self._bonus = OWN_BONUS * is_own + ARTWORK_BONUS * is_artwork
        self._rank = 2 + is_own - is_broad
        self._is_graphic = marked(lambda name: name.category == NON_PHOTOGRAPH)
        self._guarded = marked(lambda name: name.is_animal or name.role == "likeness")
        self._blank = marked(lambda name: name.name == BLANK and name.role != "own")
        self._ends = np.array(subtree_ends(names), "int32")

    def __call__(self, vectors: tf.Tensor) -> Recognized:
        """Recognize the images whose vectors (B, C) these are."""
        vectors = tf.cast(vectors, tf.float32)
        vectors *= tf.math.rsqrt(_row_sum(tf.square(vectors)) + 1e-12)
        cosines = tf.matmul(vectors, self._vectors, transpose_b=True) + self._bonus
        alone, is_graphic = self._probabilities(vectors, cosines)
        total = self._with_descendants(alone)  # (B, N)
        fits = _as_float(total >= self._needed)
        # A non-photograph always gets its likeliest kind, or the decoder would invent a scene.
        kinds = total * self._is_kind
        is_likeliest = _as_float(kinds >= tf.maximum(_row_max(kinds), 1e-3))
        fits = tf.maximum(fits, is_graphic * is_likeliest)
        is_most_specific = fits * _as_float(self._with_descendants(fits) < 1.5)
        rank, indices = tf.math.top_k(is_most_specific * (total + self._rank), MOST_NAMES)
        probabilities = tf.gather(total, indices, batch_dims=1)
        return Recognized(tf.where(rank > 0, indices, NONE), probabilities, cosines)

    def _probabilities(self, vectors: tf.Tensor, cosines: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return probabilities (B, N) without descendants, and 1 (B, 1) for a non-photograph."""
        people = tf.matmul(vectors, self._people, transpose_b=True)
        # People take their share of the probability, and are never named.
        with_people = tf.nn.softmax(SCALE * tf.concat([cosines, people], axis=1))
        of_names = with_people[:, : len(self.names)]

        graphics = of_names * self._is_graphic
        is_best = _as_float(_row_max(graphics) >= _row_max(of_names))
        is_best *= _as_float(1 - _row_sum(of_names) < MAX_PEOPLE)
        is_graphic = _as_float(_row_sum(graphics) * (1 + is_best) >= MIN_NON_PHOTOGRAPH)
        near_person = _as_float(cosines < _row_max(people) + PERSON_MARGIN)
        things = (of_names - graphics) * (1 - self._guarded * near_person)
        chosen = is_graphic * graphics / (_row_sum(graphics) + 1e-12) + (1 - is_graphic) * things

        likeness = _row_max(tf.matmul(vectors, self._blanks, transpose_b=True))
        is_blank = _as_float(likeness >= MIN_BLANK_COSINE)
        return is_blank * self._blank + (1 - is_blank) * chosen, is_graphic

    def _with_descendants(self, values: tf.Tensor) -> tf.Tensor:
        """Sum (B, N) over each name's subtree, which is a run of neighbors."""
        running = tf.cumsum(values, axis=1)
        return tf.gather(running, self._ends - 1, axis=1) - running + values


def _as_float(mask: tf.Tensor) -> tf.Tensor:
    return tf.cast(mask, tf.float32)


def _row_max(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_max(values, axis=1, keepdims=True)


def _row_sum(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(values, axis=1, keepdims=True)
