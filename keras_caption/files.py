"""Write files so that a crash, a full disk or a second process cannot damage them."""

import contextlib
import contextvars
import functools
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from keras_caption.errors import StorageError, reported_as
from keras_caption.progress import note, warn

PathLike = str | os.PathLike[str]
DRAFT_PREFIX = ".keras-caption-draft-"
EMPTY_DRAFT_SECONDS = 60
LOCK_NAME = ".keras-caption.lock"
_read_only = contextvars.ContextVar("read_only", default=False)

_STRING = rb'"(?:\\.|[^"\\])*+"'
# A file is ours, and so may be replaced or deleted, only if its content matches the signature of
# its kind. Stored files must match for good, so a signature can be widened but never narrowed.
SIGNATURES = {
    "run": rb'(?=.*"format_version").*"(train checksum|training_seconds)"',
    "comparison.json": rb'\{\s*"format_version": \d+,\s*"title": .*"verdict_metric": ',
    "comparison.html": rb'<!doctype html>.*<p class="kind">keras_caption comparison</p>',
    "comparison.md": rb"# [^\n]*\s+Scores on the \S+ split of [^\n]* over seeds\.",
    "comparison.csv": rb"variant,model,seeds,parameters,training_seconds,",
    "comparison.tex": rb"\\begin\{table\*?\}\s+\\centering\\small\s[^\n]* "
    rb"(Scores on the \S+ split of |Runs, size and training time\.)",
    # An editor saves its own name in these fields, and a PDF viewer appends its annotations.
    "figure.pdf": rb"(?!.*%%EOF.*%%EOF).*/Producer \(keras_caption figure\)",
    "figure.png": rb".*Software\0keras_caption figure",
    "export": rb'(?=.*"joining_rule").*"written_by":\s*"keras_caption ',
    "results": rb'\[\s*\{\s*"image_id": [^\n]*?,\s*"caption": %b\s*\}' % _STRING,
    # The CSV, JSON Lines and COCO output of `caption`.
    "captions": rb"image,caption,score(,match)?\r?\n[^\n]*,-?\d+\.\d{4}\s"
    rb'|\{"image": %b, "caption": %b, "score": '
    rb'|\[\s+\{\s+"image_id": [^\n]*\s+"caption": %b(,\s+"match": \S+)?\s+\}' % ((_STRING,) * 3),
    "feature cache": rb'\{\s*"format": \d+,\s*"shape": ',
    "backbone folders": rb'\{\s*"format_version": \d+,\s*"folders": \[',
    "memo": rb'\{".*?": \["\d+ -?\d+ -?\d+", ',
}
SIGNED_BYTES = 2**25


def cache_root() -> Path:
    """Return the cache folder: `KERAS_CAPTION_CACHE`, or the user's."""
    chosen = os.environ.get("KERAS_CAPTION_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("keras_caption")


def has_signature(content: bytes, kind: str) -> bool:
    """Return True if a file's content starts as this package writes a `kind` in `SIGNATURES`."""
    return re.match(SIGNATURES[kind], content, re.DOTALL) is not None


def is_ours(path: Path, kind: str) -> bool:
    """Return True if `path` is a file that this package wrote, of a `kind` in `SIGNATURES`."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return has_signature(file.read(SIGNED_BYTES), kind)
    return False


def is_run(folder: Path) -> bool:
    """Return True if `folder` is a run of this package, and not just like one."""
    return any(is_ours(folder / name, "run") for name in ("inputs.json", "metrics.json"))


def is_replaceable(path: Path, kind: str) -> bool:
    """Return True if writing to `path` loses nothing of the user's. Links are the user's."""
    return not os.path.lexists(path) or (not path.is_symlink() and is_ours(path, kind))


@contextlib.contextmanager
def read_only() -> Iterator[None]:
    """Refuse every write and download inside the block, for a dry run."""
    token = _read_only.set(True)
    try:
        yield
    finally:
        _read_only.reset(token)


def is_read_only() -> bool:
    """Return True inside `read_only`."""
    return _read_only.get()


def writing_to(path: Path) -> contextlib.AbstractContextManager[None]:
    """Report a failed write under `path` as our own error."""
    if is_read_only():
        raise StorageError(f"A dry run cannot go on without {path}. Run `extract` first.")
    return reported_as(StorageError, f"Cannot write {path}", OSError)


def check_parents(path: Path) -> None:
    """Refuse a path whose folder cannot be made, before the work that would go into it."""
    nearest = next(filter(os.path.lexists, path.parents), None)
    if nearest and not nearest.is_dir():
        raise StorageError(f"Cannot write {path}: {nearest} is not a directory.")


@contextlib.contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Yield an empty temporary folder inside `parent`, for unfinished work.

    If this process is killed, the next one that writes in `parent` removes it.
    """
    parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(parent.absolute())
    temp = tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=parent, ignore_cleanup_errors=True)
    with temp as holder, _lock_if_possible(Path(holder)) as is_locked:
        draft = Path(holder, DRAFT_PREFIX if is_locked else "unlocked")
        draft.mkdir()
        yield draft


@contextlib.contextmanager
def _lock_if_possible(folder: Path) -> Iterator[bool]:
    """Lock `folder` and yield True, unless it is held already or its file system has no locks."""
    lock = filelock.FileLock(folder / LOCK_NAME)
    with contextlib.suppress(OSError, NotImplementedError):
        lock.acquire(blocking=False)
    try:
        yield lock.is_locked
    finally:
        lock.release()


@functools.cache
def _remove_abandoned_drafts(parent: Path) -> None:
    for holder in parent.glob(f"{DRAFT_PREFIX}*"):
        with contextlib.suppress(OSError):  # It may be another user's, or gone by now.
            # The inner folder is made under the lock, so its writer holds that or is dead.
            if (holder / DRAFT_PREFIX).exists():
                with _lock_if_possible(holder) as is_abandoned:
                    pass
                if is_abandoned:
                    shutil.rmtree(holder, ignore_errors=True)
            # A draft is empty for a moment at each end of its life, and a kill may leave it so.
            elif time.time() - holder.stat().st_mtime > EMPTY_DRAFT_SECONDS:
                holder.rmdir()


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a draft to write, file or new folder. It takes the place of `path` once it is whole."""
    with writing_to(path), draft_folder(path.parent) as folder:
        draft = folder / path.name
        yield draft
        if draft.is_file():
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        keep_mode(path, draft)
        draft.replace(path)


def keep_mode(old: Path, new: Path) -> None:
    """Give `new` the permissions of the file that it replaces, if there is one."""
    with contextlib.suppress(OSError):  # Some file systems have no permissions.
        shutil.copymode(old, new)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, value: Any) -> None:
    """Write indented JSON atomically."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


@contextlib.contextmanager
def locked(folder: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Hold `folder` against other processes. A negative `wait_seconds` waits for as long as needed.

    The operating system frees the lock when its holder dies, so a killed run leaves none behind.
    """
    lock = filelock.FileLock(folder / LOCK_NAME)
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except (OSError, NotImplementedError) as error:
            if not _has_locks(folder):
                warn(f"The file system of {folder} has no locks. Use it from one process only.")
            elif not isinstance(error, filelock.Timeout):
                raise
            elif not wait_seconds:
                raise StorageError(f"{folder} is in use by another process.") from None
            else:
                note(f"Waiting for another process that is filling {folder}")
                lock.acquire(wait_seconds)
    try:
        yield
    finally:
        lock.release()


def _has_locks(folder: Path) -> bool:
    # Older releases of filelock report a missing `flock` as a lock that somebody holds.
    with draft_folder(folder) as draft, _lock_if_possible(draft) as is_locked:
        return is_locked


def check_format_version(found: object, supported: int, what: str) -> None:
    """Refuse a stored thing that this release cannot read."""
    if not isinstance(found, int) or found < 1:
        raise StorageError(f"{what} is damaged: it states no valid format version.")
    if found > supported:
        raise StorageError(
            f"{what} has format {found}, but this release reads up to format {supported}. "
            "Upgrade keras_caption."
        )
