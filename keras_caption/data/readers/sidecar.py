"""A text file beside each picture, with one caption a line."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from keras_caption.data.annotations import Annotations, Place
from keras_caption.data.names import clean_name
from keras_caption.data.splits import find_split_lists, split_in_folder_names
from keras_caption.images import is_image_name
from keras_caption.text.decoding import read_text

_SUFFIXES = (".txt", ".caption")


def pair_sidecars(files: list[Path]) -> dict[Path, list[Path]]:
    """Each text file that is named after pictures, with those pictures."""
    texts = {(file.parent, file.stem): file for file in _texts(files)}
    pairs = defaultdict(list)
    for file in files:
        if is_image_name(file.name):
            # `a.jpg.txt` is how `a.jpg` and `a.png` get captions of their own.
            text = texts.get((file.parent, file.name)) or texts.get((file.parent, file.stem))
            if text:
                pairs[text].append(file)
    return dict(pairs)


def read_sidecars(
    folder: Path, files: list[Path], annotations: Annotations, encoding: str | None
) -> None:
    pairs = pair_sidecars(files)
    for text, pictures in pairs.items():
        if len(pictures) > 1:
            names = " and ".join(picture.name for picture in pictures)
            message = (
                f"it could describe {names}, so they are left out. "
                f"Name it {pictures[0].name}{text.suffix} to say which."
            )
            annotations.report("ambiguous image", Place(text), message)
            continue
        relative = pictures[0].relative_to(folder)
        split = split_in_folder_names(relative.parent.parts)
        entry = annotations.add_image(clean_name(relative.as_posix()), Place(text), split)
        lines = enumerate(read_text(text, encoding).split("\n"), start=1)
        for number, line in [(number, line) for number, line in lines if line.strip()] or [(1, "")]:
            annotations.add_caption(entry, line, Place(text, number))

    paired = {picture for pictures in pairs.values() for picture in pictures}
    for file in files:
        if is_image_name(file.name) and file not in paired:
            annotations.report("no caption", Place(file), f"there is no {file.stem}.txt; left out.")
    lists = find_split_lists(files)
    for text in _texts(files):
        if text not in pairs and text not in lists:
            annotations.report("orphan caption", Place(text), "no picture has its name.")


def _texts(files: Iterable[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in _SUFFIXES]
