"""ResNet and ResNeXt for inference (He et al., 2016; Xie et al., 2017)."""

import numpy as np
from keras import ops

from keras_caption.backbones.frozen import FrozenLayer
from keras_caption.backbones.resnet_layout import BlockLayout, ConvNames, resnet_layout
from keras_caption.backbones.weights import Weights
from keras_caption.contract import Tensor

NORM_EPSILON = 1e-5


class ResNet(FrozenLayer):
    """Normalised pixels (B, S, S, 3) -> the last stage's output (B, S/32, S/32, C)."""

    def __init__(self, weights: Weights, precision: str) -> None:
        super().__init__(precision)
        layout = resnet_layout(weights)
        # ResNet-50 owes two thirds of its bfloat16 error to rounding up to its first block's end.
        first, *later = layout.blocks
        self.stem = FoldedConv(weights, layout.stem, stride=2, precision="float32")
        self.blocks = [ResidualBlock(weights, first, "float32")]
        self.blocks += [ResidualBlock(weights, block, precision) for block in later]

    def call(self, pixels: Tensor) -> Tensor:
        x = ops.relu(self.stem(pixels))
        # Nothing is negative after the ReLU, so a border of zeros never wins wrongly.
        x = ops.max_pool(_with_border(x, 1), pool_size=3, strides=2, data_format="channels_last")
        for block in self.blocks:
            x = block(ops.cast(x, block.compute_dtype))
        return x


class ResidualBlock(FrozenLayer):
    """A basic block of two convolutions, or a bottleneck of three."""

    def __init__(self, weights: Weights, layout: BlockLayout, precision: str) -> None:
        super().__init__(precision)
        # In both kinds the last convolution but one is the 3x3 that strides.
        strided = layout.path[-2]
        self.convs = [
            FoldedConv(weights, names, layout.stride if names == strided else 1, precision)
            for names in layout.path
        ]
        self.shortcut = None
        if layout.shortcut:
            self.shortcut = FoldedConv(weights, layout.shortcut, layout.stride, precision)

    def call(self, x: Tensor) -> Tensor:
        skipped = x if self.shortcut is None else self.shortcut(x)
        for conv in self.convs[:-1]:
            x = ops.relu(conv(x))
        return ops.relu(self.convs[-1](x) + skipped)


class FoldedConv(FrozenLayer):
    """A convolution and its batch norm as one. A kernel narrower than its input forms groups."""

    def __init__(self, weights: Weights, names: ConvNames, stride: int, precision: str) -> None:
        super().__init__(precision)
        norm = names.norm
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + NORM_EPSILON)
        self.kernel = self.hold(weights[names.kernel].transpose(2, 3, 1, 0) * scale)
        self.bias = self.hold(weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale)
        self.stride = stride

    def call(self, x: Tensor) -> Tensor:
        padding = "same"
        if self.stride > 1:
            # With a stride, "same" pads one side more than the other. PyTorch pads both alike.
            x, padding = _with_border(x, self.kernel.shape[0] // 2), "valid"
        x = ops.conv(x, self.kernel, self.stride, padding, data_format="channels_last")
        return ops.add(x, self.bias)


def _with_border(x: Tensor, width: int) -> Tensor:
    return ops.pad(x, [(0, 0), (width, width), (width, width), (0, 0)]) if width else x
