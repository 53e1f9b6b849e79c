"""Write each image's captions to a text file of its own, for `caption`, `Captioner` and `serve`."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from keras_caption.data.readers.sidecar import pair_sidecars
from keras_caption.errors import ConfigError, StorageError
from keras_caption.files import check_parents, write_text
from keras_caption.folders import (
    IMAGE_SUFFIXES,
    UNSUPPORTED_SUFFIXES,
    foreign_folder,
    is_image_name,
    visible_files,
    warn_of_unsupported,
)
from keras_caption.images import is_image_file
from keras_caption.progress import note

# A typing mistake, such as `--out *.jpg --overwrite`, must not cost an image or a model.
PROTECTED_SUFFIXES = IMAGE_SUFFIXES | UNSUPPORTED_SUFFIXES | {".keras", ".onnx"}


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


def sidecar_suffix(extension: str | None) -> str:
    """Return `extension` with its dot, ".txt" by default."""
    suffix = ".txt" if extension is None else f".{extension.removeprefix('.')}"
    if not re.fullmatch(r"(\.[\w-]+)+", suffix):
        raise ConfigError(f"--sidecar-extension must be like txt or .caption, not '{extension}'.")
    check_text_suffix(Path(f"NAME{suffix}"), "--sidecar-extension")
    if suffix.lower().endswith((".xmp", ".json")):
        raise ConfigError(
            f"Sidecars are written as plain text, which other programs cannot read from {suffix} "
            "files. Choose another --sidecar-extension, or --format xmp."
        )
    return suffix


def existing_sidecars(files: Collection[Path], extension: str | None) -> dict[Path, Path]:
    """Map each image among `files` to the text file that training reads for it, if any."""
    pairs = pair_sidecars(list(files), extension)
    return {image: text for text, images in pairs.items() for image in images}


def plan_sidecars(
    images: Mapping[Path, Path],
    extension: str | None,
    folder: Path | None,
    overwrite: bool,
    skip_existing: bool,
) -> tuple[dict[Path, Path], list[str]]:
    """Decide which sidecars to write, without reading any image.

    Args:
        images: Each image, with its relative path in a parallel folder.
        extension: The sidecars' extension.
        folder: The parallel folder. With None, each sidecar lies beside its image.
        overwrite: Replace existing sidecars.
        skip_existing: Pass over the images that have one.

    Returns:
        The sidecar to write for each image, and the reason for each one that is refused.
    """
    suffix = sidecar_suffix(extension)
    places = sidecar_places(images, folder)
    parents = {place.parent for place in places.values()}
    nearby = {file for parent in parents for file in visible_files(parent, max_folders=1)}
    existing = existing_sidecars(sorted(nearby | {*places.values()}), extension)
    sidecars = {
        image: existing.get(place) or place.with_suffix(suffix) for image, place in places.items()
    }

    uses, inputs = Counter(sidecars.values()), set(map(os.path.realpath, places))
    planned, refusals, skipped = {}, [], 0
    for image, sidecar in sidecars.items():
        if sidecar == image:
            refusals.append(f"{image} would be its own sidecar. Give it an image's suffix.")
        elif uses[sidecar] > 1:
            refusals.append(f"{image} would share {sidecar.name} with another image. Rename one.")
        elif not os.path.lexists(sidecar):
            planned[image] = sidecar
        elif str(sidecar.parent.resolve() / sidecar.name) in inputs:
            refusals.append(f"{sidecar} is among the images, and was kept.")
        elif skip_existing and sidecar.is_file():
            skipped += 1
        elif not sidecar.name.lower().endswith(suffix.lower()):
            refusals.append(
                f"{sidecar} has this image's caption, and training would prefer a {suffix} file. "
                "Add --skip-existing, or say which to write with --sidecar-extension."
            )
        elif overwrite:
            planned[image] = sidecar
        else:
            refusals.append(f"{sidecar} exists and was kept. Add --skip-existing or --overwrite.")
    if skipped:
        note(f"Skipping {skipped:,} of {len(sidecars):,} images, which have a sidecar")
    return planned, refusals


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


def write_sidecar(sidecar: Path, captions: Iterable[str], overwrite: bool) -> None:
    """Write one caption on each line."""
    check_not_foreign(sidecar)
    # Hours may have passed since the plan, and someone may have written this caption by hand.
    if not overwrite and os.path.lexists(sidecar):
        raise StorageError(f"{sidecar} appeared in the meantime, and was kept.")
    write_text(sidecar, "".join(f"{caption}\n" for caption in captions))
