"""What a backbone is, exactly enough to get the same features anywhere. No TensorFlow."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Any

from keras_caption.backbones.families import FAMILIES, TRANSFORMERS, load_family
from keras_caption.backbones.pretrained import RESAMPLINGS, WEIGHTS, PretrainedFiles
from keras_caption.backbones.registry import LARGEST_IMAGE_SIZE
from keras_caption.backbones.weights import Weights
from keras_caption.errors import ConfigError, StorageError

LARGEST = {"image_size": LARGEST_IMAGE_SIZE, "grid": 64, "channels": 16_384, "attention_heads": 256}
# Stored and hashed only where they are set, so other files and fingerprints stay as they were.
LATER_FIELDS = ("pooled", "probe", "cut")


@dataclass(frozen=True)
class Cut:
    """Where a backbone's frozen part ends. The model holds the rest, and trains it.

    Attributes:
        blocks: How many follow.
        shape: Of one image's input to them.
        place: The first of them by its weights' name, or in a Keras model the layer before it.
    """

    blocks: int
    shape: tuple[int, ...]
    place: str

    def is_sound(self) -> bool:
        are_sizes = all(type(size) is int and size > 0 for size in (self.blocks, *self.shape))
        return are_sizes and isinstance(self.place, str)


@dataclass(frozen=True)
class BackboneSpec:
    """The identity of a backbone's features. Every saved model holds one.

    Attributes:
        name: As the user gave it.
        family: The name of a file in `families/`.
        source: A hub id or an absolute folder. None where there is no file of weights.
        revision: The commit of a hub id.
        checksum: SHA-256 of the weights file, or of a registered Keras model's weights.
        image_size: Pictures are squashed to this many pixels a side.
        resampling: The name of Pillow's filter for that.
        mean: Subtracted from pixels in 0-1, per colour.
        std: Divides them after that.
        grid: Features are pooled to this many cells a side.
        channels: The backbone's numbers per cell.
        attention_heads: For Transformers, whose weights do not show it.
        pooled: Each cell is followed by SigLIP's vector of the whole picture, which is as long.
        probe: For a registered Keras model, a few numbers from its features of a fixed picture.
        cut: Set if its last blocks are trained. Its features are then their inputs.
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
    probe: tuple[int, ...] = ()
    cut: Cut | None = None

    def __post_init__(self) -> None:
        # A model file from anywhere can hold any values here.
        soundness = {
            "name": isinstance(self.name, str),
            "family": self.family in FAMILIES,
            "source": isinstance(self.source, str if FAMILIES.get(self.family) else NoneType),
            "revision": isinstance(self.revision, str | None),
            "resampling": self.resampling in RESAMPLINGS,
            "mean": len(self.mean) == 3 and all(abs(value) <= 255 for value in self.mean),
            "std": len(self.std) == 3 and all(0 < value <= 255 for value in self.std),
            "pooled": self.pooled is False or (self.pooled is True and self.family == "siglip"),
            "probe": all(type(value) is int and abs(value) < 10**6 for value in self.probe),
            "cut": self.cut is None or (isinstance(self.cut, Cut) and self.cut.is_sound()),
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
    def grid_shape(self) -> tuple[int, int, int]:
        """Of what the whole backbone gives for one image."""
        return (self.grid, self.grid, self.channels * (1 + self.pooled))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one image's features."""
        return self.cut.shape if self.cut else self.grid_shape

    @property
    def trainable_blocks(self) -> int:
        return self.cut.blocks if self.cut else 0

    @property
    def convolves(self) -> bool:
        """If so, give a CPU two pictures for one: on AVX2, oneDNN takes 100 times longer on one."""
        return self.family in ("resnet", "custom")

    @property
    def fingerprint(self) -> str:
        """Equal for specs that give equal features, whatever their name and source.

        Caches and runs store it, so a field that is added later must leave it as it is.
        """
        network = ("family", "checksum", "attention_heads", "grid", "channels")
        pixels = ("image_size", "resampling", "mean", "std")
        essence = {field: getattr(self, field) for field in network + pixels}
        essence |= {key: value for key, value in self.to_dict().items() if key in LATER_FIELDS}
        digest = hashlib.sha256(json.dumps(essence, sort_keys=True).encode()).hexdigest()
        return f"{self.family}-{digest[:16]}"

    def to_dict(self) -> dict[str, Any]:
        stored = dataclasses.asdict(self) | {"mean": list(self.mean), "std": list(self.std)}
        return {key: value for key, value in stored.items() if key not in LATER_FIELDS or value}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "BackboneSpec":
        try:
            fields = {**stored, "mean": tuple(stored["mean"]), "std": tuple(stored["std"])}
            fields["probe"] = tuple(fields.get("probe", ()))
            if cut := fields.get("cut"):
                fields["cut"] = Cut(**{**cut, "shape": tuple(cut["shape"])})
            return cls(**fields)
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

    def open_weights(self, folder: str | Path | None = None) -> Any:
        """What its family builds layers from, once that is known to fit this description."""
        if self.family == "custom" and folder is not None:
            raise ConfigError(
                f"The backbone '{self.name}' gets its weights from its builder, not from {folder}. "
                "Leave out --backbone-weights."
            )
        file = self.find_weights(folder)
        family = load_family(self.family)
        weights = Weights(file, family.weight_name) if file else None
        weights = family.build(self) if self.family == "custom" else weights
        side, channels = family.measure(weights, self.image_size)
        fits = self.grid <= side and self.channels == channels
        if not fits or channels % (self.attention_heads or 1):
            raise StorageError(
                f"The description of the backbone '{self.name}' does not fit its weights, which "
                f"give {side}x{side} cells of {channels} channels."
            )
        # A Keras model is cut by the name of a layer, whatever its builder now calls a block.
        if self.cut and self.family != "custom":
            blocks, shape, place = dataclasses.astuple(self.cut)
            is_within = blocks <= family.count_blocks(weights)
            if not is_within or family.cut(weights, self.image_size, blocks) != (shape, place):
                raise StorageError(f"The backbone '{self.name}' has no such {blocks} last blocks.")
        return weights
