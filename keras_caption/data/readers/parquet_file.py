"""One Parquet file, read a few rows at a time."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from keras_caption.errors import DataError

# A few kilobytes of Parquet can stand for billions of equal rows.
MAX_ROWS = 10_000_000
PICTURES_AT_ONCE = 8
TEXTS_AT_ONCE = 256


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
        return self._rows([name for name in self.text_columns if name in columns], TEXTS_AT_ONCE)

    def pictures(self, column: str) -> Iterator[tuple[bytes, Any]]:
        """Each row's picture, or no bytes, and the path that is stored with it, if any."""
        for row in self._rows([column], PICTURES_AT_ONCE):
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
    """Whether a type, or any inside it, has a name such as `string` or `large_string`."""
    if pa.types.is_dictionary(kind):
        return _holds(kind.value_type, word)
    parts = [kind.field(number).type for number in range(kind.num_fields)]
    return any(_holds(part, word) for part in parts) if parts else word in str(kind)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
