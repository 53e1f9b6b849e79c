"""Read what an image file says of itself in XMP, IPTC and EXIF, as one XMP packet."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import ExifTags, IptcImagePlugin

from keras_caption.data.xmp import CAMERA_PLACEHOLDERS, Packet
from keras_caption.errors import DataError, reported_as
from keras_caption.images import read_header

_EXIF = ExifTags.Base
# For each XMP property: its form, its field in IPTC's record 2, and its EXIF tags.
_COUNTERPARTS: dict[str, tuple[str, int | None, tuple[int, ...]]] = {
    "dc:description": ("Alt", 120, (_EXIF.ImageDescription, _EXIF.XPComment)),
    "dc:title": ("Alt", 5, (_EXIF.XPTitle,)),
    "dc:rights": ("Alt", 116, (_EXIF.Copyright,)),
    "dc:creator": ("Seq", 80, (_EXIF.Artist, _EXIF.XPAuthor)),
    "dc:subject": ("Bag", 25, (_EXIF.XPKeywords,)),
    "xmp:Rating": ("text", None, (_EXIF.Rating,)),
    "photoshop:Headline": ("text", 105, ()),
    "photoshop:Instructions": ("text", 40, ()),
    "photoshop:City": ("text", 90, ()),
    "photoshop:State": ("text", 95, ()),
    "photoshop:Country": ("text", 101, ()),
    "photoshop:Credit": ("text", 110, ()),
    "photoshop:Source": ("text", 115, ()),
}
# Windows keeps these in UTF-16.
_WIDE = (_EXIF.XPComment, _EXIF.XPTitle, _EXIF.XPAuthor, _EXIF.XPKeywords)


def embedded_packet(path: Path) -> Packet:
    """Return an image's own XMP, with what only its IPTC or EXIF holds added.

    Raises:
        CaptionError: The image or its XMP cannot be read.
    """
    exif, iptc, info = read_header(path, _metadata)
    content = info.get("xmp", b"").strip(b"\0 \n")
    with reported_as(DataError, f"Cannot keep the XMP inside {path}", DataError):
        packet = Packet(content) if content else Packet()
    for name, (form, field, tags) in _COUNTERPARTS.items():
        texts = list(_texts(iptc.get((2, field)), {tag: exif.get(tag) for tag in tags}))
        is_set = packet.description if name == "dc:description" else packet.values(name)
        if form == "Bag" or (form == "Seq" and not is_set):
            packet.add_items(name, texts, form)
        elif texts and not is_set:
            (packet.set_default_language if form == "Alt" else packet.set_text)(name, texts[0])
    return packet


def _metadata(image: Any) -> tuple[Any, dict[Any, Any], dict[str, Any]]:
    return image.getexif(), IptcImagePlugin.getiptcinfo(image) or {}, image.info


def _texts(iptc: Any, exif: dict[int, Any]) -> Iterator[str]:
    """Yield the values of one IPTC field, and then those of some EXIF tags."""
    texts = [_decoded(value) for value in (iptc if isinstance(iptc, list) else [iptc]) if value]
    for tag, value in exif.items():
        if value and tag in _WIDE:
            text = bytes(value).decode("utf-16-le", "replace")
            texts += text.split(";") if tag == _EXIF.XPKeywords else [text]
        elif value:
            texts.append(_decoded(value if isinstance(value, bytes) else str(value).encode("l1")))
    stripped = (text.replace("\0", " ").strip() for text in texts)
    return (text for text in stripped if text and text not in CAMERA_PLACEHOLDERS)


def _decoded(value: bytes) -> str:
    """Decode as the Metadata Working Group prescribes: as UTF-8 if that is valid."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("cp1252", "replace")
