"""SigLIP's vision tower for inference (Zhai et al., 2023).

Tokens flow as one matrix (B * patches, width), the form in which TensorFlow fuses a product with
its bias and activation. Their running sum and its normalisation stay in float32.
"""

import itertools

import numpy as np
from keras import ops

from keras_caption.backbones.families import siglip_prefix
from keras_caption.backbones.frozen import FrozenLayer
from keras_caption.backbones.siglip_parts import (
    Linear,
    Perceptron,
    absorb_norm,
    standardise,
    weight_and_bias,
)
from keras_caption.backbones.weights import Weights
from keras_caption.contract import Tensor


class Siglip(FrozenLayer):
    """Normalised pixels (B, S, S, 3) -> patch tokens after the last norm (B, side, side, C)."""

    def __init__(self, weights: Weights, heads: int, precision: str) -> None:
        super().__init__(precision)
        prefix = siglip_prefix(weights)
        kernel, bias = weight_and_bias(weights, f"{prefix}embeddings.patch_embedding")
        positions = weights[f"{prefix}embeddings.position_embedding.weight"]
        self.patch_size = kernel.shape[-1]
        self.kernel = self.hold(kernel.transpose(2, 3, 1, 0).reshape(-1, len(bias)))
        self.positions = self.hold(positions + bias, "float32")
        places = itertools.takewhile(
            lambda place: f"{place}.mlp.fc1.weight" in weights.names,
            (f"{prefix}encoder.layers.{index}" for index in itertools.count()),
        )
        self.blocks = [
            EncoderBlock(weights, place, heads, len(positions), precision) for place in places
        ]
        scale, shift = weight_and_bias(weights, f"{prefix}post_layernorm")
        self.scale = self.hold(scale, "float32")
        self.shift = self.hold(shift, "float32")

    def call(self, pixels: Tensor) -> Tensor:
        size, width = self.patch_size, self.kernel.shape[1]
        side = pixels.shape[1] // size
        pixels = ops.cast(pixels[:, : side * size, : side * size], self.compute_dtype)
        patches = ops.swapaxes(ops.reshape(pixels, (-1, size, side, 3 * size)), 1, 2)
        patches = ops.matmul(ops.reshape(patches, (-1, 3 * size * size)), self.kernel)
        x = ops.reshape(ops.cast(patches, "float32"), (-1, side * side, width)) + self.positions
        x = ops.reshape(x, (-1, width))
        for block in self.blocks:
            x = block(x)
        return ops.reshape(standardise(x) * self.scale + self.shift, (-1, side, side, width))


class EncoderBlock(FrozenLayer):
    """Self-attention, then a two-layer perceptron, each after a layer norm."""

    def __init__(
        self, weights: Weights, place: str, heads: int, patches: int, precision: str
    ) -> None:
        super().__init__(precision)
        query, key, value = (
            weight_and_bias(weights, f"{place}.self_attn.{part}_proj") for part in "qkv"
        )
        self.heads, self.patches, self.head_width = heads, patches, len(query[1]) // heads
        query = (query[0] * self.head_width**-0.5, query[1] * self.head_width**-0.5)
        kernel, bias = (np.concatenate(parts) for parts in zip(query, key, value, strict=True))
        norm = weight_and_bias(weights, f"{place}.layer_norm1")
        self.qkv = Linear(*absorb_norm(kernel, bias, *norm), precision)
        self.merge = Linear(*weight_and_bias(weights, f"{place}.self_attn.out_proj"), precision)
        self.perceptron = Perceptron(weights, f"{place}.layer_norm2", f"{place}.mlp", precision)

    def call(self, x: Tensor) -> Tensor:
        attended = self._attend(self.qkv(standardise(x)))
        return self.perceptron(x + ops.cast(self.merge(attended), "float32"))

    def _attend(self, qkv: Tensor) -> Tensor:
        qkv = ops.reshape(qkv, (-1, self.patches, 3, self.heads, self.head_width))
        query, key, value = ops.unstack(ops.transpose(qkv, (2, 0, 3, 1, 4)), 3)
        attention = ops.softmax(ops.matmul(query, ops.transpose(key, (0, 1, 3, 2))))
        attended = ops.transpose(ops.matmul(attention, value), (0, 2, 1, 3))
        return ops.reshape(attended, (-1, self.heads * self.head_width))
