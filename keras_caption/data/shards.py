"""Which Parquet files of a folder make one data set."""

import contextlib
import re
from collections import defaultdict
from pathlib import Path

from keras_caption.data.annotations import Annotations, Place
from keras_caption.data.discovery import implied_split
from keras_caption.errors import DataError

_SUFFIXES = (".parquet", ".parq", ".pq")
# What follows the common part of `train-00000-of-00003`, `part-0` or `0000`.
_SHARD_NUMBER = re.compile(r"(?<![^\W_])\d+(?![^\W_]).*")
_COUNTED = re.compile(r"-\d+-of-(\d+)")


def is_parquet(file: Path) -> bool:
    if file.suffix.lower() in _SUFFIXES:
        return True
    with contextlib.suppress(OSError):
        if file.is_file():  # A pipe can be read only once.
            with file.open("rb") as stream:
                return stream.read(5) == b"PAR1\x15"
    return False


def parquet_files(files: list[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in _SUFFIXES]


def choose_shards(files: list[Path], folder: Path, annotations: Annotations) -> list[Path]:
    """Each split may have one series of files. A second is another language, size or version."""
    series: dict[str | None, dict[Path, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        name = file.parent / f"{_SHARD_NUMBER.sub('', file.name)}*"
        series[implied_split(file, folder)][name].append(file)
    if None in series and len(series) > 1:
        skipped = [first.name for first, *_ in series.pop(None).values()]
        annotations.note(f"Files whose names give no split are not read: {', '.join(skipped[:8])}.")
    for rivals in series.values():
        if len(rivals) > 1:
            names = [str(first.relative_to(folder)) for first, *_ in rivals.values()]
            raise DataError(
                f"{folder} holds several Parquet data sets: {', '.join(names[:8])}. "
                "Give the folder or the file of the one that you mean."
            )
    chosen = [shards for rivals in series.values() for shards in rivals.values()]
    for shards in chosen:
        _check_count(shards, annotations)
    return [file for shards in chosen for file in shards]


def _check_count(shards: list[Path], annotations: Annotations) -> None:
    totals = {int(found[1]) for file in shards if (found := _COUNTED.search(file.name))}
    if len(totals) > 1 or (totals and len(shards) > max(totals)):
        raise DataError(
            f"{shards[0].parent} holds the files of several versions, such as {shards[0].name}. "
            "Move those of the others away."
        )
    if totals and len(shards) < max(totals):
        message = f"only {len(shards):,} of the {max(totals):,} files of its split are read."
        annotations.report("missing file", Place(shards[0]), message)
