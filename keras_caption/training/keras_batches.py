"""A split's batches, for Keras's own `fit`."""

import math

import keras
import numpy as np

from keras_caption.features import FeatureStore
from keras_caption.text import PAD
from keras_caption.training.augmentation import Augmentation
from keras_caption.training.batches import Batches, Corpus, pad_targets
from keras_caption.training.settings import CrossEntropyStage

KerasBatch = tuple[tuple[np.ndarray, np.ndarray], np.ndarray]


class KerasBatches(keras.utils.PyDataset):
    """Batches of `(features, tokens), targets`, in order and with every caption.

    Both `tokens` and `targets` are (B, N, T), with the same N and T in every batch, as Keras needs.
    Where a target is padding its token is too, and that is what the model masks.
    """

    def __init__(self, corpus: Corpus, store: FeatureStore, batch_size: int) -> None:
        super().__init__()
        self.corpus, self.store, self.batch_size = corpus, store, batch_size
        self.captions, self.length = np.max([rows.shape for rows in corpus.targets], axis=0)

    def __len__(self) -> int:
        return math.ceil(len(self.corpus.examples) / self.batch_size)

    def __getitem__(self, index: int) -> KerasBatch:
        features, starts, targets = self._read(range(len(self))[index])
        targets = np.pad(targets, [(0, 0), (0, 0), (0, self.length - targets.shape[-1])])
        tokens = np.roll(targets, 1, axis=-1)
        tokens[..., 0] = starts[:, None]
        tokens[targets == PAD] = PAD
        features = keras.tree.map_structure(lambda part: part.astype("float32"), features)
        return (features, tokens), targets

    def _read(self, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        part, corpus = slice(step * self.batch_size, (step + 1) * self.batch_size), self.corpus
        targets = pad_targets(corpus.targets[part], self.captions)
        return self.store.read(corpus.examples[part]), corpus.starts[part], targets


class ShuffledKerasBatches(KerasBatches):
    """The batches of the cross-entropy stage: mixed, shuffled and augmented anew for each epoch."""

    def __init__(
        self,
        corpus: Corpus,
        store: FeatureStore,
        stage: CrossEntropyStage,
        augmentation: Augmentation,
        seed: int,
        computed_grid_shape: tuple[int, ...] | None = None,
    ) -> None:
        super().__init__(corpus, store, stage.batch_size)
        self.captions, self.epoch = min(self.captions, stage.captions_per_image), 0
        self.batches = Batches(
            corpus,
            store,
            stage.batch_size,
            1,
            self.captions,
            augmentation,
            (seed, 0),
            computed_grid_shape=computed_grid_shape,
        )
        self._is_used = False

    def __len__(self) -> int:
        return self.batches.steps_per_epoch

    def on_epoch_end(self) -> None:
        # Keras calls this more than once an epoch, and captions that take turns would be skipped.
        self.epoch, self._is_used = self.epoch + self._is_used, False

    def _read(self, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self._is_used = True
        [shard] = self.batches.batch(self.epoch, step, [0])
        scales, present = shard.channel_scales, shard.present
        features = shard.features if scales is None else shard.features * scales
        features = keras.tree.map_structure(lambda part: part[present], features)
        return features, shard.starts[present], shard.targets[present]
