"""Features for captions that have no image, made from the images that do have captions.

A ridge regression predicts an image's mean features from the words of its captions. A text then
takes the grid of an image with a similar prediction, shifted from that prediction to its own.
So a synthetic grid has a real image's detail and noise, and reveals no more of its words.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from keras_caption.data.dataset import Example
from keras_caption.features.store import FeatureStore

MAX_IMAGES = 16_384
MAX_WORDS = 4096
RIDGE = 1.0
# A text takes its grid from one of this many images, so that no image serves a whole subject.
NEIGHBORS = 8
READ_BATCH_SIZE = 64

Captions = Sequence[Sequence[str]]


class SyntheticFeatures:
    """The `FeatureStore` of `store`'s images, and of `texts` too.

    Args:
        store: Real features.
        with_images: Training examples in `store`, with their tokenized captions.
        texts: Examples with no image, likewise.
    """

    def __init__(
        self,
        store: FeatureStore,
        with_images: Mapping[Example, Captions],
        texts: Mapping[Example, Captions],
    ) -> None:
        self.store, self.shape, self.identity = store, store.shape, store.identity
        self.rows = {example: row for row, example in enumerate(texts)}
        spread = np.linspace(0, len(with_images) - 1, min(len(with_images), MAX_IMAGES)).astype(int)
        examples = list(with_images)
        self.neighbors = [examples[place] for place in spread]
        known, self.bags = _tf_idf([with_images[e] for e in self.neighbors], list(texts.values()))
        means = np.concatenate(
            [
                _cell_means(store.read(self.neighbors[first : first + READ_BATCH_SIZE]))
                for first in range(0, len(self.neighbors), READ_BATCH_SIZE)
            ]
        )
        self.weights, self.expected = ridge(known, means - means.mean(axis=0))
        lengths = np.linalg.norm(self.expected, axis=1, keepdims=True)
        # (W, P), so that a text's few words rank the images without going through every channel.
        self.similarity = self.weights @ (self.expected / np.maximum(lengths, 1e-12)).T

    def has(self, example: Example) -> bool:
        return example in self.rows or self.store.has(example)

    def source_of(self, example: Example) -> str:
        return "" if example in self.rows else self.store.source_of(example)

    def read(
        self, examples: Sequence[Example], mirrored: Sequence[bool] | None = None
    ) -> np.ndarray:
        real, shifts = list(examples), {}
        for place, example in enumerate(examples):
            if (row := self.rows.get(example)) is not None:
                real[place], shifts[place] = self._nearest(row)
        features = self.store.read(real, mirrored)
        is_real = _real_cells(features)
        for place, shift in shifts.items():
            features[place][is_real[place]] += shift
        return features

    def _nearest(self, row: int) -> tuple[Example, np.ndarray]:
        """Return the image whose grid a text takes, and the shift (C,) of its cells."""
        bag = self.bags[[row]]
        unlike = -(bag @ self.similarity)[0]  # (P,)
        rank = row % min(NEIGHBORS, len(unlike))
        neighbor = np.argpartition(unlike, rank)[rank]
        return self.neighbors[neighbor], (bag @ self.weights)[0] - self.expected[neighbor]


def ridge(bags: sparse.csr_array, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights (W, C) from `bags` (P, W) to `targets` (P, C), and each row's prediction.

    A row is predicted as if it had been left out, since a text was not fitted either.
    """
    inverse = np.linalg.inv((bags.T @ bags).toarray() + RIDGE * np.eye(bags.shape[1], dtype="f4"))
    weights = inverse @ (bags.T @ targets)
    leverage = bags.multiply(bags @ inverse).sum(axis=1)[:, None]
    return weights, targets - (targets - bags @ weights) / (1 - leverage)


def _tf_idf(known: Sequence[Captions], texts: Sequence[Captions]) -> list[sparse.csr_array]:
    """Return the unit tf-idf rows of `known` and of `texts`, over the words of `known`."""
    documents = Counter(word for captions in known for word in sorted(_counts(captions)))
    common = documents.most_common(MAX_WORDS)
    columns = {word: column for column, (word, _) in enumerate(common)}
    rarity = np.log((1 + len(known)) / np.array([count for _, count in common]))

    def bags(examples: Sequence[Captions]) -> sparse.csr_array:
        cells = [
            (row, columns[word], count)
            for row, captions in enumerate(examples)
            for word, count in _counts(captions).items()
            if word in columns
        ]
        rows, words, counts = np.array(cells, int).reshape(-1, 3).T
        values = (1 + np.log(counts)) * rarity[words]
        values /= np.sqrt(np.bincount(rows, values**2))[rows]
        return sparse.csr_array((values, (rows, words)), (len(examples), len(columns)), "float32")

    return [bags(known), bags(texts)]


def _counts(captions: Captions) -> Counter[str]:
    return Counter(word for caption in captions for word in caption)


def _cell_means(features: np.ndarray) -> np.ndarray:
    cells = features.reshape(len(features), -1, features.shape[-1])
    share = _real_cells(features).reshape(len(features), -1, 1).mean(axis=1, dtype="float32")
    return cells.mean(axis=1, dtype="float32") / np.where(share, share, 1)


def _real_cells(features: np.ndarray) -> np.ndarray:
    """Return which cells are no padding. Only regions (B, N, C) have any, as rows of zeros."""
    is_regions = features.ndim == 3
    return np.asarray(features.any(axis=-1)) if is_regions else np.ones(features.shape[:-1], bool)
