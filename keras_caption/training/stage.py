"""One stage's machinery: its batches, objective, optimizer and compiled step."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from keras_caption.backbones.trained_blocks import WithBlocks
from keras_caption.contract import CaptionModel
from keras_caption.decoding.settings import Decoding
from keras_caption.features import FeatureStore
from keras_caption.prefetch import THREADS, mapped
from keras_caption.training.augmentation import Augmentation
from keras_caption.training.batches import Batches, Corpus, Shard
from keras_caption.training.devices import Devices
from keras_caption.training.objectives import CrossEntropy, SelfCritical
from keras_caption.training.optimizers import MakeOptimizer, build_optimizer, built, learning_rates
from keras_caption.training.settings import CrossEntropyStage, SelfCriticalStage
from keras_caption.training.updater import Updater

# A batch's local shards, each with its features already on its device.
Batch = tuple[list[Shard], list[tf.Tensor]]


@dataclass(frozen=True)
class TrainingContext:
    """What both stages share: who learns, from what, and where.

    `optimizers` has, by the name of a stage, what gives the user's own in place of the recipe's.
    """

    model: CaptionModel
    corpus: Corpus
    store: FeatureStore
    augmentation: Augmentation
    devices: Devices
    decoding: Decoding
    seed: int
    optimizers: Mapping[str, MakeOptimizer] = field(default_factory=dict)


class StageRunner:
    def __init__(
        self, context: TrainingContext, settings: CrossEntropyStage | SelfCriticalStage
    ) -> None:
        self.model, self.devices, self.settings = context.model, context.devices, settings
        is_scst = isinstance(settings, SelfCriticalStage)
        self.seed = (context.seed, int(is_scst))
        shards = self.devices.replicas * self.devices.runtime.accumulation
        images = settings.batch_size // shards
        most_captions = max(map(len, context.corpus.targets))
        captions = min(getattr(settings, "captions_per_image", 1), most_captions)
        self.batches = Batches(
            context.corpus,
            context.store,
            settings.batch_size,
            shards,
            captions,
            context.augmentation,
            self.seed,
            is_scst,
            self.model.backbone if isinstance(self.model, WithBlocks) else None,
        )
        self.rates = None
        own = context.optimizers.get("scst" if is_scst else "cross_entropy")
        weights, precision = self.model.trainable_weights, self.devices.precision
        pretrained = self.model.blocks.weights if isinstance(self.model, WithBlocks) else []
        with self.devices.strategy.scope():
            if own:
                self.optimizer = built(own(), weights, precision)
            else:
                self.rates = learning_rates(settings, self.batches.steps_per_epoch)
                self.optimizer = build_optimizer(
                    settings, self.rates, weights, precision, pretrained
                )
        if isinstance(self.model, WithBlocks):
            self.model.slow_down(self.optimizer)
        self._inner_optimizer = getattr(self.optimizer, "inner_optimizer", self.optimizer)
        self.averages: bool = self._inner_optimizer.use_ema

        self.objective: CrossEntropy | SelfCritical
        sampling, dropout = None, True
        if isinstance(settings, SelfCriticalStage):
            length = context.decoding.max_length or self.model.max_length
            capacity, smoothing = None, 0.0
            captions, dropout = settings.count, settings.dropout
            self.objective = SelfCritical(
                self.model, context.corpus, settings, length, self.devices, images
            )
            if settings.candidates == "sample":
                sampling = self.objective.decodings[0], self.objective.steering
        else:
            length, smoothing = self.model.max_length, settings.label_smoothing
            xla = self.devices.uses_xla(self.model)
            capacity = self.batches.most_tokens(settings.epochs) if xla else None
            self.objective = CrossEntropy()
        self.updater = Updater(
            self.model,
            self.optimizer,
            self.devices,
            (images, captions, length),
            capacity,
            smoothing,
            0.0 if own else settings.clip_norm,
            sampling,
            dropout,
        )

    def epoch(self, epoch: int, first_step: int) -> Iterator[Batch]:
        """The epoch's remaining batches, read and copied to the devices ahead of their use."""
        passes = range(self.devices.runtime.accumulation)
        replicas = self.devices.local_ids
        wanted = [n * self.devices.replicas + replica for n in passes for replica in replicas]

        def prepared(step: int) -> Batch:
            shards = self.batches.batch(epoch, step, wanted)
            return shards, self._on_devices(shards)

        return mapped(prepared, range(first_step, self.batches.steps_per_epoch), THREADS, THREADS)

    def step(self, batch: Batch, epoch: int, step: int) -> tuple[list[tf.Tensor], float]:
        """Learn from one batch. Gives `Updater.update`'s measures, and this worker's reward."""
        seed, width = (*self.seed, epoch, step), len(self.devices.local)
        passes, reward = [], 0.0
        for first in range(0, len(batch[0]), width):
            shards, features = (part[first : first + width] for part in batch)
            chosen, earned = self.objective.choose(shards, features, seed)
            passes.append(
                [
                    self.updater.pack(images, *weighted, shard.starts)
                    for shard, images, weighted in zip(shards, features, chosen, strict=True)
                ]
            )
            reward += earned
        return self.updater.update(passes, seed), reward

    def learning_rate(self, epoch: int, step: int) -> float | None:
        """The recipe's rate at that step, or the present one of a user's optimizer that has one."""
        if self.rates is not None:
            return float(self.rates[epoch * self.batches.steps_per_epoch + step])
        rate = getattr(self._inner_optimizer, "learning_rate", None)
        return None if rate is None else float(rate)

    @contextlib.contextmanager
    def averaged_weights(self) -> Iterator[None]:
        """Inside the block, the model has its moving average, if the stage keeps one."""
        latest = self.model.get_weights()
        self._inner_optimizer.finalize_variable_values(self.model.trainable_weights)
        try:
            yield
        finally:
            self.model.set_weights(latest)

    def optimizer_variables(self) -> tuple[list[keras.Variable], list[keras.Variable]]:
        """The optimizer's variables, and apart those of loss scaling, which only float16 has."""
        inner = self._inner_optimizer.variables
        ids = set(map(id, inner))
        return inner, [variable for variable in self.optimizer.variables if id(variable) not in ids]

    def _on_devices(self, shards: Sequence[Shard]) -> list[tf.Tensor]:
        placed = []
        for number, shard in enumerate(shards):
            with tf.device(self.devices.local[number % len(self.devices.local)]):
                features = tf.nest.map_structure(np.ascontiguousarray, shard.features)
                features = tf.nest.map_structure(tf.identity, features)
                if shard.channel_scales is not None:
                    features = tf.cast(features, tf.float32) * shard.channel_scales
                dtype = self.model.compute_dtype
                placed.append(tf.nest.map_structure(partial(tf.cast, dtype=dtype), features))
        return placed
