"""Captions in a file beside each image, for `caption`, `Captioner` and the review page."""

from keras_caption.data.sidecars.base import SidecarFormat
from keras_caption.data.sidecars.text import TextSidecars
from keras_caption.data.sidecars.xmp import XmpSidecars

__all__ = ["SidecarFormat", "TextSidecars", "XmpSidecars", "sidecar_format"]


def sidecar_format(extension: str | None, encoding: str | None = None) -> SidecarFormat:
    """Return the format of sidecars with `extension`. Text files are read in `encoding`."""
    if (extension or "").lstrip(".").lower() == "xmp":
        return XmpSidecars()
    return TextSidecars(extension, encoding)
