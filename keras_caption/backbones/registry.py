"""Find a backbone by name, hub id or folder. No builder runs until its backbone is used."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from keras_caption.backbones.known_folders import remember_folder
from keras_caption.backbones.pretrained import (
    CONFIG,
    WEIGHTS,
    PretrainedFiles,
    Weights,
    weights_checksum,
)
from keras_caption.backbones.spec import (
    FAMILIES,
    BackboneSpec,
    Cut,
    ImageSize,
    Resampling,
    load_family,
)
from keras_caption.errors import ConfigError, StorageError, reported_as, suggestion
from keras_caption.settings import Settings, validated

Builder = TypeVar("Builder", bound=Callable[[], Any])


class CustomBackbone(Settings):
    """The arguments of `register_backbone`, with the function that builds the Keras model."""

    name: str
    build: Callable[[], Any]
    image_size: ImageSize
    resampling: Resampling
    block_inputs: tuple[str, ...]


# By name, a summary and the backbone. A built-in one is described with its finest grid.
_backbones: dict[str, tuple[str, BackboneSpec | CustomBackbone]] = {}


def _built_in(name: str, summary: str, **fields: Any) -> None:
    _backbones[name] = summary, BackboneSpec(name=name, **fields)


_IMAGENET: dict[str, Any] = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_VIT_B_16: dict[str, Any] = {"grid": 14, "channels": 768, "attention_heads": 12}
_built_in(
    "resnet50",
    "ResNet-50 trained on ImageNet; 2048 channels; a 102 MB download",
    family="resnet",
    source="timm/resnet50.a1_in1k",
    revision="767268603ca0cb0bfe326fa87277f19c419566ef",
    checksum="773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    resampling="bicubic",
    grid=7,
    channels=2048,
    **_IMAGENET,
)
_built_in(
    "siglip",
    "SigLIP ViT-B/16 trained on image-text pairs; 768 channels; a 372 MB download",
    family="siglip",
    source="google/siglip-base-patch16-224",
    revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    checksum="2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
    resampling="bicubic",
    **_VIT_B_16,
)
_built_in(
    "siglip2",
    "SigLIP 2 ViT-B/16, the starter's; 768 channels; a 372 MB download",
    family="siglip",
    source="google/siglip2-base-patch16-224",
    revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    checksum="612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
    **_VIT_B_16,
)
_built_in(
    "vit",
    "ViT-B/16 trained on ImageNet; 768 channels; a 346 MB download",
    family="vit",
    source="google/vit-base-patch16-224",
    revision="3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
    checksum="1cea07110a4a47edc51420b2dda6f3b8b58e7256e8f44b4ea6aa9696162ccb5d",
    **_VIT_B_16,
)
_built_in(
    "dinov2",
    "DINOv2 ViT-S/14 trained with no labels; 384 channels; an 88 MB download",
    family="dinov2",
    source="facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    checksum="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    resampling="bicubic",
    grid=16,
    channels=384,
    attention_heads=6,
    **_IMAGENET,
)
_built_in(
    "patches",
    "Fixed features of pixel patches, for the demo and tests; no download",
    family="patches",
    image_size=56,
    mean=(0, 0, 0),
    std=(1, 1, 1),
    grid=7,
    channels=256,
)


class Cost(NamedTuple):
    """What a built-in backbone takes: its download, and the arithmetic for one image."""

    megabytes: int
    gigaflops: float


COSTS = {
    "resnet50": Cost(102, 8.2),
    "siglip": Cost(372, 35),
    "siglip2": Cost(372, 35),
    "vit": Cost(346, 35),
    "dinov2": Cost(88, 12),
    "patches": Cost(0, 0.01),
}


def register_backbone(
    name: str,
    *,
    summary: str = "",
    image_size: int = 224,
    resampling: str = "bilinear",
    block_inputs: Sequence[str] = (),
) -> Callable[[Builder], Builder]:
    """Register a function that takes no arguments and returns a Keras model as a backbone.

    The model takes RGB pixels from 0 to 255, as float32 (B, image_size, image_size, 3), and returns
    a square grid (B, H, W, C). It must have the same weights every time.

    Args:
        name: The name for `--backbone`: letters, digits, and any of `._-` between them.
        summary: Its line in `keras-caption models`.
        image_size: Images are resized to this many pixels per side, at most 1,024.
        resampling: The name of Pillow's filter for that.
        block_inputs: For `features.trainable_blocks`, the names of the layers whose outputs enter
            the model's last blocks, in order. N blocks are all that follows the Nth from the end.

    Returns:
        A decorator, which returns the function unchanged.

    Example:
        >>> @register_backbone("efficientnet", summary="EfficientNetV2-B0")  # doctest: +SKIP
        ... def efficientnet():
        ...     return keras.applications.EfficientNetV2B0(include_top=False)
    """
    if not (isinstance(name, str) and re.fullmatch(r"\w([\w.-]*\w)?", name)):
        raise ConfigError(
            f"{name!r} cannot name a backbone. Use letters, digits and any of ._- between them, "
            'as in @register_backbone("my-backbone").'
        )
    settings = {"image_size": image_size, "resampling": resampling, "block_inputs": block_inputs}

    def register(build: Builder) -> Builder:
        if not callable(build) or hasattr(build, "weights"):
            raise ConfigError(f"The backbone '{name}' must be a function that returns a model.")
        # A notebook cell that runs again may register its own builder again.
        if name in _backbones:
            earlier = custom_backbone(name)
            owner = earlier.build.__module__ if earlier else "keras_caption"
            if owner != build.__module__:
                raise ConfigError(f"The backbone name '{name}' is already taken by {owner}.")
        backbone = validated(CustomBackbone, {"name": name, "build": build, **settings})
        _backbones[name] = summary, backbone
        return build

    return register


def list_backbones() -> dict[str, str]:
    """List the backbones that `--backbone` takes by name.

    Returns:
        A dict from each name to its one-line summary.

    Example:
        >>> "dinov2" in list_backbones()
        True
    """
    return {name: summary for name, (summary, _) in _backbones.items()}


def custom_backbone(name: str) -> CustomBackbone | None:
    """Return the backbone that a user registered under `name`, if any."""
    _, backbone = _backbones.get(name, ("", None))
    return backbone if isinstance(backbone, CustomBackbone) else None


def resolve_backbone(
    name: str, grid: int = 7, pooled: bool = False, trainable_blocks: int = 0
) -> BackboneSpec:
    """Describe a backbone. A built-in one needs no download for that, unless blocks are trained.

    Args:
        name: One of `list_backbones()`, a Hugging Face hub id or a folder.
        grid: Cells per side of its features, at most as many as the backbone has.
        pooled: Append SigLIP's vector of the whole image to each cell.
        trainable_blocks: Leave this many last blocks to the model, and describe their inputs.

    Example:
        >>> resolve_backbone("patches", grid=3).shape
        (3, 3, 256)
    """
    finest = _describe(name)
    if not 1 <= grid <= finest.grid:
        raise ConfigError(
            f"The grid of '{name}' can be 1 to {finest.grid} cells wide, not {grid}. "
            "Set features.grid, or --grid for `extract`."
        )
    if pooled and finest.family != "siglip":
        raise ConfigError(f"Only SigLIP has a pooling head, so '{name}' cannot be pooled.")
    spec = finest.model_copy(update={"grid": grid, "pooled": pooled})
    return cut_before(spec, trainable_blocks) if trainable_blocks else spec


def cut_before(spec: BackboneSpec, blocks: int, folder: str | Path | None = None) -> BackboneSpec:
    """Return `spec` without its last `blocks`. `folder` may hold a copy of its weights."""
    family, weights = load_family(spec.family), spec.open_weights(folder)
    if not 1 <= blocks <= (most := family.count_blocks(weights)):
        hint = "" if spec.family != "custom" else " Name them in register_backbone's block_inputs."
        raise ConfigError(
            f"features.trainable_blocks is {blocks}, but the backbone '{spec.name}' has "
            f"{most or 'no'} blocks that can be trained.{hint}"
        )
    shape, place = family.cut(weights, spec.image_size, blocks)
    return spec.model_copy(update={"cut": Cut(blocks=blocks, shape=shape, place=place)})


def _describe(name: str) -> BackboneSpec:
    """Describe a backbone with its finest grid."""
    if name in _backbones:
        _, backbone = _backbones[name]
        if isinstance(backbone, BackboneSpec):
            return backbone
        return _checked(name=name, family="custom", **load_family("custom").describe(backbone))
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        spec = _read_spec(name, PretrainedFiles(str(folder.resolve())))
        remember_folder(str(spec.source), str(spec.checksum))
        return spec
    if folder.is_absolute() or name.startswith(".") or folder.exists():
        raise ConfigError(f"The backbone {name} is not a folder. Give its place with --backbone.")
    if "/" in name:
        # The hub's cache names a file's folder after its commit.
        revision = PretrainedFiles(name).file(CONFIG).parent.name
        return _read_spec(name, PretrainedFiles(name, revision))
    raise ConfigError(
        f"Unknown backbone '{name}'. {suggestion(name, _backbones)} For a backbone of your own, "
        "import its module first (--plugin MODULE). A hub id or a folder also works."
    )


def _read_spec(name: str, files: PretrainedFiles) -> BackboneSpec:
    config = files.settings(CONFIG)
    kind = str(config.get("architecture") or config.get("model_type"))
    readers = [key for key, (_, kinds) in FAMILIES.items() if kinds and re.fullmatch(kinds, kind)]
    if not readers:
        raise ConfigError(
            f"The backbone {files.source} is of the kind '{kind}'. "
            "Supported are plain ResNets, ResNeXts, ViT, DINOv2 and fixed-resolution SigLIP."
        )
    family = load_family(readers[0])
    try:
        fields = family.read_settings(files, config)
        weights = Weights(files.file(WEIGHTS), family.weight_name)
        fields["grid"], fields["channels"] = family.measure(weights, fields["image_size"])
    except ConfigError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise StorageError(
            f"The settings of the backbone {files.source} are incomplete or wrong: {error!r}."
        ) from error
    checksum = weights_checksum(files.file(WEIGHTS))
    origin = {"source": files.source, "revision": files.revision, "checksum": checksum}
    return _checked(name=name, family=readers[0], **origin, **fields)


def _checked(**fields: Any) -> BackboneSpec:
    with reported_as(StorageError, f"Cannot use the backbone {fields['name']}", ConfigError):
        return validated(BackboneSpec, fields)
