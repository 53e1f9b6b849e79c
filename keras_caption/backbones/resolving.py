"""From a name, a hub id or a folder to a `BackboneSpec`."""

import dataclasses
import re
from pathlib import Path

from keras_caption.backbones.families import FAMILIES, load_family
from keras_caption.backbones.pretrained import CONFIG, WEIGHTS, PretrainedFiles
from keras_caption.backbones.registry import backbone_entry, list_backbones
from keras_caption.backbones.spec import BackboneSpec, Cut
from keras_caption.backbones.weights import Weights
from keras_caption.errors import ConfigError, StorageError


def resolve_backbone(
    name: str, grid: int = 7, pooled: bool = False, trainable_blocks: int = 0
) -> BackboneSpec:
    """Identify a backbone by name, hub id or folder, downloading its files if they are absent.

    Args:
        name: One of `list_backbones()`, a Hugging Face hub id or a folder.
        grid: Cells per side of its features, at most as many as the backbone gives.
        pooled: Append SigLIP's vector of the whole picture to each cell.
        trainable_blocks: Leave this many last blocks to the model, and give their inputs.

    Example:
        >>> resolve_backbone("patches", grid=3).shape
        (3, 3, 256)
    """
    finest = _finest(name)
    if not 1 <= grid <= finest.grid:
        raise ConfigError(
            f"The grid of '{name}' can be 1 to {finest.grid} cells wide, not {grid}. "
            "Set features.grid, or --grid for `extract`."
        )
    if pooled and finest.family != "siglip":
        raise ConfigError(f"Only SigLIP has a pooling head, so '{name}' cannot be pooled.")
    spec = dataclasses.replace(finest, grid=grid, pooled=pooled)
    return cut_before(spec, trainable_blocks) if trainable_blocks else spec


def cut_before(spec: BackboneSpec, blocks: int, folder: str | Path | None = None) -> BackboneSpec:
    """`spec` without its last `blocks`. `folder` has a copy of its weights."""
    family, weights = load_family(spec.family), spec.open_weights(folder)
    if not 1 <= blocks <= (most := family.count_blocks(weights)):
        hint = "" if spec.family != "custom" else " Its register_backbone names them: block_inputs."
        raise ConfigError(
            f"features.trainable_blocks is {blocks}, but the backbone '{spec.name}' has "
            f"{most or 'no'} blocks that can be trained.{hint}"
        )
    return dataclasses.replace(spec, cut=Cut(blocks, *family.cut(weights, spec.image_size, blocks)))


def _finest(name: str) -> BackboneSpec:
    folder = Path(name).expanduser()
    if name not in list_backbones():
        if name and folder.is_dir():
            return _read_spec(name, PretrainedFiles(str(folder.resolve())))
        if folder.is_absolute() or name.startswith(".") or folder.exists():
            raise ConfigError(f"The backbone {name} is not a folder.")
        if "/" in name:
            # The hub's cache names a file's folder after its commit. Later ones do not reach us.
            revision = PretrainedFiles(name).file(CONFIG).parent.name
            return _read_spec(name, PretrainedFiles(name, revision))
    entry = backbone_entry(name)
    if entry.is_built_in:
        built = entry.build()
        return built if isinstance(built, BackboneSpec) else _read_spec(name, built)
    return BackboneSpec(name, "custom", None, None, **load_family("custom").describe(entry))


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
