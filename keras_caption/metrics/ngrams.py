"""Match the n-grams of candidates and references: the core of BLEU, CIDEr and the reward.

A term is a distinct n-gram of one sentence. The references' terms are sorted once, so a batch costs
a few binary searches whatever the size of the corpus.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

MAX_ORDER = 4
_EMPTY_KEY = -1  # Of the n-gram with no tokens, which so gets the id 0.


@dataclass(frozen=True)
class NgramMatches:
    """The matches of C candidates, as P pairs of a candidate and a reference of its image."""

    lengths: np.ndarray  # (C,)
    candidate: np.ndarray  # (P,), ascending: whose pair it is.
    reference_lengths: np.ndarray  # (P,)
    correct: np.ndarray  # (C, orders): how many of its n-grams the references allow.
    cosines: np.ndarray  # (P, orders): of the tf-idf vectors, with the clipped one in the product.
    has_weights: bool  # False when every image has every n-gram, so that all weights are 0.


class ReferenceIndex:
    """Each image's references as token ids, prepared for matching. An image is one document."""

    def __init__(self, references: Sequence[Sequence[Sequence[int]]]) -> None:
        sentences = list(chain.from_iterable(references))
        self.per_image = np.fromiter(map(len, references), np.int64)
        self._first = np.cumsum(self.per_image) - self.per_image
        self._lengths = np.fromiter(map(len, sentences), np.int64)
        self._terms, self._counts, keys = _count_ngrams(sentences, known=np.array([_EMPTY_KEY]))
        self._keys = np.append(_EMPTY_KEY, keys)
        ids, rows = _unpack(self._terms)
        image = np.repeat(np.arange(len(references)), self.per_image * MAX_ORDER)[rows]
        found = ids[np.diff(_pack(ids, image), prepend=-1) != 0]  # Once for each image.
        # One more weight, for all the n-grams that no reference has.
        self._idf = np.log(len(references) / np.append(np.bincount(found), 0).clip(min=1))
        self._has_weights = bool(self._idf[1:-1].any())
        self._norms = np.sqrt(self._dot(ids, self._counts**2, rows, len(sentences)))

    def match(self, candidates: Sequence[Sequence[int]], images: np.ndarray) -> NgramMatches:
        """Match `candidates[i]` with the references of `images[i]`."""
        terms, counts, _ = _count_ngrams(candidates, self._keys)
        ids, rows = _unpack(terms)
        first, sizes, owner = self._first[images], self.per_image[images], rows // MAX_ORDER
        candidate, reference = _expand(first, sizes)
        # An image's references are neighbors, so their terms for one n-gram are too.
        bounds = np.stack([first, first + sizes], axis=1)[owner] * MAX_ORDER
        start, stop = np.searchsorted(self._terms, _pack(ids[:, None], bounds)).T
        said, wanted = _expand(start, stop - start)
        clipped = np.minimum(counts[said], self._counts[wanted])  # So that repeats earn nothing.
        # An n-gram is correct as often as the one reference that has it most often allows.
        correct = np.zeros_like(counts)
        np.maximum.at(correct, said, clipped)
        to_pair = (np.cumsum(sizes) - sizes - first) * MAX_ORDER
        pair_rows = _unpack(self._terms[wanted])[1] + to_pair[owner[said]]
        products = self._dot(ids[said], clipped * self._counts[wanted], pair_rows, len(candidate))
        norms = np.sqrt(self._dot(ids, counts**2, rows, len(candidates)))[candidate]
        norms *= self._norms[reference]
        return NgramMatches(
            lengths=np.fromiter(map(len, candidates), np.int64),
            candidate=candidate,
            reference_lengths=self._lengths[reference],
            correct=_row_sums(correct, rows, len(candidates)),
            cosines=products / np.where(norms > 0, norms, 1),
            has_weights=self._has_weights,
        )

    def _dot(
        self, ids: np.ndarray, products: np.ndarray, rows: np.ndarray, count: int
    ) -> np.ndarray:
        """Turn the products of two sentences' counts into the dot products of their tf-idf."""
        return _row_sums(products * self._idf.take(ids, mode="clip") ** 2, rows, count)


def _count_ngrams(
    sentences: Sequence[Sequence[int]], known: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sorted terms, their counts, and the keys of the n-grams not `known`.

    A term packs an n-gram's id with its row, which is sentence * MAX_ORDER + order.
    An n-gram's key packs the id of its first n - 1 tokens with its last token. Its id is the key's
    position in `known`, or else among the new keys, which follow.
    """
    tokens = np.fromiter(chain.from_iterable(sentences), np.int64)
    lengths = np.fromiter(map(len, sentences), np.int64)
    sentence = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    last, ends = np.arange(len(tokens)), np.cumsum(lengths)
    ids = np.zeros_like(tokens)
    terms, new_keys = [], known[:0]
    for order in range(MAX_ORDER):
        keys, positions = np.unique(_pack(ids, tokens[last]), return_inverse=True)
        ids = np.searchsorted(known, keys)
        is_new = known.take(ids, mode="clip") != keys
        ids[is_new] = len(known) + len(new_keys) + np.arange(is_new.sum())
        new_keys = np.append(new_keys, keys[is_new])
        ids = ids[positions]
        terms.append(_pack(ids, sentence * MAX_ORDER + order))
        grows = last + 1 < ends[sentence]
        sentence, last, ids = sentence[grows], last[grows] + 1, ids[grows]
    return *np.unique(np.concatenate(terms), return_counts=True), new_keys


def _pack(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return high << 32 | low


def _unpack(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return packed >> 32, packed & (2**32 - 1)


def _row_sums(values: np.ndarray, rows: np.ndarray, sentences: int) -> np.ndarray:
    return np.bincount(rows, values, sentences * MAX_ORDER).reshape(-1, MAX_ORDER)


def _expand(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the members of the ranges [start, start + size): each one's range and value."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) + (starts - np.cumsum(sizes) + sizes)[owner]
