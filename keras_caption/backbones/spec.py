"""A backbone's description, exact enough to give the same features anywhere. No TensorFlow.

Each family of backbones is a module that is named in `FAMILIES`, and that defines:

    read_settings(files, config)     the fields of `BackboneSpec` that the published settings decide
    weight_name(stored)              the name under which the module reads a stored tensor
    measure(weights, image_size)     the side and the channels of the tower's output
    Tower(weights, spec, precision)  a layer: normalized pixels (B, S, S, 3) -> (B, side, side, C)
    count_blocks(weights)            how many blocks can be trained

and, if any can:

    cut(weights, image_size, n)      the shape that enters the last n blocks, and that place's name
    Top(weights, spec, precision)    a trainable layer, from `spec.cut` on. `Tower` then stops there
"""

import importlib
from pathlib import Path, PureWindowsPath
from types import ModuleType
from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic
from pydantic import Field

from keras_caption.backbones.known_folders import find_folder, remember_folder
from keras_caption.backbones.pretrained import (
    RESAMPLINGS,
    WEIGHTS,
    PretrainedFiles,
    Weights,
    weights_checksum,
)
from keras_caption.backbones.towers import Tower, tower_file
from keras_caption.checksums import checksum
from keras_caption.errors import ConfigError, StorageError, needing_tensorflow
from keras_caption.settings import Settings


class Family(NamedTuple):
    """A family's module, and a pattern for the "architecture" or "model_type" of its configs."""

    module: str
    kinds: str | None = None


FAMILIES = {
    # Not resnet50d, resnetblur50 and the like: some of their steps leave no trace in the weights.
    "resnet": Family("resnet", r"resnet|(wide_)?resnet\d+(_2)?|resnext\d+_\d+x\d+d"),
    "siglip": Family("vit", r"siglip(_vision_model)?"),
    "vit": Family("vit", "vit"),
    "dinov2": Family("vit", "dinov2"),
    "patches": Family("patches"),
    "custom": Family("custom"),
}
# Stored and hashed only when set, so that the fingerprints of existing caches stay valid.
OPTIONAL_FIELDS = ("pooled", "probe", "cut")

Size = Annotated[int, Field(strict=True, ge=1)]
ImageSize = Annotated[Size, Field(le=1024)]
Resampling = Literal[RESAMPLINGS]  # type: ignore[valid-type]
Mean = Annotated[float, Field(ge=-255, le=255)]
Deviation = Annotated[float, Field(gt=0, le=255)]


def load_family(name: str) -> ModuleType:
    """Import a family's module, which starts TensorFlow."""
    with needing_tensorflow():
        return importlib.import_module(f"keras_caption.backbones.{FAMILIES[name].module}")


class Cut(Settings):
    """Where a backbone's frozen part ends. The model holds the rest, and trains it.

    Attributes:
        blocks: The number of blocks that follow.
        shape: The shape of one image's input to them.
        place: The first of them by its weights' name, or in a Keras model the layer before it.
    """

    blocks: Size
    shape: tuple[Size, ...]
    place: str


class BackboneSpec(Settings):
    """The identity of a backbone's features. Every saved model holds one.

    Attributes:
        name: The name, hub id or folder that the user gave.
        family: A key of `FAMILIES`.
        source: A hub id or an absolute folder. None if there is no weights file. As JSON, a
            folder has only its `short_name`, here and in `name`.
        revision: The commit of a hub id.
        checksum: The SHA-256 of the weights file, or of a registered Keras model's weights.
        image_size: Images are resized to this many pixels per side.
        resampling: The name of Pillow's filter for that.
        mean: Subtracted from pixels in 0-1, per color.
        std: Divides them after that.
        grid: Features are pooled to this many cells per side.
        channels: The backbone's channels per cell.
        attention_heads: For Transformers, whose weights do not show it.
        pooled: Each cell is followed by SigLIP's vector of the whole image, which is as long.
        probe: For a registered Keras model, a few numbers from its features of a fixed image.
        cut: Set if its last blocks are trained. Its features are then their inputs.
    """

    name: str
    family: Literal[tuple(FAMILIES)]  # type: ignore[valid-type]
    source: str | None = None
    revision: str | None = None
    checksum: Annotated[str, Field(pattern=r"^\w+$")] | None = None
    image_size: ImageSize = 224
    resampling: Resampling = "bilinear"
    mean: tuple[Mean, Mean, Mean] = (0.5, 0.5, 0.5)
    std: tuple[Deviation, Deviation, Deviation] = (0.5, 0.5, 0.5)
    grid: Annotated[Size, Field(le=64)]
    channels: Annotated[Size, Field(le=16_384)]
    attention_heads: Annotated[Size, Field(le=256)] | None = None
    pooled: pydantic.StrictBool = False
    probe: tuple[Annotated[int, Field(strict=True, gt=-(10**6), lt=10**6)], ...] = ()
    cut: Cut | None = None

    @pydantic.model_validator(mode="after")
    def _fits_family(self) -> Self:
        module, kinds = FAMILIES[self.family]
        if (self.source is None) != (kinds is None):
            raise ValueError(f"the source does not fit the family '{self.family}'.")
        if module == "vit" and not self.attention_heads:
            raise ValueError("a Transformer needs attention_heads.")
        if self.pooled and self.family != "siglip":
            raise ValueError("only SigLIP can be pooled.")
        return self

    @pydantic.model_serializer(mode="wrap")
    def _as_stored(
        self, serialize: pydantic.SerializerFunctionWrapHandler, info: pydantic.SerializationInfo
    ) -> dict[str, Any]:
        fields = serialize(self)
        if self.is_folder and info.mode_is_json():
            fields |= {key: self.short_name for key in ("name", "source") if key in fields}
        return {key: value for key, value in fields.items() if key not in OPTIONAL_FIELDS or value}

    @property
    def is_folder(self) -> bool:
        """Whether its weights came from a folder of the user's."""
        return self.source is not None and self.revision is None

    @property
    def short_name(self) -> str:
        """Its name for files that get shared: a folder's, without the path to it."""
        # A Windows path splits at both kinds of slash.
        return PureWindowsPath(str(self.source)).name if self.is_folder else self.name

    def folder(self) -> str | None:
        """Return where a folder backbone lies on this machine, if that is known."""
        source = Path(str(self.source))
        is_there = source.is_absolute() and (source / WEIGHTS).is_file()
        return self.source if is_there else find_folder(str(self.checksum))

    @property
    def grid_shape(self) -> tuple[int, int, int]:
        """The shape of the whole backbone's output for one image."""
        return (self.grid, self.grid, self.channels * (1 + self.pooled))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one image's features."""
        return self.cut.shape if self.cut else self.grid_shape

    @property
    def trainable_blocks(self) -> int:
        """The number of last blocks that train with the model."""
        return self.cut.blocks if self.cut else 0

    @property
    def convolves(self) -> bool:
        """Whether a CPU should get a lone image twice: on AVX2, oneDNN is 100x slower on one."""
        return self.family in ("resnet", "custom")

    @property
    def fingerprint(self) -> str:
        """A hash that is equal for specs with equal features, whatever their name and source.

        Caches and runs store it, so a new field belongs in `OPTIONAL_FIELDS`.
        """
        fields = self.model_dump(mode="json", exclude={"name", "source", "revision"})
        return f"{self.family}-{checksum(_sorted(fields), 16)}"

    def files(self, folder: str | Path | None = None) -> PretrainedFiles:
        """Return the checkpoint's files: in `folder` if given, or else at the source."""
        if folder is not None:
            return PretrainedFiles(str(Path(folder).expanduser().resolve()))
        if not (source := self.folder() if self.is_folder else self.source):
            raise StorageError(
                f"The folder of the backbone '{self.name}' is missing on this machine. Give a copy "
                "of it once, with --backbone-weights FOLDER, or with --backbone FOLDER to train."
            )
        return PretrainedFiles(source, self.revision)

    def find_weights(
        self, folder: str | Path | None = None, tower: Tower = "vision"
    ) -> Path | None:
        """Find a file with `tower`'s weights, in `folder` if given, and verify its checksum."""
        if self.source is None:
            return None
        files = self.files(folder)
        if part := tower_file(files, tower):
            return part
        if (found := weights_checksum(files.file(WEIGHTS))) != self.checksum:
            raise StorageError(
                f"{files.file(WEIGHTS)} is not the expected copy of the backbone "
                f"'{self.name}', whose SHA-256 is {self.checksum}."
            )
        if self.is_folder:
            remember_folder(files.source, found)
        return files.file(WEIGHTS)

    def open_weights(self, folder: str | Path | None = None) -> Any:
        """Open the weights, and check that they fit this description."""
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
            blocks, shape, place = self.cut.blocks, self.cut.shape, self.cut.place
            is_within = blocks <= family.count_blocks(weights)
            if not is_within or family.cut(weights, self.image_size, blocks) != (shape, place):
                raise StorageError(f"The backbone '{self.name}' has no such {blocks} last blocks.")
        return weights


def _sorted(fields: dict[str, Any]) -> dict[str, Any]:
    return {k: _sorted(v) if isinstance(v, dict) else v for k, v in sorted(fields.items())}
