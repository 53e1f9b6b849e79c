"""The pictures inside a Parquet file, unpacked into the cache so that each is an ordinary file."""

import contextlib
import hashlib
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pydantic

from keras_caption.data.names import base_name, clean_name
from keras_caption.data.readers.parquet_file import ParquetFile
from keras_caption.errors import DataError, StorageError
from keras_caption.files import cache_root, draft_folder, write_text, writing_to
from keras_caption.progress import note, progress_bar

# File systems round timestamps, so a file this young could change again and look the same.
SETTLED_SECONDS = 3


class Picture(NamedTuple):
    """What a row says of its picture. The digest is empty if it has no bytes."""

    digest: Annotated[str, pydantic.Field(pattern=r"^([0-9a-f]{32})?$")]
    size: int
    name: str

    def place(self, name: str) -> Path:
        """Where it is unpacked. The name is there so that messages about the file make sense."""
        harmless = re.sub(r"[^\w.-]", "_", base_name(name), flags=re.ASCII)[-60:]
        return _folder() / "pictures" / self.digest[:2] / f"{self.digest}-{harmless}".rstrip(".")


_PICTURES = pydantic.TypeAdapter(list[Picture])


def list_pictures(file: ParquetFile, column: str) -> list[Picture]:
    """One for each row. The list is remembered, so that an unchanged file is read only once."""
    status = file.path.stat()
    stamp = (file.path.resolve(), column, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    record = _folder() / "lists" / f"{_digest(ascii(stamp).encode())}.json"
    with contextlib.suppress(OSError, ValueError):
        if len(known := _PICTURES.validate_json(record.read_bytes())) == file.size:
            return known
    is_settled = time.time() - status.st_ctime > SETTLED_SECONDS
    pictures = [
        Picture(_digest(content) if content else "", len(content), clean_name(path))
        for content, path in _watched("Reading", file, column)
    ]
    if is_settled:
        with contextlib.suppress(StorageError):
            write_text(record, _PICTURES.dump_json(pictures).decode())
    return pictures


def unpack(
    file: ParquetFile, column: str, pictures: Sequence[Picture], places: Sequence[Path | None]
) -> None:
    """Write each row's picture to its place, unless it is there already."""
    rows = list(zip(pictures, places, strict=True))
    missing = {place for picture, place in rows if place and not _is_whole(place, picture)}
    if not missing:
        return
    note(f"Unpacking {len(missing):,} pictures of {file.path.name} into {_folder()}")
    with writing_to(_folder()), draft_folder(_folder()) as draft:
        contents = _watched("Unpacking", file, column)
        for (picture, place), (content, _) in zip(rows, contents, strict=True):
            if place and place in missing:
                if _digest(content) != picture.digest:
                    raise DataError(f"{file.path} changed while it was read.")
                (draft / place.name).write_bytes(content)
                place.parent.mkdir(parents=True, exist_ok=True)
                (draft / place.name).replace(place)
                missing.remove(place)


def _folder() -> Path:
    return cache_root().absolute() / "datasets" / "parquet-1"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _is_whole(place: Path, picture: Picture) -> bool:
    with contextlib.suppress(OSError):
        return place.stat().st_size == picture.size
    return False


def _watched(verb: str, file: ParquetFile, column: str) -> Iterator[tuple[bytes, Any]]:
    label = f"{verb} {file.path.name}"
    return iter(progress_bar(label, file.size, "row", iterable=file.pictures(column)))
