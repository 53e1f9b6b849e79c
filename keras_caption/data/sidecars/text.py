"""Sidecars in plain text, with one caption on each line."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from keras_caption.data.readers.sidecar import existing_sidecars
from keras_caption.data.sidecars.base import (
    Plan,
    SidecarFormat,
    check_not_foreign,
    check_text_suffix,
    sidecar_places,
)
from keras_caption.errors import ConfigError, StorageError
from keras_caption.files import write_text
from keras_caption.folders import is_image_name, visible_files
from keras_caption.progress import note
from keras_caption.text_files import read_text

MAX_BYTES = 100_000


class TextSidecars(SidecarFormat):
    """Text files such as `photo.txt`. They are written in UTF-8.

    Args:
        extension: Theirs. With None, new files end in ".txt", and ".caption" is read too.
        encoding: That of the existing ones, if the user named it.
    """

    def __init__(self, extension: str | None, encoding: str | None = None) -> None:
        self.extension, self.suffix, self.encoding = extension, _suffix(extension), encoding

    def check_caption(self, sidecar: Path, caption: str) -> None:
        encoding = self.encoding
        if encoding and caption.encode(errors="replace").decode(encoding, "replace") != caption:
            raise StorageError(
                f"{sidecar.name} would be in UTF-8, and the others are in {encoding}."
            )

    def plan(
        self, images: Mapping[Path, Path], folder: Path | None, overwrite: bool, skip_existing: bool
    ) -> Plan:
        places, suffix = sidecar_places(images, folder), self.suffix
        parents = {place.parent for place in places.values()}
        nearby = {file for parent in parents for file in visible_files(parent, max_folders=1)}
        existing = existing_sidecars(sorted(nearby | {*places.values()}), self.extension)
        sidecars = {
            image: existing.get(place) or place.with_suffix(suffix)
            for image, place in places.items()
        }

        uses, inputs = Counter(sidecars.values()), set(map(os.path.realpath, places))
        planned, refusals, skipped = {}, [], 0
        for image, sidecar in sidecars.items():
            if sidecar == image:
                refusals.append(f"{image} would be its own sidecar. Give it an image's suffix.")
            elif uses[sidecar] > 1:
                refusals.append(
                    f"{image} would share {sidecar.name} with another image. Rename one."
                )
            elif not os.path.lexists(sidecar):
                planned[image] = sidecar
            elif str(sidecar.parent.resolve() / sidecar.name) in inputs:
                refusals.append(f"{sidecar} is among the images, and was kept.")
            elif skip_existing and sidecar.is_file():
                skipped += 1
            elif not sidecar.name.lower().endswith(suffix.lower()):
                refusals.append(
                    f"{sidecar} has this image's caption, and training would prefer a {suffix} "
                    "file. Add --skip-existing, or say which to write with --sidecar-extension."
                )
            elif overwrite:
                planned[image] = sidecar
            else:
                refusals.append(
                    f"{sidecar} exists and was kept. Add --skip-existing or --overwrite."
                )
        if skipped:
            note(f"Skipping {skipped:,} of {len(sidecars):,} images, which have a sidecar")
        return Plan(planned, refusals)

    def targets(self, files: Collection[Path]) -> dict[Path, Path]:
        existing = existing_sidecars(files, self.extension)
        plain = {file: file.with_suffix(self.suffix) for file in files if is_image_name(file.name)}
        uses = Counter(plain.values())
        return {
            image: existing.get(image)
            or (text if uses[text] == 1 else Path(f"{image}{self.suffix}"))
            for image, text in plain.items()
        }

    def read(self, sidecar: Path) -> str:
        return read_text(sidecar, self.encoding, MAX_BYTES).strip()

    def replaced(self, image: Path, sidecar: Path) -> str | None:
        return self.read(sidecar) if os.path.lexists(sidecar) else None

    def write(
        self,
        image: Path,
        sidecar: Path,
        captions: Sequence[str],
        names: Sequence[str],
        overwrite: bool,
    ) -> None:
        check_not_foreign(sidecar)
        # Hours may have passed since the plan, and someone may have written this caption by hand.
        if not overwrite and os.path.lexists(sidecar):
            raise StorageError(f"{sidecar} appeared in the meantime, and was kept.")
        write_text(sidecar, "".join(f"{caption}\n" for caption in captions))


def _suffix(extension: str | None) -> str:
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
