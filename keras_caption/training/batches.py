"""Make the arrays of each training step.

A batch is a pure function of the seed, the epoch and its place in the epoch. So a resumed run, and
every worker of a cluster, can make any batch without having made those before it.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from keras_caption.data.dataset import Example
from keras_caption.features import FeatureStore
from keras_caption.text import END, PAD, SPECIAL_COUNT, START, Vocabulary, tokenize
from keras_caption.text.written import written_text
from keras_caption.training.augmentation import Augmentation, Augmented


class Part(NamedTuple):
    """The examples of one source, which follow those of the part before.

    Attributes:
        size: How many.
        start: The token of their style.
        weight: How many of them an epoch has, for each example of the first part.
        scst_weight: The same during SCST.
    """

    size: int
    start: int = START
    weight: float = 1.0
    scst_weight: float = 1.0


class Corpus:
    """The training split's captions as ids.

    Attributes:
        references: Per image, its captions, whole, as the `scored_ids` of standard tokens.
        targets: Per image, (captions, length): what the model learns to say, then padding. These
            are the references, and any `masked` captions, which teach the use of names.
        masked: Per image, those of its targets. Empty for a model that uses no names.
        starts: Per image, the token of its style.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        tokens: Sequence[Sequence[Sequence[str]]],
        vocabulary: Vocabulary,
        max_length: int,
        parts: Sequence[Part] = (),
        masked: Sequence[Sequence[Sequence[str]]] = (),
    ) -> None:
        self.examples, self.vocabulary = examples, vocabulary
        self.parts = parts or [Part(len(examples))]
        self.starts = np.concatenate([np.full(p.size, p.start, "int32") for p in self.parts])
        self._ids = dict(zip(vocabulary.words, vocabulary.encode(vocabulary.words), strict=True))
        scored, mode = tokens, vocabulary.mode
        if vocabulary.as_written:
            scored = [[tokenize(written_text(c, mode), mode) for c in cs] for cs in tokens]
        self.references = [list(map(self.scored_ids, captions)) for captions in scored]
        self.targets = []
        for image, plain in enumerate(tokens):
            captions = [*masked[image], *plain] if masked else plain
            # A caption that is cut short does not get the end token: it has not ended there.
            rows = [[*vocabulary.encode(caption), END][:max_length] for caption in captions]
            width = max(map(len, rows))
            self.targets.append(
                np.array([row + [PAD] * (width - len(row)) for row in rows], "int32")
            )
        self.masked = [self.targets[image][: len(each)] for image, each in enumerate(masked)]

    def scored_ids(self, words: Sequence[str]) -> list[int]:
        """Encode words for the reward. Unknown ones get distinct ids past the vocabulary."""
        return [self._ids.setdefault(word, SPECIAL_COUNT + len(self._ids)) for word in words]


def pad_targets(targets: Sequence[np.ndarray], captions: int | None = None) -> np.ndarray:
    """Stack images' targets as (B, N, T). N is `captions`, or else the most that any has."""
    most, length = np.max([image.shape for image in targets], axis=0)
    padded = np.full((len(targets), captions or most, length), PAD, "int32")
    for row, image in zip(padded, targets, strict=True):
        row[: len(image), : image.shape[1]] = image
    return padded


@dataclass(frozen=True)
class Shard:
    """The part of a batch that one device takes in one pass.

    Attributes:
        images: (B,) indices into the corpus.
        present: (B,) False for the repeats that fill an epoch's last batch.
        features: (B, ...), or `Augmented` for a model with trainable blocks.
        channel_scales: To multiply `features` by, or None. That is left to the device: on the host
            it would cost more than all else, and double the bytes to copy.
        starts: (B,) the token that each image's captions follow.
        targets: (B, N, T).
        batch_images: How many present images the whole batch has.
        batch_tokens: How many tokens it has.
    """

    images: np.ndarray
    present: np.ndarray
    features: Any
    channel_scales: np.ndarray | None
    starts: np.ndarray
    targets: np.ndarray
    batch_images: int
    batch_tokens: int


@dataclass(frozen=True)
class Batches:
    """Shuffled batches of `batch_size` images, each cut into `shards` equal parts."""

    corpus: Corpus
    store: FeatureStore
    batch_size: int
    shards: int
    captions_per_image: int
    augmentation: Augmentation
    seed: tuple[int, ...]
    is_scst: bool = False
    computed_grid_shape: tuple[int, ...] | None = None

    @functools.cached_property
    def draws(self) -> tuple[tuple[int, int], ...]:
        """The size of each part of the corpus, and the number of its examples in an epoch."""
        parts = self.corpus.parts
        weights = [part.scst_weight if self.is_scst else part.weight for part in parts]
        counts = [math.ceil(round(weight * parts[0].size, 6)) for weight in weights]
        return tuple((part.size, count) for part, count in zip(parts, counts, strict=True))

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(sum(count for _, count in self.draws) / self.batch_size)

    def batch(self, epoch: int, step: int, wanted: Sequence[int]) -> list[Shard]:
        """Return the `wanted` shards of one step's batch. Any number of threads may ask at once."""
        size = self.batch_size // self.shards
        images, present, targets = self._plan(epoch, step)
        totals = int(present.sum()), int(np.count_nonzero(targets))
        starts = self.corpus.starts[images]
        parts = [slice(shard * size, (shard + 1) * size) for shard in wanted]
        return [
            Shard(
                images[p],
                present[p],
                *self._features(images[p], epoch),
                starts[p],
                targets[p],
                *totals,
            )
            for p in parts
        ]

    def most_tokens(self, epochs: int) -> int:
        """Return the most tokens that any shard will hold in so many epochs."""
        plans = (self._plan(*place) for place in np.ndindex(epochs, self.steps_per_epoch))
        return max(
            int(np.count_nonzero(targets.reshape(self.shards, -1), axis=1).max())
            for _, _, targets in plans
        )

    def _plan(self, epoch: int, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        order = _epoch_order(self.draws, self.seed, epoch)
        places = np.arange(step * self.batch_size, (step + 1) * self.batch_size)
        images, present = order[places % len(order)], places < len(order)
        chosen = [self._captions(image, epoch) for image in images]
        targets = pad_targets(chosen, self.captions_per_image)
        targets[~present] = PAD
        return images, present, targets

    def _captions(self, image: int, epoch: int) -> np.ndarray:
        """Return an image's captions for this epoch. More than fit in a batch take turns."""
        targets, count = self.corpus.targets[image], self.captions_per_image
        if len(targets) <= count:
            return targets
        return targets[(epoch * count + np.arange(count)) % len(targets)]

    def _features(self, images: np.ndarray, epoch: int) -> tuple[Any, np.ndarray | None]:
        """Return a shard's `features` and `channel_scales`."""
        examples, changes = [self.corpus.examples[image] for image in images], self.augmentation
        grid_shape = self.computed_grid_shape
        if changes == Augmentation() and not grid_shape:
            return self.store.read(examples), None
        rngs = [np.random.default_rng([*self.seed, epoch, 1 + image]) for image in images]
        grids = self.store.read(examples, [changes.mirror and rng.random() < 0.5 for rng in rngs])
        if grid_shape:
            # The grid does not exist yet, so the model changes it. The draws are the same.
            side, _, channels = grid_shape
            windows = [
                changes.window_map(side, side, rng) if changes.needs_grid else np.eye(side**2)
                for rng in rngs
            ]
            kept = [changes.channel_scales(channels, rng) for rng in rngs]
            return Augmented(grids, np.array(windows, "float32"), np.array(kept)), None
        if changes.needs_grid:
            grids = np.stack(list(map(changes.window, grids, rngs)))
        if not changes.channel_dropout:
            return grids, None
        scales = np.stack([changes.channel_scales(grids.shape[-1], rng) for rng in rngs])  # (B, C)
        return grids, np.expand_dims(scales, tuple(range(1, grids.ndim - 1)))


@functools.lru_cache(2)
def _epoch_order(
    draws: tuple[tuple[int, int], ...], seed: tuple[int, ...], epoch: int
) -> np.ndarray:
    """Shuffle the first part with those examples of the other parts whose turn it is."""
    first = draws[0][0]
    chosen = [np.arange(first)]
    for size, count in draws[1:]:
        queue = np.random.default_rng([*seed, first, size]).permutation(size)
        chosen.append(first + queue[(epoch * count + np.arange(count)) % size])
        first += size
    return np.random.default_rng([*seed, epoch]).permutation(np.concatenate(chosen))
