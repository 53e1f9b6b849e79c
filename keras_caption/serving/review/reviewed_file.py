"""`reviewed.jsonl`: the captions that a person accepted or wrote, as a data set."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_caption.data.annotations import MAX_CAPTION_CHARACTERS, MISSING_VALUES, Place
from keras_caption.data.annotations import clean_caption as clean_line
from keras_caption.data.readers.columns import captions_in
from keras_caption.errors import ConfigError, DataError, StorageError
from keras_caption.files import check_format_version, write_text, writing_to
from keras_caption.serving.review.folder import Folder
from keras_caption.text_files import parse_json_values, read_text

NAME = "reviewed.jsonl"
FORMAT_VERSION = 1


class ReviewedFile:
    """The file, which other programs may change at any time. Their extra fields are kept.

    Attributes:
        captions: By image's name, as of the last `refresh`. Each line of a text is one caption.
    """

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.captions: dict[str, str] = {}
        self._records: dict[str, dict[str, Any]] = {}
        self._stamp: str | None = None
        self._images = folder.images

    def refresh(self) -> None:
        """Read the file if it or the folder has changed.

        Raises:
            StorageError: It cannot be understood.
        """
        if (stamp := self.folder.stamp(NAME)) == self._stamp and self._images is self.folder.images:
            return
        try:
            self._hold(_read(self.folder) if stamp else {}, stamp)
        except DataError as error:
            raise StorageError(f"{error} It is left as it is: fix it, or move it away.") from error

    def update(self, changes: Mapping[str, str | None]) -> None:
        """Set captions, and with None remove them. They are on disk when this returns."""
        records = dict(self._records)
        for name, text in changes.items():
            if text is None:
                records.pop(name, None)
            else:
                ours = {"image": name, "caption": _stored(text), "format_version": FORMAT_VERSION}
                records[name] = records.get(name, {}) | ours
        self._write(records)

    def rename(self, names: Mapping[str, str]) -> None:
        """Give records to other images, all at once."""
        records = {name: record for name, record in self._records.items() if name not in names}
        for old, new in names.items():
            if old in self._records:
                records[new] = self._records[old] | {"image": new}
        self._write(records)

    def _write(self, records: dict[str, dict[str, Any]]) -> None:
        if records == self._records:
            return
        path = self.folder.path(NAME)
        text = "".join(f"{json.dumps(each, ensure_ascii=False)}\n" for each in records.values())
        if self.folder.stamp(NAME) != self._stamp:
            raise StorageError(f"Another program is writing {NAME}. Try again.")
        with writing_to(path):
            if records:
                write_text(path, text)
            else:
                path.unlink()  # No reader takes an empty file.
            _sync_folder(path.parent)
        self._hold(records, self.folder.stamp(NAME))

    def _hold(self, records: dict[str, dict[str, Any]], stamp: str | None) -> None:
        self._records, self._stamp, self._images = records, stamp, self.folder.images
        self.captions = {name: text for name, record in records.items() if (text := _text(record))}


def cleaned(text: str) -> str:
    """Return `text` as `train` will read it. Raises `ConfigError` if it would read nothing."""
    if len(text) > MAX_CAPTION_CHARACTERS:
        raise ConfigError(f"A caption may have at most {MAX_CAPTION_CHARACTERS:,} characters.")
    lines = [line for part in text.split("\n") if (line := clean_line(part, Place(Path(NAME))))]
    if not lines:
        raise ConfigError("A caption cannot be empty. Skip the image to leave it out.")
    if missing := MISSING_VALUES.intersection(lines):
        raise ConfigError(f"Training takes '{min(missing)}' for a missing caption. Reword it.")
    return "\n".join(lines)


def _stored(text: str) -> str | list[str]:
    """Return a list for several captions, and for one that would be mistaken for a list."""
    return text if "\n" not in text and captions_in(text) == [text] else text.split("\n")


def _text(record: dict[str, Any]) -> str:
    """Return the captions that `train` reads from a record, one on each line."""
    captions = (" ".join(caption.split()) for caption in captions_in(record["caption"]))
    return "\n".join(filter(None, captions))


def _lines(record: dict[str, Any]) -> list[Any]:
    caption = record.get("caption")
    return caption if isinstance(caption, list) else [caption]


def _read(folder: Folder) -> dict[str, dict[str, Any]]:
    """Return one record for each image, however its lines spell its name."""
    path = folder.path(NAME)
    text = read_text(path)
    records: dict[str, dict[str, Any]] = {}
    for line, record in parse_json_values(text, path) if text.strip() else []:
        place = f"{path}, line {line}"
        if not isinstance(record, dict) or not all(
            isinstance(value, str) for value in (record.get("image"), *_lines(record))
        ):
            raise DataError(f'{place} is not like {{"image": "a.jpg", "caption": "a dog"}}.')
        # pandas writes 1.0, and null for a line that had none.
        if (version := record.get("format_version")) not in (None, FORMAT_VERSION):
            check_format_version(version, FORMAT_VERSION, place)
        name = folder.name_of(record["image"])
        if earlier := records.get(name):
            record = earlier | record | {"caption": _lines(earlier) + _lines(record)}
        records[name] = record
    return records


def _sync_folder(folder: Path) -> None:
    """Make a renaming outlast a power cut. Windows has no way to."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
