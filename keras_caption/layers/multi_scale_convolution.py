"""The multi-branch convolution inside LSA (Equation 9), and its fusion into one (Equation 10)."""

from collections.abc import Sequence
from typing import Any, Literal

import keras
import numpy as np

from keras_caption.contract import Tensor
from keras_caption.layers.grid_convolution import GridConvolution
from keras_caption.layers.norms import batch_norm

Branch = Literal["identity", "1x1", "3x3"]
KERNEL_SIZES: dict[Branch, tuple[int, ...]] = {"identity": (), "1x1": (1,), "3x3": (1, 3)}


class ConvolutionBranch(keras.layers.Layer):
    """Bias-free convolutions in series, then a batch norm."""

    def __init__(self, sizes: Sequence[int], depthwise: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.depthwise = depthwise
        self.convolutions = [
            GridConvolution(size, depthwise, dtype=self.dtype_policy) for size in sizes
        ]
        self.norm = batch_norm(dtype=self.dtype_policy)

    def build(self, input_shape: tuple[int, ...]) -> None:
        for layer in (*self.convolutions, self.norm):
            layer.build(input_shape)

    def call(self, grid: Tensor, training: bool = False) -> Tensor:
        for convolution in self.convolutions:
            grid = convolution(grid)
        return self.norm(grid, training=training)

    def as_kernel_and_bias(self) -> tuple[np.ndarray, np.ndarray]:
        """The one 3x3 convolution that equals this branch at inference.

        It is exact at the border too, because nothing before the 3x3 turns padding into non-zeros.
        """
        gamma, beta, mean, variance = self.norm.get_weights()
        mixing = np.ones((1, len(gamma))) if self.depthwise else np.eye(len(gamma))
        kernel = mixing[None, None]
        for convolution in self.convolutions:
            (weights,) = convolution.get_weights()
            kernel = kernel * weights if self.depthwise else kernel @ weights
        margin = (3 - len(kernel)) // 2
        kernel = np.pad(kernel, [(margin, margin), (margin, margin), (0, 0), (0, 0)])
        scale = gamma / np.sqrt(variance + self.norm.epsilon)
        return kernel * scale, beta - mean * scale


class MultiScaleConvolution(keras.layers.Layer):
    """The sum of the named branches."""

    def __init__(self, branches: Sequence[Branch], depthwise: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.branches = [
            ConvolutionBranch(KERNEL_SIZES[branch], depthwise, dtype=self.dtype_policy)
            for branch in branches
        ]

    def build(self, input_shape: tuple[int, ...]) -> None:
        for branch in self.branches:
            branch.build(input_shape)

    def call(self, grid: Tensor, training: bool = False) -> Tensor:
        first, *others = (branch(grid, training=training) for branch in self.branches)
        return sum(others, first)

    def fused_weights(self) -> list[np.ndarray]:
        """The kernel and bias of the `GridConvolution` that equals this layer at inference."""
        parts = [branch.as_kernel_and_bias() for branch in self.branches]
        return [np.sum(weights, axis=0) for weights in zip(*parts, strict=True)]
