"""The Vision Transformers: ViT, SigLIP and DINOv2.

ViT (Dosovitskiy et al., 2021) has a class token, and SigLIP (Zhai et al., 2023) a pooling head.
DINOv2 (Oquab et al., 2024) has layer scales, and positions that fit any resolution.
"""

import math
import re
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from keras_caption.backbones.backbone import LoadedLayer
from keras_caption.backbones.pretrained import RESAMPLINGS, PretrainedFiles, Weights
from keras_caption.backbones.transformer import (
    EncoderBlock,
    Linear,
    TrainableLinear,
    Variant,
    block_places,
    pair,
)
from keras_caption.contract import Tensor
from keras_caption.errors import StorageError

if TYPE_CHECKING:
    from keras_caption.backbones.spec import BackboneSpec


PATCHES = "embeddings.patch_embedding"
POSITIONS = "embeddings.position_embedding.weight"
CLASS_TOKEN = "embeddings.cls_token"
VARIANTS = {
    "siglip": Variant(norm_epsilon=1e-6, gelu="tanh"),
    "vit": Variant(norm_epsilon=1e-12, gelu="erf"),
    "dinov2": Variant(norm_epsilon=1e-6, gelu="erf"),
}
# In this order, they turn ViT's and DINOv2's names into SigLIP's.
RENAMINGS = {
    r"^(vit|dinov2|vision_model)\.": "",
    r"patch_embeddings\.projection": "patch_embedding",
    r"position_embeddings": "position_embedding.weight",
    r"encoder\.layer\.": "encoder.layers.",
    r"attention\.attention\.(q|k|v)[a-z]+": r"self_attn.\1_proj",
    r"attention\.output\.dense": "self_attn.out_proj",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"\.(layernorm_before|norm1)": ".layer_norm1",
    r"\.(layernorm_after|norm2)": ".layer_norm2",
    r"^layernorm": "post_layernorm",
}


def weight_name(stored: str) -> str:
    """Translate the name of a ViT or DINOv2 weight to SigLIP's."""
    for pattern, replacement in RENAMINGS.items():
        stored = re.sub(pattern, replacement, stored)
    return stored


def read_settings(files: PretrainedFiles, config: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of `BackboneSpec` that the published settings decide."""
    family = config["model_type"].removesuffix("_vision_model")
    config = config.get("vision_config", config)
    activation = "gelu_pytorch_tanh" if family == "siglip" else "gelu"
    files.require(config, hidden_act=activation, layer_norm_eps=VARIANTS[family].norm_epsilon)
    files.require(config, qkv_bias=True, use_swiglu_ffn=False)
    # A config leaves out every value that equals the base model's.
    size = config.get("image_size", 224)
    if family == "dinov2":  # Its config gives the size of the stored positions, 518.
        size = files.image_processor()["crop_size"]["height"]
    defaults = {"resample": RESAMPLINGS.index("bilinear")} if family == "vit" else {}
    return {
        "image_size": int(size),
        "attention_heads": int(config.get("num_attention_heads", 12)),
        **files.preprocessing(**defaults),
    }


def measure(weights: Weights, image_size: int) -> tuple[int, int]:
    """Return the number of patches per side, and the width of a token."""
    width, *_, patch_size = weights.shape(f"{PATCHES}.weight")
    side, is_dinov2 = image_size // patch_size, any("layer_scale" in name for name in weights.names)
    if side != math.isqrt(weights.shape(POSITIONS)[-2]) and not is_dinov2:
        raise StorageError(f"{weights.path} is not made for an image_size of {image_size}.")
    return side, width


def count_blocks(weights: Weights) -> int:
    return len(block_places(weights))


def cut(weights: Weights, image_size: int, blocks: int) -> tuple[tuple[int, ...], str]:
    side, width = measure(weights, image_size)
    return (side * side + (CLASS_TOKEN in weights.names), width), block_places(weights)[-blocks]


class Tower(LoadedLayer):
    """The frozen network: pixels (B, S, S, 3) -> `Ending`'s grid, or the tokens at `spec.cut`."""

    def __init__(self, weights: Weights, spec: "BackboneSpec", precision: str) -> None:
        super().__init__(precision)
        self.embedding = Embedding(weights, measure(weights, spec.image_size)[0], precision)
        frozen = block_places(weights)[: -spec.trainable_blocks or None]
        self.blocks = _blocks(weights, spec, frozen, self)
        self.ending = None if spec.cut else Ending(weights, spec, precision)

    def call(self, pixels: Tensor) -> Tensor:
        x = _through(self.blocks, self.embedding(pixels))
        return self.ending(x) if self.ending else x


class Top(LoadedLayer):
    """The last blocks and the `Ending`, to be trained."""

    def __init__(self, weights: Weights, spec: "BackboneSpec", precision: str) -> None:
        super().__init__(precision, trainable=True)
        last = block_places(weights)[-spec.trainable_blocks :]
        self.blocks = _blocks(weights, spec, last, self)
        self.ending = Ending(weights, spec, precision, trainable=True)

    def call(self, tokens: Tensor) -> Tensor:
        return self.ending(_through(self.blocks, tokens))


class Ending(LoadedLayer):
    """The last norm: tokens (B, tokens, C) -> the patches' grid (B, side, side, C).

    With `spec.pooled`, each is followed by the pooling head's vector: (B, side, side, 2C).
    """

    def __init__(
        self,
        weights: Weights,
        spec: "BackboneSpec",
        precision: str,
        trainable: bool = False,
    ) -> None:
        super().__init__(precision, trainable)
        self.variant, (self.side, _) = VARIANTS[spec.family], measure(weights, spec.image_size)
        self.scale, self.shift = map(self.add_trainable_weight, pair(weights, "post_layernorm"))
        self.head = None
        if spec.pooled and spec.attention_heads:
            self.head = PoolingHead(
                weights, self.variant, spec.attention_heads, precision, trainable
            )

    def call(self, x: Tensor) -> Tensor:
        side, (_, tokens, width) = self.side, x.shape
        x = self.variant.standardize(x) * self.scale + self.shift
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
        self.kernel = self.add_loaded_weight(kernel.transpose(2, 3, 1, 0).reshape(-1, len(bias)))
        stored = weights[POSITIONS].reshape(-1, len(bias))
        self.class_tokens = int(CLASS_TOKEN in weights.names)
        positions = _resized(stored[self.class_tokens :], side) + bias
        if self.class_tokens:
            positions = np.concatenate([stored[:1] + weights[CLASS_TOKEN][0], positions])
        self.positions = self.add_loaded_weight(positions, "float32")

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
        self, weights: Weights, variant: Variant, heads: int, precision: str, trainable: bool
    ) -> None:
        super().__init__(precision, trainable)
        linear = TrainableLinear if trainable else Linear
        kernels = np.split(weights["head.attention.in_proj_weight"], 3)
        biases = np.split(weights["head.attention.in_proj_bias"], 3)
        query = (kernels[0] @ weights["head.probe"].ravel() + biases[0]).reshape(heads, -1)
        # The one query is learned, so its product with the keys' kernel is made here, once.
        scores = np.einsum("hd,hdw->hw", query, kernels[1].reshape(*query.shape, -1))
        self.variant, self.heads = variant, heads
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
        hidden = self.expand(self.variant.standardize(x), gelu=self.variant.gelu)
        return x + ops.cast(self.reduce(hidden), "float32")


def _blocks(
    weights: Weights, spec: "BackboneSpec", places: list[str], owner: LoadedLayer
) -> list[EncoderBlock]:
    assert spec.attention_heads
    (tokens, _), _ = cut(weights, spec.image_size, 1)
    sizes, precision = (spec.attention_heads, tokens), owner.dtype_policy.name
    return [
        EncoderBlock(weights, at, VARIANTS[spec.family], *sizes, precision, owner.trainable)
        for at in places
    ]


def _through(blocks: list[EncoderBlock], tokens: Tensor) -> Tensor:
    x = ops.reshape(tokens, (-1, tokens.shape[-1]))
    for block in blocks:
        x = block(x)
    return ops.reshape(x, (-1, *tokens.shape[1:]))


def _resized(positions: np.ndarray, side: int) -> np.ndarray:
    """Resize a square of positions (patches, width) to `side`, with PyTorch's bicubic filter."""
    stored = math.isqrt(len(positions))
    if stored == side:
        return positions
    centers = (np.arange(side) + 0.5) * stored / side - 0.5
    taps = np.floor(centers).astype(int)[:, None] + np.arange(-1, 3)  # (side, 4)
    d = np.abs(centers[:, None] - taps)
    # Keys's cubic with a = -0.75. Pillow and TensorFlow have -0.5.
    shares = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    rows = (shares[..., None] * np.eye(stored)[np.clip(taps, 0, stored - 1)]).sum(axis=1)
    resized: np.ndarray = np.kron(rows, rows) @ positions
    return resized.astype("float32")
