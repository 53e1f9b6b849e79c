"""A folder under review: each image's state, and the one way to change it."""

import contextlib
import dataclasses
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from keras_caption.errors import CaptionError, ConfigError
from keras_caption.inference.options import Candidate
from keras_caption.progress import printable
from keras_caption.serving.review.folder import Folder, ImageFile, digest
from keras_caption.serving.review.ledger import Ledger, Note
from keras_caption.serving.review.renames import find_renames
from keras_caption.serving.review.reviewed_file import ReviewedFile, cleaned
from keras_caption.serving.review.suggesting import Suggester
from keras_caption.serving.service import Service

Status = Literal["unreviewed", "reviewed", "skipped"]
Source = Literal["reviewed", "draft", "sidecar", "model"]
UNTOUCHED = Note()


@dataclass(frozen=True)
class Edit:
    """An image's next state.

    Attributes:
        id: The image.
        version: That of the card which the user saw.
        status: Only "reviewed" puts it into the data set.
        text: Its caption. None leaves it to the sidecar or the model.
        draft: An unfinished change to a reviewed caption, which stays out of the data set.
    """

    id: str
    version: str
    status: Status
    text: str | None
    draft: str | None = None


@dataclass(frozen=True)
class Card:
    """An image's present state.

    Attributes:
        id: The image.
        name: Its file.
        stamp: Changes with that file.
        version: Changes with all that an edit could overwrite, and with the file and its sidecar.
        status: Whether it is in the data set.
        caption: The first there is of the reviewed caption, draft, sidecar and model's caption.
        source: Which of those it is.
        draft: An unfinished change to a reviewed caption.
        is_replaced: Whether the file's content has changed since the last edit.
        candidates: The model's captions.
        sidecar_name: The name of its text file.
        sidecar: What that says, if it exists.
        sidecar_match: How well that fits the image, once it is known.
        overwritten: What was saved here, if another program has changed or removed it since.
        error: Why the image or its sidecar cannot be read.
    """

    id: str
    name: str
    stamp: str
    version: str
    status: Status
    caption: str | None
    source: Source | None
    draft: str | None
    is_replaced: bool
    candidates: list[Candidate]
    sidecar_name: str
    sidecar: str | None
    sidecar_match: float | None
    overwritten: str | None
    error: str | None

    @property
    def own_text(self) -> str | None:
        """The `text` of an edit that would lead to this state."""
        return self.caption if self.source in ("reviewed", "draft") else None

    @property
    def undo_version(self) -> str:
        """The part of `version` that an undo needs. It outlasts the writing of a sidecar."""
        return self.version.partition(".")[0]


class ConflictError(CaptionError):
    """A change was based on a state that is gone."""


class Review:
    """A review. It opens before the model loads, so an unusable folder is refused at once.

    Call the methods that read images' states inside `current`.
    """

    def __init__(self, folder: Folder) -> None:
        self.folder, self.reviewed = folder, ReviewedFile(folder)
        self.reviewed.refresh()
        self._lock = threading.RLock()
        self._replaced: set[str] = set()
        with contextlib.ExitStack() as stack:
            self.ledger = stack.enter_context(contextlib.closing(Ledger(folder)))
            self._follow_images()
            stack.pop_all()

    def start(self, service: Service, model_key: str) -> Suggester:
        """Begin to caption the folder. Close the result before the service."""
        self.suggester = Suggester(
            self.folder, self.ledger, service, model_key, lambda: self.reviewed.captions
        )
        return self.suggester

    def close(self) -> None:
        self.ledger.close()

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Read the state from disk, and keep other requests from changing it in the block."""
        with self._lock:
            self.reviewed.refresh()
            yield

    def rescan(self) -> None:
        with self._lock:
            self.folder.scan()
            self.suggester.wake()
            self.reviewed.refresh()
            self._follow_images()

    def images(self, keys: Sequence[str]) -> list[ImageFile]:
        """Return the images with these ids as they are on disk now, without those that are gone."""
        if self.folder.has_changed(filter(None, map(self.folder.images.get, keys))):
            self.rescan()
        return list(filter(None, map(self.folder.images.get, keys)))

    def status(self, image: ImageFile) -> Status:
        if image.name in self.reviewed.captions:
            return "reviewed"
        return "skipped" if self._note(image).skipped else "unreviewed"

    def overwritten(self, image: ImageFile) -> str | None:
        saved = self._note(image).saved
        return None if saved == self.reviewed.captions.get(image.name) else saved

    def is_replaced(self, image: ImageFile) -> bool:
        return image.name in self._replaced

    def card(self, image: ImageFile) -> Card:
        error, sidecar = self.suggester.failure(image), None
        try:
            sidecar = self.folder.text(image.sidecar)
        except CaptionError as failure:
            error = error or str(failure)
        reviewed, draft = self.reviewed.captions.get(image.name), self._note(image).draft
        status, candidates = self.status(image), self.suggester.candidates(image)
        texts: dict[Source, str | None] = {
            "reviewed": reviewed,
            "draft": draft,
            "sidecar": sidecar or None,
            "model": candidates[0].caption if candidates else None,
        }
        rating = self.suggester.rating(image)
        source = next((source for source, text in texts.items() if text is not None), None)
        stamp = self.folder.stamp(image.name) or image.stamp
        return Card(
            id=image.id,
            name=printable(image.name),
            stamp=stamp,
            version=f"{digest(image.stamp, status, reviewed, draft)}.{digest(stamp, sidecar)}",
            status=status,
            caption=texts[source] if source else None,
            source=source,
            draft=draft if source == "reviewed" else None,
            is_replaced=self.is_replaced(image),
            candidates=candidates,
            sidecar_name=printable(image.sidecar.name),
            sidecar=sidecar,
            sidecar_match=rating.match if rating and rating.text == sidecar else None,
            overwritten=self.overwritten(image),
            error=error,
        )

    def cards(self) -> Iterable[Card]:
        return map(self.card, self.folder.images.values())

    def unchanged(self, key: str, version: str) -> tuple[ImageFile, Card]:
        """Return the image with this id, if it is still as the user saw it."""
        if not (images := self.images([key])):
            raise ConflictError("The image is no longer in the folder.")
        card = self.card(images[0])
        if version not in (card.version, card.undo_version):
            raise ConflictError(f"{card.name} was changed in another tab or program.")
        return images[0], card

    def apply(self, edits: Sequence[Edit]) -> list[Edit]:
        """Make all of `edits` or none. They are on disk on return.

        Returns:
            The edits that undo them.
        """
        if len({edit.id for edit in edits}) < len(edits):
            raise ConfigError("An image is edited twice.")
        with self.current():
            before = [self.unchanged(edit.id, edit.version) for edit in edits]
            notes = {}
            for (image, _), edit in zip(before, edits, strict=True):
                note = _edited(self._note(image), edit)
                # A replacement across the folder shows no image, and must not read them all.
                notes[image.name] = self._about(image, note) if len(edits) == 1 else note
            with self.ledger.noting(notes):
                self.reviewed.update({name: note.saved for name, note in notes.items()})
            if len(edits) == 1:
                self._replaced -= notes.keys()
            return [
                Edit(old.id, self.card(image).undo_version, old.status, old.own_text, old.draft)
                for image, old in before
            ]

    def undo(self, edits: Sequence[Edit]) -> list[str]:
        """Make those of `edits` whose images are unchanged. Returns why the others were not."""
        possible, refusals = [], []
        with self.current():
            for edit in edits:
                try:
                    self.unchanged(edit.id, edit.version)
                except ConflictError as error:
                    refusals.append(str(error))
                else:
                    possible.append(edit)
            self.apply(possible)
        return refusals

    def accept_outside_changes(self) -> None:
        """Forget the captions that another program overwrote, and the images that it replaced."""
        with self.current():
            notes = {}
            for image in self.folder.images.values():
                if self.is_replaced(image):
                    notes[image.name] = self._about(image, self._note(image))
                if self.overwritten(image):
                    note = notes.get(image.name, self._note(image))
                    notes[image.name] = dataclasses.replace(note, saved=None)
            with self.ledger.noting(notes):
                self._replaced = set()

    def summary(self) -> dict[str, Any]:
        images = self.folder.images.values()
        statuses = Counter(map(self.status, images))
        missing = self.reviewed.captions.keys() - {image.name for image in images}
        return {
            "total": len(images),
            "reviewed": statuses["reviewed"],
            "skipped": statuses["skipped"],
            "captioned": sum(map(self.suggester.is_done, images)),
            "unreadable": sum(map(bool, map(self.suggester.failure, images))),
            "overwritten": sum(map(bool, map(self.overwritten, images))),
            "replaced": sum(map(self.is_replaced, images)),
            "missing": len(missing),
            "first_missing": printable(min(missing, default="")),
            "problem": self.suggester.problem,
        }

    def _note(self, image: ImageFile) -> Note:
        return self.ledger.notes.get(image.name, UNTOUCHED)

    def _about(self, image: ImageFile, note: Note) -> Note:
        """Return `note`, tied to the present content of `image`."""
        stamp, checksum = self.folder.stamp(image.name), self.folder.checksum(image.name)
        return dataclasses.replace(note, size=image.size, checksum=checksum, stamp=stamp)

    def _follow_images(self) -> None:
        """Tie each review to its image's content, and move those of renamed images."""
        images = {image.name: image for image in self.folder.images.values()}
        notes = dict.fromkeys(self.reviewed.captions, UNTOUCHED) | {
            name: note
            for name, note in self.ledger.notes.items()
            if note.draft or note.skipped or note.saved or name in self.reviewed.captions
        }
        confirmed, lost = {}, {}
        for name, note in notes.items():
            is_followed = note.checksum or name in self.reviewed.captions
            if not is_followed or (name in images and note.stamp == self.folder.stamp(name)):
                continue
            if name in images and note.checksum in (None, self.folder.checksum(name)):
                confirmed[name] = self._about(images[name], note)
            elif note.checksum:
                lost[name] = note
        renames = find_renames(self.folder, lost, notes.keys() - lost.keys())
        moved = {new: self._about(images[new], lost[old]) for old, new in renames.items()}
        with self.ledger.noting(confirmed | dict.fromkeys(renames, UNTOUCHED) | moved):
            self.reviewed.rename(renames)
        self._replaced = lost.keys() - renames.keys()


def _edited(note: Note, edit: Edit) -> Note:
    saved = cleaned(edit.text or "") if edit.status == "reviewed" else None
    draft = edit.draft if saved else edit.text
    draft = None if draft is None else cleaned(draft)
    return dataclasses.replace(
        note, saved=saved, draft=None if draft == saved else draft, skipped=edit.status == "skipped"
    )
