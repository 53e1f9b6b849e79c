"""The feature cache: one folder per backbone and precision, holding a few large files.

    manifest.json    the format version and the shape
    rows-00000.f16   features as little-endian float16, one row per view, up to 512 MiB a file
    index.bin        one fixed-size record per row, in the same order

Files only grow, and a record is written only once its row is on disk. So whenever a writer dies,
the whole records at the start of the index describe a sound cache, and readers need no lock.
"""

import contextlib
import json
import math
import os
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from keras_caption.data.dataset import Example
from keras_caption.errors import DataError, StorageError, reported_as
from keras_caption.files import check_format_version, is_ours, locked, write_json, writing_to

FORMAT_VERSION = 1
SHARD_BYTES = 512 * 2**20
ROW_DTYPE = np.dtype("<f2")
# The image's SHA-256, whether it is mirrored, the row's CRC-32; then the CRC-32 of those three.
FIELDS = struct.Struct("<32s?I")
RECORD = struct.Struct(f"<{FIELDS.size}sI")


class View(NamedTuple):
    """An image, known by the SHA-256 of its file, as it is or flipped left to right."""

    checksum: str
    mirrored: bool


class FeatureCache:
    """Rows of features of one `shape`, found by `View`."""

    def __init__(self, folder: Path, shape: tuple[int, ...]) -> None:
        self.folder = folder
        self.shape = shape
        self._manifest = folder / "manifest.json"
        self._index = folder / "index.bin"
        self._row_bytes = math.prod(shape) * ROW_DTYPE.itemsize
        self._rows_per_shard = max(1, SHARD_BYTES // self._row_bytes)
        self._load()

    def __contains__(self, view: View) -> bool:
        return view in self._rows

    def read(self, views: Sequence[View]) -> np.ndarray:
        batch = np.empty((len(views), *self.shape), ROW_DTYPE)
        by_shard = defaultdict(list)
        for view, features in zip(views, batch, strict=True):
            row, crc = self._rows[view]
            by_shard[row // self._rows_per_shard].append((row, crc, features.data.cast("B")))
        for rows in by_shard.values():
            shard, _ = self._place(rows[0][0])
            # A handle for each batch: threads share no position, and none is left open.
            with (
                reported_as(StorageError, f"Cannot read {shard}", OSError),
                shard.open("rb") as file,
            ):
                for row, crc, buffer in rows:
                    file.seek(row % self._rows_per_shard * self._row_bytes)
                    if file.readinto(buffer) != self._row_bytes:
                        raise self._damaged()
                    # The checksum costs more than the reading, so later epochs go without.
                    if row not in self._checked and zlib.crc32(buffer) != crc:
                        raise self._damaged()
                    self._checked.add(row)
        return batch

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Become the only writer, waiting for another if need be, and learn what it added."""
        with locked(self.folder, wait_seconds=-1):
            self._load()
            with writing_to(self.folder):
                if not is_ours(self._manifest, "feature cache"):
                    self._claim_folder()
                with _open_at(self._index, self._count * RECORD.size) as index:
                    index.truncate()
            yield

    def append(self, views: Sequence[View], batch: np.ndarray) -> None:
        """Store a row for each view, for good. Call it only inside `writing`."""
        rows = [features.tobytes() for features in batch.astype(ROW_DTYPE, copy=False)]
        crcs = [zlib.crc32(row) for row in rows]
        with writing_to(self.folder):
            written = 0
            while written < len(rows):
                first = self._count + written
                fitting = rows[written:][: self._rows_per_shard - first % self._rows_per_shard]
                with _open_at(*self._place(first)) as shard:
                    shard.writelines(fitting)
                    shard.flush()
                    os.fsync(shard.fileno())
                written += len(fitting)
            with _open_at(self._index, self._count * RECORD.size) as index:
                for view, crc in zip(views, crcs, strict=True):
                    fields = FIELDS.pack(bytes.fromhex(view.checksum), view.mirrored, crc)
                    index.write(RECORD.pack(fields, zlib.crc32(fields)))
        for view, crc in zip(views, crcs, strict=True):
            self._add(view, crc)

    def _claim_folder(self) -> None:
        """Write the manifest, unless someone else's files have the names that we need."""
        for file in self.folder.iterdir():
            if file in (self._index, self._manifest) or file.match("rows-*.f16"):
                raise StorageError(
                    f"{file} is in the way: its folder has no {self._manifest.name}, so it is not "
                    "a feature cache. Move it, or set KERAS_CAPTION_CACHE to another folder."
                )
        write_json(self._manifest, {"format": FORMAT_VERSION, "shape": self.shape})

    def _load(self) -> None:
        self._rows: dict[View, tuple[int, int]] = {}
        self._checked: set[int] = set()
        self._count = 0
        try:
            manifest = json.loads(self._manifest.read_bytes())
            check_format_version(manifest["format"], FORMAT_VERSION, f"The cache {self.folder}")
            if tuple(manifest["shape"]) != self.shape:
                raise self._damaged()
            # The index first: its rows are then already in the files that are measured after it.
            index = self._index.read_bytes()
            sizes = {shard.name: shard.stat().st_size for shard in self.folder.glob("rows-*")}
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            raise StorageError(f"Cannot read {self.folder}: {error.strerror}.") from error
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise self._damaged() from error
        for fields, seal in RECORD.iter_unpack(index[: len(index) - len(index) % RECORD.size]):
            shard, offset = self._place(self._count)
            # A synced drive can lose the end of a file after the index has named it.
            if zlib.crc32(fields) != seal or offset + self._row_bytes > sizes.get(shard.name, 0):
                break
            checksum, mirrored, crc = FIELDS.unpack(fields)
            self._add(View(checksum.hex(), mirrored), crc)

    def _add(self, view: View, crc: int) -> None:
        self._rows[view] = (self._count, crc)
        self._count += 1

    def _place(self, row: int) -> tuple[Path, int]:
        shard, position = divmod(row, self._rows_per_shard)
        return self.folder / f"rows-{shard:05}.f16", position * self._row_bytes

    def _damaged(self) -> StorageError:
        return StorageError(f"The feature cache {self.folder} is damaged. Delete it and run again.")


class CachedFeatures:
    """The `FeatureStore` of a cache, for images whose `checksums` are known."""

    def __init__(self, cache: FeatureCache, checksums: Mapping[Path, str]) -> None:
        self.shape = cache.shape
        self.identity = cache.folder.name
        self._cache = cache
        self._checksums = checksums

    def has(self, example: Example) -> bool:
        return View(self.source_of(example), mirrored=False) in self._cache

    def source_of(self, example: Example) -> str:
        return self._checksums.get(example.path, "") if example.path else ""

    def read(
        self, examples: Sequence[Example], mirrored: Sequence[bool] | None = None
    ) -> np.ndarray:
        flips = [False] * len(examples) if mirrored is None else mirrored
        views = []
        for example, flip in zip(examples, flips, strict=True):
            views.append(View(self.source_of(example), bool(flip)))
            if views[-1] not in self._cache:
                kind = "mirrored features" if flip else "features"
                raise DataError(f"No {kind} were extracted for {example.file_name}.")
        return self._cache.read(views)


def _open_at(path: Path, offset: int) -> BinaryIO:
    """Open for writing at `offset`, over whatever a dead writer left there."""
    file = path.open("rb+" if path.exists() else "wb")
    file.seek(offset)
    return file
