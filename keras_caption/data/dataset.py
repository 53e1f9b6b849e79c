"""A data set in memory, whatever layout it was read from."""

from dataclasses import dataclass
from pathlib import Path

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
    """

    id: str
    file_name: str
    path: Path | None
    captions: tuple[str, ...]
    split: str


@dataclass(frozen=True)
class Dataset:
    """Examples, and how they were found."""

    name: str
    format: str
    examples: tuple[Example, ...]

    def split(self, name: str) -> list[Example]:
        return [example for example in self.examples if example.split == name]
