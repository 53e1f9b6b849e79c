"""The layers that SigLIP's encoder and head share."""

import numpy as np
from keras import ops

from keras_caption.backbones.frozen import FrozenLayer
from keras_caption.backbones.weights import Weights
from keras_caption.contract import Tensor

NORM_EPSILON = 1e-6
# The tanh form of GELU is x * sigmoid(GELU_LINEAR * x + GELU_CUBIC * x ** 3).
GELU_LINEAR = (8 / np.pi) ** 0.5
GELU_CUBIC = 0.044715 * GELU_LINEAR


class Linear(FrozenLayer):
    """A product and a bias, from a kernel in PyTorch's order (outputs, inputs)."""

    def __init__(self, kernel: np.ndarray, bias: np.ndarray, precision: str) -> None:
        super().__init__(precision)
        self.kernel = self.hold(kernel.T)
        self.fuses = precision != "float32"
        self.bias = self.hold(bias if self.fuses else -bias)

    def call(self, x: Tensor, gelu: bool = False) -> Tensor:
        x = ops.matmul(ops.cast(x, self.compute_dtype), self.kernel)
        if self.fuses:
            x = ops.add(x, self.bias)
            # TensorFlow fuses the GELU into the product only if the two share a name scope.
            return ops.gelu(x, approximate=True) if gelu else x
        # A subtraction is not fused, and oneDNN's fused product is far slower on AVX2.
        x = ops.subtract(x, self.bias)
        return x * ops.sigmoid(x * (GELU_LINEAR + GELU_CUBIC * ops.square(x))) if gelu else x


class Perceptron(FrozenLayer):
    """Adds to its float32 input two layers with a GELU between them, after a layer norm."""

    def __init__(self, weights: Weights, norm: str, place: str, precision: str) -> None:
        super().__init__(precision)
        first = weight_and_bias(weights, f"{place}.fc1")
        self.expand = Linear(*absorb_norm(*first, *weight_and_bias(weights, norm)), precision)
        self.reduce = Linear(*weight_and_bias(weights, f"{place}.fc2"), precision)

    def call(self, x: Tensor) -> Tensor:
        return x + ops.cast(self.reduce(self.expand(standardise(x), gelu=True)), "float32")


def weight_and_bias(weights: Weights, place: str) -> tuple[np.ndarray, np.ndarray]:
    return weights[f"{place}.weight"], weights[f"{place}.bias"]


def absorb_norm(
    kernel: np.ndarray, bias: np.ndarray, scale: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move a layer norm's scale and shift into the linear layer that follows it."""
    return kernel * scale, bias + kernel @ shift


def standardise(x: Tensor) -> Tensor:
    centred = x - ops.mean(x, axis=-1, keepdims=True)
    return centred * ops.rsqrt(ops.mean(ops.square(centred), axis=-1, keepdims=True) + NORM_EPSILON)
