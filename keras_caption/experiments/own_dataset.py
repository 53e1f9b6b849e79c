"""A `Dataset` that the user has built in memory."""

import dataclasses
import os
from collections import Counter
from pathlib import Path

from keras_caption.data import SPLITS, Dataset, Example
from keras_caption.errors import DataError


def checked_dataset(dataset: Dataset) -> Dataset:
    """`dataset` with the types that the readers give."""
    examples = tuple(map(_checked_example, dataset.examples))
    for repeated, count in Counter(example.id for example in examples).most_common(1):
        if count > 1:
            raise DataError(
                f"{count} examples have the id '{repeated}'. Give one for each picture, with all "
                "of its captions."
            )
    return dataclasses.replace(dataset, examples=examples)


def _checked_example(example: Example) -> Example:
    if not isinstance(example, Example):
        raise DataError(f"A Dataset holds Examples, not {example!r:.60}.")
    captions, path, fault = example.captions, example.path, None
    if not isinstance(captions, list | tuple) or not all(isinstance(c, str) for c in captions):
        fault = f"captions must be a list of strings, not {captions!r:.60}"
    elif example.split not in SPLITS:
        fault = f"split must be one of {', '.join(SPLITS)}, not {example.split!r:.60}"
    elif not isinstance(path, str | os.PathLike | None):
        fault = f"path must name the picture's file, not be a {type(path).__name__}"
    if fault:
        raise DataError(f"In the example '{example.id}', {fault}.")
    return dataclasses.replace(
        example,
        id=str(example.id),
        file_name=str(example.file_name),
        path=None if path is None else Path(path).expanduser().absolute(),
        captions=tuple(captions),
    )
