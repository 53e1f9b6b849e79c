"""Load a `Dataset` from what the user names: an annotation file, a folder, or its sidecars."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from keras_caption.data.annotations import Annotations, Entry, Place
from keras_caption.data.dataset import Dataset, Example
from keras_caption.data.demo import demo_dataset
from keras_caption.data.discovery import (
    check_unambiguous,
    choose_shards,
    claims_captions,
    find_annotation_files,
    implied_splits,
    is_metadata_file,
    is_parquet,
    lists_archives,
    metadata_advice,
    nothing_found,
    parquet_files,
)
from keras_caption.data.download import fetch_flickr8k, has_flickr8k, outline_of_flickr8k
from keras_caption.data.file_names import base_name, is_url, local_name
from keras_caption.data.holding_out import earlier_copies, hold_out, missing_splits, report_copies
from keras_caption.data.identity import fingerprints_of
from keras_caption.data.image_paths import files_near, locate_images
from keras_caption.data.options import DataOptions
from keras_caption.data.own_files import is_bookkeeping
from keras_caption.data.plausibility import non_caption_kind
from keras_caption.data.readers import read_annotation_file
from keras_caption.data.readers.sidecar import pair_sidecars, read_sidecars
from keras_caption.data.split_folders import split_by_folders
from keras_caption.data.splits import apply_split_lists, find_split_lists
from keras_caption.errors import ConfigError, DataError
from keras_caption.files import PathLike, is_read_only
from keras_caption.folders import is_image_name, users_files, visible_files
from keras_caption.settings import validated

# When to compare the images' content. Without it, an automatic split goes by their ids.
Comparing = Literal["always", "to split", "never"]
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
    """Read a data set in any known layout. Each image is read once, ever, to find copies.

    Args:
        source: "demo", "flickr8k" (downloaded once), a folder, or an annotation file.
        images: The folder of images, if it is not in or beside `source`.
        need_images: False for work on text alone: Flickr8k's images are not downloaded, those
            in Parquet are not unpacked, only an automatic split reads any, and doubt about where
            they lie is a problem, not an error.
        **options: The fields of `DataOptions`, for what cannot be detected: `format`,
            `split_lists`, `image_column`, `caption_columns`, `split_column`, `delimiter`,
            `encoding`, `sidecar_extension`, `sidecar_captions` and `markup`.

    Returns:
        A `Dataset`.

    Raises:
        DataError: The source is missing, unreadable or ambiguous. Lesser faults are
            listed in the result's `problems`.

    Example:
        >>> dataset = load_dataset("demo")
        >>> len(dataset.split("test"))
        100
    """
    return read_source(
        source, images, options, need_images, "always" if need_images else "to split"
    )


def read_source(
    source: PathLike,
    images: PathLike | None,
    options: Mapping[str, Any],
    need_images: bool,
    comparing: Comparing,
    is_scored: bool = True,
) -> Dataset:
    """Do the work of `load_dataset`. Unless it `is_scored`, a stated train split stays whole."""
    chosen = validated(DataOptions, options)
    if source == "demo":
        if images or chosen != DataOptions():
            raise ConfigError("The demo data takes no images or data options. Give --data too.")
        return demo_dataset()

    folder = None if images is None else _existing(images)
    if folder and not folder.is_dir():
        raise DataError(f"{folder} is not a folder of images.")
    if source == "flickr8k" and is_read_only() and not has_flickr8k():
        return outline_of_flickr8k()
    if source == "flickr8k":
        path = fetch_flickr8k(with_images=need_images and not folder)
    else:
        path = _existing(source, " Data is 'demo', 'flickr8k', a folder or an annotation file.")
    return _read_dataset(path, folder, chosen, need_images, comparing, is_scored)


def _existing(name: PathLike, hint: str = "") -> Path:
    path = os.path.expanduser(name)  # noqa: PTH111 - pathlib raises for an unknown user
    if not os.path.exists(path):  # noqa: PTH110 - and for a name that is too long
        raise DataError(f"{os.fspath(name)!r} does not exist.{hint}")
    return Path(path)


def _read_dataset(
    source: Path,
    images: Path | None,
    options: DataOptions,
    need_images: bool,
    comparing: Comparing,
    is_scored: bool,
) -> Dataset:
    annotations = Annotations()
    if source.is_dir():
        root, files = source, users_files(source)
        layout = read_folder(source, files, annotations, options, need_images, images)
    elif options.format == "sidecar":
        raise ConfigError(f"The sidecar layout is read from a folder, but {source} is a file.")
    else:
        root, files = source.parent, list(visible_files(source.parent, max_folders=1))
        layout = read_file(source, annotations, options, need_images)
    if not annotations.entries:
        raise _nothing_usable(source, annotations)
    if options.markup != "keep":
        annotations.drop_markup()
    annotations.give_ids()

    _apply_lists(annotations, root, files, options)
    entries = annotations.usable_entries()
    if not entries:
        raise _nothing_usable(source, annotations)

    if images and all(entry.image for entry in entries):
        raise ConfigError(f"The images are inside {source}, so leave out --images.")
    home = (images or root).absolute()
    nearby = visible_files(home) if images else files_near(home, is_source=source.is_dir())
    try:
        paths = locate_images(annotations, entries, home, nearby)
    except DataError as error:
        if need_images:
            raise
        paths = {}
        annotations.report("ambiguous image", Place(source), str(error))
    else:
        if images and not paths:
            raise DataError(f"{images} holds none of the images, such as {entries[0].file_name}.")

    if comparing != "never":  # "never" resumes a run of 0.1.0, which ignored the folders.
        entries = split_by_folders(annotations, entries, paths)
    missing = missing_splits(annotations, entries, is_scored)
    is_compared = comparing == "always" or (comparing == "to split" and missing)
    fingerprints = _fingerprints(paths) if is_compared else {}
    copies = earlier_copies(fingerprints, paths)
    if missing:
        hold_out(annotations, entries, missing, fingerprints, copies)
    report_copies(annotations, copies)
    _report_suspect_captions(annotations, entries, source, layout)
    examples = tuple(
        Example(
            entry.id,
            entry.file_name,
            paths.get(entry),
            tuple(entry.captions),
            entry.split,
            entry.alias,
        )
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
        split_by_content=bool(missing and fingerprints),
    )


def _fingerprints(paths: Mapping[Entry, Path]) -> dict[Entry, bytes]:
    """Return the fingerprint of each readable image."""
    files = {entry: path for entry, path in paths.items() if not entry.image}
    found = dict(zip(files, fingerprints_of(list(files.values())), strict=True))
    if inside := [entry for entry in paths if entry.image]:
        from keras_caption.data.readers.parquet_file import embedded_fingerprints

        found |= embedded_fingerprints(inside)
    return {entry: fingerprint for entry, fingerprint in found.items() if fingerprint}


def _report_suspect_captions(
    annotations: Annotations, entries: list[Entry], source: Path, layout: str
) -> None:
    """Report the faults that show only in the data as a whole."""
    if annotations.rejected:
        annotations.note(
            f"Captions flagged is_rejected or is_precanned are left out: {annotations.rejected:,}."
        )
    if any(is_url(entry.file_name) for entry in entries):
        annotations.note(
            "URLs are not fetched. Download the images under the names that their URLs end in, "
            "and give the folder with --images."
        )
    if mistaken := non_caption_kind([text for entry in entries for text in entry.captions]):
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
        folder = fetch_flickr8k(with_images=False) if asked == "flickr8k" else _existing(asked)
        lists = find_split_lists(visible_files(folder))
        if not apply_split_lists(annotations, lists, options.encoding):
            raise DataError(
                f"The split lists in {asked} (train.txt, val.txt, test.txt) are missing, "
                f"or name none of the images, such as {entries[0].id}."
            )
    elif not any(entry.split for entry in entries):
        # Not from deeper down, where earlier runs keep theirs.
        home = entries[0].place.file.parent
        lists = find_split_lists(
            file
            for file in files
            if (file.parent in (root, home) or file.parent.parent == root)
            and not is_bookkeeping(file)
        )
        # One file called test.txt can be anything.
        if len(set(lists.values())) > 1:
            apply_split_lists(annotations, lists, options.encoding)


def _nothing_usable(source: Path, annotations: Annotations) -> DataError:
    cause = f" The first problem: {annotations.problems[0]}" if annotations.problems else ""
    return DataError(f"{source} holds no image with a caption.{cause}")


def read_folder(
    folder: Path,
    files: list[Path],
    annotations: Annotations,
    options: DataOptions,
    unpack: bool,
    images: Path | None = None,
) -> str:
    """Add the captions among a folder's `files` to `annotations`, and return their layout.

    What this package wrote there is read only if the folder has no other captions.
    """
    parquet = parquet_files(files)
    if options.format != "parquet" and lists_archives(parquet):
        parquet = []
    sidecars = bool(pair_sidecars(files, options.sidecar_extension))
    asked = options.format == "sidecar" or options.sidecar_extension or options.sidecar_captions
    is_text = not asked and options.format != "parquet"
    found, reviewed, model_output = find_annotation_files(
        folder, files if is_text else [], options.format, sidecars
    )
    if sidecars and options == DataOptions(
        encoding=options.encoding, split_lists=options.split_lists, markup=options.markup
    ):
        names = {file.name for file in files}
        found = [
            file for file in found if _has_priority_over_sidecars(file, names, annotations, options)
        ]
    if not found and (options.format or not (sidecars or parquet)):
        found = reviewed or model_output
    for file in (*reviewed, *model_output):
        if file not in found:
            annotations.note(f"{file} is not read with its folder. To use it, give it as the data.")
        elif file in reviewed:
            annotations.note(f"The captions come from {file.name}: only reviewed images are read.")
        else:
            message = "it looks like a model's output, and is read as the folder has no other."
            annotations.report("not captions", Place(file), message)
    if found:
        check_unambiguous(found, folder)
        if sidecars:
            annotations.note(
                f"The captions come from {found[0].name}. For those in the text files beside "
                "the images, give --data-format sidecar."
            )
        elif parquet and not options.format:
            annotations.note(
                f"The captions come from {found[0].name}. For those in the Parquet files, "
                "give --data-format parquet."
            )
        return _read_texts(found, folder, annotations, options)
    if asked and options.format not in (None, "sidecar"):
        options.refuse_unused(options.format)
    # img2dataset leaves Parquet files of URLs beside its sidecars.
    if parquet and (options.format == "parquet" or not (options.format or asked or sidecars)):
        return _read_shards(parquet, folder, annotations, options, unpack)
    if images and not sidecars:
        # A parallel folder of sidecars, as `caption --format sidecar --out` writes.
        inside = (file for file in visible_files(images) if is_image_name(file.name))
        files = list(dict.fromkeys([*files, *(folder / f.relative_to(images) for f in inside)]))
        sidecars = bool(pair_sidecars(files, options.sidecar_extension))
    if not sidecars or options.format not in (None, "sidecar"):
        raise nothing_found(folder, files, options)
    other = "For the Parquet files, give --data-format parquet." if parquet else ""
    if not asked and (advice := other or metadata_advice(files)):
        annotations.note(f"The captions come from the text files beside the images. {advice}")
    read_sidecars(folder, files, annotations, options)
    return "sidecar"


def read_file(file: Path, annotations: Annotations, options: DataOptions, unpack: bool) -> str:
    """Add one file to `annotations`, and return its layout. `unpack` any images inside it."""
    if options.format == "parquet" or (not options.format and is_parquet(file)):
        return _read_shards([file], file.parent, annotations, options, unpack)
    return _read_texts([file], file.parent, annotations, options)


def _read_texts(
    files: list[Path], root: Path, annotations: Annotations, options: DataOptions
) -> str:
    layouts = []
    for file, split in implied_splits(files, root).items():
        annotations.implied_split = split
        annotations.implied_folder = _implied_folder(file, root, len(files))
        layouts.append(read_annotation_file(file, annotations, options))
    return "imagefolder" if all(map(is_metadata_file, files)) else layouts[0]


def _read_shards(
    files: list[Path], root: Path, annotations: Annotations, options: DataOptions, unpack: bool
) -> str:
    from keras_caption.data.readers.parquet import ParquetShard, read_parquet  # pyarrow is large.

    shards = [
        ParquetShard(file, split, _implied_folder(file, root, len(files)))
        for file, split in implied_splits(choose_shards(files, root, annotations), root).items()
    ]
    read_parquet(shards, annotations, options, unpack)
    return "parquet"


def _implied_folder(file: Path, root: Path, file_count: int) -> str:
    # `train/metadata.csv` and `train.csv` may both name a `0001.png` that only `train/` holds.
    namesake = file.with_name(file.name.partition(".")[0] or file.name)
    folder = namesake if file_count > 1 and namesake.is_dir() else file.parent
    return "".join(f"{part}/" for part in folder.relative_to(root).parts)


def _has_priority_over_sidecars(
    file: Path, images: set[str], annotations: Annotations, options: DataOptions
) -> bool:
    """Return True if `file` holds captions, and is not a downloader's log or list of URLs."""
    trial = Annotations()
    try:
        read_annotation_file(file, trial, options)
    except DataError as error:
        reason = str(error)
    else:
        reason = f"{file} holds no captions of them."
        entries = trial.entries.values()
        captions = [caption for entry in entries for caption in entry.captions]
        if captions and not non_caption_kind(captions):
            # Images that a downloader renamed cannot be found by their URLs.
            names = (entry.file_name for entry in entries)
            return any(not is_url(name) or base_name(local_name(name)) in images for name in names)
    if claims_captions(file):
        return True
    annotations.note(f"The text files beside the images are read, since {reason}")
    return False
