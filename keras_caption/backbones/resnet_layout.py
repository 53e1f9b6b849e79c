"""Where timm and transformers keep a ResNet's weights. The networks differ only in names."""

import itertools
from dataclasses import dataclass

from keras_caption.backbones.weights import Weights
from keras_caption.errors import StorageError


@dataclass(frozen=True)
class ConvNames:
    """A convolution's kernel, and the prefix of its batch norm."""

    kernel: str
    norm: str


@dataclass(frozen=True)
class BlockLayout:
    path: tuple[ConvNames, ...]
    shortcut: ConvNames | None
    stride: int


@dataclass(frozen=True)
class ResNetLayout:
    stem: ConvNames
    blocks: tuple[BlockLayout, ...]

    @property
    def halvings(self) -> int:
        """How often the resolution halves: twice in the stem, then once per later stage."""
        return 2 + sum(block.stride == 2 for block in self.blocks)


class _TimmNames:
    stem = ConvNames("conv1.weight", "bn1")

    def conv(self, stage: int, block: int, index: int) -> ConvNames:
        at = f"layer{stage + 1}.{block}"
        return ConvNames(f"{at}.conv{index + 1}.weight", f"{at}.bn{index + 1}")

    def shortcut(self, stage: int, block: int) -> ConvNames:
        at = f"layer{stage + 1}.{block}.downsample"
        return ConvNames(f"{at}.0.weight", f"{at}.1")


class _TransformersNames:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.stem = self._at("embedder.embedder")

    def conv(self, stage: int, block: int, index: int) -> ConvNames:
        return self._at(f"encoder.stages.{stage}.layers.{block}.layer.{index}")

    def shortcut(self, stage: int, block: int) -> ConvNames:
        return self._at(f"encoder.stages.{stage}.layers.{block}.shortcut")

    def _at(self, place: str) -> ConvNames:
        at = self.prefix + place
        return ConvNames(f"{at}.convolution.weight", f"{at}.normalization")


def resnet_layout(weights: Weights) -> ResNetLayout:
    """Read depths and block kinds from the names of the weights."""
    for names in (_TimmNames(), _TransformersNames("resnet."), _TransformersNames("")):
        if names.stem.kernel in weights.names and (blocks := _blocks(names, weights.names)):
            return ResNetLayout(names.stem, blocks)
    raise StorageError(f"{weights.path} holds no plain ResNet or ResNeXt.")


def _blocks(
    names: _TimmNames | _TransformersNames, present: frozenset[str]
) -> tuple[BlockLayout, ...]:
    blocks = []
    for stage in range(4):
        for block in itertools.count():
            convs = (names.conv(stage, block, index) for index in range(3))
            path = tuple(conv for conv in convs if conv.kernel in present)
            if not path:
                break
            shortcut = names.shortcut(stage, block)
            stride = 2 if stage > 0 and block == 0 else 1
            blocks.append(
                BlockLayout(path, shortcut if shortcut.kernel in present else None, stride)
            )
    return tuple(blocks)
