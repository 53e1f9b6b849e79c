"""Measure the model on the validation split after each epoch."""

from typing import Any

import numpy as np
import tensorflow as tf

from keras_caption.decoding.compiled import CompiledSearch, as_tensors
from keras_caption.prefetch import mapped
from keras_caption.text import PAD, UNKNOWN
from keras_caption.training.batches import Corpus, pad_targets
from keras_caption.training.objectives import CorpusReward
from keras_caption.training.stage import TrainingContext
from keras_caption.training.updater import teacher_forced, weighted_accuracy, weighted_cross_entropy


class Validator:
    """A function that measures CIDEr, and the loss and word accuracy on the references.

    With `known_only`, the loss leaves out words that the model has no token for. On little data
    they are many, and their loss rises the longer it trains, however well it learns the rest.
    """

    def __init__(
        self,
        context: TrainingContext,
        corpus: Corpus,
        training_batch: int,
        known_only: bool = False,
    ) -> None:
        self.unscored = UNKNOWN if known_only else PAD
        self.model, self.store, self.corpus = context.model, context.store, corpus
        devices = context.devices
        # With no gradients to keep, twice the images of a training pass fit.
        self.batch_size = max(
            2 * training_batch // devices.replicas // devices.runtime.accumulation, 1
        )
        self.search = CompiledSearch(
            self.model, context.decoding, devices.uses_xla(self.model), corpus.vocabulary
        )
        self.cider = CorpusReward(corpus, bleu_weight=0, count_end=False)
        # Not XLA: it would compile again for each batch's count of tokens.
        self.measure = tf.function(
            self._loss_and_accuracy,
            [
                self.search.features_spec,
                tf.TensorSpec((None, None, None), tf.int32),
                tf.TensorSpec((None,), tf.int32),
            ],
            autograph=False,
        )

    def __call__(self) -> dict[str, Any]:
        examples, size = self.corpus.examples, self.batch_size
        parts = [slice(first, first + size) for first in range(0, len(examples), size)]
        ciders: list[float] = []
        sums = np.zeros(4)
        for part, stored in mapped(lambda part: (part, self.store.read(examples[part])), parts):
            features = as_tensors(stored, self.search.features_spec)
            best = self.search(features).tokens[:, :1]  # (B, 1, T)
            ciders += self.cider(range(len(examples))[part], best)[:, 0].tolist()
            targets = pad_targets(self.corpus.targets[part])
            positions = np.flatnonzero(targets != PAD).astype("int32")
            measured = self.measure(features, targets, positions).numpy()
            sums += [*measured, len(positions), np.sum(targets.ravel()[positions] != self.unscored)]
        # CIDEr weighs words by how few of the images have them, so one image has none.
        cider = 100 * float(np.mean(ciders)) if len(ciders) > 1 else None
        loss, accuracy = float(sums[0] / max(sums[3], 1)), float(sums[1] / sums[2])
        return {"val_loss": loss, "val_accuracy": 100 * accuracy, "val_cider": cider}

    def _loss_and_accuracy(
        self, features: tf.Tensor, targets: tf.Tensor, positions: tf.Tensor
    ) -> tf.Tensor:
        start = self.corpus.parts[0].start
        logits, words = teacher_forced(self.model, features, targets, positions, False, start)
        loss, _ = weighted_cross_entropy(logits, words, tf.cast(words != self.unscored, "float32"))
        return tf.stack([loss, weighted_accuracy(logits, words, 1.0)])
