"""What a checkpoint's settings say about its family and its preprocessing."""

import math
import re
from dataclasses import dataclass
from typing import Any

from keras_caption.backbones.checkpoint import CONFIG, PREPROCESSOR, WEIGHTS, Checkpoint
from keras_caption.backbones.resnet_layout import resnet_layout
from keras_caption.backbones.weights import Weights
from keras_caption.errors import ConfigError, StorageError

# In the order of Pillow's codes, which preprocessor settings use.
RESAMPLINGS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")
# Variants such as resnet50d and resnetblur50 add steps, some of which leave no trace in weights.
PLAIN_TIMM_RESNET = re.compile(r"(wide_)?resnet\d+(_2)?|resnext\d+_\d+x\d+d")


@dataclass(frozen=True)
class Description:
    """The part of a `BackboneSpec` that the checkpoint decides. `side` is its finest grid."""

    family: str
    image_size: int
    resampling: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    side: int
    channels: int
    attention_heads: int | None = None


PATCHES = Description("patches", 56, "bilinear", (0.0,) * 3, (1.0,) * 3, side=7, channels=256)


def describe(checkpoint: Checkpoint) -> Description:
    config = checkpoint.settings(CONFIG)
    kind = str(config.get("architecture") or config.get("model_type"))
    try:
        if PLAIN_TIMM_RESNET.fullmatch(kind):
            return _timm_resnet(checkpoint, config)
        if kind == "resnet":
            return _transformers_resnet(checkpoint, config)
        if kind in ("siglip", "siglip_vision_model"):
            return _siglip(checkpoint, config.get("vision_config", config))
    except ConfigError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise StorageError(
            f"The settings of the backbone {checkpoint.source} are incomplete: {error!r}."
        ) from error
    raise ConfigError(
        f"The backbone {checkpoint.source} is of the kind '{kind}'. "
        "Supported are plain ResNets, ResNeXts and fixed-resolution SigLIP."
    )


def siglip_prefix(weights: Weights) -> str:
    """A vision tower saved alone may lack the prefix that it has beside the text tower."""
    return "" if "post_layernorm.weight" in weights.names else "vision_model."


def _timm_resnet(checkpoint: Checkpoint, config: dict[str, Any]) -> Description:
    _require_usual(checkpoint, config, model_args={})
    pixels = config["pretrained_cfg"]
    size = int(pixels["input_size"][-1])
    return _resnet(checkpoint, size, pixels["interpolation"], pixels["mean"], pixels["std"])


def _transformers_resnet(checkpoint: Checkpoint, config: dict[str, Any]) -> Description:
    _require_usual(
        checkpoint,
        config,
        hidden_act="relu",
        downsample_in_first_stage=False,
        downsample_in_bottleneck=False,
    )
    pixels = checkpoint.settings(PREPROCESSOR)
    size = pixels["size"]
    if isinstance(size, dict):
        size = size.get("shortest_edge") or size["height"]
    resampling = RESAMPLINGS[pixels["resample"]]
    return _resnet(checkpoint, int(size), resampling, pixels["image_mean"], pixels["image_std"])


def _resnet(
    checkpoint: Checkpoint, size: int, resampling: str, mean: list[float], std: list[float]
) -> Description:
    weights = Weights(checkpoint.file(WEIGHTS))
    layout = resnet_layout(weights)
    side = math.ceil(size / 2**layout.halvings)
    channels = weights.shape(layout.blocks[-1].path[-1].kernel)[0]
    return Description("resnet", size, resampling, _floats(mean), _floats(std), side, channels)


def _siglip(checkpoint: Checkpoint, config: dict[str, Any]) -> Description:
    _require_usual(checkpoint, config, hidden_act="gelu_pytorch_tanh", layer_norm_eps=1e-6)
    pixels = checkpoint.settings(PREPROCESSOR)
    weights = Weights(checkpoint.file(WEIGHTS))
    positions, channels = weights.shape(
        f"{siglip_prefix(weights)}embeddings.position_embedding.weight"
    )
    # A config leaves out every value that equals the base model's.
    return Description(
        family="siglip",
        image_size=int(config.get("image_size", 224)),
        resampling=RESAMPLINGS[pixels["resample"]],
        mean=_floats(pixels["image_mean"]),
        std=_floats(pixels["image_std"]),
        side=math.isqrt(positions),
        channels=channels,
        attention_heads=int(config.get("num_attention_heads", 12)),
    )


def _require_usual(checkpoint: Checkpoint, config: dict[str, Any], **usual: object) -> None:
    for key, value in usual.items():
        if config.get(key, value) != value:
            raise ConfigError(
                f"The backbone {checkpoint.source} sets {key} to {config[key]!r}; "
                f"only {value!r} is supported."
            )


def _floats(values: list[float]) -> tuple[float, ...]:
    return tuple(float(value) for value in values)
