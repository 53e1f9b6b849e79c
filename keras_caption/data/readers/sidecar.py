"""A text file beside each image."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from keras_caption.data.annotations import Annotations, Place
from keras_caption.data.file_names import IMAGE_ENDING, clean_name
from keras_caption.data.options import DataOptions
from keras_caption.data.readers.columns import captions_in
from keras_caption.data.split_folders import folder_splits
from keras_caption.data.splits import find_split_lists
from keras_caption.data.xmp import Packet
from keras_caption.errors import DataError
from keras_caption.folders import is_image_name
from keras_caption.text.markers import is_document
from keras_caption.text_files import read_text

# Google Takeout cuts `.supplemental-metadata` anywhere, and `a.jpg(1).json` is for `a(1).jpg`.
_TAKEOUT_NAME = re.compile(
    rf"(.+)({IMAGE_ENDING})(?:\.(?:s|su|sup[a-z-]*)?)?(\(\d+\))?\.json", re.IGNORECASE
)
# How chat models wrap an answer.
_FENCED = re.compile(r"\s*+```\w*+\n(.*)```\s*", re.DOTALL)
_XML_START = re.compile(r"\s*<(\?x|x:x[am]pmeta|rdf:RDF)")


def pair_sidecars(files: list[Path], extension: str | None) -> dict[Path, list[Path]]:
    """Return each text file that is named after images, with those images."""
    candidates = _texts(files, extension)
    texts = {(file.parent, _named_after(file)): file for file in candidates}
    # Where both Unicode forms of a name exist, each image takes the one that it has itself.
    exact = {(file.parent, file.stem, file.suffix): file for file in candidates}
    pairs = defaultdict(list)
    for file in files:
        if is_image_name(file.name):
            # `a.jpg.txt` is how `a.jpg` and `a.png` get captions of their own.
            for name in (file.name, file.stem):
                if text := texts.get((file.parent, unicodedata.normalize("NFC", name))):
                    pairs[exact.get((file.parent, name, text.suffix), text)].append(file)
                    break
    return dict(pairs)


def existing_sidecars(files: Collection[Path], extension: str | None) -> dict[Path, Path]:
    """Map each image among `files` to the text file that training reads for it, if any."""
    pairs = pair_sidecars(list(files), extension)
    return {image: text for text, images in pairs.items() for image in images}


def is_takeout_name(file: Path) -> bool:
    """Return True if a file is named as Google Takeout names an image's metadata."""
    return _TAKEOUT_NAME.fullmatch(file.name) is not None


def read_sidecars(
    folder: Path, files: list[Path], annotations: Annotations, options: DataOptions
) -> None:
    """Add each image's text file to `annotations`, and report those that do not pair up."""
    options.refuse_unused("sidecar")
    extension = options.sidecar_extension
    pairs = pair_sidecars(files, extension)
    text_of = {image: text for text, images in pairs.items() for image in images}
    names = {image: clean_name(image.relative_to(folder).as_posix()) for image in text_of}
    splits = folder_splits(names)
    for text, images in pairs.items():
        if len(images) > 1:
            both = " and ".join(image.name for image in images)
            message = (
                f"it could describe {both}, so they are left out. "
                f"Name it {images[0].name}{text.suffix} to say which."
            )
            annotations.report("ambiguous image", Place(text), message)
            continue
        entry = annotations.add_image(names[images[0]], Place(text), splits.get(images[0]))
        for place, caption in _captions(text, annotations, options):
            annotations.add_caption(entry, caption, place)

    for file in files:
        if is_image_name(file.name) and file not in text_of:
            name = f"{file.stem}.{(extension or 'txt').lstrip('.')}"
            annotations.report("no caption", Place(file), f"there is no {name}; left out.")
    read_for = {
        (image.parent, unicodedata.normalize("NFC", name)): text
        for image, text in text_of.items()
        for name in (image.stem, image.name)
    }
    lists = find_split_lists(files)
    for text in _texts(files, extension):
        if text in pairs or text in lists:
            continue
        if (read := read_for.get((text.parent, _named_after(text)))) and read.suffix != text.suffix:
            annotations.note(
                f"Where an image has both, its {read.suffix} file is read and not its "
                f"{text.suffix} file. For those, give --sidecar-extension {text.suffix[1:]}."
            )
        else:
            message = f"{read.name} is read instead." if read else "no image has its name."
            annotations.report("orphan caption", Place(text), message)


def _captions(
    file: Path, annotations: Annotations, options: DataOptions
) -> list[tuple[Place, object]]:
    """Return the captions of a sidecar, which holds XMP, JSON or plain text."""
    content = read_text(file, options.encoding)
    if fenced := _FENCED.fullmatch(content):
        content = fenced[1]
    if _XML_START.match(content) or (file.suffix.lower() == ".xml" and "</" in content):
        try:
            return [(Place(file), Packet(content).description)]
        except DataError as error:
            annotations.report("malformed row", Place(file), str(error))
            return []
    if is_document(content.lstrip()) or (file.suffix.lower() == ".json" and {*"[{"} & {*content}):
        captions = captions_in(content)
        if captions == [content]:
            annotations.report("malformed row", Place(file), "it is not valid JSON.")
            return []
        return [(Place(file), caption) for caption in captions or [""]]
    lines = [content] if options.sidecar_captions == "whole" else content.split("\n")
    filled = [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]
    if len(filled) > 1 and not options.sidecar_captions:
        annotations.note(
            "Each line of a text file is taken as one caption. "
            "If a whole file is one, give --sidecar-captions whole."
        )
    return [(Place(file, number), line) for number, line in filled or [(1, "")]]


def _named_after(text: Path) -> str:
    """Return the file name or stem of the image that a sidecar is for, in NFC."""
    takeout = _TAKEOUT_NAME.fullmatch(text.name)
    name = f"{takeout[1]}{takeout[3] or ''}{takeout[2]}" if takeout else text.stem
    return unicodedata.normalize("NFC", name)


def _texts(files: list[Path], extension: str | None) -> list[Path]:
    """Return the files that may be sidecars. Of two with one stem, the later is read."""
    suffixes = [f".{extension.lstrip('.').lower()}"] if extension else [".caption", ".txt"]
    return [file for suffix in suffixes for file in files if file.suffix.lower() == suffix]
