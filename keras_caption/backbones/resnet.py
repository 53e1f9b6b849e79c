"""ResNet and ResNeXt (He et al., 2016; Xie et al., 2017)."""

import itertools
import math
import re
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from keras_caption.backbones.backbone import LoadedLayer
from keras_caption.backbones.pretrained import PretrainedFiles, Weights
from keras_caption.contract import Tensor
from keras_caption.errors import StorageError

if TYPE_CHECKING:
    from keras_caption.backbones.spec import BackboneSpec


NORM_EPSILON = 1e-5


def read_settings(files: PretrainedFiles, config: dict[str, Any]) -> dict[str, Any]:
    if config.get("architecture"):  # Saved by timm.
        files.require(config, model_args={})
        pixels = config["pretrained_cfg"]
        return {
            "image_size": int(pixels["input_size"][-1]),
            "resampling": pixels["interpolation"],
            "mean": tuple(map(float, pixels["mean"])),
            "std": tuple(map(float, pixels["std"])),
        }
    files.require(
        config, hidden_act="relu", downsample_in_first_stage=False, downsample_in_bottleneck=False
    )
    size = files.image_processor()["size"]
    if isinstance(size, dict):
        size = size.get("shortest_edge") or size["height"]
    return {"image_size": int(size), **files.preprocessing()}


def weight_name(stored: str) -> str:
    """Return timm's name for a weight. transformers has the same networks, but counts from 0."""
    name = stored.removeprefix("resnet.").replace("embedder.embedder", "layer.0")
    name = re.sub(r"encoder\.stages\.(\d)\.layers", lambda at: f"layer{int(at[1]) + 1}", name)
    name = re.sub(r"layer\.(\d)\.convolution", lambda at: f"conv{int(at[1]) + 1}", name)
    name = re.sub(r"layer\.(\d)\.normalization", lambda at: f"bn{int(at[1]) + 1}", name)
    name = name.replace("shortcut.convolution", "downsample.0")
    return name.replace("shortcut.normalization", "downsample.1")


def measure(weights: Weights, image_size: int) -> tuple[int, int]:
    return _output_of(weights, image_size, _block_strides(weights))


def count_blocks(weights: Weights) -> int:
    return len(_block_strides(weights))


def cut(weights: Weights, image_size: int, blocks: int) -> tuple[tuple[int, ...], str]:
    strides = list(_block_strides(weights).items())
    side, channels = _output_of(weights, image_size, dict(strides[:-blocks]))
    return (side, side, channels), strides[-blocks][0]


class Tower(LoadedLayer):
    """The frozen network: normalized pixels (B, S, S, 3) -> (B, S/32, S/32, C)."""

    def __init__(self, weights: Weights, spec: "BackboneSpec", precision: str) -> None:
        super().__init__(precision)
        frozen = list(_block_strides(weights).items())[: -spec.trainable_blocks or None]
        # ResNet-50 owes two thirds of its bfloat16 error to rounding up to its first block's end.
        self.stem = FoldedConv(weights, "conv1", "bn1", stride=2, precision="float32")
        self.blocks = [ResidualBlock(weights, *block, "float32") for block in frozen[:1]]
        self.blocks += [ResidualBlock(weights, *block, precision) for block in frozen[1:]]

    def call(self, pixels: Tensor) -> Tensor:
        x = ops.relu(self.stem(pixels))  # (B, S/2, S/2, 64)
        # Nothing is negative after the ReLU, so a border of zeros never wins wrongly.
        x = ops.max_pool(_with_border(x, 1), pool_size=3, strides=2, data_format="channels_last")
        for block in self.blocks:
            x = block(ops.cast(x, block.compute_dtype))
        return x


class Top(LoadedLayer):
    """The last blocks, to be trained."""

    def __init__(self, weights: Weights, spec: "BackboneSpec", precision: str) -> None:
        super().__init__(precision, trainable=True)
        last = list(_block_strides(weights).items())[-spec.trainable_blocks :]
        self.blocks = [ResidualBlock(weights, *block, precision, True) for block in last]

    def call(self, x: Tensor) -> Tensor:
        x = ops.cast(x, self.compute_dtype)
        for block in self.blocks:
            x = block(x)
        return x


class ResidualBlock(LoadedLayer):
    """A basic block of two convolutions, or a bottleneck of three."""

    def __init__(
        self, weights: Weights, place: str, stride: int, precision: str, trainable: bool = False
    ) -> None:
        super().__init__(precision, trainable)
        kind = TrainableConv if trainable else FoldedConv
        # In both kinds the last convolution but one is the 3x3 that strides.
        strides = (1, stride, 1)[-_depth(weights, place) :]
        self.convs = [
            kind(weights, f"{place}.conv{number}", f"{place}.bn{number}", step, precision)
            for number, step in enumerate(strides, 1)
        ]
        self.shortcut = None
        if f"{place}.downsample.0.weight" in weights.names:
            conv, norm = f"{place}.downsample.0", f"{place}.downsample.1"
            self.shortcut = kind(weights, conv, norm, stride, precision)

    def call(self, x: Tensor) -> Tensor:
        skipped = x if self.shortcut is None else self.shortcut(x)
        for conv in self.convs[:-1]:
            x = ops.relu(conv(x))
        return ops.relu(self.convs[-1](x) + skipped)


class FoldedConv(LoadedLayer):
    """A convolution and its batch norm as one. A kernel narrower than its input forms groups."""

    def __init__(self, weights: Weights, conv: str, norm: str, stride: int, precision: str) -> None:
        super().__init__(precision)
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + NORM_EPSILON)
        self.kernel = self.add_loaded_weight(
            weights[f"{conv}.weight"].transpose(2, 3, 1, 0) * scale
        )
        self.bias = self.add_loaded_weight(
            weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
        )
        self.stride = stride

    def call(self, x: Tensor) -> Tensor:
        return _convolve(x, self.kernel, self.bias, self.stride)


class TrainableConv(LoadedLayer):
    """A convolution and its batch norm, both trainable. The norm's statistics stay frozen.

    Folded once, the kernel's channels would each learn at another rate than the published ones do.
    """

    def __init__(self, weights: Weights, conv: str, norm: str, stride: int, precision: str) -> None:
        super().__init__(precision, trainable=True)
        self.kernel = self.add_trainable_weight(weights[f"{conv}.weight"].transpose(2, 3, 1, 0))
        self.scale = self.add_trainable_weight(weights[f"{norm}.weight"])
        self.shift = self.add_trainable_weight(weights[f"{norm}.bias"])
        self.mean = self.add_loaded_weight(weights[f"{norm}.running_mean"], "float32")
        self.variance = self.add_loaded_weight(weights[f"{norm}.running_var"], "float32")
        self.stride = stride

    def call(self, x: Tensor) -> Tensor:
        scale = self.scale / ops.sqrt(self.variance + NORM_EPSILON)
        kernel = ops.cast(self.kernel * scale, self.compute_dtype)
        bias = ops.cast(self.shift - self.mean * scale, self.compute_dtype)
        if kernel.shape[0] == 1 and self.stride > 1:
            # oneDNN can crash on the gradient of a 1x1 kernel that strides.
            return _convolve(x[:, :: self.stride, :: self.stride], kernel, bias, 1)
        return _convolve(x, kernel, bias, self.stride)


def _convolve(x: Tensor, kernel: Tensor, bias: Tensor, stride: int) -> Tensor:
    padding = "same"
    if stride > 1:
        # With a stride, "same" pads one side more than the other. PyTorch pads both alike.
        x, padding = _with_border(x, kernel.shape[0] // 2), "valid"
    return ops.add(ops.conv(x, kernel, stride, padding, data_format="channels_last"), bias)


def _output_of(weights: Weights, image_size: int, strides: dict[str, int]) -> tuple[int, int]:
    """Return the side and the channels after the stem and the blocks with these `strides`."""
    convs = ["conv1", *(f"{place}.conv{_depth(weights, place)}" for place in strides)]
    side = math.ceil(image_size / (4 * math.prod(strides.values())))
    return side, weights.shape(f"{convs[-1]}.weight")[0]


def _block_strides(weights: Weights) -> dict[str, int]:
    """Return each block's stride by its name, such as "layer2.0"."""
    strides = {}
    for stage in range(1, 5):
        for block in itertools.count():
            if f"layer{stage}.{block}.conv1.weight" not in weights.names:
                break
            strides[f"layer{stage}.{block}"] = 2 if stage > 1 and block == 0 else 1
    if not strides or "conv1.weight" not in weights.names:
        raise StorageError(f"{weights.path} holds no plain ResNet or ResNeXt.")
    return strides


def _depth(weights: Weights, place: str) -> int:
    return 3 if f"{place}.conv3.weight" in weights.names else 2


def _with_border(x: Tensor, width: int) -> Tensor:
    return ops.pad(x, [(0, 0), (width, width), (width, width), (0, 0)]) if width else x
