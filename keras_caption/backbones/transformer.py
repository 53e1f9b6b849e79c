"""The encoder blocks of SigLIP, ViT and DINOv2, whose weights all go by SigLIP's names here.

Tokens flow as one matrix (B * tokens, width), the form in which TensorFlow fuses a product with
its bias and activation. Their running sum and its normalization stay in float32.
"""

import itertools
from dataclasses import dataclass
from typing import Literal

import numpy as np
from keras import ops

from keras_caption import hardware
from keras_caption.backbones.backbone import LoadedLayer
from keras_caption.backbones.pretrained import Weights
from keras_caption.contract import Tensor

# The tanh form of GELU is x * sigmoid(GELU_LINEAR * x + GELU_CUBIC * x ** 3).
GELU_LINEAR = (8 / np.pi) ** 0.5
GELU_CUBIC = 0.044715 * GELU_LINEAR

Gelu = Literal["tanh", "erf"]
Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Variant:
    """The details of a family's arithmetic that its weights do not show."""

    norm_epsilon: float
    gelu: Gelu

    def standardize(self, x: Tensor) -> Tensor:
        centered = x - ops.mean(x, axis=-1, keepdims=True)
        variance = ops.mean(ops.square(centered), axis=-1, keepdims=True)
        return centered * ops.rsqrt(variance + self.norm_epsilon)


class Linear(LoadedLayer):
    """A product and a bias.

    Args:
        affine: The kernel, in PyTorch's order (outputs, inputs), and the bias.
        precision: Of the product.
        norm: The scale and shift of a layer norm before it, which are folded into it.
        gain: A factor for each output, likewise.
    """

    def __init__(
        self, affine: Pair, precision: str, norm: Pair | None = None, gain: np.ndarray | None = None
    ) -> None:
        super().__init__(precision)
        kernel, bias = affine
        if gain is not None:
            kernel, bias = kernel * gain[:, None], bias * gain
        if norm:
            kernel, bias = kernel * norm[0], bias + kernel @ norm[1]
        self.kernel = self.add_loaded_weight(kernel.T)
        self.fuses = precision != "float32" or bool(hardware.gpus())
        self.bias = self.add_loaded_weight(bias if self.fuses else -bias)

    def call(self, x: Tensor, gelu: Gelu | None = None) -> Tensor:
        x = ops.matmul(ops.cast(x, self.compute_dtype), self.kernel)
        # A subtraction is not fused, and oneDNN's fused product is far slower on a CPU with AVX2.
        x = ops.add(x, self.bias) if self.fuses else ops.subtract(x, self.bias)
        # TensorFlow fuses the GELU into the product only if the two share a name scope.
        return activate(x, gelu, self.fuses)


class TrainableLinear(LoadedLayer):
    """A `Linear` whose kernel, bias and norm train, each in its published scale.

    Its weights are saved with the model, so they are the same on any hardware.
    """

    def __init__(
        self, affine: Pair, precision: str, norm: Pair | None = None, gain: np.ndarray | None = None
    ) -> None:
        super().__init__(precision, trainable=True)
        self.kernel, self.bias = (
            self.add_trainable_weight(affine[0].T),
            self.add_trainable_weight(affine[1]),
        )
        self.norm = [self.add_trainable_weight(part) for part in norm or ()]
        self.gain = None if gain is None else self.add_loaded_weight(gain, "float32")

    def call(self, x: Tensor, gelu: Gelu | None = None) -> Tensor:
        if self.norm:
            x = x * self.norm[0] + self.norm[1]
        x = ops.matmul(ops.cast(x, self.compute_dtype), ops.cast(self.kernel, self.compute_dtype))
        x = x + ops.cast(self.bias, self.compute_dtype)
        if self.gain is not None:
            x = x * ops.cast(self.gain, self.compute_dtype)
        return activate(x, gelu, fuses=False)


class EncoderBlock(LoadedLayer):
    """Self-attention, then a two-layer perceptron, each after a layer norm."""

    def __init__(
        self,
        weights: Weights,
        place: str,
        variant: Variant,
        heads: int,
        tokens: int,
        precision: str,
        trainable: bool = False,
    ) -> None:
        super().__init__(precision, trainable)
        linear = TrainableLinear if trainable else Linear
        parts = [pair(weights, f"{place}.self_attn.{part}_proj") for part in "qkv"]
        kernel, bias = (np.concatenate(each) for each in zip(*parts, strict=True))
        width = len(bias) // 3
        self.variant, self.heads, self.tokens = variant, heads, tokens
        self.head_width = width // heads
        scaled_query = np.repeat(np.array([self.head_width**-0.5, 1, 1], "float32"), width)
        norm1, norm2 = (pair(weights, f"{place}.layer_norm{index}") for index in (1, 2))
        scales = (f"{place}.layer_scale{index}.lambda1" for index in (1, 2))  # Only DINOv2's.
        gain1, gain2 = (weights[name] if name in weights.names else None for name in scales)
        self.qkv = linear((kernel, bias), precision, norm1, scaled_query)
        self.merge = linear(pair(weights, f"{place}.self_attn.out_proj"), precision, gain=gain1)
        self.expand = linear(pair(weights, f"{place}.mlp.fc1"), precision, norm2)
        self.reduce = linear(pair(weights, f"{place}.mlp.fc2"), precision, gain=gain2)

    def call(self, x: Tensor) -> Tensor:
        attended = self._attend(self.qkv(self.variant.standardize(x)))
        x = x + ops.cast(self.merge(attended), "float32")
        hidden = self.expand(self.variant.standardize(x), gelu=self.variant.gelu)
        return x + ops.cast(self.reduce(hidden), "float32")

    def _attend(self, qkv: Tensor) -> Tensor:
        qkv = ops.reshape(qkv, (-1, self.tokens, 3, self.heads, self.head_width))
        # Each of the three is (B, heads, tokens, head_width).
        query, key, value = ops.unstack(ops.transpose(qkv, (2, 0, 3, 1, 4)), 3)
        attention = ops.softmax(ops.matmul(query, ops.transpose(key, (0, 1, 3, 2))))
        attended = ops.transpose(ops.matmul(attention, value), (0, 2, 1, 3))
        return ops.reshape(attended, (-1, self.heads * self.head_width))


def activate(x: Tensor, gelu: Gelu | None, fuses: bool) -> Tensor:
    """Apply the named form of GELU, if any."""
    if gelu == "erf":
        # Keras's own uses erfc, which ONNX lacks. LiteRT knows a GELU by this order of steps.
        return x * 0.5 * (ops.erf(x * 0.5**0.5) + 1)
    if gelu and fuses:
        return ops.gelu(x, approximate=True)
    return x * ops.sigmoid(x * (GELU_LINEAR + GELU_CUBIC * ops.square(x))) if gelu else x


def block_places(weights: Weights) -> list[str]:
    """Return the name prefix of each encoder block."""
    places = (f"encoder.layers.{index}" for index in itertools.count())
    return list(itertools.takewhile(lambda at: f"{at}.mlp.fc1.weight" in weights.names, places))


def pair(weights: Weights, place: str) -> Pair:
    """Return the weight and the bias under a name prefix."""
    return weights[f"{place}.weight"], weights[f"{place}.bias"]
