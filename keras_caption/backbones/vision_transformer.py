"""A Vision Transformer's steps before and after its blocks (Dosovitskiy et al., 2021)."""

import math
from typing import TYPE_CHECKING

import numpy as np
from keras import ops

from keras_caption.backbones.layer import LoadedLayer
from keras_caption.backbones.transformer import (
    EncoderBlock,
    Flavour,
    Linear,
    TrainableLinear,
    block_places,
    pair,
)
from keras_caption.backbones.weights import Weights
from keras_caption.contract import Tensor
from keras_caption.errors import StorageError

if TYPE_CHECKING:
    from keras_caption.backbones.spec import BackboneSpec

PATCHES = "embeddings.patch_embedding"
POSITIONS = "embeddings.position_embedding.weight"
CLASS_TOKEN = "embeddings.cls_token"


def measure_patches(weights: Weights, image_size: int) -> tuple[int, int]:
    """The patches a side, and the width of each one's token."""
    width, *_, patch_size = weights.shape(f"{PATCHES}.weight")
    return image_size // patch_size, width


def measure_fixed(weights: Weights, image_size: int) -> tuple[int, int]:
    """`measure_patches` of a network that knows one resolution only."""
    side, width = measure_patches(weights, image_size)
    if side != math.isqrt(weights.shape(POSITIONS)[-2]):
        raise StorageError(f"{weights.path} is not made for an image_size of {image_size}.")
    return side, width


def count_blocks(weights: Weights) -> int:
    return len(block_places(weights))


def cut(weights: Weights, image_size: int, blocks: int) -> tuple[tuple[int, ...], str]:
    side, width = measure_patches(weights, image_size)
    return (side * side + (CLASS_TOKEN in weights.names), width), block_places(weights)[-blocks]


class VisionTower(LoadedLayer):
    """Normalised pixels (B, S, S, 3) -> what `Ending` gives, or the tokens at `spec.cut`."""

    def __init__(
        self, flavour: Flavour, weights: Weights, spec: "BackboneSpec", precision: str
    ) -> None:
        super().__init__(precision)
        self.embedding = Embedding(weights, measure_patches(weights, spec.image_size)[0], precision)
        frozen = block_places(weights)[: -spec.trainable_blocks or None]
        self.blocks = _blocks(flavour, weights, spec, frozen, self)
        self.ending = None if spec.cut else Ending(flavour, weights, spec, precision)

    def call(self, pixels: Tensor) -> Tensor:
        x = _through(self.blocks, self.embedding(pixels))
        return self.ending(x) if self.ending else x


class VisionTop(LoadedLayer):
    """The last blocks and the `Ending`, to be trained."""

    def __init__(
        self, flavour: Flavour, weights: Weights, spec: "BackboneSpec", precision: str
    ) -> None:
        super().__init__(precision, trainable=True)
        last = block_places(weights)[-spec.trainable_blocks :]
        self.blocks = _blocks(flavour, weights, spec, last, self)
        self.ending = Ending(flavour, weights, spec, precision, trainable=True)

    def call(self, tokens: Tensor) -> Tensor:
        return self.ending(_through(self.blocks, tokens))


class Ending(LoadedLayer):
    """Tokens (B, tokens, C) -> those of the patches after the last norm (B, side, side, C).

    With `spec.pooled`, each is followed by the pooling head's vector: (B, side, side, 2C).
    """

    def __init__(
        self,
        flavour: Flavour,
        weights: Weights,
        spec: "BackboneSpec",
        precision: str,
        trainable: bool = False,
    ) -> None:
        super().__init__(precision, trainable)
        self.flavour, (self.side, _) = flavour, measure_patches(weights, spec.image_size)
        self.scale, self.shift = map(self.learn, pair(weights, "post_layernorm"))
        self.head = None
        if spec.pooled and spec.attention_heads:
            self.head = PoolingHead(weights, flavour, spec.attention_heads, precision, trainable)

    def call(self, x: Tensor) -> Tensor:
        side, (_, tokens, width) = self.side, x.shape
        x = self.flavour.standardise(x) * self.scale + self.shift
        grid = ops.reshape(x[:, 1:] if tokens > side * side else x, (-1, side, side, width))
        if self.head is None:
            return grid
        pooled = self.head(x)[:, None, None]
        return ops.concatenate([grid, ops.tile(pooled, (1, side, side, 1))], axis=-1)


class Embedding(LoadedLayer):
    """Pixels (B, S, S, 3) -> float32 (B, tokens, width): any class token, then the patches."""

    def __init__(self, weights: Weights, side: int, precision: str) -> None:
        super().__init__(precision)
        kernel, bias = pair(weights, PATCHES)
        self.side, self.patch_size = side, kernel.shape[-1]
        self.kernel = self.hold(kernel.transpose(2, 3, 1, 0).reshape(-1, len(bias)))
        stored = weights[POSITIONS].reshape(-1, len(bias))
        self.class_tokens = int(CLASS_TOKEN in weights.names)
        positions = _resized(stored[self.class_tokens :], side) + bias
        if self.class_tokens:
            positions = np.concatenate([stored[:1] + weights[CLASS_TOKEN][0], positions])
        self.positions = self.hold(positions, "float32")

    def call(self, pixels: Tensor) -> Tensor:
        side, size, width = self.side, self.patch_size, self.kernel.shape[1]
        pixels = ops.cast(pixels[:, : side * size, : side * size], self.compute_dtype)
        # (B, S, S, 3) -> (B * side, side, size, 3 * size) -> (B * patches, width)
        patches = ops.swapaxes(ops.reshape(pixels, (-1, size, side, 3 * size)), 1, 2)
        patches = ops.matmul(ops.reshape(patches, (-1, 3 * size * size)), self.kernel)
        x = ops.reshape(ops.cast(patches, "float32"), (-1, side * side, width))
        if self.class_tokens:
            x = ops.pad(x, [(0, 0), (1, 0), (0, 0)])
        return x + self.positions


class PoolingHead(LoadedLayer):
    """Tokens (B, patches, width) -> the vector (B, width) that SigLIP compares with a text's."""

    def __init__(
        self, weights: Weights, flavour: Flavour, heads: int, precision: str, trainable: bool
    ) -> None:
        super().__init__(precision, trainable)
        linear = TrainableLinear if trainable else Linear
        kernels = np.split(weights["head.attention.in_proj_weight"], 3)
        biases = np.split(weights["head.attention.in_proj_bias"], 3)
        query = (kernels[0] @ weights["head.probe"].ravel() + biases[0]).reshape(heads, -1)
        # The one query is learned, so its product with the keys' kernel is made here, once.
        scores = np.einsum("hd,hdw->hw", query, kernels[1].reshape(*query.shape, -1))
        self.flavour, self.heads = flavour, heads
        self.score = linear((scores * query.shape[1] ** -0.5, np.zeros(heads, "f4")), precision)
        self.value = linear((kernels[2], biases[2]), precision)
        self.merge = linear(pair(weights, "head.attention.out_proj"), precision)
        norm = pair(weights, "head.layernorm")
        self.expand = linear(pair(weights, "head.mlp.fc1"), precision, norm)
        self.reduce = linear(pair(weights, "head.mlp.fc2"), precision)

    def call(self, tokens: Tensor) -> Tensor:
        _, patches, width = tokens.shape
        flat = ops.reshape(tokens, (-1, width))
        scores = ops.cast(ops.reshape(self.score(flat), (-1, patches, self.heads, 1)), "float32")
        values = ops.reshape(self.value(flat), (-1, patches, self.heads, width // self.heads))
        attended = ops.sum(ops.softmax(scores, axis=1) * ops.cast(values, "float32"), axis=1)
        x = ops.cast(self.merge(ops.reshape(attended, (-1, width))), "float32")
        hidden = self.expand(self.flavour.standardise(x), gelu=self.flavour.gelu)
        return x + ops.cast(self.reduce(hidden), "float32")


def _blocks(
    flavour: Flavour, weights: Weights, spec: "BackboneSpec", places: list[str], owner: LoadedLayer
) -> list[EncoderBlock]:
    assert spec.attention_heads
    (tokens, _), _ = cut(weights, spec.image_size, 1)
    sizes, precision = (spec.attention_heads, tokens), owner.dtype_policy.name
    return [EncoderBlock(weights, at, flavour, *sizes, precision, owner.trainable) for at in places]


def _through(blocks: list[EncoderBlock], tokens: Tensor) -> Tensor:
    x = ops.reshape(tokens, (-1, tokens.shape[-1]))
    for block in blocks:
        x = block(x)
    return ops.reshape(x, (-1, *tokens.shape[1:]))


def _resized(positions: np.ndarray, side: int) -> np.ndarray:
    """A square of positions (patches, width) on another `side`, by PyTorch's bicubic filter."""
    stored = math.isqrt(len(positions))
    if stored == side:
        return positions
    centres = (np.arange(side) + 0.5) * stored / side - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)  # (side, 4)
    d = np.abs(centres[:, None] - taps)
    # Keys's cubic with a = -0.75. Pillow and TensorFlow have -0.5.
    shares = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    rows = (shares[..., None] * np.eye(stored)[np.clip(taps, 0, stored - 1)]).sum(axis=1)
    resized: np.ndarray = np.kron(rows, rows) @ positions
    return resized.astype("float32")
