"""The state of a review that is not part of the data set, in a hidden SQLite file."""

import contextlib
import dataclasses
import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from keras_caption.errors import StorageError, reported_as
from keras_caption.files import LOCK_NAME, check_format_version, locked
from keras_caption.inference.options import Candidate
from keras_caption.serving.review.folder import Folder

HOME = ".keras-caption"
NAME = f"{HOME}/review.sqlite"
# Format 1 lacks the size, stamp and checksum of a note's image, which `Review` adds as it opens.
FORMAT_VERSION = 2
# Names and values are JSON, which can spell a file name that is no text.
TABLES = f"""
    PRAGMA temp_store = MEMORY;
    CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS suggestions (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS ratings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    PRAGMA user_version = {FORMAT_VERSION};
"""


@dataclass(frozen=True)
class Note:
    """An image's review state.

    Attributes:
        draft: A caption that was changed, but not reviewed.
        skipped: Whether it was put aside.
        saved: Its last reviewed caption, to notice when another program overwrites that.
        size: The size of the file that this is about, to find it under another name.
        checksum: That file's SHA-256.
        stamp: Its stamp when it last had that checksum.
    """

    draft: str | None = None
    skipped: bool = False
    saved: str | None = None
    size: int | None = None
    checksum: str | None = None
    stamp: str | None = None


@dataclass(frozen=True)
class Suggestion:
    """The model's captions. `key` stands for the model, its settings and the image's file."""

    key: str
    candidates: list[Candidate]


@dataclass(frozen=True)
class Rating:
    """The match score of a sidecar's `text`. `key` stands for the image and the sidecar."""

    key: str
    text: str | None
    match: float | None


class Ledger:
    """The SQLite file. It locks the folder against other servers until it is closed.

    Attributes:
        notes: By image's name.
        suggestions: By image's name.
        ratings: By image's name.
    """

    def __init__(self, folder: Folder) -> None:
        self._lock = threading.Lock()
        *_, self.path = map(folder.path, [f"{HOME}/{LOCK_NAME}", f"{NAME}-journal", NAME])
        damage = (sqlite3.Error, ValueError, TypeError, LookupError)
        with contextlib.ExitStack() as stack:
            stack.enter_context(locked(self.path.parent))
            with reported_as(StorageError, f"Cannot read {self.path}", *damage):
                self._database = sqlite3.connect(self.path, check_same_thread=False)
                stack.callback(self._database.close)
                [[version]] = self._database.execute("PRAGMA user_version")
                check_format_version(version or FORMAT_VERSION, FORMAT_VERSION, str(self.path))
                self._database.executescript(TABLES)
                self.notes = {name: Note(**value) for name, value in self._rows("notes")}
                self.ratings = {name: Rating(**value) for name, value in self._rows("ratings")}
                self.suggestions = {
                    name: Suggestion(value["key"], list(map(_candidate, value["candidates"])))
                    for name, value in self._rows("suggestions")
                }
            self.close = stack.pop_all().close

    @contextlib.contextmanager
    def noting(self, notes: Mapping[str, Note]) -> Iterator[None]:
        """Store `notes`, unless the block fails."""
        with self._storing("notes", notes):
            yield
        self.notes = self.notes | dict(notes)

    def suggest(self, suggestions: Mapping[str, Suggestion]) -> None:
        with self._storing("suggestions", suggestions):
            self.suggestions.update(suggestions)

    def rate(self, ratings: Mapping[str, Rating]) -> None:
        with self._storing("ratings", ratings):
            self.ratings.update(ratings)

    @contextlib.contextmanager
    def _storing(self, table: str, values: Mapping[str, Any]) -> Iterator[None]:
        rows = [(json.dumps(k), json.dumps(dataclasses.asdict(v))) for k, v in values.items()]
        failure = f"Cannot write {self.path}"
        with self._lock, reported_as(StorageError, failure, sqlite3.Error), self._database:
            self._database.executemany(f"REPLACE INTO {table} VALUES (?, ?)", rows)
            yield

    def _rows(self, table: str) -> Iterator[tuple[str, Any]]:
        for name, value in self._database.execute(f"SELECT name, value FROM {table}"):
            yield json.loads(name), json.loads(value)


def _candidate(stored: dict[str, Any]) -> Candidate:
    names = tuple(stored.get("names", ()))
    return Candidate(stored["caption"], stored["score"], stored.get("match"), names)
