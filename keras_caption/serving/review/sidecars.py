"""Plan and write a review's captions as sidecars, for the tools that need them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from keras_caption.data.sidecars import write_sidecar
from keras_caption.data.xmp_sidecars import current_packet, is_xmp, sidecar_for, write_xmp
from keras_caption.errors import CaptionError, StorageError
from keras_caption.progress import printable
from keras_caption.serving.review import reviewed_file
from keras_caption.serving.review.folder import Folder, ImageFile
from keras_caption.serving.review.session import Card, Review


@dataclass(frozen=True)
class Writing:
    """One file to write. `before` is what it says now, or None if it is new."""

    id: str
    version: str
    name: str
    before: str | None
    after: str
    is_reviewed: bool


@dataclass(frozen=True)
class Planned:
    """The files to write, and the reasons why others cannot be."""

    writings: list[Writing]
    refusals: list[str]


class TextFiles:
    """The images' text sidecars."""

    def __init__(self, folder: Folder, extension: str | None) -> None:
        self.folder, self.sidecars = folder, folder.sidecars(extension)

    def name(self, image: ImageFile) -> str:
        return self.sidecars[image.name].name

    def text(self, image: ImageFile) -> str | None:
        """Return what would be replaced, or refuse a file that is shared or cannot be read."""
        if (sidecar := self.sidecars[image.name]).is_shared:
            raise StorageError(f"{sidecar.name} is named after two images.")
        if sidecar.name == reviewed_file.NAME:
            raise StorageError(f"{sidecar.name} is where the reviewed captions are kept.")
        return self.folder.text(sidecar)

    def check(self, image: ImageFile, text: str) -> None:
        """Refuse a file that would be garbled when it is read like the folder's others."""
        name, encoding = self.name(image), self.folder.encoding
        if encoding and text.encode(errors="replace").decode(encoding, "replace") != text:
            raise StorageError(f"{name} would be in UTF-8, and the others are in {encoding}.")

    def write(self, image: ImageFile, text: str, names: Sequence[str]) -> None:
        write_sidecar(self.folder.path(self.name(image)), [text], overwrite=True)


class XmpFiles:
    """The images' XMP sidecars, with the methods of `TextFiles`. Their text is the description."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    def name(self, image: ImageFile) -> str:
        return image.name + sidecar_for(self.folder.root / image.name).suffix

    def text(self, image: ImageFile) -> str | None:
        return current_packet(*self._paths(image)).description or None

    def check(self, image: ImageFile, text: str) -> None:
        """XML holds any text."""

    def write(self, image: ImageFile, text: str, names: Sequence[str]) -> None:
        write_xmp(*self._paths(image), text, names, overwrite=True)

    def _paths(self, image: ImageFile) -> tuple[Path, Path]:
        return self.folder.path(image.name), self.folder.path(self.name(image))


def planned(review: Review, extension: str | None) -> Planned:
    """List each missing or outdated sidecar, except those of skipped images."""
    plan = Planned([], [])
    with review.current():
        files = _files(review.folder, extension)
        cards = [(image, review.card(image)) for image in review.folder.images.values()]
    for image, card in cards:
        if not card.caption or card.status == "skipped":
            continue
        try:
            if (before := files.text(image)) == card.caption:
                continue
            files.check(image, card.caption)
        except CaptionError as error:
            plan.refusals.append(str(error))
            continue
        name, is_reviewed = printable(files.name(image)), card.status == "reviewed"
        writing = Writing(card.id, card.version, name, before, card.caption, is_reviewed)
        plan.writings.append(writing)
    return plan


def write(review: Review, extension: str | None, writings: Sequence[Writing]) -> list[str]:
    """Write those whose image and file are still as they were planned. Says why others failed."""
    failures, files = [], _files(review.folder, extension)
    for writing in writings:
        try:
            with review.current():
                image, card = review.unchanged(writing.id, writing.version)
                if files.text(image) != writing.before:
                    raise StorageError(f"{files.name(image)} has changed, and was kept.")
                text = reviewed_file.cleaned(writing.after)
                files.write(image, text, _keywords(card, text))
        except CaptionError as error:
            failures.append(str(error))
    review.rescan()
    return failures


def _files(folder: Folder, extension: str | None) -> TextFiles | XmpFiles:
    return XmpFiles(folder) if is_xmp(extension) else TextFiles(folder, extension)


def _keywords(card: Card, text: str) -> list[str]:
    """Return the recognized names. A corrected caption keeps only those that it still says."""
    names = card.candidates[0].names if card.candidates else ()
    is_models = any(each.caption == text for each in card.candidates)
    return [name for name in names if is_models or name.casefold() in text.casefold()]
