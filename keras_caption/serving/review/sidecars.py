"""Plan and write a review's captions as sidecars, for the tools that need them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from keras_caption.data.sidecars import sidecar_format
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


class _Files:
    """A folder's sidecars in one format, as of its last scan."""

    def __init__(self, folder: Folder, extension: str | None) -> None:
        self.folder, self.format = folder, sidecar_format(extension, folder.encoding)
        self.names = folder.targets(self.format)
        self._uses = Counter(self.names.values())

    def paths(self, image: ImageFile) -> tuple[Path, Path]:
        """Return the image's path and its sidecar's, or refuse a sidecar with another use."""
        if self._uses[name := self.names[image.name]] > 1:
            raise StorageError(f"{name} is named after two images.")
        if name == reviewed_file.NAME:
            raise StorageError(f"{name} is where the reviewed captions are kept.")
        return self.folder.path(image.name), self.folder.path(name)


def planned(review: Review, extension: str | None) -> Planned:
    """List each missing or outdated sidecar, except those of skipped images."""
    plan = Planned([], [])
    with review.current():
        files = _Files(review.folder, extension)
        cards = [(image, review.card(image)) for image in review.folder.images.values()]
    for image, card in cards:
        if not card.caption or card.status == "skipped":
            continue
        try:
            path, sidecar = files.paths(image)
            if (before := files.format.replaced(path, sidecar)) == card.caption:
                continue
            files.format.check_caption(sidecar, card.caption)
        except CaptionError as error:
            plan.refusals.append(str(error))
            continue
        name, is_reviewed = printable(files.names[image.name]), card.status == "reviewed"
        writing = Writing(card.id, card.version, name, before, card.caption, is_reviewed)
        plan.writings.append(writing)
    return plan


def write(review: Review, extension: str | None, writings: Sequence[Writing]) -> list[str]:
    """Write those whose image and file are still as they were planned. Says why others failed."""
    failures = []
    with review.current():
        files = _Files(review.folder, extension)
    for writing in writings:
        try:
            with review.current():
                image, card = review.unchanged(writing.id, writing.version)
                path, sidecar = files.paths(image)
                if files.format.replaced(path, sidecar) != writing.before:
                    raise StorageError(f"{files.names[image.name]} has changed, and was kept.")
                text = reviewed_file.cleaned(writing.after)
                files.format.write(path, sidecar, [text], _keywords(card, text), overwrite=True)
        except CaptionError as error:
            failures.append(str(error))
    review.rescan()
    return failures


def _keywords(card: Card, text: str) -> list[str]:
    """Return the recognized names. A corrected caption keeps only those that it still says."""
    names = card.candidates[0].names if card.candidates else ()
    is_models = any(each.caption == text for each in card.candidates)
    return [name for name in names if is_models or name.casefold() in text.casefold()]
