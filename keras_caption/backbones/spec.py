"""What a backbone is, exactly enough to get the same features anywhere. No TensorFlow."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Any

from keras_caption.backbones.families import FAMILIES, TRANSFORMERS, load_family
from keras_caption.backbones.pretrained import CONFIG, RESAMPLINGS, WEIGHTS, PretrainedFiles
from keras_caption.backbones.weights import Weights
from keras_caption.errors import ConfigError, StorageError, suggestion

LARGEST = {"image_size": 1024, "grid": 64, "channels": 16_384, "attention_heads": 256}
NAMED_CHECKPOINTS = {
    "resnet50": PretrainedFiles(
        "timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"
    ),
    "siglip": PretrainedFiles(
        "google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
    ),
    "siglip2": PretrainedFiles(
        "google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
    ),
    "vit": PretrainedFiles(
        "google/vit-base-patch16-224", "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3"
    ),
    "dinov2": PretrainedFiles("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
}


@dataclass(frozen=True)
class BackboneSpec:
    """The identity of a backbone's features. Every saved model holds one.

    Attributes:
        name: As the user gave it.
        family: The name of a file in `families/`.
        source: A hub id or an absolute folder. None where there are no weights.
        revision: The commit of a hub id.
        checksum: SHA-256 of the weights file.
        image_size: Pictures are squashed to this many pixels a side.
        resampling: The name of Pillow's filter for that.
        mean: Subtracted from pixels in 0-1, per colour.
        std: Divides them after that.
        grid: Features are pooled to this many cells a side.
        channels: The backbone's numbers per cell.
        attention_heads: For Transformers, whose weights do not show it.
        pooled: Each cell is followed by SigLIP's vector of the whole picture, which is as long.
    """

    name: str
    family: str
    source: str | None
    revision: str | None
    checksum: str | None
    image_size: int
    resampling: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    grid: int
    channels: int
    attention_heads: int | None = None
    pooled: bool = False

    def __post_init__(self) -> None:
        # A model file from anywhere can hold any values here.
        soundness = {
            "name": isinstance(self.name, str),
            "family": self.family in FAMILIES,
            "source": isinstance(self.source, NoneType if self.family == "patches" else str),
            "revision": isinstance(self.revision, str | None),
            "resampling": self.resampling in RESAMPLINGS,
            "mean": len(self.mean) == 3 and all(abs(value) <= 255 for value in self.mean),
            "std": len(self.std) == 3 and all(0 < value <= 255 for value in self.std),
            "pooled": self.pooled is False or (self.pooled is True and self.family == "siglip"),
        }
        for part, sound in soundness.items():
            if not sound:
                raise StorageError(f"The backbone {self.name!r:.80} has no valid {part}.")
        for part, largest in LARGEST.items():
            size = getattr(self, part)
            is_needed = part != "attention_heads" or self.family in TRANSFORMERS
            if (is_needed or size is not None) and not (type(size) is int and 1 <= size <= largest):
                raise StorageError(
                    f"The {part} of the backbone {self.name!r:.80} must be a whole number "
                    f"from 1 to {largest:,}, not {size!r:.30}."
                )

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of one image's features."""
        return (self.grid, self.grid, self.channels * (1 + self.pooled))

    @property
    def fingerprint(self) -> str:
        """Equal for specs that give equal features, whatever their name and source.

        Caches and runs store it, so a field that is added later must leave it as it is.
        """
        network = ("family", "checksum", "attention_heads", "grid", "channels")
        pixels = ("image_size", "resampling", "mean", "std")
        essence = {field: getattr(self, field) for field in network + pixels}
        essence |= {"pooled": True} if self.pooled else {}
        digest = hashlib.sha256(json.dumps(essence, sort_keys=True).encode()).hexdigest()
        return f"{self.family}-{digest[:16]}"

    def to_dict(self) -> dict[str, Any]:
        stored = dataclasses.asdict(self) | {"mean": list(self.mean), "std": list(self.std)}
        return {key: value for key, value in stored.items() if key != "pooled" or value}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "BackboneSpec":
        try:
            return cls(**{**stored, "mean": tuple(stored["mean"]), "std": tuple(stored["std"])})
        except (KeyError, TypeError) as error:
            raise StorageError(f"The backbone's description is damaged: {error!r}.") from error

    def files(self, folder: str | Path | None = None) -> PretrainedFiles:
        """Those in `folder` if given, or else those of the source."""
        if folder is not None:
            return PretrainedFiles(str(Path(folder).expanduser().resolve()))
        assert self.source is not None
        return PretrainedFiles(self.source, self.revision)

    def find_weights(self, folder: str | Path | None = None) -> Path | None:
        """The weights file, from `folder` if given, once its checksum is known to be right."""
        if self.source is None:
            return None
        files = self.files(folder)
        if files.checksum() != self.checksum:
            raise StorageError(
                f"{files.file(WEIGHTS)} is not the expected copy of the backbone "
                f"'{self.name}', whose SHA-256 is {self.checksum}."
            )
        return files.file(WEIGHTS)


PATCHES = BackboneSpec(
    "patches", "patches", None, None, None, 56, "bilinear", (0.0,) * 3, (1.0,) * 3, 7, 256
)
# What `resolve_backbone("siglip2", pooled=True)` gives, known without a download.
SIGLIP2_POOLED = BackboneSpec(
    "siglip2",
    "siglip",
    NAMED_CHECKPOINTS["siglip2"].source,
    NAMED_CHECKPOINTS["siglip2"].revision,
    checksum="612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
    image_size=224,
    resampling="bilinear",
    mean=(0.5,) * 3,
    std=(0.5,) * 3,
    grid=7,
    channels=768,
    attention_heads=12,
    pooled=True,
)


def list_backbones() -> dict[str, str]:
    """The named backbones, each with a line about it."""
    return {
        "resnet50": "ResNet-50 trained on ImageNet; 2048 channels; a 102 MB download",
        "siglip": "SigLIP ViT-B/16 trained on image-text pairs; 768 channels; an 813 MB download",
        "siglip2": "SigLIP 2 ViT-B/16, the starter's; 768 channels; a 1.5 GB download",
        "vit": "ViT-B/16 trained on ImageNet; 768 channels; a 346 MB download",
        "dinov2": "DINOv2 ViT-S/14 trained with no labels; 384 channels; an 88 MB download",
        "patches": "Fixed features of pixel patches, for the demo and tests; no download",
    }


def resolve_backbone(name: str, grid: int = 7, pooled: bool = False) -> BackboneSpec:
    """Identify a backbone by name, hub id or folder, downloading its files if they are absent.

    Args:
        name: One of `list_backbones()`, a Hugging Face hub id or a folder.
        grid: Cells per side of its features, at most as many as the backbone gives.
        pooled: Append SigLIP's vector of the whole picture to each cell.

    Example:
        >>> resolve_backbone("patches", grid=3).shape
        (3, 3, 256)
    """
    finest = PATCHES if name == "patches" else _read_spec(name, _files_of(name))
    if not 1 <= grid <= finest.grid:
        raise ConfigError(f"The grid of '{name}' can be 1 to {finest.grid} cells wide, not {grid}.")
    if pooled and finest.family != "siglip":
        raise ConfigError(f"Only SigLIP has a pooling head, so '{name}' cannot be pooled.")
    return dataclasses.replace(finest, grid=grid, pooled=pooled)


def _files_of(name: str) -> PretrainedFiles:
    if name in NAMED_CHECKPOINTS:
        return NAMED_CHECKPOINTS[name]
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return PretrainedFiles(str(folder.resolve()))
    if folder.is_absolute() or name.startswith(".") or folder.exists():
        raise ConfigError(f"The backbone {name} is not a folder.")
    if "/" not in name:
        raise ConfigError(
            f"Unknown backbone '{name}'. {suggestion(name, list_backbones())} "
            "A hub id or a folder also works."
        )
    # The hub's cache names a file's folder after its commit. Later commits then do not reach us.
    return PretrainedFiles(name, revision=PretrainedFiles(name).file(CONFIG).parent.name)


def _read_spec(name: str, files: PretrainedFiles) -> BackboneSpec:
    """The spec of the backbone in `files`, with its finest grid."""
    config = files.settings(CONFIG)
    kind = str(config.get("architecture") or config.get("model_type"))
    readers = [key for key, kinds in FAMILIES.items() if kinds and re.fullmatch(kinds, kind)]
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
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise StorageError(
            f"The settings of the backbone {files.source} are incomplete or wrong: {error!r}."
        ) from error
    return BackboneSpec(name, readers[0], files.source, files.revision, files.checksum(), **fields)
