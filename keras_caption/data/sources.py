"""Reading what the user named: one annotation file, a folder's files, or its sidecars."""

from pathlib import Path

from keras_caption.data.annotations import Annotations
from keras_caption.data.discovery import (
    claims_captions,
    find_annotation_files,
    implied_split,
    is_metadata_file,
    refuse_rivals,
)
from keras_caption.data.names import base_name, is_url, local_name
from keras_caption.data.options import DataOptions
from keras_caption.data.plausibility import mistaken_for_captions
from keras_caption.data.readers import read_annotation_file
from keras_caption.data.readers.sidecar import pair_sidecars, read_sidecars
from keras_caption.data.shards import choose_shards, is_parquet, parquet_files
from keras_caption.errors import DataError


def read_folder(
    folder: Path, files: list[Path], annotations: Annotations, options: DataOptions, unpack: bool
) -> str:
    """Add the captions among a folder's `files` to `annotations`, and return their layout."""
    parquet = parquet_files(files)
    sidecars = bool(pair_sidecars(files, options.sidecar_extension))
    asked = options.format == "sidecar" or options.sidecar_extension or options.sidecar_captions
    is_text = not asked and options.format != "parquet"
    found = find_annotation_files(folder, files, options.format, sidecars) if is_text else []
    if sidecars and options == DataOptions(
        encoding=options.encoding, split_lists=options.split_lists
    ):
        names = {file.name for file in files}
        found = [file for file in found if _outranks_sidecars(file, names, annotations, options)]
    if found:
        refuse_rivals(found, folder)
        if sidecars:
            annotations.note(
                f"The captions come from {found[0].name}. For those in the text files beside "
                "the pictures, give --data-format sidecar."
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
    if not sidecars and any(file.suffix == ".arrow" for file in files):
        raise DataError(f"{folder} holds Arrow files. Save each split with `to_parquet` first.")
    if not sidecars or options.format not in (None, "sidecar"):
        extension = (options.sidecar_extension or "txt").lstrip(".")
        raise DataError(
            f"Found no {options.format or 'known'} annotations in {folder}. "
            f"Give the annotation file itself, or put a .{extension} file beside each picture. "
            "For text files with another ending, give --sidecar-extension."
        )
    read_sidecars(folder, files, annotations, options)
    return "sidecar"


def read_file(file: Path, annotations: Annotations, options: DataOptions, unpack: bool) -> str:
    """Add one file to `annotations`, and return its layout. `unpack` any pictures inside it."""
    if options.format == "parquet" or (not options.format and is_parquet(file)):
        return _read_shards([file], file.parent, annotations, options, unpack)
    return _read_texts([file], file.parent, annotations, options)


def _read_texts(
    files: list[Path], root: Path, annotations: Annotations, options: DataOptions
) -> str:
    layouts = []
    for file in files:
        annotations.implied_split = implied_split(file, root)
        annotations.implied_folder = _implied_folder(file, root, len(files))
        layouts.append(read_annotation_file(file, annotations, options))
    return "imagefolder" if all(map(is_metadata_file, files)) else layouts[0]


def _read_shards(
    files: list[Path], root: Path, annotations: Annotations, options: DataOptions, unpack: bool
) -> str:
    from keras_caption.data.readers.parquet import Shard, read_parquet  # pyarrow is large.

    shards = [
        Shard(file, implied_split(file, root), _implied_folder(file, root, len(files)))
        for file in choose_shards(files, root, annotations)
    ]
    read_parquet(shards, annotations, options, unpack)
    return "parquet"


def _implied_folder(file: Path, root: Path, file_count: int) -> str:
    # `train/metadata.csv` and `train.csv` may both name a `0001.png` that only `train/` holds.
    namesake = file.with_name(file.name.partition(".")[0] or file.name)
    folder = namesake if file_count > 1 and namesake.is_dir() else file.parent
    return "".join(f"{part}/" for part in folder.relative_to(root).parts)


def _outranks_sidecars(
    file: Path, pictures: set[str], annotations: Annotations, options: DataOptions
) -> bool:
    """Downloaders leave logs and lists of URLs beside their sidecars, which name pictures too."""
    trial = Annotations()
    try:
        read_annotation_file(file, trial, options)
    except DataError as error:
        reason = str(error)
    else:
        reason = f"{file} holds no captions of them."
        entries = trial.entries.values()
        captions = [caption for entry in entries for caption in entry.captions]
        if captions and not mistaken_for_captions(captions):
            # Pictures that a downloader renamed cannot be found by their URLs.
            names = (entry.file_name for entry in entries)
            return any(
                not is_url(name) or base_name(local_name(name)) in pictures for name in names
            )
    if claims_captions(file):
        return True
    annotations.note(f"The text files beside the pictures are read, since {reason}")
    return False
