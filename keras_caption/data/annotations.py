"""Collect what the readers find, so that all layouts share one set of checks."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from keras_caption.data.dataset import SPLITS, Problem
from keras_caption.data.file_names import shortest_unique_names
from keras_caption.errors import DataError
from keras_caption.text.markers import is_document, without_markers

MAX_CAPTION_CHARACTERS = 10_000

# How pandas, R, databases and spreadsheets write an empty cell.
MISSING_VALUES = {"nan", "NaN", "NA", "<NA>", "N/A", "#N/A", "None", "null", "NULL"}
REJECTION_FLAGS = ("is_rejected", "is_precanned")


class Place(NamedTuple):
    """A line of a file, or an item such as `annotations[7]` of a JSON document."""

    file: Path
    line: int | None = None
    item: str = ""

    def problem(self, kind: str, message: str) -> Problem:
        item = f"{self.item}: " if self.item else ""
        return Problem(kind, str(self.file), self.line, item + message)

    def error(self, message: str) -> DataError:
        return DataError(str(self.problem("error", message)))


@dataclass(slots=True, eq=False)
class Entry:
    """An image while its annotations are being gathered.

    Attributes:
        id: Its COCO id. Images without one are given theirs once all names are known.
        location: Its file name, led by the folders in which its annotations lie.
        place: Where it was first named.
        alias: The id that a table gives it beside its file name.
        image: Where it is unpacked, if it lies inside the annotation file.
        unknown_split: What the data gives as its split, if that is none of ours.
    """

    id: str
    file_name: str
    location: str
    place: Place
    split: str | None = None
    alias: str = ""
    image: Path | None = None
    dropped_splits: tuple[str, ...] = ()
    unknown_split: str = ""
    captions: list[str] = field(default_factory=list)
    caption_numbers: dict[str, object] = field(default_factory=dict)


class Annotations:
    """The images, captions and problems of one data set, gathered from one or more files."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.problems: list[Problem] = []
        self.notes: list[str] = []
        self.official_splits = True
        self.rejected = 0
        # What the name and place of the file being read say about all of its images.
        self.implied_split: str | None = None
        self.implied_folder = ""

    def report(self, kind: str, place: Place, message: str) -> None:
        self.problems.append(place.problem(kind, message))

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)

    def rejects(self, record: Mapping[str, object]) -> bool:
        """Return True, and count it, if a record is flagged as rejected, as in VizWiz."""
        for name in REJECTION_FLAGS:
            if name in record and str(record[name]).strip().lower() in ("true", "1", "yes"):
                self.rejected += 1
                return True
        return False

    def add_image(
        self, file_name: str, place: Place, split: str | None = None, coco_id: str = ""
    ) -> Entry:
        """Return the entry of this image, which is made when it is first named."""
        location = self.implied_folder + file_name
        key = coco_id or location
        entry = self.entries.get(key)
        if entry is None:
            entry = self.entries[key] = Entry(coco_id, file_name, location, place)
        elif coco_id and entry.file_name != file_name:
            raise place.error(
                f"{entry.file_name} and {file_name} share the id {coco_id}. "
                "Each image needs its own, across all splits."
            )
        if split and split not in SPLITS:
            entry.unknown_split = split
        elif split := split or self.implied_split:
            self.assign_split(entry, split, place)
        return entry

    def assign_split(self, entry: Entry, split: str, place: Place) -> None:
        if entry.split is None:
            entry.split = split
        elif split not in (entry.split, *entry.dropped_splits):
            # Holding the image out is the choice that cannot flatter a score.
            dropped, entry.split = sorted((entry.split, split), key=SPLITS.index)
            entry.dropped_splits += (dropped,)
            message = f"{entry.file_name} is in {dropped} and {entry.split}; kept in {entry.split}."
            self.report("image in two splits", place, message)

    def add_caption(self, entry: Entry, text: object, place: Place, number: object = None) -> None:
        """Give `entry` a caption. `number` is the layout's own id for it, if it has one."""
        if not isinstance(text, str | None):
            self.report("malformed row", place, f"a caption of {entry.file_name} is not text.")
            return
        caption = clean_caption(text or "", place)
        if not caption or caption in MISSING_VALUES:
            self.report("empty caption", place, f"{entry.file_name} has an empty caption.")
            return
        if caption in entry.caption_numbers:
            # Two people can write the same sentence, and published scores count both.
            is_copy = number is not None and number == entry.caption_numbers[caption]
            outcome = "the copy is left out" if is_copy else "both are kept"
            message = f"{entry.file_name} has this caption twice; {outcome}."
            self.report("duplicate caption", place, message)
            if is_copy:
                return
        entry.caption_numbers[caption] = number
        entry.captions.append(caption)

    def drop_markup(self) -> None:
        """Take markers and tags out of the captions, and leave out those that are JSON or XML."""
        entries = self.entries.values()
        for entry in entries:
            if documents := list(filter(is_document, entry.captions)):
                message = f"a caption of {entry.file_name} is JSON or XML: {documents[0]!r:.60}."
                self.report("malformed row", entry.place, message)
                entry.captions = [text for text in entry.captions if not is_document(text)]
        cleaned, found = without_markers([text for entry in entries for text in entry.captions])
        if not found:
            return
        self.note(
            f"Markers and markup are dropped from the captions: {' '.join(found[:8])}. "
            "If they are meant as words, give --markup keep."
        )
        remaining = iter(cleaned)
        for entry in entries:
            texts = [clean_caption(t, entry.place) for t in islice(remaining, len(entry.captions))]
            entry.captions = list(filter(None, texts))
            if not all(texts):
                message = f"a caption of {entry.file_name} has only markup."
                self.report("empty caption", entry.place, message)

    def give_ids(self) -> None:
        """Use the file name as the id of each image that has no COCO id."""
        unnamed = [entry for entry in self.entries.values() if not entry.id]
        names = shortest_unique_names([entry.location for entry in unnamed])
        for entry in unnamed:
            entry.id = names[entry.location]
        seen: dict[str, Entry] = {}
        for entry in self.entries.values():
            first = seen.setdefault(entry.id.casefold(), entry)
            if first is not entry and first.id == entry.id:
                raise entry.place.error(f"two images are both called {entry.id}.")
            if first is not entry:
                message = f"{entry.id} and {first.id} differ only in case; read as two images."
                self.report("duplicate image", entry.place, message)

    def usable_entries(self) -> list[Entry]:
        """Return the images that have what training or scoring needs. The others are reported."""
        entries = self.entries.values()
        has_splits = any(entry.split for entry in entries if entry.captions)
        usable = []
        for entry in entries:
            if not entry.captions and entry.split != "test":
                message = f"{entry.file_name} has no caption; left out."
                self.report("no caption", entry.place, message)
            elif entry.unknown_split and not entry.split:
                message = (
                    f"{entry.file_name} is in {entry.unknown_split[:40]!r}, which is not a split; "
                    "left out. Use train, val or test."
                )
                self.report("image in no split", entry.place, message)
            elif has_splits and not entry.split:
                message = f"{entry.file_name} is in no split; left out."
                self.report("image in no split", entry.place, message)
            else:
                usable.append(entry)
        return usable


def clean_caption(text: str, place: Place) -> str:
    """Return one line of well-formed text, with single spaces."""
    if len(text) > MAX_CAPTION_CHARACTERS:
        raise place.error(
            f"a caption has {len(text):,} characters, over the limit of {MAX_CAPTION_CHARACTERS:,}."
        )
    if not text.isascii():
        # JSON can spell half a surrogate pair, which no output could encode.
        text = unicodedata.normalize("NFC", text.encode(errors="replace").decode())
    return " ".join(text.replace("\0", " ").split())
