"""One update of the weights: the only place where gradients are taken.

Both stages minimize a weighted sum of token losses. They differ only in which tokens, and in the
weights: 1 / tokens for cross-entropy, and advantage / candidates for SCST. Weights are normalized
over the whole batch, so the gradients of its shards simply add up.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_caption.contract import CaptionModel
from keras_caption.decoding.rules import Constraints, position_bias
from keras_caption.decoding.settings import Decoding
from keras_caption.text import PAD, START, UNKNOWN
from keras_caption.training.augmentation import Augmented
from keras_caption.training.devices import Devices

# Rounding the token count up to a multiple of this lets kernels be reused between steps.
TOKEN_MULTIPLE = 32


class TokenBatch(NamedTuple):
    """The input of one device for one pass.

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
    """Return the `tf.TensorSpec` of a training batch's features."""
    features = tf.TensorSpec((images, *model.feature_shape), model.compute_dtype)
    if not model.computed_grid_shape:
        return features
    side, _, channels = model.computed_grid_shape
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
        sampling: The settings that drew each image's first `n_best` targets, if they are samples.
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
        sampling: tuple[Decoding, Constraints] | None = None,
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
        passes = [[(batch, seeds)] * len(devices.local)] * devices.runtime.accumulation
        self._step = tf.function(self._learn, [passes], autograph=False)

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
        count = self.capacity or (is_token.sum() // TOKEN_MULTIPLE + 1) * TOKEN_MULTIPLE
        positions = np.argsort(~is_token, axis=None, kind="stable")[:count].astype("int32")
        token_weights = (is_token * weights[..., None]).astype("float32").ravel()[positions]
        return TokenBatch(
            features, targets, positions, token_weights, np.full(len(targets), starts, "int32")
        )

    def update(
        self, passes: Sequence[Sequence[TokenBatch]], seed: Sequence[int]
    ) -> list[tf.Tensor]:
        """Learn from `passes`, each with a batch for every local replica.

        Dropout depends only on `seed`, the pass and the replica. Returns each batch's
        [loss, weighted share of right words], still on its device.
        """
        seeded = []
        for number, batches in enumerate(passes):
            seeds = [self._seeds([*seed, number, replica]) for replica in self.devices.local_ids]
            seeded.append(list(zip(batches, seeds, strict=True)))
        return list(self._step(seeded))

    def _learn(self, passes: Sequence[Sequence[tuple[TokenBatch, tf.Tensor]]]) -> list[tf.Tensor]:
        """Take a whole step as one graph, so that a device never waits for the host within it."""
        totals: Any = None
        measures = []
        for inputs in passes:
            results = self._differentiate(inputs)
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
                decoding, length = self.sampling[0], tf.shape(targets)[-1]
                bias = position_bias(logits.shape[-1], positions[:, None] % length, *self.sampling)
                is_sample = positions[:, None] // length % targets.shape[1] < decoding.n_best
                logits = tf.where(is_sample, (logits + bias) / decoding.temperature, logits)
            penalty = self._penalty()
        loss, logit_gradients = weighted_cross_entropy(logits, words, weights, self.label_smoothing)
        upstream = list(map(self.optimizer.scale_loss, [logit_gradients, tf.constant(1.0)]))
        # TensorFlow cannot make zeros for an unused Keras variable, only for the one inside it.
        variables = [weight.value for weight in self.model.trainable_weights]
        gradients = tape.gradient([logits, penalty], variables, upstream, "zero")
        accuracy = weighted_accuracy(logits, words, weights)
        return list(map(tf.convert_to_tensor, gradients)), tf.stack([loss, accuracy])

    def _penalty(self) -> tf.Tensor:
        """Return this shard's share of the regularization losses of a user's model."""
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


def teacher_forced(
    model: CaptionModel,
    features: tf.Tensor,
    targets: tf.Tensor,
    positions: tf.Tensor,
    training: bool,
    starts: tf.Tensor | int = START,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the float32 logits (P, V) and the words (P,) at `positions` in `targets`.

    `starts` is the token that the captions follow: one for all, or (B,).
    """
    first = tf.zeros_like(targets[..., :1]) + tf.reshape(starts, (-1, 1, 1))
    inputs = tf.concat([first, targets[..., :-1]], axis=-1)
    memory = model.encode(features, training=training)
    logits = model.decode_at(memory, inputs, positions, training=training)
    return tf.cast(logits, tf.float32), tf.gather(tf.reshape(targets, [-1]), positions)


def weighted_accuracy(logits: tf.Tensor, words: tf.Tensor, weights: tf.Tensor | float) -> tf.Tensor:
    """Sum the `weights` of the words that have the highest logit."""
    is_right = tf.gather(logits, words, batch_dims=1) >= tf.reduce_max(logits, axis=-1)
    is_right &= words != UNKNOWN  # It can never be written, so guessing it earns nothing.
    return tf.reduce_sum(tf.cast(is_right, tf.float32) * weights)


def weighted_cross_entropy(
    logits: tf.Tensor, words: tf.Tensor, weights: tf.Tensor | float, smoothing: float = 0.0
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the weighted sum of the token losses, and its gradient for `logits` (P, V).

    Written out, the gradient takes a third of the passes over the logits that autodiff makes.
    """
    peak = tf.reduce_max(logits, axis=-1)  # (P,)
    odds = tf.exp(logits - peak[:, None])  # (P, V)
    total = tf.reduce_sum(odds, axis=-1)
    weights = tf.ones_like(total) * weights
    expected = (1 - smoothing) * tf.gather(logits, words, batch_dims=1)
    gradients = odds * (weights / total)[:, None]
    if smoothing:
        expected += smoothing * tf.reduce_mean(logits, axis=-1)
        gradients -= (weights * smoothing / logits.shape[-1])[:, None]
    cells = tf.stack([tf.range(tf.shape(words)[0]), words], axis=-1)
    gradients = tf.tensor_scatter_nd_sub(gradients, cells, weights * (1 - smoothing))
    return tf.reduce_sum(weights * (peak + tf.math.log(total) - expected)), gradients
