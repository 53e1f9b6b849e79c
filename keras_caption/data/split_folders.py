"""Tell folders that are splits from those that only have such a name, as `train` beside `bus`."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from keras_caption.data.annotations import Annotations, Entry
from keras_caption.data.splits import split_in_folder_names

T = TypeVar("T")
_MAX_DEPTH = 64


def folder_splits(paths: Mapping[T, str]) -> dict[T, str]:
    """Return the split of each file that its folders give one. `paths` have forward slashes."""
    parents = {path.rpartition("/")[0] for path in paths.values()}
    chains = {parent: tuple(parent.split("/")[-_MAX_DEPTH:]) for parent in parents}
    siblings: dict[tuple[str, ...], set[str | None]] = defaultdict(set)
    for chain in chains.values():
        for depth, name in enumerate(chain):
            siblings[chain[:depth]].add(split_in_folder_names([name]))
    splits = {
        parent: split_in_folder_names(
            name for depth, name in enumerate(chain) if _divides(siblings[chain[:depth]])
        )
        for parent, chain in chains.items()
    }
    tops = {chain[0] for chain in chains.values()}
    if len(tops) == 2 and not any(splits.values()) and siblings[()] == {None, "test"}:
        # `test` beside just one other folder, or beside loose files, is held out from those.
        splits = {key: split_in_folder_names(chain[:1]) or "train" for key, chain in chains.items()}
    if not _divides(set(splits.values())):
        return {}
    return {key: split for key, path in paths.items() if (split := splits[path.rpartition("/")[0]])}


def _divides(splits: set[str | None]) -> bool:
    """Return True if folders name two splits or more, or nothing but a split."""
    return None not in splits or len(splits) > 2


def split_by_folders(
    annotations: Annotations, entries: list[Entry], paths: Mapping[Entry, Path]
) -> list[Entry]:
    """Take the splits from the images' folders, if nothing else states any. Return what stays."""
    if any(entry.split for entry in entries):
        return entries
    as_written = {entry: entry.location for entry in entries}
    on_disk = {entry: path.as_posix() for entry, path in paths.items() if not entry.image}
    if not (splits := _below_common_folder(as_written) or _below_common_folder(on_disk)):
        return entries
    annotations.note("The splits are those of the images' folders.")
    for entry in entries:
        entry.split = splits.get(entry)
        if not entry.split:
            message = f"{entry.file_name} is in no split's folder; left out."
            annotations.report("image in no split", entry.place, message)
    return [entry for entry in entries if entry.split]


def _below_common_folder(paths: Mapping[Entry, str]) -> dict[Entry, str]:
    # A folder that holds all the images, such as `val2017`, only says where they came from.
    start = os.path.commonprefix(list(paths.values())).rfind("/") + 1  # noqa: RUF071 - cut at a /
    splits = folder_splits({entry: path[start:] for entry, path in paths.items()})
    return splits if len(set(splits.values())) > 1 else {}
