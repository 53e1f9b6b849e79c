"""Find the image files that the annotations name."""

import filecmp
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile
from pathlib import Path, PureWindowsPath

from keras_caption.data.annotations import Annotations, Entry, Place
from keras_caption.data.file_names import (
    base_name,
    clean_name,
    folder_of,
    image_number,
    is_url,
    local_name,
    stem,
)
from keras_caption.errors import DataError
from keras_caption.folders import is_image_name, visible_files

# An annotation file may lie in a home folder, which is too large to search for images.
_NEARBY_FOLDERS = 100
_ANNOTATION_FOLDER = re.compile(r"(^|[\W_])(annotation|caption|label|text)s?$", re.IGNORECASE)


def files_near(folder: Path, is_source: bool) -> Iterator[Path]:
    """Yield the files to search for images, if the user names no folder of them."""
    yield from visible_files(folder, None if is_source else _NEARBY_FOLDERS)
    if _ANNOTATION_FOLDER.search(folder.name):
        # As COCO's `annotations/` and `Flickr8k_text/` do, it may lie beside the images' folder.
        beside = visible_files(folder.parent, _NEARBY_FOLDERS)
        yield from (file for file in beside if folder not in file.parents)


def locate_images(
    annotations: Annotations, entries: list[Entry], root: Path, files: Iterable[Path]
) -> dict[Entry, Path]:
    """Return a path for each entry, or for none if no image is here. Reports those missing.

    A name is looked for as it is written under `root`, and then by its file name or its number
    among `files`, but never in a folder other than the one that it states.
    """
    images = [file for file in files if is_image_name(file.name)]
    names = {entry: base_name(entry.location).casefold() for entry in annotations.entries.values()}
    namesakes = Counter(names.values())
    on_disk = {entry: base_name(local_name(entry.location)).casefold() for entry in names}
    namesakes_on_disk = Counter(on_disk.values())
    inside = {entry: entry.image for entry in entries if entry.image}
    entries = [entry for entry in entries if not entry.image]
    paths = {
        entry: Path(path)
        for entry in entries
        if os.path.isfile(path := os.path.join(root, entry.location))  # noqa: PTH113, PTH118 - fast
    }
    sought = [entry for entry in entries if entry not in paths]
    index = _FileIndex(images if sought else [], root, {*namesakes, *namesakes_on_disk})
    # Where most names are paths, a file of that name in another folder is another image.
    are_paths = len(paths) > len(sought)
    for entry in sought:
        # Among namesakes, the folders that tell them apart must match as well.
        needed = 1 if namesakes[names[entry]] == 1 else max(2, entry.id.count("/") + 1)
        fits = index.best_fits(entry.location, needed)
        if not fits and on_disk[entry] != names[entry]:
            needed = 1 if namesakes_on_disk[on_disk[entry]] == 1 else 2
            fits = index.best_fits(local_name(entry.location), needed)
        if allowed := [path for path in fits if index.may_be(entry, path, are_paths)]:
            paths[entry] = _only_image(entry.location, allowed)
        elif fits:
            paths[entry] = root / entry.location
            message = (
                f"{paths[entry]} does not exist. {fits[0]} may be another image. If it is the "
                "same, correct the name, or give its folder with --images."
            )
            annotations.report("missing image", entry.place, message)
    if not paths and not inside:
        return {}

    folders, used = Counter(path.parent for path in paths.values()), set(paths.values())
    spare = [f for f in images if f not in used and f.name.casefold() not in namesakes]
    for folder, [first, *more] in groupby(spare, key=lambda file: file.parent):
        if folder in folders:
            others = f" or of {len(more):,} more here" if more else ""
            message = f"the annotations say nothing of {first.name}{others}."
            annotations.report("no caption", Place(folder), message)
    [(usual_folder, _)] = folders.most_common(1) or [(root, 0)]
    for entry in entries:
        if entry not in paths:
            is_unique = namesakes[names[entry]] == 1
            paths[entry] = (
                usual_folder / base_name(entry.location) if is_unique else root / entry.location
            )
            annotations.report("missing image", entry.place, f"{paths[entry]} does not exist.")
    return paths | inside


class _FileIndex:
    """Image files by stem and by number. Those with a name in `taken` do not go by number."""

    def __init__(self, images: list[Path], root: Path, taken: set[str]) -> None:
        self._root = root
        self._folders = {folder_of(clean_name(file.as_posix())) for file in images}
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_number: dict[str, list[Path]] = defaultdict(list)
        for file in images:
            name = clean_name(file.name).casefold()
            self._by_stem[stem(name)].append(file)
            if (number := image_number(name)) and taken.isdisjoint((name, stem(name))):
                self._by_number[number].append(file)

    def best_fits(self, name: str, needed: int) -> list[Path]:
        """Return the files that share the most trailing parts with `name`, if that is enough."""
        if named := self._by_stem.get(stem(name).casefold()):
            fits = {path: _shared_tail(name, path) for path in named}
        else:
            folder = name.removesuffix(base_name(name))
            numbered = self._by_number.get(image_number(name) or "", ())
            fits = {path: _shared_tail(folder + clean_name(path.name), path) for path in numbered}
        most = max(fits.values(), default=0)
        return [path for path, shared in fits.items() if shared == most >= needed]

    def may_be(self, entry: Entry, path: Path, are_paths: bool) -> bool:
        """Return False if the entry's name puts its image in another folder than `path`."""
        stated, actual = folder_of(entry.file_name), folder_of(clean_name(path.as_posix()))
        expected = (self._root / entry.location).parent
        if stated == actual or path.parent == expected or is_url(entry.file_name):
            return True
        if not stated:
            return not are_paths
        if stated in self._folders or expected.is_dir():
            return False
        # The stated folder is not here. Another machine's path says nothing of this one's folders.
        name = entry.file_name
        is_foreign = bool(PureWindowsPath(name).root) and not Path(name).is_relative_to(self._root)
        return is_foreign or path.parent == self._root


def _only_image(name: str, paths: list[Path]) -> Path:
    """Return the first of `paths`, unless another has other content."""
    for other in paths[1:]:
        if not (paths[0].is_file() and other.is_file() and filecmp.cmp(paths[0], other, False)):
            raise DataError(
                f"{name} could be {paths[0]} or {other}. "
                "Give its folder with --images, or its whole path in the annotations."
            )
    return paths[0]


def _shared_tail(name: str, path: Path) -> int:
    """Count the trailing parts that `path` shares with `name`."""
    wanted, parts = (text.casefold().split("/") for text in (name, clean_name(path.as_posix())))
    if not is_image_name(name):
        parts[-1] = stem(parts[-1])
    pairs = zip(reversed(wanted), reversed(parts), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
