"""Find the image files that the annotations name."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile
from pathlib import Path

from keras_caption.data.annotations import Annotations, Entry, Place
from keras_caption.data.names import base_name, clean_name, local_name, stem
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

    A name is looked for as it is written under `root`, and then by its file name among `files`.
    """
    images = [file for file in files if is_image_name(file.name)]
    by_stem: dict[str, list[Path]] = defaultdict(list)
    for file in images:
        by_stem[stem(clean_name(file.name)).casefold()].append(file)
    names = {entry: base_name(entry.location).casefold() for entry in annotations.entries.values()}
    namesakes = Counter(names.values())
    on_disk = {entry: base_name(local_name(entry.location)).casefold() for entry in names}
    namesakes_on_disk = Counter(on_disk.values())
    inside = {entry: entry.image for entry in entries if entry.image}
    entries, paths = [entry for entry in entries if not entry.image], {}
    for entry in entries:
        as_written = os.path.join(root, entry.location)  # noqa: PTH118 - pathlib is slow
        # Among namesakes, the folders that tell them apart must match as well.
        needed = 1 if namesakes[names[entry]] == 1 else max(2, entry.id.count("/") + 1)
        if os.path.isfile(as_written):  # noqa: PTH113
            paths[entry] = Path(as_written)
        elif path := _best_fit(entry.location, by_stem, needed):
            paths[entry] = path
        elif on_disk[entry] != names[entry]:
            needed = 1 if namesakes_on_disk[on_disk[entry]] == 1 else 2
            if path := _best_fit(local_name(entry.location), by_stem, needed):
                paths[entry] = path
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


def _best_fit(name: str, by_stem: dict[str, list[Path]], needed: int) -> Path | None:
    fits = {path: _shared_tail(name, path) for path in by_stem.get(stem(name).casefold(), ())}
    most = max(fits.values(), default=0)
    best = [path for path, shared in fits.items() if shared == most >= needed]
    if len(best) > 1 and len({path.is_file() and path.stat().st_size for path in best}) > 1:
        raise DataError(
            f"{name} could be {best[0]} or {best[1]}. "
            "Give its folder with --images, or its whole path in the annotations."
        )
    return best[0] if best else None


def _shared_tail(name: str, path: Path) -> int:
    """Count the trailing parts that `path` shares with `name`."""
    wanted, parts = (text.casefold().split("/") for text in (name, clean_name(path.as_posix())))
    if not is_image_name(name):
        parts[-1] = stem(parts[-1])
    pairs = zip(reversed(wanted), reversed(parts), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
