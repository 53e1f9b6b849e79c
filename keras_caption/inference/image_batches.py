"""Read batches of images while the backbone works on earlier ones. No TensorFlow."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from PIL import Image

from keras_caption.errors import ImageError
from keras_caption.images import ImageSource, load_image
from keras_caption.prefetch import THREADS, mapped

Result = TypeVar("Result")
Prepared = TypeVar("Prepared")
IMAGE_BATCH_SIZE = 16


def is_one_image(images: Any) -> bool:
    """Return True for a single image, and False for a list or a batch of them."""
    if hasattr(images, "shape"):
        return len(images.shape) < 4
    return isinstance(images, str | bytes | os.PathLike) or not isinstance(images, Iterable)


def prepared_batches(
    images: Iterable[ImageSource], prepare: Callable[[Image.Image], Prepared], side: int
) -> Iterator[list[Prepared | ImageError]]:
    """Yield batches of prepared images, with an error in place of each unreadable one.

    Args:
        images: In any form that `load_image` takes.
        prepare: Resizes an image. Only its results wait in memory.
        side: The largest to which it resizes.
    """

    def read(image: ImageSource) -> Prepared | ImageError:
        try:
            return prepare(load_image(image, shown_at=side))
        except ImageError as error:
            return error

    # An iterator may reuse its array or file for the next image, and a PIL image that is listed
    # twice cannot load on two threads. So only a list of files is read out of order.
    if isinstance(images, Sequence) and all(
        isinstance(image, str | bytes | os.PathLike) for image in images
    ):
        prepared = mapped(read, images, IMAGE_BATCH_SIZE, THREADS)
    else:
        prepared = map(read, images)
    batches = mapped(
        lambda _: list(itertools.islice(prepared, IMAGE_BATCH_SIZE)), itertools.count()
    )
    return itertools.takewhile(bool, batches)


def map_batches(
    function: Callable[[list[Prepared]], Iterable[Result]],
    batches: Iterable[list[Prepared | ImageError]],
) -> Iterator[Result | ImageError]:
    """Apply `function` to each batch's readable images, and keep the errors in place."""
    for batch in batches:
        readable = [item for item in batch if not isinstance(item, ImageError)]
        results = iter(function(readable) if readable else ())
        yield from (item if isinstance(item, ImageError) else next(results) for item in batch)
