"""Write captions and names into `photo.jpg.xmp`, and lose or hide nothing that is there already.

Photo programs read a sidecar in place of the image's own metadata, so a new one starts from that.
"""

import os
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from keras_caption.data.embedded_metadata import embedded_packet
from keras_caption.data.sidecars import check_not_foreign, sidecar_places
from keras_caption.data.xmp import DESCRIPTIONS, Packet
from keras_caption.errors import CaptionError, DataError, StorageError, reported_as
from keras_caption.files import atomic_path, check_format_version
from keras_caption.progress import note
from keras_caption.text_files import read_blocks

FORMAT_VERSION = 1
MAX_BYTES = 2**25
# Our own properties: the first marks a finished image, and the second lists the keywords we added.
VERSION, ADDED = "kerasCaption:FormatVersion", "kerasCaption:Keywords"
# Immich reads only the last two. Where one of them exists, other programs prefer it too.
FLAT, NESTED, DIGIKAM = KEYWORDS = ("dc:subject", "lr:hierarchicalSubject", "digiKam:TagsList")


def is_xmp(extension: str | None) -> bool:
    """Return True if a sidecar extension asks for XMP."""
    return (extension or "").lstrip(".").lower() == "xmp"


def plan_xmp(
    images: Mapping[Path, Path], folder: Path | None, overwrite: bool, skip_existing: bool
) -> tuple[dict[Path, Path], list[str]]:
    """Decide which sidecars to write, as `plan_sidecars` does. Finished images are passed over."""
    planned, refusals, skipped, taken = {}, [], 0, set()
    for image, place in sidecar_places(images, folder).items():
        sidecar = sidecar_for(place)
        try:
            packet = read_sidecar(sidecar)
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
    return planned, refusals


def sidecar_for(image: Path) -> Path:
    """Return the path of an image's sidecar, which need not exist."""
    return _with_ending(f"{image}")


def read_sidecar(sidecar: Path) -> Packet | None:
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


def current_packet(image: Path, sidecar: Path) -> Packet:
    """Return what `sidecar` must hold so that a photo program still shows all that it does now."""
    embedded = embedded_packet(image)
    if packet := read_sidecar(sidecar):
        # Some programs fall back on the image for what a sidecar lacks.
        packet.adopt(embedded, [*KEYWORDS, *DESCRIPTIONS])
    else:
        others = sidecar_for(image), _with_ending(f"{image.with_suffix('')}")
        packet = next(filter(None, map(read_sidecar, others)), embedded)
        packet.adopt(embedded)
    if embedded.description and not packet.description:
        packet.set_default_language(DESCRIPTIONS[0], embedded.description)
    return packet


def write_xmp(
    image: Path, sidecar: Path, caption: str, names: Sequence[str], overwrite: bool
) -> None:
    """Add `names` to the keywords, and set the description if it has none or with `overwrite`."""
    check_not_foreign(sidecar)
    packet = current_packet(image, sidecar)
    if sidecar.exists() and not sidecar.stat().st_mode & stat.S_IWUSR:
        raise StorageError(f"{sidecar} is read-only, and was left alone.")
    if overwrite or not packet.description:
        for name in DESCRIPTIONS:
            if name == DESCRIPTIONS[0] or name in packet:
                packet.set_default_language(name, caption)
    _set_keywords(packet, names)
    packet.set_text(VERSION, str(FORMAT_VERSION))
    with atomic_path(sidecar) as draft:
        draft.write_bytes(bytes(packet))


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


def _with_ending(start: str) -> Path:
    usual, capitals = Path(f"{start}.xmp"), Path(f"{start}.XMP")
    return capitals if os.path.lexists(capitals) and not os.path.lexists(usual) else usual
