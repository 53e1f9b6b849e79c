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
    """

    id: str
    version: str
    status: Status
    text: str | None


@dataclass(frozen=True)
class Card:
    """An image's present state.

    Attributes:
        id: The image.
        name: Its file.
        stamp: Changes with that file.
        version: Changes with all that an edit could overwrite, and with the sidecar.
        status: Whether it is in the data set.
        caption: The first there is of the reviewed caption, draft, sidecar and model's caption.
        source: Which of those it is.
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
        self.ledger = Ledger(folder)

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

    def status(self, image: ImageFile) -> Status:
        if image.name in self.reviewed.captions:
            return "reviewed"
        return "skipped" if self._note(image).skipped else "unreviewed"

    def overwritten(self, image: ImageFile) -> str | None:
        saved = self._note(image).saved
        return None if saved == self.reviewed.captions.get(image.name) else saved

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
        return Card(
            id=image.id,
            name=printable(image.name),
            stamp=image.stamp,
            version=digest(status, reviewed, draft, sidecar),
            status=status,
            caption=texts[source] if source else None,
            source=source,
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
        if not (image := self.folder.images.get(key)):
            raise ConflictError("That image is no longer in the folder.")
        if (card := self.card(image)).version != version:
            raise ConflictError(f"{card.name} was changed in another tab or program.")
        return image, card

    def apply(self, edits: Sequence[Edit]) -> list[Edit]:
        """Make all of `edits` or none. They are on disk on return.

        Returns:
            The edits that undo them.
        """
        if len({edit.id for edit in edits}) < len(edits):
            raise ConfigError("An image is edited twice.")
        with self.current():
            before = [self.unchanged(edit.id, edit.version) for edit in edits]
            notes = {p.name: _note_of(edit) for (p, _), edit in zip(before, edits, strict=True)}
            with self.ledger.noting(notes):
                self.reviewed.update({name: note.saved for name, note in notes.items()})
            return [
                Edit(old.id, self.card(image).version, old.status, old.own_text)
                for image, old in before
            ]

    def accept_outside_changes(self) -> None:
        """Forget the captions that another program overwrote."""
        with self.current():
            notes = {
                image.name: dataclasses.replace(self._note(image), saved=None)
                for image in filter(self.overwritten, self.folder.images.values())
            }
            with self.ledger.noting(notes):
                pass

    def summary(self) -> dict[str, Any]:
        images = self.folder.images.values()
        statuses = Counter(map(self.status, images))
        return {
            "total": len(images),
            "reviewed": statuses["reviewed"],
            "skipped": statuses["skipped"],
            "captioned": sum(map(self.suggester.is_done, images)),
            "unreadable": sum(map(bool, map(self.suggester.failure, images))),
            "overwritten": sum(map(bool, map(self.overwritten, images))),
            "problem": self.suggester.problem,
        }

    def _note(self, image: ImageFile) -> Note:
        return self.ledger.notes.get(image.name, UNTOUCHED)


def _note_of(edit: Edit) -> Note:
    if edit.status == "reviewed":
        return Note(saved=cleaned(edit.text or ""))
    draft = None if edit.text is None else cleaned(edit.text)
    return Note(draft=draft, skipped=edit.status == "skipped")
