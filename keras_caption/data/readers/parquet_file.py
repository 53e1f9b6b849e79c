"""Read a Parquet file in batches, and unpack its images into the cache."""

import contextlib
import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from keras_caption.checksums import checksum, memoized
from keras_caption.data.annotations import Entry
from keras_caption.data.file_names import base_name, clean_name
from keras_caption.data.identity import fingerprint
from keras_caption.errors import DataError
from keras_caption.files import cache_root, draft_folder, writing_to
from keras_caption.progress import note, progress_bar

# A few kilobytes of Parquet can stand for billions of equal rows.
MAX_ROWS = 10_000_000
IMAGE_BATCH_SIZE = 8
TEXT_BATCH_SIZE = 256


class ParquetFile:
    """Its columns and rows. Whatever is wrong with it comes out as a DataError.

    Attributes:
        columns: All the names, in order.
        binary_columns: Those that hold bytes, perhaps inside a struct or a list.
        text_columns: Those that hold text or a single number, and no bytes.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as file:
            schema, self.size = file.schema_arrow, file.metadata.num_rows
        if self.size > MAX_ROWS:
            raise DataError(f"{path} has {self.size:,} rows, over the limit of {MAX_ROWS:,}.")
        self.columns: list[str] = schema.names
        if len(set(self.columns)) < len(self.columns):
            raise DataError(f"{path} has two columns with the same name.")
        self.binary_columns = [f.name for f in schema if _holds(f.type, "binary")]
        self.text_columns = [
            field.name
            for field in schema
            if field.name not in self.binary_columns
            and (_holds(field.type, "string") or _is_number(field.type))
        ]

    def texts(self, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
        return self._rows([name for name in self.text_columns if name in columns], TEXT_BATCH_SIZE)

    def images(self, column: str) -> Iterator[tuple[bytes, Any]]:
        """Yield each row's image, or no bytes, and the path that is stored with it, if any."""
        for row in self._rows([column], IMAGE_BATCH_SIZE):
            cell = row[column]
            cell = cell[0] if isinstance(cell, list) and len(cell) == 1 else cell
            cell = cell if isinstance(cell, dict) else {"bytes": cell}
            content = cell.get("bytes")
            yield content if isinstance(content, bytes) else b"", cell.get("path")

    def _rows(self, columns: list[str], batch_size: int) -> Iterator[dict[str, Any]]:
        count = 0
        with self._opened() as file:
            for batch in file.iter_batches(batch_size, columns=columns, use_threads=False):
                count += batch.num_rows
                yield from batch.to_pylist()
        if count != self.size:
            raise DataError(f"{self.path} is damaged: it has {count:,} of its {self.size:,} rows.")

    @contextlib.contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        # By default pyarrow holds a whole row group, and one group can be the whole file.
        streaming = {"buffer_size": 2**20, "pre_buffer": False}
        try:
            with self.path.open("rb") as stream:
                if stream.read(19) == b"version https://git":
                    raise DataError(f"{self.path} only points to its data. Run `git lfs pull`.")
                yield pq.ParquetFile(stream, page_checksum_verification=True, **streaming)
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            if reason := getattr(error, "strerror", None):
                raise DataError(f"Cannot read {self.path}: {reason}.") from error
            raise DataError(
                f"{self.path} is damaged, cut short, or not Parquet. "
                f"pyarrow says: {' '.join(str(error).split())[:200]}"
            ) from error


def _holds(kind: pa.DataType, word: str) -> bool:
    """Return True if a type, or any inside it, has a name such as `string` or `large_string`."""
    if pa.types.is_dictionary(kind):
        return _holds(kind.value_type, word)
    parts = [kind.field(number).type for number in range(kind.num_fields)]
    return any(_holds(part, word) for part in parts) if parts else word in str(kind)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


class EmbeddedImage(NamedTuple):
    """The description of a row's image. The digest is empty if the row has no bytes."""

    digest: str
    size: int
    name: str

    def place(self, name: str) -> Path:
        """Return the path to unpack it to. It includes `name`, so that messages make sense."""
        harmless = re.sub(r"[^\w.-]", "_", base_name(name), flags=re.ASCII)[-60:]
        return _folder() / "pictures" / self.digest[:2] / f"{self.digest}-{harmless}".rstrip(".")


def list_images(file: ParquetFile, column: str) -> list[EmbeddedImage]:
    """Describe each row's image. An unchanged file is read only once."""

    def read(_: Path) -> list[tuple[str, int, str]]:
        return [
            (_digest(content) if content else "", len(content), clean_name(path))
            for content, path in _with_progress("Reading", file, column)
        ]

    with memoized(f"parquet-{checksum([str(file.path.resolve()), column])}", read) as rows_of:
        return [EmbeddedImage(*row) for row in rows_of(file.path)]


def embedded_fingerprints(entries: Sequence[Entry]) -> dict[Entry, bytes]:
    """Return the fingerprints of images inside Parquet files, whether they are unpacked or not."""

    def read(path: Path) -> dict[str, str]:
        file = ParquetFile(path)
        return {
            _digest(content): fingerprint(content).hex()
            for column in file.binary_columns
            for content, _ in _with_progress("Checking", file, column)
        }

    by_digest: dict[str, str] = {}
    for path in dict.fromkeys(entry.place.file for entry in entries):
        with memoized(f"parquet-identities-1-{checksum(str(path.resolve()))}", read) as lookup:
            by_digest |= lookup(path)
    digests = {entry: entry.image.name.partition("-")[0] for entry in entries if entry.image}
    return {entry: bytes.fromhex(by_digest.get(digest, "")) for entry, digest in digests.items()}


def unpack(
    file: ParquetFile, column: str, images: Sequence[EmbeddedImage], places: Sequence[Path | None]
) -> None:
    """Write each row's image to its place, unless it is there already."""
    rows = list(zip(images, places, strict=True))
    missing = {place for image, place in rows if place and not _is_whole(place, image)}
    if not missing:
        return
    note(f"Unpacking {len(missing):,} images of {file.path.name} into {_folder()}")
    with writing_to(_folder()), draft_folder(_folder()) as draft:
        contents = _with_progress("Unpacking", file, column)
        for (image, place), (content, _) in zip(rows, contents, strict=True):
            if place and place in missing:
                if _digest(content) != image.digest:
                    raise DataError(f"{file.path} changed while it was read.")
                (draft / place.name).write_bytes(content)
                place.parent.mkdir(parents=True, exist_ok=True)
                (draft / place.name).replace(place)
                missing.remove(place)


def _folder() -> Path:
    return cache_root().absolute() / "datasets" / "parquet-1"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _is_whole(place: Path, image: EmbeddedImage) -> bool:
    with contextlib.suppress(OSError):
        return place.stat().st_size == image.size
    return False


def _with_progress(verb: str, file: ParquetFile, column: str) -> Iterator[tuple[bytes, Any]]:
    label = f"{verb} {file.path.name}"
    return iter(progress_bar(label, file.size, "row", iterable=file.images(column)))
