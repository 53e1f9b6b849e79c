"""Checksums, and a memo that spares computing anything twice from an unchanged file."""

import contextlib
import functools
import hashlib
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from keras_caption.errors import StorageError
from keras_caption.files import cache_root, is_replaceable, write_text

# File systems round timestamps, so a file this new could change again and look the same.
SETTLED_SECONDS = 3


def sha256(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksum(value: Any, length: int = 12) -> str:
    """Return the first hexadecimal digits of the SHA-256 of `value` as JSON."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:length]


@functools.lru_cache(maxsize=1)
def _parsed(memo: bytes) -> dict[str, Any]:
    """Parse a memo. A run opens that of its images several times in a row."""
    return dict(json.loads(memo))


@contextlib.contextmanager
def memoized(name: str, compute: Callable[[Path], Any] = sha256) -> Iterator[Callable[[Path], Any]]:
    """Yield `compute` with its results shared between runs. Losing them costs only time.

    A result stays valid while its file keeps its path, size and timestamps.

    Args:
        name: The name of the memo, in the cache folder.
        compute: A function from a file to a JSON value.
    """
    memo, stored = cache_root() / "checksums" / f"{name}.json", {}
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
        stored = _parsed(memo.read_bytes())
    known = dict(stored)

    def lookup(path: Path) -> Any:
        status, key = path.stat(), str(path.absolute())
        # Copying tools restore the modification time, but cannot restore the change time.
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        match known.get(key):
            case [known_stamp, value] if known_stamp == stamp:
                return value
        is_settled = time.time() - status.st_ctime > SETTLED_SECONDS
        value = compute(path)
        if is_settled:
            known[key] = [stamp, value]
        return value

    try:
        yield lookup
    finally:
        if known != stored and is_replaceable(memo, "memo"):
            with contextlib.suppress(StorageError):
                write_text(memo, json.dumps(known))
