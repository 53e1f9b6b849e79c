"""From what the user names to a `Dataset`."""

import os
from pathlib import Path
from typing import Any

from keras_caption.data.annotations import Annotations, Entry, Place
from keras_caption.data.dataset import Dataset, Example
from keras_caption.data.demo import demo_dataset
from keras_caption.data.download import fetch_flickr8k
from keras_caption.data.holding_out import make_missing_splits
from keras_caption.data.names import is_url
from keras_caption.data.options import DataOptions
from keras_caption.data.pictures import files_near, locate_pictures
from keras_caption.data.plausibility import mistaken_for_captions
from keras_caption.data.sources import read_file, read_folder
from keras_caption.data.splits import apply_split_lists, find_split_lists
from keras_caption.errors import ConfigError, DataError
from keras_caption.images import visible_files, warn_of_unsupported
from keras_caption.settings import validated

PathLike = str | os.PathLike[str]

_OTHER_CAPTIONS = {
    **dict.fromkeys(
        ("table", "jsonl", "imagefolder", "parquet"),
        " If another column holds them, name it with --caption-columns.",
    ),
    "sidecar": " See --sidecar-extension and --sidecar-captions.",
}


def load_dataset(
    source: PathLike, images: PathLike | None = None, *, need_images: bool = True, **options: Any
) -> Dataset:
    """Read a data set in any known layout. No picture file is opened.

    Args:
        source: "demo", "flickr8k" (downloaded once), a folder, or an annotation file.
        images: The folder of pictures, if it is not in or beside `source`.
        need_images: False for work on text alone: Flickr8k's pictures are not downloaded, those
            in Parquet are not unpacked, and doubt about where pictures lie is a problem, not an
            error.
        **options: The fields of `DataOptions`, for what cannot be detected: `format`,
            `split_lists`, `image_column`, `caption_columns`, `split_column`, `delimiter`,
            `encoding`, `sidecar_extension` and `sidecar_captions`.

    Raises:
        DataError: The source is missing, unreadable or ambiguous. Lesser faults are
            listed in the result's `problems`.

    Example:
        >>> dataset = load_dataset("demo")
        >>> len(dataset.split("test"))
        100
    """
    chosen = validated(DataOptions, options)
    if source == "demo":
        if images or chosen != DataOptions():
            raise ConfigError("The demo data takes no images or data options. Give --data too.")
        return demo_dataset()

    pictures = None if images is None else _existing(images)
    if pictures and not pictures.is_dir():
        raise DataError(f"{pictures} is not a folder of pictures.")
    if source == "flickr8k":
        path = fetch_flickr8k(with_pictures=need_images and not pictures)
    else:
        path = _existing(source, " Data is 'demo', 'flickr8k', a folder or an annotation file.")
    return _read_dataset(path, pictures, chosen, need_images)


def _existing(name: PathLike, hint: str = "") -> Path:
    path = os.path.expanduser(name)  # noqa: PTH111 - pathlib raises for an unknown user
    if not os.path.exists(path):  # noqa: PTH110 - and for a name that is too long
        raise DataError(f"{os.fspath(name)!r} does not exist.{hint}")
    return Path(path)


def _read_dataset(
    source: Path, pictures: Path | None, options: DataOptions, need_images: bool
) -> Dataset:
    annotations = Annotations()
    if source.is_dir():
        root, files = source, list(visible_files(source))
        warn_of_unsupported(files)
        layout = read_folder(source, files, annotations, options, need_images)
    elif options.format == "sidecar":
        raise ConfigError(f"The sidecar layout is read from a folder, but {source} is a file.")
    else:
        root, files = source.parent, list(visible_files(source.parent, max_folders=1))
        layout = read_file(source, annotations, options, need_images)
    if not annotations.entries:
        raise _nothing_usable(source, annotations)
    annotations.give_ids()

    _apply_lists(annotations, root, files, options)
    entries = annotations.usable_entries()
    if not entries:
        raise _nothing_usable(source, annotations)
    make_missing_splits(annotations, entries)
    _review(annotations, entries, source, layout)

    if pictures and all(entry.picture for entry in entries):
        raise ConfigError(f"The pictures are inside {source}, so leave out --images.")
    home = (pictures or root).absolute()
    nearby = visible_files(home) if pictures else files_near(home, is_source=source.is_dir())
    try:
        paths = locate_pictures(annotations, entries, home, nearby)
    except DataError as doubt:
        if need_images:
            raise
        paths = {}
        annotations.report("ambiguous image", Place(source), str(doubt))
    else:
        if pictures and not paths:
            raise DataError(f"{pictures} holds none of the images, such as {entries[0].file_name}.")
    examples = tuple(
        Example(entry.id, entry.file_name, paths.get(entry), tuple(entry.captions), entry.split)
        for entry in entries
        if entry.split
    )
    return Dataset(
        name=source.resolve().name,
        format=layout,
        examples=examples,
        official_splits=annotations.official_splits,
        problems=tuple(annotations.problems),
        notes=tuple(annotations.notes),
    )


def _review(annotations: Annotations, entries: list[Entry], source: Path, layout: str) -> None:
    """Say what shows only in the data as a whole."""
    if annotations.rejected:
        annotations.note(
            f"Captions flagged is_rejected or is_precanned are left out: {annotations.rejected:,}."
        )
    if any(is_url(entry.file_name) for entry in entries):
        annotations.note(
            "URLs are not fetched. Download the pictures under the names that their URLs end in, "
            "and give the folder with --images."
        )
    if mistaken := mistaken_for_captions([text for entry in entries for text in entry.captions]):
        kind, example = mistaken
        advice = _OTHER_CAPTIONS.get(layout, "")
        message = f"the captions look like {kind}, such as {example[:80]!r}.{advice}"
        annotations.report("not captions", Place(source), message)


def _apply_lists(
    annotations: Annotations, root: Path, files: list[Path], options: DataOptions
) -> None:
    """Use the lists asked for, else any that lie with data that has no splits of its own."""
    entries = list(annotations.entries.values())
    if asked := options.split_lists:
        folder = fetch_flickr8k(with_pictures=False) if asked == "flickr8k" else _existing(asked)
        lists = find_split_lists(visible_files(folder))
        if not apply_split_lists(annotations, lists, options.encoding):
            raise DataError(
                f"The split lists in {asked} (train.txt, val.txt, test.txt) are missing, "
                f"or name none of the images, such as {entries[0].id}."
            )
    elif not any(entry.split for entry in entries):
        # Not from deeper down, where the runs of earlier days keep theirs.
        home = entries[0].place.file.parent
        lists = find_split_lists(
            file for file in files if file.parent in (root, home) or file.parent.parent == root
        )
        # One file called test.txt can be anything.
        if len(set(lists.values())) > 1:
            apply_split_lists(annotations, lists, options.encoding)


def _nothing_usable(source: Path, annotations: Annotations) -> DataError:
    cause = f" The first problem: {annotations.problems[0]}" if annotations.problems else ""
    return DataError(f"{source} holds no image with a caption.{cause}")
