"""Checksums, and a memo that spares computing anything twice from an unchanged file."""

import contextlib
import functools
import hashlib
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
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


@dataclass
class Memo:
    """A function of a file, whose result is kept while the file keeps its path, size and times."""

    compute: Callable[[Path], Any] = sha256
    known: dict[str, Any] = field(default_factory=dict)

    def __call__(self, path: Path) -> Any:
        status, key = path.stat(), str(path.absolute())
        # Copying tools restore the modification time, but cannot restore the change time.
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        match self.known.get(key):
            case [known_stamp, value] if known_stamp == stamp:
                return value
        is_settled = time.time() - status.st_ctime > SETTLED_SECONDS
        value = self.compute(path)
        if is_settled:
            self.known[key] = [stamp, value]
        return value


@functools.lru_cache(maxsize=1)
def _parsed(memo: bytes) -> dict[str, Any]:
    """Parse a memo. A run opens that of its images several times in a row."""
    return dict(json.loads(memo))


@contextlib.contextmanager
def memoized(name: str, compute: Callable[[Path], Any] = sha256) -> Iterator[Memo]:
    """Yield a `Memo` whose results are shared between runs. Losing them costs only time.

    Args:
        name: The name of the memo, in the cache folder.
        compute: A function from a file to a JSON value.
    """
    memo, stored = cache_root() / "checksums" / f"{name}.json", {}
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
        stored = _parsed(memo.read_bytes())
    lookup = Memo(compute, dict(stored))
    try:
        yield lookup
    finally:
        if lookup.known != stored and is_replaceable(memo, "memo"):
            with contextlib.suppress(StorageError):
                write_text(memo, json.dumps(lookup.known))
