"""One thread runs the model, on as many of the waiting images at once as belong together."""

import contextvars
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from keras_caption.errors import CaptionError
from keras_caption.inference.image_batches import IMAGE_BATCH_SIZE

Work = Callable[[list[Any]], Iterable[Any]]
# Clients that were answered together come back together, a few milliseconds apart.
GATHERING_SECONDS = 0.005


class BusyError(CaptionError):
    """The queue has no room for this request now."""


class Job(NamedTuple):
    """One queued item."""

    kind: Hashable
    work: Work
    item: Any
    counts: bool
    future: Future[Any]


class Batcher:
    """A queue, served in order of arrival. Later items of the same kind join the first one's batch.

    Args:
        capacity: The most items that may wait.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._waiting: list[Job] = []
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=[self._serve])
        self._thread.start()

    @property
    def waiting(self) -> int:
        """The number of items that count against the capacity."""
        with self._changed:
            return sum(job.counts and not job.future.cancelled() for job in self._waiting)

    def submit(
        self, kind: Hashable, work: Work, items: Sequence[Any], counts: bool = True
    ) -> list[Future[Any]]:
        """Queue all of `items` or none.

        Args:
            kind: Equal for calls whose `work` does the same.
            work: From a list of items to a result for each.
            items: What to work on.
            counts: False for a caller that limits itself, and is never to be refused.

        Raises:
            BusyError: They do not fit.
        """
        jobs = [Job(kind, work, item, counts, Future()) for item in items]
        with self._changed:
            if self._closed:
                raise BusyError("The server is stopping.")
            if counts and self.waiting + len(jobs) > self.capacity:
                raise BusyError(f"The queue of {self.capacity:,} images is full. Try again soon.")
            self._waiting += jobs
            self._changed.notify()
        return [job.future for job in jobs]

    def close(self) -> None:
        """Finish the batch in hand, and cancel the rest."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()
        for job in self._waiting:
            job.future.cancel()

    def _serve(self) -> None:
        while batch := self._next_batch():
            _run([job for job in batch if job.future.set_running_or_notify_cancel()])
            batch.clear()  # Or its images would stay in memory until the next request.

    def _next_batch(self) -> list[Job]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
        seen = 0
        while seen < (seen := len(self._waiting)) < IMAGE_BATCH_SIZE:
            time.sleep(GATHERING_SECONDS)
        with self._changed:
            if self._closed:
                return []
            batch = [job for job in self._waiting if job.kind == self._waiting[0].kind]
            del batch[IMAGE_BATCH_SIZE:]
            taken = {job.future for job in batch}
            self._waiting = [job for job in self._waiting if job.future not in taken]
            return batch


def _run(batch: list[Job]) -> None:
    if not batch:
        return
    try:
        results = list(zip(batch, batch[0].work([job.item for job in batch]), strict=True))
    except Exception as error:  # It belongs to those who wait, and the next batch may be sound.
        for job in batch:
            job.future.set_exception(error)
    else:
        for job, result in results:
            job.future.set_result(result)
