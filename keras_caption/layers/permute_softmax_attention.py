"""The merge model's self-attention."""

from typing import Any

import keras
from keras import ops

from keras_caption.contract import Tensor
from keras_caption.errors import ConfigError
from keras_caption.layers.common import MASKED


@keras.saving.register_keras_serializable("keras_caption")
class PermuteSoftmaxAttention(keras.layers.Layer):
    """Reweights a sequence over time, per channel (Sreela and Idicula, Equations 1 to 4).

    For x (B, T, D): s[j, d] = sum_i W[i, j] x[i, d] + phi[j], and the result is x * softmax_j(s).
    Every output depends on the whole sequence, so the layer is not causal: to predict the next
    word, give it the prefix alone, through `lengths`.

    Args:
        max_length: The side of W. By default, the T of the first input.
        rescale: Multiply by the length, so that the weights average 1. The paper does not.

    Call arguments:
        sequence: (B, T, D).
        lengths: (B,) true lengths, for padding on the right. Padding has no influence,
            and comes out as zeros.
        mask: A Keras padding mask, used when `lengths` is not given.

    Example:
        >>> words = keras.random.normal((2, 5, 8))
        >>> tuple(PermuteSoftmaxAttention()(words, lengths=ops.array([5, 3])).shape)
        (2, 5, 8)
    """

    def __init__(self, max_length: int | None = None, rescale: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_length = max_length
        self.rescale = rescale
        self.supports_masking = True

    def build(self, sequence_shape: tuple[int, ...]) -> None:
        side = self.max_length or sequence_shape[1]
        if side is None:
            raise ConfigError("PermuteSoftmaxAttention needs max_length when T is not fixed.")
        self.kernel = self.add_weight((side, side), "glorot_uniform", name="kernel")
        self.bias = self.add_weight((side,), "zeros", name="bias")

    def call(self, sequence: Tensor, lengths: Tensor = None, mask: Tensor = None) -> Tensor:
        steps, side = sequence.shape[1], self.kernel.shape[0]
        if steps is not None and steps > side:
            raise ConfigError(f"A sequence of {steps} steps is longer than max_length, {side}.")
        if lengths is not None:
            mask = ops.arange(ops.shape(sequence)[1]) < ops.cast(lengths, "int32")[:, None]
        present = ops.cast(ops.ones_like(sequence[..., 0]) if mask is None else mask, "float32")
        weights = self.distribution(sequence, present)
        if self.rescale:
            weights *= ops.sum(present, axis=1)[:, None, None]
        return sequence * ops.cast(weights, sequence.dtype)

    def distribution(self, sequence: Tensor, present: Tensor) -> Tensor:
        """Return float32 weights (B, T, D) that sum to 1 over the steps that are `present`."""
        steps = ops.shape(sequence)[1]
        # Masking W's rows, not the sequence, is the same sum over far fewer numbers.
        mixing = ops.transpose(ops.cast(self.kernel, "float32")[:steps, :steps]) * present[:, None]
        scores = ops.cast(ops.matmul(ops.cast(mixing, sequence.dtype), sequence), "float32")
        offsets = ops.cast(self.bias, "float32")[:steps] + (1 - present) * MASKED
        scores += offsets[..., None]
        # Spelled out, because the library's softmax transposes twice for any axis but the last.
        odds = ops.exp(scores - ops.stop_gradient(ops.max(scores, axis=1, keepdims=True)))
        # A row that is all padding gets no weight at all.
        return odds * (
            ops.max(present, axis=1)[:, None, None] / ops.sum(odds, axis=1, keepdims=True)
        )

    def compute_output_shape(self, sequence_shape: tuple[int, ...]) -> tuple[int, ...]:
        return sequence_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "max_length": self.max_length, "rescale": self.rescale}
