"""Which files of a folder hold its captions."""

import filecmp
import re
from collections import Counter
from pathlib import Path

from keras_caption.data.names import PICTURE_ENDING
from keras_caption.data.readers import is_json
from keras_caption.data.readers.table import table_format
from keras_caption.data.split_names import split_in_file_name, split_in_folder_names
from keras_caption.data.splits import find_split_lists
from keras_caption.errors import DataError
from keras_caption.images import is_image_name
from keras_caption.text.decoding import read_blocks

_ANNOTATION_NAME = re.compile(r".*\.(txt|token|csv|tsv|json|jsonl|ndjson)(\.gz)?", re.IGNORECASE)
_METADATA_NAME = re.compile(r"metadata\.(csv|jsonl)(\.gz)?", re.IGNORECASE)
# What Flickr8k, COCO, Hugging Face and our runs keep beside captions, with no references in it.
_LOOKALIKE_NAME = re.compile(
    r".*\.lemma\.|expertannotations|crowdflower|readme|licen[cs]e|~\$"
    r"|(instances|person_keypoints|stuff|panoptic)_|(predictions|metrics|comparison)\.json"
    r"|\d+_stats\.json|dataset_infos?\.json",
    re.IGNORECASE,
)
_PICTURE_NAME = re.compile(PICTURE_ENDING, re.IGNORECASE)
_PICTURE_THEN_MORE = re.compile(
    rf"{PICTURE_ENDING}[^\n]*\w|[,;|\t][^\n]*{PICTURE_ENDING}", re.IGNORECASE
)


def is_metadata_file(path: Path) -> bool:
    return _METADATA_NAME.fullmatch(path.name) is not None


def implied_split(file: Path, root: Path) -> str | None:
    """The split that the name of a file, or of a folder between it and `root`, stands for."""
    return split_in_file_name(file) or split_in_folder_names(file.relative_to(root).parent.parts)


def find_annotation_files(
    folder: Path, files: list[Path], layout: str | None, has_sidecars: bool
) -> list[Path]:
    """The files among `files` whose name and first lines look like annotations."""
    if has_sidecars:
        # Downloaders put a file of metadata beside each picture, too.
        pictures = {file.with_suffix("") for file in files if is_image_name(file.name)}
        files = [
            f for f in files if f.with_suffix("") not in pictures and not is_image_name(f.stem)
        ]
    starts = {
        file: _start_of(file)
        for file in files
        if _ANNOTATION_NAME.fullmatch(file.name) and not _LOOKALIKE_NAME.match(file.name)
    }
    if layout:
        starts = {file: text for file, text in starts.items() if _may_be(layout, file, text)}
    found = [file for file, text in starts.items() if _holds_captions(file, text)]
    if not found and not has_sidecars:
        # Annotations may name their images by bare ids.
        lists = find_split_lists(starts)
        found = [f for f, text in starts.items() if "caption" in text.lower() and f not in lists]
        found = found or [file for file in starts if "caption" in file.name.lower()]
    return _without_copies(found, folder)


def refuse_rivals(found: list[Path], folder: Path) -> None:
    """Several files are read together only if each is for a split or a folder of its own."""
    if len(found) > 1 and not _belong_together(found, folder):
        names = ", ".join(str(file.relative_to(folder)) for file in found[:8])
        raise DataError(
            f"{folder} has several files that could hold the captions: {names}. "
            "Give the one that you mean instead of the folder."
        )


def claims_captions(file: Path) -> bool:
    """Whether a file's name or start speaks of captions, other than to count them."""
    text = f"{file.name} {_start_of(file)[:2000]}".lower()
    return is_metadata_file(file) or bool(re.search(r'caption(?!\w*"\s*:\s*\d)', text))


def _start_of(file: Path) -> str:
    """A file's first block, in which only the ASCII is right. That tells its layout."""
    return next(read_blocks(file), b"").replace(b"\0", b"").decode("latin-1").lstrip("ï»¿þÿ")


def _holds_captions(file: Path, start: str) -> bool:
    if is_metadata_file(file):
        return True
    if is_json(start, file):
        return _PICTURE_NAME.search(start) is not None
    # A list of images has nothing beside each name.
    return any(_PICTURE_THEN_MORE.search(line[:1000]) for line in start.splitlines()[:50])


def _may_be(layout: str, file: Path, start: str) -> bool:
    if layout == "imagefolder":
        return is_metadata_file(file)
    if not is_json(start, file):
        return layout == table_format(start)
    if not re.search(r'"(images|annotations)"\s*:\s*\[', start):
        return layout == "jsonl"
    return layout == ("karpathy" if '"sentences"' in start else "coco")


def _without_copies(files: list[Path], folder: Path) -> list[Path]:
    """Kaggle's Flickr30k holds itself a second time, one folder down."""
    kept: dict[tuple[str, str | None], Path] = {}
    copies = set()
    for file in files:
        first = kept.setdefault((file.name, implied_split(file, folder)), file)
        if first != file and not is_metadata_file(file) and filecmp.cmp(first, file, shallow=False):
            copies.add(file)
    return [file for file in files if file not in copies]


def _belong_together(files: list[Path], folder: Path) -> bool:
    if all(map(is_metadata_file, files)):
        return len({file.parent for file in files}) == len(files)
    splits = Counter(implied_split(file, folder) for file in files)
    # COCO has both a test and a test-dev file.
    return not splits[None] and splits["train"] <= 1 and splits["val"] <= 1
