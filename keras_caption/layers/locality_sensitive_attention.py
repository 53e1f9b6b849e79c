"""Locality-Sensitive Attention (LSA), with its multi-branch convolution and re-parameterization."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal

import keras
import numpy as np
from keras import ops

from keras_caption import hardware
from keras_caption.contract import Tensor
from keras_caption.errors import ConfigError
from keras_caption.layers.common import batch_norm

Branch = Literal["identity", "1x1", "3x3"]
KERNEL_SIZES: dict[Branch, tuple[int, ...]] = {"identity": (), "1x1": (1,), "3x3": (1, 3)}
DEPTHWISE_STDDEV = 0.02


@keras.saving.register_keras_serializable("keras_caption")
class LocalitySensitiveAttention(keras.layers.Layer):
    """LSA: gates each channel of each cell by its neighborhood (Ma et al., 2023, Section 3.2).

    Maps a grid X (B, H, W, C) to X + X * sigmoid(M2(ReLU(M1(X)))), where each M is a sum of
    batch-normalized branches.

    Args:
        branches: Any of "identity", "1x1", and "3x3" (a 1x1 and then a 3x3 convolution).
        depthwise: Convolve each channel alone. The paper does not say whether it does.
        fused: Each M is a single 3x3 convolution, as `reparameterized` makes it.
        single_channel: Convolve only the mean of the channels, as the authors' code does. A cell
            then has one gate for all of them.

    Example:
        >>> grid = keras.random.normal((2, 7, 7, 16))
        >>> layer = LocalitySensitiveAttention()
        >>> tuple(layer(grid).shape)
        (2, 7, 7, 16)
        >>> bool(ops.max(ops.abs(layer.reparameterized()(grid) - layer(grid))) < 1e-4)
        True
    """

    def __init__(
        self,
        branches: Sequence[Branch] = ("identity", "1x1", "3x3"),
        depthwise: bool = False,
        fused: bool = False,
        single_channel: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not branches or not set(branches) <= set(KERNEL_SIZES):
            raise ConfigError(
                f"LSA needs one or more branches of {list(KERNEL_SIZES)}, not {list(branches)}."
            )
        self.branches = tuple(branches)
        self.depthwise = depthwise
        self.fused = fused
        self.single_channel = single_channel
        self.input_spec = keras.InputSpec(ndim=4)
        self.first = self._convolution()
        self.second = self._convolution()

    def _convolution(self) -> keras.layers.Layer:
        depthwise = self.depthwise or self.single_channel  # One channel has none to mix with.
        if self.fused:
            return GridConvolution(3, depthwise, use_bias=True, dtype=self.dtype_policy)
        return MultiScaleConvolution(self.branches, depthwise, dtype=self.dtype_policy)

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.channels = input_shape[-1]
        convolved = (*input_shape[:-1], 1 if self.single_channel else self.channels)
        self.first.build(convolved)
        self.second.build(convolved)

    def call(self, grid: Tensor, training: bool = False) -> Tensor:
        convolved = ops.mean(grid, axis=-1, keepdims=True) if self.single_channel else grid
        hidden = ops.relu(self.first(convolved, training=training))
        return grid + grid * ops.sigmoid(self.second(hidden, training=training))

    def reparameterized(self) -> "LocalitySensitiveAttention":
        """Return a copy for inference, with equal outputs and one convolution for each M."""
        if not self.built:
            raise ConfigError("Build or call the LSA layer before re-parameterizing it.")
        copy = self.from_config({**self.get_config(), "fused": True})
        copy.build((None, None, None, self.channels))
        if self.fused:
            copy.set_weights(self.get_weights())
        else:
            copy.set_weights(self.first.fused_weights() + self.second.fused_weights())
        return copy

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        options = {
            "branches": list(self.branches),
            "depthwise": self.depthwise,
            "fused": self.fused,
            "single_channel": self.single_channel,
        }
        return {**super().get_config(), **options}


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
        """Return the one 3x3 convolution that equals this branch at inference.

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
        """Return the kernel and bias of one convolution that equals this layer at inference."""
        parts = [branch.as_kernel_and_bias() for branch in self.branches]
        return [np.sum(weights, axis=0) for weights in zip(*parts, strict=True)]


class GridConvolution(keras.layers.Layer):
    """A zero-padded convolution that keeps the size of a grid (B, H, W, C), dense or depthwise.

    Args:
        size: The side of the kernel.
        depthwise: Convolve each channel alone.
        use_bias: Add a bias for each channel.
        filters: The channels of a dense convolution's result. By default, C.
    """

    def __init__(
        self,
        size: int,
        depthwise: bool = False,
        use_bias: bool = False,
        filters: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.size = size
        self.depthwise = depthwise
        self.use_bias = use_bias
        self.filters = filters

    def build(self, input_shape: tuple[int, ...]) -> None:
        fan_in = 1 if self.depthwise else input_shape[-1]
        filters = self.filters or input_shape[-1]
        self.kernel = self.add_weight((self.size, self.size, fan_in, filters), self._initializer())
        self.bias = self.add_weight((filters,), "zeros") if self.use_bias else None

    def call(self, grid: Tensor) -> Tensor:
        if not self.depthwise:
            result = self._dense(grid)
        elif self.size == 1:
            result = grid * self.kernel[0, 0, 0]
        else:
            kernel = ops.swapaxes(self.kernel, 2, 3)
            result = ops.depthwise_conv(grid, kernel, padding="same", data_format="channels_last")
        return result + self.bias if self.use_bias else result

    def _initializer(self) -> keras.Initializer:
        if not self.depthwise:
            return keras.initializers.LecunUniform()
        # A batch norm follows, so only a kernel's direction counts. That of a 1x1 is just a sign,
        # and a negative one would cancel the identity branch. Adam turns a large 3x3 too slowly.
        if self.size == 1:
            return keras.initializers.Ones()
        return keras.initializers.RandomNormal(stddev=DEPTHWISE_STDDEV)

    def _dense(self, grid: Tensor) -> Tensor:
        if hardware.gpus():
            return ops.conv(grid, self.kernel, padding="same", data_format="channels_last")
        # One matrix product: on AVX2, oneDNN convolves a lone image hundreds of times too slowly.
        _, height, width, _ = ops.shape(grid)
        if margin := self.size // 2:
            padded = ops.pad(grid, [(0, 0), (margin, margin), (margin, margin), (0, 0)])
            corners = itertools.product(range(self.size), repeat=2)
            windows = [padded[:, top : top + height, left : left + width] for top, left in corners]
            grid = ops.concatenate(windows, axis=-1)  # (B, H, W, size * size * C)
        kernel = ops.reshape(self.kernel, (-1, self.kernel.shape[-1]))
        cells = ops.matmul(ops.reshape(grid, (-1, kernel.shape[0])), kernel)
        return ops.reshape(cells, (-1, height, width, kernel.shape[1]))
