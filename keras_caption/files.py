"""Writing files so that a crash, a full disk or a second process cannot damage them."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from keras_caption.errors import StorageError


def cache_root() -> Path:
    """Where downloads and features are kept: `KERAS_CAPTION_CACHE`, or the user's cache folder."""
    chosen = os.environ.get("KERAS_CAPTION_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("keras_caption")


@contextlib.contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Report a failed write under `path` as our own error."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a draft to write, with the same suffix. It replaces `path` only once it is whole."""
    draft = path.with_name(f".draft-{os.getpid()}-{path.name}")
    try:
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def remove_drafts(folder: Path) -> None:
    """Delete what killed writers left behind. Call it only while holding the folder's lock."""
    for draft in folder.rglob(".draft-*"):
        draft.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


@contextlib.contextmanager
def locked(folder: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Hold `folder` against other processes. A negative `wait_seconds` waits for as long as needed.

    The operating system frees the lock when its holder dies, so a killed run leaves none behind.
    """
    lock = filelock.FileLock(folder / ".lock", timeout=wait_seconds)
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise StorageError(f"{folder} is in use by another process.") from None
    try:
        yield
    finally:
        lock.release()


def check_format_version(found: object, supported: int, what: str) -> None:
    """Refuse a stored thing that this release cannot read."""
    if not isinstance(found, int) or found < 1:
        raise StorageError(f"{what} is damaged: it states no valid format version.")
    if found > supported:
        raise StorageError(
            f"{what} has format {found}, but this release reads up to format {supported}. "
            "Upgrade keras_caption."
        )
