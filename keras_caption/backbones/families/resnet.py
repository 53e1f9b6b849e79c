"""ResNet and ResNeXt for inference (He et al., 2016; Xie et al., 2017)."""

import itertools
import math
import re
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from keras_caption.backbones.frozen import FrozenLayer
from keras_caption.backbones.pretrained import PREPROCESSOR, PretrainedFiles
from keras_caption.backbones.weights import Weights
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
    size = files.settings(PREPROCESSOR)["size"]
    if isinstance(size, dict):
        size = size.get("shortest_edge") or size["height"]
    return {"image_size": int(size), **files.preprocessing()}


def weight_name(stored: str) -> str:
    """timm's name for a weight. transformers has the same networks, but counts from 0."""
    name = stored.removeprefix("resnet.").replace("embedder.embedder", "layer.0")
    name = re.sub(r"encoder\.stages\.(\d)\.layers", lambda at: f"layer{int(at[1]) + 1}", name)
    name = re.sub(r"layer\.(\d)\.convolution", lambda at: f"conv{int(at[1]) + 1}", name)
    name = re.sub(r"layer\.(\d)\.normalization", lambda at: f"bn{int(at[1]) + 1}", name)
    name = name.replace("shortcut.convolution", "downsample.0")
    return name.replace("shortcut.normalization", "downsample.1")


def measure(weights: Weights, image_size: int) -> tuple[int, int]:
    strides = _block_strides(weights)
    # The stem halves the resolution twice.
    side = math.ceil(image_size / (4 * math.prod(strides.values())))
    last = list(strides)[-1]
    return side, weights.shape(f"{last}.conv{_depth(weights, last)}.weight")[0]


class Tower(FrozenLayer):
    """Normalised pixels (B, S, S, 3) -> the last stage's output (B, S/32, S/32, C)."""

    def __init__(self, weights: Weights, spec: "BackboneSpec", precision: str) -> None:
        super().__init__(precision)
        # ResNet-50 owes two thirds of its bfloat16 error to rounding up to its first block's end.
        first, *later = _block_strides(weights).items()
        self.stem = FoldedConv(weights, "conv1", "bn1", stride=2, precision="float32")
        self.blocks = [ResidualBlock(weights, *first, "float32")]
        self.blocks += [ResidualBlock(weights, *block, precision) for block in later]

    def call(self, pixels: Tensor) -> Tensor:
        x = ops.relu(self.stem(pixels))  # (B, S/2, S/2, 64)
        # Nothing is negative after the ReLU, so a border of zeros never wins wrongly.
        x = ops.max_pool(_with_border(x, 1), pool_size=3, strides=2, data_format="channels_last")
        for block in self.blocks:
            x = block(ops.cast(x, block.compute_dtype))
        return x


class ResidualBlock(FrozenLayer):
    """A basic block of two convolutions, or a bottleneck of three."""

    def __init__(self, weights: Weights, place: str, stride: int, precision: str) -> None:
        super().__init__(precision)
        # In both kinds the last convolution but one is the 3x3 that strides.
        strides = (1, stride, 1)[-_depth(weights, place) :]
        self.convs = [
            FoldedConv(weights, f"{place}.conv{number}", f"{place}.bn{number}", step, precision)
            for number, step in enumerate(strides, 1)
        ]
        self.shortcut = None
        if f"{place}.downsample.0.weight" in weights.names:
            conv, norm = f"{place}.downsample.0", f"{place}.downsample.1"
            self.shortcut = FoldedConv(weights, conv, norm, stride, precision)

    def call(self, x: Tensor) -> Tensor:
        skipped = x if self.shortcut is None else self.shortcut(x)
        for conv in self.convs[:-1]:
            x = ops.relu(conv(x))
        return ops.relu(self.convs[-1](x) + skipped)


class FoldedConv(FrozenLayer):
    """A convolution and its batch norm as one. A kernel narrower than its input forms groups."""

    def __init__(self, weights: Weights, conv: str, norm: str, stride: int, precision: str) -> None:
        super().__init__(precision)
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + NORM_EPSILON)
        self.kernel = self.hold(weights[f"{conv}.weight"].transpose(2, 3, 1, 0) * scale)
        self.bias = self.hold(weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale)
        self.stride = stride

    def call(self, x: Tensor) -> Tensor:
        padding = "same"
        if self.stride > 1:
            # With a stride, "same" pads one side more than the other. PyTorch pads both alike.
            x, padding = _with_border(x, self.kernel.shape[0] // 2), "valid"
        x = ops.conv(x, self.kernel, self.stride, padding, data_format="channels_last")
        return ops.add(x, self.bias)


def _block_strides(weights: Weights) -> dict[str, int]:
    """The stride of each block, by its place, such as "layer2.0". The weights' names show them."""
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
