"""The interface of a sidecar format, and the places where none may write."""

import abc
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from keras_caption.errors import ConfigError, StorageError
from keras_caption.files import check_parents
from keras_caption.folders import (
    IMAGE_SUFFIXES,
    UNSUPPORTED_SUFFIXES,
    foreign_folder,
    is_image_name,
    warn_of_unsupported,
)
from keras_caption.images import is_image_file
from keras_caption.progress import note

# A typing mistake, such as `--out *.jpg --overwrite`, must not cost an image or a model.
PROTECTED_SUFFIXES = IMAGE_SUFFIXES | UNSUPPORTED_SUFFIXES | {".keras", ".onnx"}


class Plan(NamedTuple):
    """The sidecar of each image that is to be captioned, and why others are refused."""

    sidecars: dict[Path, Path]
    refusals: list[str]


class SidecarFormat(abc.ABC):
    """How one kind of sidecar is named, read and written."""

    def check_options(self, match: bool | None, n_best: int | None) -> None:
        """Refuse the options whose results a sidecar has no place for."""
        if match:
            raise ConfigError("A sidecar holds only captions. For match scores use another format.")

    @abc.abstractmethod
    def check_caption(self, sidecar: Path, caption: str) -> None:
        """Refuse a caption that would not be read back as it is."""

    @abc.abstractmethod
    def plan(
        self, images: Mapping[Path, Path], folder: Path | None, overwrite: bool, skip_existing: bool
    ) -> Plan:
        """Decide which sidecars to write, without reading any image.

        Args:
            images: Each image, with its relative path in a parallel folder.
            folder: The parallel folder. With None, each sidecar lies beside its image.
            overwrite: Replace existing captions.
            skip_existing: Pass over the images that have a sidecar.
        """

    @abc.abstractmethod
    def targets(self, files: Collection[Path]) -> dict[Path, Path]:
        """Map each image among a folder's `files` to the sidecar that a new caption goes in."""

    @abc.abstractmethod
    def read(self, sidecar: Path) -> str:
        """Return the caption in an existing sidecar."""

    @abc.abstractmethod
    def replaced(self, image: Path, sidecar: Path) -> str | None:
        """Return the caption that `write` would replace, if there is one."""

    @abc.abstractmethod
    def write(
        self,
        image: Path,
        sidecar: Path,
        captions: Sequence[str],
        names: Sequence[str],
        overwrite: bool,
    ) -> None:
        """Write an image's captions, best first, and its names if the format has keywords."""


def check_text_suffix(file: Path, flag: str) -> None:
    """Refuse to write captions under the suffix of an image or a model."""
    if file.suffix.lower() in PROTECTED_SUFFIXES:
        raise ConfigError(f"Captions are text, so {flag} cannot end in {file.suffix}.")


def check_not_foreign(file: Path) -> None:
    """Refuse to write among another program's thumbnails, snapshots or library."""
    if folder := foreign_folder(Path(os.path.realpath(file.parent), file.name)):
        raise StorageError(
            f"{folder} belongs to another program, so nothing is written in it. "
            "Name another place with --out."
        )


def sidecar_places(images: Mapping[Path, Path], folder: Path | None) -> dict[Path, Path]:
    """Return the path that each image's sidecar is named after: its own, or one in `folder`."""
    if folder and os.path.lexists(folder) and not folder.is_dir():
        raise StorageError(f"--out must be a directory for sidecars; {folder} is a file.")
    if folder:
        check_parents(folder)
    images = _without_other_files(images)
    places = {image: folder / relative if folder else image for image, relative in images.items()}
    for place in {place.parent: place for place in places.values()}.values():
        check_not_foreign(place)
    return places


def _without_other_files(images: Mapping[Path, Path]) -> Mapping[Path, Path]:
    """Drop the sidecars, raw files and the like that a pattern such as `photos/*` also names."""
    others = {
        path
        for path in images
        if not is_image_name(path.name)
        and path.is_file()
        and (path.suffix.lower() in UNSUPPORTED_SUFFIXES or not is_image_file(path))
    }
    if len(others) in (0, len(images)):
        return images
    warn_of_unsupported(sorted(others))
    note(f"Skipping {len(others):,} of the named files, such as {min(others)}: they are no images")
    return {image: relative for image, relative in images.items() if image not in others}
