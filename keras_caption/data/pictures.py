"""Where the pictures that annotations name lie on this machine."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from keras_caption.data.annotations import Annotations, Entry, Place
from keras_caption.data.names import base_name, clean_name, stem
from keras_caption.errors import DataError
from keras_caption.images import is_image_name


class PictureFinder:
    """Looks under `root` for a name as it is written, and then among `files` for its file name."""

    def __init__(self, root: Path, files: Iterable[Path]) -> None:
        self._root = root
        self._files = files

    def locate(self, annotations: Annotations, entries: list[Entry]) -> dict[Entry, Path]:
        """A path for each entry, or for none if no picture is here. Reports those missing."""
        namesakes = Counter(
            base_name(entry.location).casefold() for entry in annotations.entries.values()
        )
        paths = {}
        for entry in entries:
            is_unique = namesakes[base_name(entry.location).casefold()] == 1
            if path := self._find(entry, is_unique):
                paths[entry] = path
        if not paths:
            return {}
        folders = Counter(path.parent for path in paths.values())
        self._report_uncaptioned(annotations, set(folders), set(paths.values()), set(namesakes))
        [(usual_folder, _)] = folders.most_common(1)
        for entry in entries:
            if entry not in paths:
                name = base_name(entry.location)
                is_unique = namesakes[name.casefold()] == 1
                paths[entry] = usual_folder / name if is_unique else self._root / entry.location
                annotations.report("missing image", entry.place, f"{paths[entry]} does not exist.")
        return paths

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for file in self._files:
            if is_image_name(file.name):
                index[stem(clean_name(file.name)).casefold()].append(file)
        return dict(index)

    def _find(self, entry: Entry, is_unique: bool) -> Path | None:
        as_written = os.path.join(self._root, entry.location)  # noqa: PTH118 - pathlib is slow
        if os.path.isfile(as_written):  # noqa: PTH113
            return Path(as_written)
        wanted = entry.location.casefold().split("/")
        # Among namesakes, the folders that tell them apart must match as well.
        needed = 1 if is_unique else max(2, entry.id.count("/") + 1)
        fits = {
            path: _shared_tail(wanted, path) for path in self._by_stem.get(stem(wanted[-1]), ())
        }
        most = max(fits.values(), default=0)
        best = [path for path, shared in fits.items() if shared == most >= needed]
        if len(best) > 1 and len({_size(path) for path in best}) > 1:
            raise DataError(
                f"{entry.file_name} could be {best[0]} or {best[1]}. "
                "Give its folder with --images, or its whole path in the annotations."
            )
        return best[0] if best else None

    def _report_uncaptioned(
        self, annotations: Annotations, folders: set[Path], used: set[Path], named: set[str]
    ) -> None:
        unused = defaultdict(list)
        for files in self._by_stem.values():
            for file in files:
                if (
                    file not in used
                    and file.name.casefold() not in named
                    and file.parent in folders
                ):
                    unused[file.parent].append(file.name)
        for folder, names in unused.items():
            others = f" or of {len(names) - 1:,} more here" if len(names) > 1 else ""
            message = f"the annotations say nothing of {names[0]}{others}."
            annotations.report("no caption", Place(folder), message)


def _shared_tail(wanted: list[str], path: Path) -> int:
    """How many parts, counted from the end, `path` shares with the parts of a name."""
    parts = clean_name(path.as_posix()).casefold().split("/")
    if not is_image_name(wanted[-1]):
        parts[-1] = stem(parts[-1])
    shared = 0
    for ours, theirs in zip(reversed(wanted), reversed(parts), strict=False):
        if ours != theirs:
            break
        shared += 1
    return shared


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.is_file() else None
