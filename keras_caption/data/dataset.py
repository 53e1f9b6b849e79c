"""A data set in memory, whatever layout it was read from."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from keras_caption.checksums import checksum
from keras_caption.data.file_names import NameIndex
from keras_caption.errors import DataError

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, slots=True)
class Example:
    """One image with its captions.

    Attributes:
        id: The COCO id where the layout has one, else the file name. Unique in its data set.
        file_name: The name as the annotations give it.
        path: Where the image should lie, or None if no folder of images was found.
        captions: Raw text. Empty where a test split has no references.
        split: "train", "val" or "test".
        alias: The id that a table gives it beside its file name, if any.

    Example:
        >>> Example("42", "dog.jpg", None, ("A dog runs",), "train").captions
        ('A dog runs',)
    """

    id: str
    file_name: str
    path: Path | None
    captions: tuple[str, ...]
    split: str
    alias: str = ""


@dataclass(frozen=True, slots=True)
class Problem:
    """A fault that did not stop the reading.

    Attributes:
        kind: A short label that problems of one sort share, such as "empty caption".
        file: The file at fault.
        line: Its line, or None. Inside a JSON document the message names the item instead.
        message: What is wrong, and what was done about it.

    Example:
        >>> print(Problem("empty caption", "captions.csv", 7, "a.jpg has an empty caption."))
        captions.csv, line 7: a.jpg has an empty caption.
    """

    kind: str
    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}, line {self.line}"
        return f"{place}: {self.message}"


@dataclass(frozen=True, repr=False)
class Dataset:
    """A data set: its examples, and how they were read.

    Attributes:
        name: The name of the file or folder that was read.
        format: Its layout, such as "coco" or "table".
        examples: The images, in the order of the annotations.
        official_splits: False if any split is automatic, and not given with the data.
        problems: The faults found in the annotations.
        notes: Decisions taken while reading that the user should hear of.
        limited: True for a subset that a recipe's `data.limit` took.
        whole_splits: The splits that such a subset has all of.
        split_by_content: True if an automatic split was made from the images themselves.

    Example:
        >>> dog = Example("42", "dog.jpg", None, ("A dog runs",), "train")
        >>> Dataset("pets", "table", (dog,)).find("dog").id
        '42'
    """

    name: str
    format: str
    examples: tuple[Example, ...]
    official_splits: bool = True
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()
    limited: bool = False
    whole_splits: tuple[str, ...] = ()
    split_by_content: bool = False

    def split(self, name: str) -> list[Example]:
        """Select a split.

        Args:
            name: "train", "val", "test" or "all".

        Returns:
            A list of its examples.
        """
        return [example for example in self.examples if name in (example.split, "all")]

    def is_subset(self, split: str) -> bool:
        """Return True if `data.limit` left out some images of this split."""
        return self.limited and split not in self.whole_splits

    def find(self, image_id: int | str) -> Example | None:
        """Look an image up.

        Args:
            image_id: A COCO id, a file name or a stem.

        Returns:
            The one example that fits, or None if none or several do.
        """
        if aliased := self._by_alias.get(str(image_id)):
            return aliased[0] if len(aliased) == 1 else None
        return self._index.find(str(image_id))

    def identity(self) -> dict[str, Any]:
        """Return the size and checksum of each split's annotations, which a run records."""
        identity: dict[str, Any] = {}
        for split in SPLITS:
            examples = self.split(split)
            identity[f"{split} images"] = len(examples)
            identity[f"{split} captions"] = sum(len(example.captions) for example in examples)
            identity[f"{split} checksum"] = annotations_checksum(examples)
        return identity

    def fingerprint(self) -> str:
        """Return a hash of `identity` that does not depend on the order of the examples."""
        ordered = tuple(sorted(self.examples, key=lambda example: example.id))
        return checksum(replace(self, examples=ordered).identity(), 16)

    @cached_property
    def _index(self) -> NameIndex[Example]:
        return NameIndex((example.id, example.file_name, example) for example in self.examples)

    @cached_property
    def _by_alias(self) -> dict[str, list[Example]]:
        by_alias, ids = defaultdict(list), {example.id for example in self.examples}
        for example in self.examples:
            if example.alias and example.alias not in ids:
                by_alias[example.alias].append(example)
        return by_alias

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(self.split(name)):,} {name}" for name in SPLITS)
        return f"<Dataset {self.name!r} ({self.format}): {sizes}>"


def annotations_checksum(examples: Iterable[Example]) -> str:
    """Return a hash of the examples' ids and captions, in their order."""
    return checksum([(example.id, example.captions) for example in examples])


def checked_dataset(dataset: Dataset) -> Dataset:
    """Return `dataset` with the types that the readers give."""
    examples = tuple(map(_checked_example, dataset.examples))
    for repeated, count in Counter(example.id for example in examples).most_common(1):
        if count > 1:
            raise DataError(
                f"{count} examples have the id '{repeated}'. Give one for each image, with all "
                "of its captions."
            )
    return replace(dataset, examples=examples)


def _checked_example(example: Example) -> Example:
    if not isinstance(example, Example):
        raise DataError(f"A Dataset holds Examples, not {example!r:.60}.")
    captions, path, fault = example.captions, example.path, None
    if not isinstance(captions, list | tuple) or not all(isinstance(c, str) for c in captions):
        fault = f"captions must be a list of strings, not {captions!r:.60}"
    elif example.split not in SPLITS:
        fault = f"split must be one of {', '.join(SPLITS)}, not {example.split!r:.60}"
    elif not isinstance(path, str | os.PathLike | None):
        fault = f"path must name the image's file, not be a {type(path).__name__}"
    if fault:
        raise DataError(f"In the example '{example.id}', {fault}.")
    return replace(
        example,
        id=str(example.id),
        file_name=str(example.file_name),
        path=None if path is None else Path(path).expanduser().absolute(),
        captions=tuple(captions),
    )
