"""Read text, JSON and JSON Lines files, with errors that say where the fault is."""

import gzip
import json
import math
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import charset_normalizer

from keras_caption.errors import ConfigError, DataError
from keras_caption.progress import note

MAX_TEXT_BYTES = 2**30
# Annotations shrink about tenfold under gzip, and a bomb a thousandfold.
MAX_GZIP_RATIO = 200
_SMALL_BYTES = 2**25
_USUAL = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Without its mark, UTF-16 fits any even number of bytes, so it is offered only where NULs show it.
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_OR_NAME = "or name its encoding (for annotations: --encoding cp1251, gbk, shift_jis...)."
MAX_JSON_DEPTH = 64
_CONTAINERS = frozenset((dict, list))
_NOT_SPACE = re.compile(r"\S")


def read_text(
    path: str | os.PathLike[str], encoding: str | None = None, limit: int = MAX_TEXT_BYTES
) -> str:
    """Return the text of a plain or gzipped file, with "\\n" ending its lines.

    Without `encoding` it may be UTF-8, UTF-16, UTF-32 or Western text in Windows-1252.

    Raises:
        DataError: The file is missing, not text, in another encoding, or over `limit` bytes
            after decompression.
    """
    if os.path.isfile(path) and Path(path).stat().st_size > 2**15:  # noqa: PTH113
        for _ in read_blocks(Path(path), limit):  # Counted first, so a refusal costs no memory.
            pass
    data = b"".join(read_blocks(Path(path), limit))
    try:
        text = data.decode(encoding or _encoding_of(data, path))
    except LookupError:
        raise ConfigError(f"'{encoding}' is not a known text encoding.") from None
    except ValueError as error:
        raise DataError(f"Cannot read {path} as {encoding or 'text'}: {error}.") from None
    # Joined files keep their marks, fixed-width exports pad with NUL, and DOS ends with Ctrl-Z.
    text = text.replace("\ufeff", "").replace("\0", "").removesuffix("\x1a")
    # A lone carriage return ends lines only in an old Mac's file; elsewhere it is content.
    is_old_mac = text.count("\r") > 2 * text.count("\n")
    return re.sub(r"\r\r?\n|\r" if is_old_mac else r"\r\r?\n", "\n", text)


def read_json(path: str | os.PathLike[str], limit: int = MAX_TEXT_BYTES) -> Any:
    """Return the one JSON value in a file."""
    (_, value), *more = parse_json_values(read_text(path, limit=limit), path)
    if more:
        raise DataError(f"{path}, line {more[0][0]}: more follows the end of the JSON value.")
    return value


def read_blocks(path: Path, limit: int = MAX_TEXT_BYTES) -> Iterator[bytes]:
    """Yield the content of a plain or gzipped file, in pieces."""
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            size = 0
            while block := stream.read(2**16):
                if (size := size + len(block)) > limit:
                    raise DataError(f"{path} holds more than the limit of {limit:,} bytes of text.")
                if size > _SMALL_BYTES and file.seekable() and size > MAX_GZIP_RATIO * file.tell():
                    raise DataError(f"{path} unpacks past the limit of {MAX_GZIP_RATIO} to 1.")
                yield block
    except (OSError, EOFError, ValueError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read {path}: {reason}.") from error


def _encoding_of(data: bytes, path: object) -> str:
    offered = _WIDE if 10 * data.count(0, 0, 1000) > len(data[:1000]) else _USUAL
    matches = charset_normalizer.from_bytes(data, cp_isolation=offered, threshold=math.inf)
    # Valid UTF-8 or a mark is no accident, however odd the text. A guess must look like language.
    fitting = [m.encoding for m in matches if m.encoding == "utf_8" or m.bom or m.chaos < 0.4]
    if not fitting:
        raise DataError(f"{path} is not text in UTF-8. Save it so (a workbook as CSV), {_OR_NAME}")
    encoding = "utf_8" if "utf_8" in fitting else fitting[0]
    if encoding == "cp1252":
        note(f"{path} is read as Windows-1252. If that is wrong, save it as UTF-8, {_OR_NAME}")
    return encoding


def parse_json_values(text: str, path: object) -> list[tuple[int, Any]]:
    """Return each top-level value with its first line: one for JSON, many for JSON Lines."""
    decoder = json.JSONDecoder(object_pairs_hook=_object_without_repeats, strict=False)
    values: list[tuple[int, Any]] = []
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
            _check_depth(value)
        except RecursionError:
            raise DataError(f"{path} nests past the limit of {MAX_JSON_DEPTH} levels.") from None
        except ValueError as error:
            raise DataError(f"{path} is not valid JSON: {error}.") from None
        values.append((line, value))
    if not values:
        raise DataError(f"{path} is empty.")
    return values


def _object_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {repeated!r} more than once")
    return members


def _check_depth(value: Any) -> None:
    level: list[Any] = [[value]]
    for _ in range(MAX_JSON_DEPTH + 1):
        members = (parent.values() if type(parent) is dict else parent for parent in level)
        level = [child for child in chain.from_iterable(members) if type(child) in _CONTAINERS]
        if not level:
            return
    raise RecursionError
