"""Decide which files of a folder hold its captions."""

import contextlib
import filecmp
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from keras_caption.data.annotations import Annotations, Place
from keras_caption.data.file_names import IMAGE_ENDING
from keras_caption.data.options import DataOptions
from keras_caption.data.own_files import REVIEWED, is_bookkeeping, is_model_output
from keras_caption.data.readers import is_json
from keras_caption.data.readers.sidecar import is_takeout_name, pair_sidecars
from keras_caption.data.readers.table import table_format
from keras_caption.data.split_folders import folder_splits
from keras_caption.data.splits import find_split_lists, split_in_file_name
from keras_caption.errors import DataError
from keras_caption.folders import is_image_name
from keras_caption.text_files import read_blocks

_ANNOTATION_NAME = re.compile(
    r".*\.(txt|token|csv|tsv|json|jsonl|jsonlines|ndjson)(\.gz)?", re.IGNORECASE
)
_METADATA_NAME = re.compile(r"metadata\.(csv|jsonl)(\.gz)?", re.IGNORECASE)
# What Flickr8k, COCO, Hugging Face and our runs keep beside captions, with no references in it.
_LOOKALIKE_NAME = re.compile(
    r".*\.lemma\.|expertannotations|crowdflower|readme|licen[cs]e|~\$"
    r"|(instances|person_keypoints|stuff|panoptic)_|(predictions|metrics|comparison)\.json"
    r"|\d+_stats\.json|dataset_infos?\.json",
    re.IGNORECASE,
)
_IMAGE_NAME = re.compile(IMAGE_ENDING, re.IGNORECASE)
_IMAGE_THEN_MORE = re.compile(rf"{IMAGE_ENDING}[^\n]*\w|[,;|\t][^\n]*{IMAGE_ENDING}", re.IGNORECASE)
_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
# What follows the common part of `train-00000-of-00003`, `part-0` or `0000`.
_SHARD_NUMBER = re.compile(r"(?<![^\W_])\d+(?![^\W_]).*")
_COUNTED = re.compile(r"-\d+-of-(\d+)")
# What the Hugging Face Hub adds to the folder of a large split when it converts one.
_PART_OF_SPLIT = re.compile(r"(?<![^/])partial-|-part\d+(?=/)")
_EVAL = re.compile(r"(?<![a-z])eval(uation)?(?![a-z])", re.IGNORECASE)
_ARCHIVE_ENDINGS = (".tar", ".tar.gz", ".tgz", ".zip")


class Found(NamedTuple):
    """The files of a folder that hold captions, by who wrote them."""

    users: list[Path]
    reviewed: list[Path]
    model_output: list[Path]


def is_metadata_file(path: Path) -> bool:
    """Return True for the annotation file of a Hugging Face imagefolder."""
    return _METADATA_NAME.fullmatch(path.name) is not None


def implied_splits(files: list[Path], root: Path) -> dict[Path, str | None]:
    """Return the split in each file's name, or in that of a folder between it and `root`."""
    paths = {file: _PART_OF_SPLIT.sub("", file.relative_to(root).as_posix()) for file in files}
    splits = _splits_in(paths)
    # To Hugging Face, `eval` is the test split. Beside a `test`, it can only be for validation.
    if all(is_metadata_file(file) or file.suffix.lower() in _PARQUET_SUFFIXES for file in files):
        word = "val" if "test" in splits.values() else "test"
        renamed = _splits_in({file: _EVAL.sub(word, path) for file, path in paths.items()})
        return {file: renamed[file] or splits[file] for file in files}
    return splits


def _splits_in(paths: dict[Path, str]) -> dict[Path, str | None]:
    by_folder = folder_splits(paths)
    return {f: split_in_file_name(Path(path)) or by_folder.get(f) for f, path in paths.items()}


def find_annotation_files(
    folder: Path, files: list[Path], layout: str | None, has_sidecars: bool
) -> Found:
    """Return the files among `files` whose name and first lines look like annotations."""
    if has_sidecars:
        # Downloaders put a file of metadata beside each image, too.
        images = {file.with_suffix("") for file in files if is_image_name(file.name)}
        files = [f for f in files if f.with_suffix("") not in images and not is_image_name(f.stem)]
    per_image = _json_sidecars(files)
    starts = {
        file: _start_of(file)
        for file in files
        if _ANNOTATION_NAME.fullmatch(file.name)
        and not (_LOOKALIKE_NAME.match(file.name) or file in per_image or is_bookkeeping(file))
    }
    if layout:
        starts = {file: text for file, text in starts.items() if _may_be(layout, file, text)}
    reviewed = [file for file in starts if file.name == REVIEWED]
    model_output = [file for file, text in starts.items() if is_model_output(file, text)]
    starts = {f: text for f, text in starts.items() if f not in reviewed and f not in model_output}
    found = [file for file, text in starts.items() if _holds_captions(file, text)]
    if not found and not has_sidecars:
        # Annotations may name their images by bare ids.
        lists = find_split_lists(starts)
        found = [f for f, text in starts.items() if "caption" in text.lower() and f not in lists]
        found = found or [file for file in starts if "caption" in file.name.lower()]
    return Found(_without_copies(found, folder), reviewed, model_output)


def _json_sidecars(files: list[Path]) -> set[Path]:
    """Return the JSON files that each describe one image. A lone `a.json` may be anything."""
    paired = pair_sidecars(files, "json")
    return {*(paired if len(paired) > 1 else ()), *filter(is_takeout_name, files)}


def nothing_found(folder: Path, files: list[Path], options: DataOptions) -> DataError:
    """Return the error for a folder without captions, with the advice that fits its files."""
    unread = "" if options.sidecar_extension else metadata_advice(files)
    archive = next((f for f in files if f.name.lower().endswith(_ARCHIVE_ENDINGS)), None)
    if unread:
        advice = unread
    elif archive and not any(is_image_name(file.name) for file in files):
        advice = f"Archives are not read. Unpack {archive.name} and any others there first."
    elif any(file.suffix == ".arrow" for file in files):
        advice = "It holds Arrow files. Save each split with `to_parquet` first."
    else:
        extension = (options.sidecar_extension or "txt").lstrip(".")
        advice = (
            f"Give the annotation file itself, or put a .{extension} file beside each image. "
            "For text files with another ending, give --sidecar-extension."
        )
    return DataError(f"Found no {options.format or 'known'} annotations in {folder}. {advice}")


def metadata_advice(files: list[Path]) -> str:
    """Say how to read what photo programs and downloaders keep beside the images, if anything."""
    if described := _json_sidecars(files):
        writer = "Google Takeout's" if any(map(is_takeout_name, described)) else "the"
        return f"For the captions in {writer} JSON files, give --sidecar-extension json."
    if pair_sidecars(files, "xmp"):
        return "For the descriptions in the XMP files, give --sidecar-extension xmp."
    return ""


def check_unambiguous(found: list[Path], folder: Path) -> None:
    """Refuse several annotation files, unless each is for its own split or folder."""
    if len(found) > 1 and not _belong_together(found, folder):
        names = ", ".join(str(file.relative_to(folder)) for file in found[:8])
        raise DataError(
            f"{folder} has several files that could hold the captions: {names}. "
            "Give the one that you mean instead of the folder."
        )


def claims_captions(file: Path) -> bool:
    """Return True if a file's name or start speaks of captions, other than to count them."""
    text = f"{file.name} {_start_of(file)[:2000]}".lower()
    return is_metadata_file(file) or bool(re.search(r'caption(?!\w*"\s*:\s*\d)', text))


def _start_of(file: Path) -> str:
    """Return a file's first block, in which only the ASCII is right. That tells its layout."""
    return next(read_blocks(file), b"").replace(b"\0", b"").decode("latin-1").lstrip("ï»¿þÿ")


def _holds_captions(file: Path, start: str) -> bool:
    if is_metadata_file(file):
        return True
    if is_json(start, file):
        return _IMAGE_NAME.search(start) is not None
    # A list of images has nothing beside each name.
    return any(_IMAGE_THEN_MORE.search(line[:1000]) for line in start.splitlines()[:50])


def _may_be(layout: str, file: Path, start: str) -> bool:
    if layout == "imagefolder":
        return is_metadata_file(file)
    if not is_json(start, file):
        return layout == table_format(start)
    if not re.search(r'"(images|annotations)"\s*:\s*\[', start):
        return layout == "jsonl"
    return layout == ("karpathy" if '"sentences"' in start else "coco")


def _without_copies(files: list[Path], folder: Path) -> list[Path]:
    """Drop identical copies. Kaggle's Flickr30k holds itself again, one folder down."""
    kept: dict[tuple[str, str | None], Path] = {}
    copies, splits = set(), implied_splits(files, folder)
    for file in files:
        first = kept.setdefault((file.name, splits[file]), file)
        if first != file and not is_metadata_file(file) and filecmp.cmp(first, file, shallow=False):
            copies.add(file)
    return [file for file in files if file not in copies]


def _belong_together(files: list[Path], folder: Path) -> bool:
    if all(map(is_metadata_file, files)):
        return len({file.parent for file in files}) == len(files)
    parts = Counter(_part(file, split) for file, split in implied_splits(files, folder).items())
    # COCO has both a test and a test-dev file.
    return all(part and (count == 1 or part == "test") for part, count in parts.items())


def _part(file: Path, split: str | None) -> str | None:
    """Return a file's split, or "restval", which is training data beside `train`."""
    is_rest = split == "train" and "restval" in f"{file.parent.name}/{file.name}".lower()
    return "restval" if is_rest else split


def is_parquet(file: Path) -> bool:
    """Return True if the file is Parquet, by its suffix or its first bytes."""
    if file.suffix.lower() in _PARQUET_SUFFIXES:
        return True
    with contextlib.suppress(OSError):
        if file.is_file():  # A pipe can be read only once.
            with file.open("rb") as stream:
                return stream.read(5) == b"PAR1\x15"
    return False


def parquet_files(files: list[Path]) -> list[Path]:
    """Return those of `files` that have a Parquet suffix."""
    return [file for file in files if file.suffix.lower() in _PARQUET_SUFFIXES]


def lists_archives(parquet: list[Path]) -> bool:
    """Return True if each Parquet file only lists the URLs of a WebDataset archive beside it."""
    return all(file.with_suffix(".tar").is_file() for file in parquet)


def choose_shards(files: list[Path], folder: Path, annotations: Annotations) -> list[Path]:
    """Return one series of Parquet files for each split, and refuse a second one."""
    series: dict[str | None, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for file, split in implied_splits(files, folder).items():
        name = _PART_OF_SPLIT.sub(
            "", f"{file.parent.as_posix()}/{_SHARD_NUMBER.sub('', file.name)}"
        )
        series[_part(file, split)][name].append(file)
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
