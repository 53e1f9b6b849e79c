"""What a backbone is, exactly enough to get the same features anywhere. No TensorFlow."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_caption.backbones.checkpoint import WEIGHTS, Checkpoint
from keras_caption.backbones.families import PATCHES, RESAMPLINGS, describe
from keras_caption.errors import ConfigError, StorageError, suggestion

FAMILIES = ("resnet", "siglip", "patches")
PRECISIONS = ("float32", "bfloat16", "float16")
NAMED_CHECKPOINTS = {
    "resnet50": Checkpoint("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
    "siglip": Checkpoint(
        "google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
    ),
}


@dataclass(frozen=True)
class BackboneSpec:
    """The identity of a backbone's features. Every saved model holds one.

    Attributes:
        name: As the user gave it.
        family: "resnet", "siglip" or "patches".
        source: A hub id or an absolute folder. None where there are no weights.
        revision: The commit of a hub id.
        checksum: SHA-256 of the weights file.
        image_size: Pictures are squashed to this many pixels a side.
        resampling: The name of Pillow's filter for that.
        mean: Subtracted from pixels in 0-1, per colour.
        std: Divides them after that.
        grid: Features are pooled to this many cells a side.
        channels: Numbers per cell.
        attention_heads: For SigLIP, whose weights do not show it.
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

    def __post_init__(self) -> None:
        sizes = (self.image_size, self.grid, self.channels)
        soundness = {
            "family": self.family in FAMILIES,
            "source": self.family == "patches" or isinstance(self.source, str),
            "size": all(isinstance(size, int) and size > 0 for size in sizes),
            "head count": self.family != "siglip" or isinstance(self.attention_heads, int),
            "resampling": self.resampling in RESAMPLINGS,
            "mean or std": len(self.mean) == len(self.std) == 3 and min(self.std) > 0,
        }
        for part, sound in soundness.items():
            if not sound:
                raise StorageError(f"The backbone '{self.name}' has no valid {part}.")

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of one image's features."""
        return (self.grid, self.grid, self.channels)

    @property
    def fingerprint(self) -> str:
        """Equal for specs that give equal features, whatever their name and source."""
        whereabouts = ("name", "source", "revision")
        essence = {key: value for key, value in self.to_dict().items() if key not in whereabouts}
        digest = hashlib.sha256(json.dumps(essence, sort_keys=True).encode()).hexdigest()
        return f"{self.family}-{digest[:16]}"

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"mean": list(self.mean), "std": list(self.std)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "BackboneSpec":
        try:
            return cls(**{**stored, "mean": tuple(stored["mean"]), "std": tuple(stored["std"])})
        except (KeyError, TypeError) as error:
            raise StorageError(f"The backbone's description is damaged: {error!r}.") from error

    def find_weights(self, folder: str | Path | None = None) -> Path | None:
        """The weights file, from `folder` if given, once its checksum is known to be right."""
        if self.source is None:
            return None
        if folder is None:
            checkpoint = Checkpoint(self.source, self.revision)
        else:
            checkpoint = Checkpoint(str(Path(folder).expanduser().resolve()))
        if checkpoint.checksum() != self.checksum:
            raise StorageError(
                f"{checkpoint.file(WEIGHTS)} is not the expected copy of the backbone "
                f"'{self.name}', whose SHA-256 is {self.checksum}."
            )
        return checkpoint.file(WEIGHTS)


def list_backbones() -> dict[str, str]:
    """The named backbones, each with a line about it."""
    return {
        "resnet50": "ResNet-50 trained on ImageNet; 2048 channels; a 102 MB download",
        "siglip": "SigLIP ViT-B/16 trained on image-text pairs; 768 channels; an 813 MB download",
        "patches": "Fixed features of pixel patches, for the demo and tests; no download",
    }


def resolve_backbone(name: str, grid: int = 7) -> BackboneSpec:
    """Identify a backbone by name, hub id or folder, downloading its files if they are absent."""
    if name == "patches":
        found, source, revision, checksum = PATCHES, None, None, None
    else:
        checkpoint = _checkpoint_of(name)
        found = describe(checkpoint)
        source, revision, checksum = checkpoint.source, checkpoint.revision, checkpoint.checksum()
    if not 1 <= grid <= found.side:
        raise ConfigError(f"The grid of '{name}' can be 1 to {found.side} cells wide, not {grid}.")
    return BackboneSpec(
        name=name,
        family=found.family,
        source=source,
        revision=revision,
        checksum=checksum,
        image_size=found.image_size,
        resampling=found.resampling,
        mean=found.mean,
        std=found.std,
        grid=grid,
        channels=found.channels,
        attention_heads=found.attention_heads,
    )


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise ConfigError(f"Unknown precision '{precision}'. {suggestion(precision, PRECISIONS)}")


def _checkpoint_of(name: str) -> Checkpoint:
    if name in NAMED_CHECKPOINTS:
        return NAMED_CHECKPOINTS[name]
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return Checkpoint(str(folder.resolve()))
    if folder.is_absolute() or name.startswith(".") or folder.exists():
        raise ConfigError(f"The backbone {name} is not a folder.")
    if "/" not in name:
        raise ConfigError(
            f"Unknown backbone '{name}'. {suggestion(name, list_backbones())} "
            "A hub id or a folder also works."
        )
    return Checkpoint(name).pinned()
