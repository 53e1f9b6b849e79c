"""XMP packets, in which photo programs keep an image's description and keywords."""

import copy
import re
from collections.abc import Iterable, Iterator
from typing import Any

from lxml import etree

from keras_caption.errors import DataError, reported_as

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "kerasCaption": "urn:keras-caption:xmp/",
}
LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
DEFAULT_LANGUAGE = "x-default"
# Where a caption may lie. Immich prefers the second.
DESCRIPTIONS = ("dc:description", "tiff:ImageDescription")
# What cameras write where the owner has written nothing.
CAMERA_PLACEHOLDERS = frozenset(
    {f"{maker} DIGITAL CAMERA" for maker in ("OLYMPUS", "MINOLTA", "KONICA MINOLTA", "SANYO")}
    | {"SAMSUNG DIGITAL CAMERA", "SAMSUNG CAMERA PICTURES", "SAMSUNG CSC", "SONY DSC"}
    | {"DIGITAL CAMERA", "KODAK Digital Still Camera", "Exif_JPEG_PICTURE", "default"}
)
_EMPTY = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{NAMESPACES["rdf"]}">
 </rdf:RDF>
</x:xmpmeta>"""
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
Element = Any


class Packet:
    """An XMP packet. Editing one property leaves all else as it was written.

    Properties go by names such as "dc:subject", whatever prefix the packet uses.

    Raises:
        DataError: `content` is not XMP.
    """

    def __init__(self, content: bytes | str = _EMPTY) -> None:
        encoding = "utf-8" if isinstance(content, str) else None
        data = content.strip().encode() if isinstance(content, str) else content
        parser = etree.XMLParser(encoding=encoding, resolve_entities=False, strip_cdata=False)
        with reported_as(DataError, "it is not valid XML", etree.XMLSyntaxError):
            self._tree = etree.fromstring(data, parser).getroottree()
        self._rdf: Element = next(self._tree.iter(_tag("rdf:RDF")), None)
        if self._rdf is None or self._tree.docinfo.doctype:
            raise DataError("it is not XMP.")

    def __contains__(self, name: str) -> bool:
        return any(_tag(name) in s.attrib or _child(s, name) is not None for s in self._subjects())

    def __bytes__(self) -> bytes:
        return bytes(etree.tostring(self._tree, encoding="utf-8")) + b"\n"

    @property
    def description(self) -> str:
        """The caption in the default language, or else the first. "" if there is none."""
        texts = (text.strip() for name in DESCRIPTIONS for text in self.values(name))
        return next((text for text in texts if text and text not in CAMERA_PLACEHOLDERS), "")

    def values(self, name: str) -> list[str]:
        """Return a property's text, or its items with the default language first."""
        texts = []
        for subject in self._subjects():
            items = subject.findall(f"{name}/*/rdf:li", NAMESPACES)
            items.sort(key=lambda item: item.get(LANGUAGE) != DEFAULT_LANGUAGE)
            # Some programs write plain text where a list belongs, as an element or an attribute.
            plain = subject.findtext(name, None, NAMESPACES), subject.get(_tag(name))
            texts += [*(item.text for item in items), *plain]
        return [text for text in texts if text and text.strip()]

    def set_text(self, name: str, text: str) -> None:
        """Set a property that is plain text."""
        self._remove(name)
        self._new(name).text = _as_xml(text)

    def set_default_language(self, name: str, text: str) -> None:
        """Set a text in the default language, and keep those in the others."""
        items = self._list(name, "Alt")
        for item in items.findall("rdf:li", NAMESPACES):
            if item.get(LANGUAGE, DEFAULT_LANGUAGE) == DEFAULT_LANGUAGE:
                items.remove(item)
        items.insert(0, _item(items, text, {LANGUAGE: DEFAULT_LANGUAGE}))

    def add_items(self, name: str, texts: Iterable[str], kind: str = "Bag") -> None:
        """Add to a list those `texts` that it lacks, with any capitals."""
        for text in texts:
            if text.casefold() not in map(str.casefold, self.values(name)):
                _item(self._list(name, kind), text)

    def remove_items(self, name: str, texts: Iterable[str]) -> None:
        """Remove `texts` from a list."""
        unwanted = set(texts)
        for subject in self._subjects():
            for item in subject.findall(f"{name}/*/rdf:li", NAMESPACES):
                if item.text in unwanted:
                    item.getparent().remove(item)

    def adopt(self, other: "Packet", names: Iterable[str] | None = None) -> None:
        """Copy the properties of `other` that this packet lacks: all, or only those named."""
        wanted = None if names is None else set(map(_tag, names))
        own = {tag for subject in self._subjects() for tag in _properties(subject)}
        for subject in other._subjects():
            new = {tag for tag in _properties(subject) - own if wanted is None or tag in wanted}
            if new:
                copied = self._new_subject(subject.nsmap)
                copied.attrib.update({k: v for k, v in subject.attrib.items() if k in new})
                copied.extend(copy.deepcopy(child) for child in subject if child.tag in new)

    def _subjects(self) -> Iterator[Element]:
        # Deeper down, face regions and placed files have descriptions of their own.
        return iter(self._rdf.findall("rdf:Description", NAMESPACES))

    def _new_subject(self, namespaces: dict[str, str]) -> Element:
        # All subjects of a packet must be about the same thing.
        about = next((each.get(_tag("rdf:about"), "") for each in self._subjects()), "")
        attributes = {_tag("rdf:about"): about}
        subject = etree.SubElement(self._rdf, _tag("rdf:Description"), attributes, namespaces)
        subject.text = subject.tail = "\n"
        return subject

    def _new(self, name: str) -> Element:
        prefix = name.partition(":")[0]
        declaring = (s for s in self._subjects() if NAMESPACES[prefix] in s.nsmap.values())
        if (subject := next(declaring, None)) is None:
            subject = self._new_subject({prefix: NAMESPACES[prefix]})
        element = etree.SubElement(subject, _tag(name))
        element.tail = "\n"
        return element

    def _remove(self, name: str) -> None:
        for subject in self._subjects():
            subject.attrib.pop(_tag(name), None)
            for element in subject.findall(name, NAMESPACES):
                subject.remove(element)

    def _list(self, name: str, kind: str) -> Element:
        """Return a property's list, which is made of its plain text if it has none."""
        for subject in self._subjects():
            if (items := _child(subject, f"{name}/rdf:*")) is not None:
                return items
        plain = self.values(name)
        self._remove(name)
        items = etree.SubElement(self._new(name), _tag(f"rdf:{kind}"))
        for text in plain:
            _item(items, text)
        return items


def _tag(name: str) -> str:
    prefix, _, local = name.partition(":")
    return f"{{{NAMESPACES[prefix]}}}{local}"


def _child(subject: Element, path: str) -> Element | None:
    return subject.find(path, NAMESPACES)


def _properties(subject: Element) -> set[str]:
    return {*subject.attrib, *(child.tag for child in subject.iterfind("*"))} - {_tag("rdf:about")}


def _item(items: Element, text: str, attributes: dict[str, str] | None = None) -> Element:
    item = etree.SubElement(items, _tag("rdf:li"), attributes)
    item.text = _as_xml(text)
    return item


def _as_xml(text: str) -> str:
    """Replace the characters that XML cannot hold, even as escapes."""
    return _NOT_XML.sub("\ufffd", text)
