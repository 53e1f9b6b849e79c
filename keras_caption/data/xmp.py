"""XMP packets, in which photo programs keep an image's description."""

from xml.etree import ElementTree

from keras_caption.errors import DataError, reported_as

NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
}
LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
DEFAULT_LANGUAGE = "x-default"
# What cameras write where the owner has written nothing.
CAMERA_PLACEHOLDERS = frozenset(
    {f"{maker} DIGITAL CAMERA" for maker in ("OLYMPUS", "MINOLTA", "KONICA MINOLTA", "SANYO")}
    | {"SAMSUNG DIGITAL CAMERA", "SAMSUNG CAMERA PICTURES", "SAMSUNG CSC", "SONY DSC"}
    | {"DIGITAL CAMERA", "KODAK Digital Still Camera", "Exif_JPEG_PICTURE", "default"}
)


def read_description(packet: str) -> str:
    """Return `dc:description` in the default language, or else the first. "" if there is none.

    Raises:
        DataError: The packet is not well-formed XML.
    """
    with reported_as(DataError, "it is not valid XML", ElementTree.ParseError):
        root = ElementTree.fromstring(packet.strip())
    # Deeper down, face regions and placed files have descriptions of their own.
    rdf = next(root.iter(f"{{{NAMESPACES['rdf']}}}RDF"), root)
    texts: list[str | None] = []
    for subject in rdf.iterfind("rdf:Description", NAMESPACES):
        items = subject.findall("dc:description/*/rdf:li", NAMESPACES)
        items.sort(key=lambda item: item.get(LANGUAGE) != DEFAULT_LANGUAGE)
        texts += [item.text for item in items]
        # Some programs write plain text, as an element or an attribute.
        texts.append(subject.findtext("dc:description", None, NAMESPACES))
        texts.append(subject.get(f"{{{NAMESPACES['dc']}}}description"))
    stripped = (text.strip() for text in texts if text)
    return next((text for text in stripped if text and text not in CAMERA_PLACEHOLDERS), "")
