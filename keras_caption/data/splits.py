"""Splits: their names, and the lists that state them."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from keras_caption.data.annotations import Annotations, Place
from keras_caption.data.dataset import SPLITS, Dataset
from keras_caption.data.file_names import NameIndex
from keras_caption.errors import DataError, StorageError
from keras_caption.files import write_text, writing_to
from keras_caption.text_files import read_text

SPLIT_SPELLINGS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
ANY_SPLIT = f"({'|'.join(SPLIT_SPELLINGS)})"
# `train`, `val2017`, `TestImages`, `train_set`.
_SPLIT_WORD = re.compile(rf"{ANY_SPLIT}(?:[ ._-]?(?:images|imgs|set|split|captions))?\d*")
_LIST_NAME = re.compile(
    rf"(?:flickr_?\d+k[._]|.*\.(?=[a-z]+images\.))?{ANY_SPLIT}[._-]?(?:images|ids|list)?"
    r"\.(?:txt|lst)(?:\.gz)?",
    re.IGNORECASE | re.ASCII,
)
# Heads the lists of an automatic split, so that reading them back does not make it official.
_AUTOMATIC_SPLIT = "# Made by keras_caption from a hash of each image's id."


def stated_split(value: object) -> str | None:
    """Return the split that a cell or a JSON field states, which may be none of ours, or None."""
    word = "" if value is None else unicodedata.normalize("NFKC", str(value)).strip().lower()
    return _split_named(word.rstrip(".")) or word or None


def split_in_file_name(path: Path) -> str | None:
    """Return the split in a name such as `captions_val2017.json`, unless it names several."""
    name = re.sub(r"(?i)(test)-?dev", r"\1", path.name)
    # Words are parted by punctuation, or failing that by their capitals, as in `myTestImages`.
    for words in (
        re.findall(r"[A-Za-z]+", name),
        re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name),
    ):
        if named := set(filter(None, map(_split_named, words))):
            return named.pop() if len(named) == 1 else None
    return None


def split_in_folder_names(folders: Iterable[str]) -> str | None:
    """Return the split of the first folder named like `train`, `val2017` or `TestImages`."""
    return next(filter(None, map(_split_named, folders)), None)


def _split_named(word: str) -> str | None:
    match = _SPLIT_WORD.fullmatch(word.lower())
    return SPLIT_SPELLINGS[match[1]] if match else None


def find_split_lists(files: Iterable[Path]) -> dict[Path, str]:
    """Return the split lists of the first folder that has any, each with its split."""
    matches = [(file, match) for file in files if (match := _LIST_NAME.fullmatch(file.name))]
    return {
        file: SPLIT_SPELLINGS[match[1].lower()]
        for file, match in matches
        if file.parent == matches[0][0].parent
    }


def apply_split_lists(
    annotations: Annotations, lists: dict[Path, str], encoding: str | None
) -> bool:
    """Replace all splits by those of `lists`. If they name no image, do nothing and say False."""
    entries = annotations.entries.values()
    index = NameIndex((entry.id, entry.location, entry) for entry in entries)
    listed = [
        (Place(file, line), name, split, index.find(name))
        for file, split in lists.items()
        for line, name in enumerate(map(str.strip, _list_text(file, encoding).split("\n")), start=1)
        if name
    ]
    if not any(entry for *_, entry in listed):
        return False
    annotations.implied_split = None
    for unlisted in entries:
        unlisted.split = None
    for place, name, split, entry in listed:
        if name == _AUTOMATIC_SPLIT:
            annotations.official_splits = False
        elif entry is None:
            annotations.report("no caption", place, f"{name} is listed but has no captions.")
        elif entry.split == split:
            annotations.report("duplicate image", place, f"{name} is listed twice.")
        else:
            annotations.assign_split(entry, split, place)
    return True


def split_lists(dataset: Dataset) -> dict[str, str]:
    """Return the text of train.txt, val.txt and test.txt, by file name."""
    heading = "" if dataset.official_splits else f"{_AUTOMATIC_SPLIT}\n"
    return {
        f"{split}.txt": heading + "".join(f"{example.id}\n" for example in dataset.split(split))
        for split in SPLITS
    }


def write_split_lists(dataset: Dataset, folder: str | Path) -> None:
    """Save the splits as train.txt, val.txt and test.txt, for `split_lists=` to read back.

    Args:
        dataset: The data whose image ids are listed.
        folder: Where the lists go. It is made if it is absent.

    Raises:
        StorageError: One of the files exists with other content. Nothing is written then.

    Example:
        >>> write_split_lists(load_dataset("captions.csv"), "lists")  # doctest: +SKIP
    """
    missing = {}
    for name, text in split_lists(dataset).items():
        path = Path(folder) / name
        with writing_to(path):
            if not path.exists() and not path.is_symlink():
                missing[path] = text
            elif path.read_bytes() != text.encode(errors="backslashreplace"):
                raise StorageError(
                    f"{path} exists and holds something else. Choose another folder."
                )
    for path, text in missing.items():
        write_text(path, text)


def _list_text(file: Path, encoding: str | None) -> str:
    """Read a split list. Ours are UTF-8, whatever the encoding of the annotations."""
    try:
        return read_text(file, encoding and "utf-8")
    except DataError:
        return read_text(file, encoding)
