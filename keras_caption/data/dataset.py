"""A data set in memory, whatever layout it was read from."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from keras_caption.data.names import NameIndex

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, slots=True)
class Example:
    """One image with its captions.

    Attributes:
        id: The COCO id where the layout has one, else the file name. Unique in its data set.
        file_name: The name as the annotations give it.
        path: Where the picture should lie, or None if no folder of pictures was found.
        captions: Raw text. Empty where a test split has no references.
        split: "train", "val" or "test".

    Example:
        >>> Example("42", "dog.jpg", None, ("A dog runs",), "train").captions
        ('A dog runs',)
    """

    id: str
    file_name: str
    path: Path | None
    captions: tuple[str, ...]
    split: str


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
    """Examples, and how they were found.

    Attributes:
        name: The name of the file or folder that was read.
        format: Its layout, such as "coco" or "table".
        examples: The images, in the order of the annotations.
        official_splits: False if any split was made here rather than given with the data.
        problems: The faults found in the annotations.
        notes: Decisions taken while reading that the user should hear of.
        limited: True for a subset that a recipe's `data.limit` took.
        whole_splits: The splits that such a subset has all of.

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

    def split(self, name: str) -> list[Example]:
        """The examples of "train", "val" or "test", or "all" of them."""
        return [example for example in self.examples if name in (example.split, "all")]

    def is_subset(self, split: str) -> bool:
        """Whether `data.limit` left out some images of this split."""
        return self.limited and split not in self.whole_splits

    def find(self, image_id: int | str) -> Example | None:
        """The one example with this COCO id, file name or stem. None if none or several fit."""
        return self._index.find(str(image_id))

    def fingerprint(self) -> str:
        """A hash of ids, captions and splits, whatever their files' place, layout or row order."""
        digest = hashlib.sha256()
        for example in sorted(self.examples, key=lambda example: example.id):
            digest.update(json.dumps([example.id, example.split, example.captions]).encode())
        return digest.hexdigest()[:16]

    @cached_property
    def _index(self) -> NameIndex[Example]:
        return NameIndex((example.id, example.file_name, example) for example in self.examples)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(self.split(name)):,} {name}" for name in SPLITS)
        return f"<Dataset {self.name!r} ({self.format}): {sizes}>"
