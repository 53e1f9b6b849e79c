"""Caption a folder, and score its sidecars, in the background."""

import contextlib
import contextvars
import itertools
import threading
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from keras_caption import __version__
from keras_caption.errors import CaptionError, DataError, ImageError, StorageError
from keras_caption.inference.options import Candidate
from keras_caption.progress import warn
from keras_caption.serving.review.folder import Folder, ImageFile, digest
from keras_caption.serving.review.ledger import Ledger, Rating, Suggestion
from keras_caption.serving.service import Service, as_settings

# Half a batch, since a request may have to wait for all of it.
BATCH_SIZE = 8


class Suggester:
    """A background captioner. It takes the images on the screen first, and reviewed ones last.

    Args:
        folder: The images.
        ledger: Keeps their captions.
        service: Makes them.
        model_key: Changes when the model does.
        reviewed: Returns the names of the reviewed images.

    Attributes:
        problem: Why it has stopped, if it has.
    """

    def __init__(
        self,
        folder: Folder,
        ledger: Ledger,
        service: Service,
        model_key: str,
        reviewed: Callable[[], Container[str]],
    ) -> None:
        self.folder, self.ledger, self.service = folder, ledger, service
        self.model_key, self.reviewed = model_key, reviewed
        self.problem: str | None = None
        self._failures: dict[tuple[str, str], str] = {}
        self._wanted: Sequence[ImageFile] = ()
        self._woken, self._closed = threading.Event(), False
        self.configure({})
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=[self._run])
        self._thread.start()

    def configure(self, given: Mapping[str, Any]) -> None:
        """Use these options from now on. Another form alone needs no new captions."""
        options = self.service.page_options(given)
        self._current = options, digest(self.model_key, options.unformatted().model_dump_json())
        self.wake()

    @property
    def settings(self) -> dict[str, Any]:
        return as_settings(self._current[0])

    def wake(self) -> None:
        """Look for work, even after a problem."""
        self.problem = None
        self._woken.set()

    def prefer(self, images: Sequence[ImageFile]) -> None:
        self._wanted = images

    def found(self, image: ImageFile) -> list[Candidate]:
        """Return the model's captions, without their form. Empty until they are made."""
        stored = self.ledger.suggestions.get(image.name)
        is_current = stored and stored.key == f"{self._current[1]} {image.stamp}"
        return stored.candidates if stored and is_current else []

    def candidates(self, image: ImageFile) -> list[Candidate]:
        return self._current[0].format(self.found(image))

    def rating(self, image: ImageFile) -> Rating | None:
        """Return the match score of an image's sidecar, once it is computed."""
        stored = self.ledger.ratings.get(image.name)
        is_current = stored and not self.service.no_match and stored.key == _rating_key(image)
        return stored if is_current else None

    def failure(self, image: ImageFile) -> str | None:
        """Return the reason why an image cannot be read, if any."""
        return self._failures.get((image.name, image.stamp))

    def is_done(self, image: ImageFile) -> bool:
        is_made = self.found(image) and not self._awaits_rating(image)
        return bool(is_made or self.failure(image))

    def close(self) -> None:
        self._closed = True
        self._woken.set()
        self._thread.join()

    def _awaits_rating(self, image: ImageFile) -> bool:
        return bool(image.sidecar.stamp and not (self.service.no_match or self.rating(image)))

    def _run(self) -> None:
        while self._woken.wait() and not self._closed:
            self._woken.clear()
            reviewed = self.reviewed()
            rest = iter(sorted(self.folder.images.values(), key=lambda p: p.name in reviewed))
            try:
                while not self._woken.is_set() and not self._closed and self._do_some(rest):
                    pass
            except Exception as error:  # The page must not show progress that has ended.
                self.problem = str(error) if isinstance(error, CaptionError) else repr(error)
                warn(f"Captioning {self.folder.given} has stopped. {self.problem}")

    def _do_some(self, rest: Iterator[ImageFile]) -> bool:
        """Return True if there were any left."""
        batch: dict[ImageFile, None] = {}
        for image in itertools.filterfalse(self.is_done, itertools.chain(self._wanted, rest)):
            # The page may ask for an image as it was before the last scan.
            if self.folder.images.get(image.id) == image:
                batch[image] = None
            if len(batch) == BATCH_SIZE:
                break
        self._caption(itertools.filterfalse(self.found, batch))
        self.ledger.rate({p.name: self._rated(p) for p in filter(self._awaits_rating, batch)})
        return bool(batch)

    def _caption(self, images: Iterable[ImageFile]) -> None:
        options, key = self._current
        paths, made = {}, {}
        for image in images:
            try:
                paths[image] = self.folder.path(image.name)
            except StorageError as error:
                self._failures[image.name, image.stamp] = str(error)
        futures = self.service.caption(list(paths.values()), options, counts=False)
        for (image, path), future in zip(paths.items(), futures, strict=True):
            if isinstance(found := future.result(), ImageError):
                reason = str(found).replace(str(path), image.name)
                self._failures[image.name, image.stamp] = reason
            else:
                made[image.name] = Suggestion(f"{key} {image.stamp}", found)
        self.ledger.suggest(made)

    def _rated(self, image: ImageFile) -> Rating:
        text = match = None
        # The image's card says why either file cannot be read.
        with contextlib.suppress(DataError, StorageError):
            if text := self.folder.text(image.sidecar):
                known = {each.caption: each.match for each in self.candidates(image)}
                path = self.folder.path(image.name)
                match = known[text] if text in known else self.service.match(path, text).result()
        return Rating(_rating_key(image), text, match)


def _rating_key(image: ImageFile) -> str:
    return f"{__version__} {image.stamp} {image.sidecar.name} {image.sidecar.stamp}"
