"""Plan and write a review's captions as sidecars, for the tools that need them."""

from collections.abc import Sequence
from dataclasses import dataclass

from keras_caption.data.sidecars import write_sidecar
from keras_caption.errors import CaptionError, StorageError
from keras_caption.progress import printable
from keras_caption.serving.review import reviewed_file
from keras_caption.serving.review.folder import Sidecar
from keras_caption.serving.review.session import Review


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


def planned(review: Review, extension: str | None) -> Planned:
    """List each missing or outdated sidecar, except those of skipped images."""
    plan = Planned([], [])
    with review.current():
        sidecars = review.folder.sidecars(extension)
        for image in review.folder.images.values():
            card, sidecar = review.card(image), sidecars[image.name]
            if not card.caption or card.status == "skipped":
                continue
            try:
                before = _replaceable_text(review, sidecar)
                if before != card.caption:
                    _check_encoding(sidecar, card.caption, review.folder.encoding)
            except CaptionError as error:
                plan.refusals.append(str(error))
                continue
            if before != card.caption:
                name, is_reviewed = printable(sidecar.name), card.status == "reviewed"
                writing = Writing(card.id, card.version, name, before, card.caption, is_reviewed)
                plan.writings.append(writing)
    return plan


def write(review: Review, extension: str | None, writings: Sequence[Writing]) -> list[str]:
    """Write those whose image and file are still as they were planned. Says why others failed."""
    failures, sidecars = [], review.folder.sidecars(extension)
    for writing in writings:
        try:
            with review.current():
                image, _ = review.unchanged(writing.id, writing.version)
                sidecar = sidecars[image.name]
                if _replaceable_text(review, sidecar) != writing.before:
                    raise StorageError(f"{sidecar.name} has changed, and was kept.")
                text = reviewed_file.cleaned(writing.after)
                write_sidecar(review.folder.path(sidecar.name), [text], overwrite=True)
        except CaptionError as error:
            failures.append(str(error))
    review.rescan()
    return failures


def _check_encoding(sidecar: Sidecar, text: str, encoding: str | None) -> None:
    """Refuse a file that would be garbled when it is read like the folder's others."""
    if encoding and text.encode(errors="replace").decode(encoding, "replace") != text:
        raise StorageError(f"{sidecar.name} would be in UTF-8, and the others are in {encoding}.")


def _replaceable_text(review: Review, sidecar: Sidecar) -> str | None:
    """Return a sidecar's text, or refuse one that is shared or cannot be read."""
    if sidecar.is_shared:
        raise StorageError(f"{sidecar.name} is named after two images.")
    if sidecar.name == reviewed_file.NAME:
        raise StorageError(f"{sidecar.name} is where the reviewed captions are kept.")
    return review.folder.text(sidecar)
