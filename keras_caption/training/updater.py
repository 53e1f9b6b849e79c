"""One update of the weights: the only place where gradients are taken.

Both stages minimise a weighted sum of token losses. They differ only in which tokens, and in the
weights: 1 / tokens for cross-entropy, and advantage / candidates for SCST. Weights are normalised
over the whole batch, so the gradients of its shards simply add up.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_caption.backbones.augmented import Augmented
from keras_caption.backbones.trained_blocks import WithBlocks
from keras_caption.contract import CaptionModel
from keras_caption.decoding.rules import allowed_logits
from keras_caption.decoding.settings import Decoding
from keras_caption.decoding.steering import Steering
from keras_caption.text import PAD, START
from keras_caption.training.devices import Devices
from keras_caption.training.losses import teacher_forced, weighted_accuracy, weighted_cross_entropy

# Rounding the token count up to a multiple of this lets kernels be reused between steps.
TOKEN_GRANULE = 32


class TokenBatch(NamedTuple):
    """What one device learns from in one pass.

    Attributes:
        features: (B, ...).
        targets: (B, N, T).
        positions: (P,) the places in `targets` that are computed.
        weights: (P,) the weight of each one's loss.
        starts: (B,) the token that each image's captions follow.
    """

    features: Any
    targets: Any
    positions: Any
    weights: Any
    starts: Any


def batch_features_spec(model: CaptionModel, images: int) -> Any:
    """What a training batch's features are, once they are on a device."""
    features = tf.TensorSpec((images, *model.feature_shape), model.compute_dtype)
    if not isinstance(model, WithBlocks):
        return features
    side, _, channels = model.backbone.grid_shape
    windows = tf.TensorSpec((images, side**2, side**2))
    return Augmented(features, windows, tf.TensorSpec((images, channels)))


class Updater:
    """Compiles and runs a model's training step.

    Args:
        model: Made in the scope of `devices.strategy`, like `optimizer`.
        optimizer: Built.
        devices: Where to run.
        shape: (B, N, T): a batch's images, captions for each, and most tokens in one.
        capacity: The most tokens in a batch. Only XLA needs it, and pads every batch to it.
        label_smoothing: See `CrossEntropyStage`.
        clip_norm: See `Stage`.
        sampling: The settings that drew the targets, if they are the model's own samples.
        training: Passed to the model, for its dropout and batch norms.
    """

    def __init__(
        self,
        model: CaptionModel,
        optimizer: keras.optimizers.Optimizer,
        devices: Devices,
        shape: tuple[int, int, int],
        capacity: int | None = None,
        label_smoothing: float = 0.0,
        clip_norm: float = 0.0,
        sampling: tuple[Decoding, Steering] | None = None,
        training: bool = True,
    ) -> None:
        self.model, self.optimizer, self.devices = model, optimizer, devices
        self.label_smoothing, self.clip_norm, self.sampling = label_smoothing, clip_norm, sampling
        self.training = training
        xla = devices.uses_xla(model)
        self.length = shape[2] if xla else None
        self.capacity = (capacity or int(np.prod(shape))) if xla else None
        weights = {id(weight) for weight in model.weights}
        self.seed_states = [state for state in model.variables if id(state) not in weights]

        batch = TokenBatch(
            batch_features_spec(model, shape[0]),
            tf.TensorSpec((*shape[:2], self.length), tf.int32),
            tf.TensorSpec((self.capacity,), tf.int32),
            tf.TensorSpec((self.capacity,), tf.float32),
            tf.TensorSpec((shape[0],), tf.int32),
        )
        seeds = tf.TensorSpec((len(self.seed_states), 2), tf.int64)
        gradients = [tf.TensorSpec(weight.shape) for weight in model.trainable_weights]
        self._differentiate = devices.replicate(self._gradients, [batch, seeds], xla)
        self._apply = devices.replicate(self._update, [gradients], devices.fuses_updates())

    def pack(
        self,
        features: tf.Tensor,
        targets: np.ndarray,
        weights: np.ndarray,
        starts: np.ndarray | int = START,
    ) -> TokenBatch:
        """Pack `targets` (B, N, T), whose captions have `weights` (B, N), without padding."""
        is_token = (targets != PAD) & (weights != 0)[..., None]
        length = self.length or max(int(is_token.sum(axis=-1).max()), 1)
        fit = [(0, 0), (0, 0), (0, max(length - targets.shape[-1], 0))]
        targets, is_token = (np.pad(part, fit)[..., :length] for part in (targets, is_token))
        count = self.capacity or (is_token.sum() // TOKEN_GRANULE + 1) * TOKEN_GRANULE
        positions = np.argsort(~is_token, axis=None, kind="stable")[:count].astype("int32")
        token_weights = (is_token * weights[..., None]).astype("float32").ravel()[positions]
        return TokenBatch(
            features, targets, positions, token_weights, np.full(len(targets), starts, "int32")
        )

    def update(
        self, passes: Sequence[Sequence[TokenBatch]], seed: Sequence[int]
    ) -> list[tf.Tensor]:
        """Learn from `passes`, each with a batch for every local replica.

        Dropout depends only on `seed`, the pass and the replica. Gives each batch's
        [loss, weighted share of right words], still on its device.
        """
        totals: Any = None
        measures = []
        for number, batches in enumerate(passes):
            seeds = [self._seeds([*seed, number, replica]) for replica in self.devices.local_ids]
            results = self._differentiate(list(zip(batches, seeds, strict=True)))
            gradients = [gradient for gradient, _ in results]
            measures += [measure for _, measure in results]
            totals = gradients if totals is None else self._add(totals, gradients)
        self._apply([(total,) for total in totals])
        return measures

    def _seeds(self, key: Sequence[int]) -> np.ndarray:
        return np.random.default_rng(key).integers(2**30, size=(len(self.seed_states), 2))

    def _add(self, totals: Any, gradients: Any) -> list[list[tf.Tensor]]:
        sums = []
        for device, total, new in zip(self.devices.local, totals, gradients, strict=True):
            with tf.device(device):
                sums.append(list(map(tf.add, total, new)))
        return sums

    def _gradients(self, batch: TokenBatch, seeds: tf.Tensor) -> tuple[list[tf.Tensor], tf.Tensor]:
        for number, state in enumerate(self.seed_states):
            state.assign(tf.cast(seeds[number], state.dtype))
        features, targets, positions, weights, starts = batch
        with tf.GradientTape() as tape:
            logits, words = teacher_forced(
                self.model, features, targets, positions, self.training, starts
            )
            if self.sampling:
                # A policy gradient must be that of the distribution which the samples came from.
                steps = positions[:, None, None] % tf.shape(targets)[-1]
                logits = allowed_logits(logits[:, None], targets, steps, *self.sampling)[:, 0]
                logits /= self.sampling[0].temperature
            penalty = self._penalty()
        loss, logit_gradients = weighted_cross_entropy(logits, words, weights, self.label_smoothing)
        upstream = list(map(self.optimizer.scale_loss, [logit_gradients, tf.constant(1.0)]))
        gradients = tape.gradient([logits, penalty], self.model.trainable_weights, upstream, "zero")
        accuracy = weighted_accuracy(logits, words, weights)
        return list(map(tf.convert_to_tensor, gradients)), tf.stack([loss, accuracy])

    def _penalty(self) -> tf.Tensor:
        """What regularisers in a user's model add, shared among the batch's shards."""
        shards = self.devices.replicas * self.devices.runtime.accumulation
        losses = (tf.cast(loss, tf.float32) for loss in self.model.losses)
        return sum(losses, tf.constant(0.0)) / shards

    def _update(self, gradients: list[tf.Tensor]) -> None:
        # A function's inputs name no device, and workers cannot exchange tensors without one.
        gradients = list(map(tf.identity, gradients))
        if self.clip_norm or isinstance(self.optimizer, keras.optimizers.LossScaleOptimizer):
            # Clipping and float16's overflow check must see the batch's gradient, not a replica's.
            whole = tf.distribute.get_replica_context().all_reduce("SUM", gradients)
            factor = 1.0
            if self.clip_norm:
                limit = self.optimizer.scale_loss(tf.constant(self.clip_norm))
                factor = limit / tf.maximum(tf.linalg.global_norm(whole), limit)
            factor /= self.devices.replicas  # The optimizer sums them again.
            gradients = [gradient * factor for gradient in whole]
        self.optimizer.apply(gradients, self.model.trainable_weights)
