"""SHA-256 of files, remembered so that an unchanged file is read only once."""

import contextlib
import hashlib
import json
import time
from collections.abc import Iterator
from pathlib import Path

from keras_caption.errors import StorageError
from keras_caption.files import cache_root, write_text

# File systems round timestamps, so a file this young could change again and look the same.
SETTLED_SECONDS = 3


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Checksums:
    """Checksums that stay valid while a file keeps its place, size and timestamps."""

    def __init__(self, known: dict[str, list[str]]) -> None:
        self.known = known
        self.changed = False

    def of(self, path: Path) -> str:
        status = path.stat()
        # Copying tools restore the modification time, but cannot restore the change time.
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        place = str(path.absolute())
        match self.known.get(place):
            case [known_stamp, str(checksum)] if known_stamp == stamp:
                return checksum
        settled = time.time() - status.st_ctime > SETTLED_SECONDS
        checksum = sha256(path)
        if settled:
            self.known[place] = [stamp, checksum]
            self.changed = True
        return checksum


@contextlib.contextmanager
def remembered_checksums(kind: str) -> Iterator[Checksums]:
    """Share checksums with earlier and later runs. Losing the record costs only time."""
    record = cache_root() / "checksums" / f"{kind}.json"
    try:
        known = json.loads(record.read_bytes())
    except (OSError, ValueError):
        known = {}
    checksums = Checksums(known if isinstance(known, dict) else {})
    try:
        yield checksums
    finally:
        if checksums.changed:
            with contextlib.suppress(StorageError):
                write_text(record, json.dumps(checksums.known))
