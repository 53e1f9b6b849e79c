"""Write captions and names into `photo.jpg.xmp`, and lose or hide nothing that is there already.

Photo programs read a sidecar in place of the image's own metadata, so a new one starts from that.
"""

import os
import stat
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from keras_caption.data.embedded_metadata import embedded_packet
from keras_caption.data.sidecars.base import Plan, SidecarFormat, check_not_foreign, sidecar_places
from keras_caption.data.xmp import DESCRIPTIONS, Packet
from keras_caption.errors import CaptionError, ConfigError, DataError, StorageError, reported_as
from keras_caption.files import atomic_path, check_format_version
from keras_caption.folders import is_image_name
from keras_caption.progress import note
from keras_caption.text_files import read_blocks

FORMAT_VERSION = 1
MAX_BYTES = 2**25
# Our own properties: the first marks a finished image, and the second lists the keywords we added.
VERSION, ADDED = "kerasCaption:FormatVersion", "kerasCaption:Keywords"
# Immich reads only the last two. Where one of them exists, other programs prefer it too.
FLAT, NESTED, DIGIKAM = KEYWORDS = ("dc:subject", "lr:hierarchicalSubject", "digiKam:TagsList")


class XmpSidecars(SidecarFormat):
    """XMP sidecars, with the caption as the description and the names as keywords."""

    def check_options(self, match: bool | None, n_best: int | None) -> None:
        super().check_options(match, n_best)
        if (n_best or 1) > 1:
            raise ConfigError("XMP has one description an image. For n_best use another format.")

    def check_caption(self, sidecar: Path, caption: str) -> None:
        """Refuse nothing, since XML holds any text."""

    def plan(
        self, images: Mapping[Path, Path], folder: Path | None, overwrite: bool, skip_existing: bool
    ) -> Plan:
        """Pass over finished images too, unless `overwrite` is given."""
        planned, refusals, skipped, taken = {}, [], 0, set()
        for image, place in sidecar_places(images, folder).items():
            sidecar = _sidecar_for(place)
            try:
                packet = _read_packet(sidecar)
            except CaptionError as error:
                refusals.append(str(error))
                continue
            if sidecar in taken:
                refusals.append(f"{image} would share {sidecar} with another image. Rename one.")
            elif packet and (skip_existing or (VERSION in packet and not overwrite)):
                skipped += 1
            else:
                planned[image] = sidecar
            taken.add(sidecar)
        if skipped:
            note(f"Skipping {skipped:,} images, which have their sidecar")
        return Plan(planned, refusals)

    def targets(self, files: Collection[Path]) -> dict[Path, Path]:
        exists = set(files).__contains__
        return {file: _sidecar_for(file, exists) for file in files if is_image_name(file.name)}

    def read(self, sidecar: Path) -> str:
        return packet.description.strip() if (packet := _read_packet(sidecar)) else ""

    def replaced(self, image: Path, sidecar: Path) -> str | None:
        return _current_packet(image, sidecar).description or None

    def write(
        self,
        image: Path,
        sidecar: Path,
        captions: Sequence[str],
        names: Sequence[str],
        overwrite: bool,
    ) -> None:
        """Add `names` to the keywords. A description is replaced only with `overwrite`."""
        check_not_foreign(sidecar)
        packet = _current_packet(image, sidecar)
        if sidecar.exists() and not sidecar.stat().st_mode & stat.S_IWUSR:
            raise StorageError(f"{sidecar} is read-only, and was left alone.")
        if overwrite or not packet.description:
            for name in DESCRIPTIONS:
                if name == DESCRIPTIONS[0] or name in packet:
                    packet.set_default_language(name, captions[0])
        _set_keywords(packet, names)
        packet.set_text(VERSION, str(FORMAT_VERSION))
        with atomic_path(sidecar) as draft:
            draft.write_bytes(bytes(packet))


def _read_packet(sidecar: Path) -> Packet | None:
    """Parse a sidecar. Return None if there is none, and refuse one that cannot be updated."""
    if not os.path.lexists(sidecar):
        return None
    if sidecar.is_symlink() or not sidecar.is_file():
        raise StorageError(f"{sidecar} is a link or no ordinary file, and was left alone.")
    with reported_as(StorageError, f"{sidecar} was left alone", DataError):
        packet = Packet(b"".join(read_blocks(sidecar, MAX_BYTES)))
    for version in packet.values(VERSION):
        check_format_version(version.isdecimal() and int(version), FORMAT_VERSION, str(sidecar))
    return packet


def _current_packet(image: Path, sidecar: Path) -> Packet:
    """Return what `sidecar` must hold so that a photo program still shows all that it does now."""
    embedded = embedded_packet(image)
    if packet := _read_packet(sidecar):
        # Some programs fall back on the image for what a sidecar lacks.
        packet.adopt(embedded, [*KEYWORDS, *DESCRIPTIONS])
    else:
        others = _sidecar_for(image), _sidecar_for(image.with_suffix(""))
        packet = next(filter(None, map(_read_packet, others)), embedded)
        packet.adopt(embedded)
    if embedded.description and not packet.description:
        packet.set_default_language(DESCRIPTIONS[0], embedded.description)
    return packet


def _set_keywords(packet: Packet, names: Sequence[str]) -> None:
    """Replace the keywords that we added before by `names`. The user's own all stay."""
    earlier = packet.values(ADDED)
    for name in (*KEYWORDS, ADDED):
        packet.remove_items(name, earlier)
    theirs = {text.casefold() for name in KEYWORDS for text in packet.values(name)}
    if not (new := [name for name in names if name.casefold() not in theirs]):
        return
    if not packet.values(NESTED):  # A list of ours alone would hide the flat keywords.
        packet.add_items(NESTED, packet.values(FLAT))
    for name in (FLAT, NESTED, ADDED):
        packet.add_items(name, new)
    if DIGIKAM in packet:
        packet.add_items(DIGIKAM, new, "Seq")


def _sidecar_for(image: Path, exists: Callable[[Path], bool] = os.path.lexists) -> Path:
    usual, capitals = Path(f"{image}.xmp"), Path(f"{image}.XMP")
    return capitals if exists(capitals) and not exists(usual) else usual
