"""One training stage: its batches, objective, optimizer and compiled step."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_caption.contract import CaptionModel, Tensor
from keras_caption.decoding.settings import Decoding
from keras_caption.features import FeatureStore
from keras_caption.prefetch import THREADS, mapped
from keras_caption.training.augmentation import Augmentation
from keras_caption.training.batches import Batches, Corpus, Shard
from keras_caption.training.devices import Devices
from keras_caption.training.objectives import CrossEntropy, SelfCritical
from keras_caption.training.settings import CrossEntropyStage, SelfCriticalStage, Stage
from keras_caption.training.updater import Updater

# A batch's local shards, each with its features already on its device.
Batch = tuple[list[Shard], list[tf.Tensor]]
Optimizer: TypeAlias = keras.optimizers.Optimizer
MakeOptimizer = Callable[[], Optimizer]
# The keys of a stage that a user's own optimizer stands in for.
OPTIMIZER_KEYS = (
    *("optimizer", "betas", "learning_rate", "schedule", "warmup_epochs", "milestones"),
    *("weight_decay", "clip_norm", "averaging"),
)


@dataclass(frozen=True)
class TrainingContext:
    """The model, data and devices shared by both training stages.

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
    """The steps of one stage: each reads a batch, chooses targets, and updates the weights."""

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
        augmentation = context.augmentation.without_windows() if is_scst else context.augmentation
        self.batches = Batches(
            context.corpus,
            context.store,
            batch_size=settings.batch_size,
            shards=shards,
            captions_per_image=captions,
            augmentation=augmentation,
            seed=self.seed,
            is_scst=is_scst,
            computed_grid_shape=self.model.computed_grid_shape,
        )
        self.rates = None
        own = context.optimizers.get("scst" if is_scst else "cross_entropy")
        weights, precision = self.model.trainable_weights, self.devices.precision
        pretrained = self.model.block_weights()
        with self.devices.strategy.scope():
            if own:
                self.optimizer = built(own(), weights, precision)
            else:
                self.rates = learning_rates(settings, self.batches.steps_per_epoch)
                self.optimizer = build_optimizer(
                    settings, self.rates, weights, precision, pretrained
                )
        self.model.scale_block_rate(self.optimizer)
        self._inner_optimizer = getattr(self.optimizer, "inner_optimizer", self.optimizer)
        self.averages: bool = self._inner_optimizer.use_ema

        self.objective: CrossEntropy | SelfCritical
        sampling, dropout = None, True
        if isinstance(settings, SelfCriticalStage):
            length = context.decoding.max_length or self.model.max_length
            capacity, smoothing = None, 0.0
            self.objective = SelfCritical(
                self.model, context.corpus, settings, length, self.devices, images
            )
            captions, dropout = self.objective.captions, settings.dropout
            if settings.candidates == "sample":
                sampling = self.objective.decodings[0], self.objective.constraints
        else:
            length, smoothing = self.model.max_length, settings.label_smoothing
            xla = self.devices.uses_xla(self.model)
            capacity = self.batches.most_tokens(settings.epochs) if xla else None
            self.objective = CrossEntropy()
        self.updater = Updater(
            self.model,
            self.optimizer,
            self.devices,
            shape=(images, captions, length),
            capacity=capacity,
            label_smoothing=smoothing,
            clip_norm=0.0 if own else settings.clip_norm,
            sampling=sampling,
            training=dropout,
        )

    def epoch(self, epoch: int, first_step: int) -> Iterator[Batch]:
        """Return the epoch's remaining batches, read and copied to the devices in advance."""
        passes = range(self.devices.runtime.accumulation)
        replicas = self.devices.local_ids
        wanted = [n * self.devices.replicas + replica for n in passes for replica in replicas]

        def prepared(step: int) -> Batch:
            shards = self.batches.batch(epoch, step, wanted)
            return shards, self._on_devices(shards)

        return mapped(prepared, range(first_step, self.batches.steps_per_epoch), THREADS, THREADS)

    def step(self, batch: Batch, epoch: int, step: int) -> tuple[list[tf.Tensor], float]:
        """Learn from one batch. Returns `Updater.update`'s measures, and this worker's reward."""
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
        """Return the recipe's rate at that step, or the present rate of a user's optimizer."""
        if self.rates is not None:
            return float(self.rates[epoch * self.batches.steps_per_epoch + step])
        rate = getattr(self._inner_optimizer, "learning_rate", None)
        return None if rate is None else float(rate)

    @contextlib.contextmanager
    def averaged_weights(self) -> Iterator[None]:
        """Give the model its moving average inside the block, if the stage keeps one."""
        latest = self.model.get_weights()
        self._inner_optimizer.finalize_variable_values(self.model.trainable_weights)
        try:
            yield
        finally:
            self.model.set_weights(latest)

    def optimizer_variables(self) -> tuple[list[keras.Variable], list[keras.Variable]]:
        """Return the optimizer's variables, and separately those of float16's loss scaling."""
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


def learning_rates(stage: Stage, steps_per_epoch: int) -> np.ndarray:
    """Return the rate at each step of the stage."""
    step = np.arange(stage.epochs * steps_per_epoch)
    warmup = round(stage.warmup_epochs * steps_per_epoch)
    rates = np.full(len(step), stage.learning_rate)
    if stage.schedule == "cosine":
        progress = np.maximum(step - warmup, 0) / max(len(step) - warmup, 1)
        rates *= (1 + np.cos(np.pi * progress)) / 2
    for epoch, rate in sorted(stage.milestones.items()):
        rates[(epoch - 1) * steps_per_epoch :] = rate
    return (rates * np.minimum((step + 1) / max(warmup, 1), 1)).astype("float32")


class TabulatedRate(keras.optimizers.schedules.LearningRateSchedule):
    """A schedule that looks each step's rate up in a table."""

    def __init__(self, rates: np.ndarray) -> None:
        self.rates = rates

    def __call__(self, step: Tensor) -> Tensor:
        return ops.take(self.rates, ops.minimum(ops.cast(step, "int32"), len(self.rates) - 1))

    def get_config(self) -> dict[str, float]:
        # For trackers, which log it as a parameter. The recipe is what makes the table again.
        return {"peak": float(self.rates.max()), "steps": len(self.rates)}


def build_optimizer(
    stage: Stage,
    rates: np.ndarray,
    weights: Sequence[keras.Variable],
    precision: str,
    pretrained: Sequence[keras.Variable] = (),
) -> Optimizer:
    """Build the optimizer that the recipe describes."""
    shared = {
        "learning_rate": TabulatedRate(rates),
        "use_ema": bool(stage.averaging),
        "ema_momentum": stage.averaging,
        "weight_decay": stage.weight_decay or None,
    }
    if stage.optimizer == "rmsprop":
        # Keras adds epsilon inside the square root, where its default would freeze faint branches.
        optimizer = keras.optimizers.RMSprop(rho=stage.betas[0], epsilon=1e-14, **shared)
    elif stage.optimizer == "muon":
        optimizer = keras.optimizers.Muon(
            adam_beta_1=stage.betas[0],
            adam_beta_2=stage.betas[1],
            adam_weight_decay=shared["weight_decay"],
            **shared,
        )
    else:
        optimizer = keras.optimizers.Adam(beta_1=stage.betas[0], beta_2=stage.betas[1], **shared)
    # Decay would run at the stage's whole rate, and wear away what a backbone's blocks know.
    optimizer.exclude_from_weight_decay([*(w for w in weights if len(w.shape) < 2), *pretrained])
    return built(optimizer, weights, precision)


def built(optimizer: Optimizer, weights: Sequence[keras.Variable], precision: str) -> Optimizer:
    """Return `optimizer` with its variables, inside the loss scaling that float16 needs."""
    is_scaled = isinstance(optimizer, keras.optimizers.LossScaleOptimizer)
    if precision == "mixed_float16" and not is_scaled:
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(weights)
    return optimizer
