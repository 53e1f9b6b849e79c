"""Train, val and test: read from names and lists where they are given, and made where not."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from keras_caption.data.annotations import Annotations, Entry, Place
from keras_caption.data.dataset import SPLITS, Dataset
from keras_caption.data.names import NameIndex, base_name
from keras_caption.errors import DataError
from keras_caption.files import write_text
from keras_caption.images import visible_files
from keras_caption.text.decoding import read_text

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT = 5000

SPLIT_SPELLINGS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_LIST_NAME = re.compile(
    rf"(?:flickr_?\d+k[._])?({'|'.join(SPLIT_SPELLINGS)})[._-]?(?:images|ids|list)?\.(?:txt|lst)(?:\.gz)?",
    re.IGNORECASE,
)
# Heads the lists of a made split, so that reading them back does not make it official.
_MADE_HERE = "# Made by keras_caption from a hash of each image's id."


def stated_split(value: object, place: Place) -> str | None:
    """The split that a cell or a JSON field states. None if it is blank."""
    word = "" if value is None else str(value).strip().lower()
    if word and word not in SPLIT_SPELLINGS:
        raise place.error(f"{word[:40]!r} is not a split. Use train, val or test.")
    return SPLIT_SPELLINGS.get(word)


def split_in_file_name(path: Path) -> str | None:
    """The split in a name such as `captions_val2017.json`, unless it names several."""
    words = re.findall(r"[a-z]+", path.name.lower().replace("test-dev", "test"))
    named = {SPLIT_SPELLINGS[word] for word in words if word in SPLIT_SPELLINGS}
    return named.pop() if len(named) == 1 else None


def split_in_folder_names(folders: Iterable[str]) -> str | None:
    """The split of the first folder with a name such as `train` or `val2017`."""
    words = (folder.lower().rstrip("0123456789") for folder in folders)
    return next((SPLIT_SPELLINGS[word] for word in words if word in SPLIT_SPELLINGS), None)


def find_split_lists(files: Iterable[Path]) -> dict[Path, str]:
    """Those of `files` that are named as lists of images, each with its split."""
    matches = ((file, _LIST_NAME.fullmatch(file.name)) for file in files)
    return {file: SPLIT_SPELLINGS[match[1].lower()] for file, match in matches if match}


def split_lists_in(folder: Path) -> dict[Path, str]:
    """The lists in `folder` itself, or else in the nearest folder under it that has some."""
    lists = find_split_lists(visible_files(folder))
    if not lists:
        raise DataError(
            f"{folder} is not a folder with split lists, such as train.txt, val.txt and test.txt."
        )
    nearest = next(iter(lists)).parent
    return {file: split for file, split in lists.items() if file.parent == nearest}


def apply_split_lists(annotations: Annotations, lists: dict[Path, str]) -> bool:
    """Replace all splits by those of `lists`. Returns whether the lists are official."""
    entries = annotations.entries.values()
    index = NameIndex((entry.id, entry.location, entry) for entry in entries)
    for entry in entries:
        entry.split = None
    official = True
    for file, split in lists.items():
        for line, name in enumerate(map(str.strip, read_text(file).split("\n")), start=1):
            place = Place(file, line)
            if name == _MADE_HERE:
                official = False
            elif listed := name and index.find(name):
                if listed.split == split:
                    annotations.report("duplicate image", place, f"{name} is listed twice.")
                annotations.assign_split(listed, split, place)
            elif name:
                annotations.report("no caption", place, f"{name} is listed but has no captions.")
    if not any(entry.split for entry in entries):
        raise DataError(
            f"The split lists in {next(iter(lists)).parent} name none of the annotated images, "
            f"such as {base_name(next(iter(entries)).file_name)}."
        )
    return official


def make_missing_splits(entries: list[Entry]) -> str | None:
    """Hold images out where training would lack a split. Returns a note if it did."""
    given = {entry.split for entry in entries if entry.captions}
    pool = [entry for entry in entries if entry.captions and entry.split != "test"]
    if given == {"train", "test"}:
        _hold_out(pool, ("val",))
        return "There is no val split, so one is held out of train by a hash of each image's id."
    if given in ({None}, {"train"}, {"val"}):
        _hold_out(pool, ("val", "test"))
        return (
            "The data has no division into train, val and test, so one is made by a hash of each "
            "image's id. Its scores are not comparable with published ones."
        )
    return None


def write_split_lists(dataset: Dataset, folder: str | Path) -> None:
    """Save the splits as train.txt, val.txt and test.txt, for `split_lists=` to read back."""
    heading = [] if dataset.official_splits else [_MADE_HERE]
    for split in SPLITS:
        lines = heading + [example.id for example in dataset.split(split)]
        write_text(Path(folder) / f"{split}.txt", "".join(f"{line}\n" for line in lines))


def _hold_out(pool: list[Entry], splits: tuple[str, ...]) -> None:
    """Divide `pool` so that an image's split does not depend on which others there are."""
    draws = {entry: _draw(entry.id) for entry in pool}
    ranked = sorted(pool, key=draws.__getitem__)
    # Only tiny and huge sets bend that rule. CIDEr needs two images, and train needs one.
    fewest = 2 if len(pool) >= 10 else 1
    taken = 0
    for number, split in enumerate(splits):
        high = (number + 1) * HELD_OUT_SHARE
        drawn = sum(draws[entry] < high for entry in ranked[taken:])
        room = max(len(pool) - taken - (len(splits) - number), len(pool) - taken > 1)
        size = min(max(drawn, fewest), room)
        for rank, entry in enumerate(ranked[taken : taken + size]):
            entry.split = split if rank < MAX_HELD_OUT else "train"
        taken += size
    for entry in ranked[taken:]:
        entry.split = "train"


def _draw(image_id: str) -> float:
    digest = hashlib.sha256(image_id.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8], "big") / 2**64
