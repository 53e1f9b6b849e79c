"""A text file beside each image."""

from collections import defaultdict
from pathlib import Path

from keras_caption.data.annotations import Annotations, Place
from keras_caption.data.names import clean_name
from keras_caption.data.options import DataOptions
from keras_caption.data.splits import find_split_lists, split_in_folder_names
from keras_caption.folders import is_image_name
from keras_caption.text_files import read_text


def pair_sidecars(files: list[Path], extension: str | None) -> dict[Path, list[Path]]:
    """Return each text file that is named after images, with those images."""
    texts = {(file.parent, file.stem): file for file in _texts(files, extension)}
    pairs = defaultdict(list)
    for file in files:
        if is_image_name(file.name):
            # `a.jpg.txt` is how `a.jpg` and `a.png` get captions of their own.
            text = texts.get((file.parent, file.name)) or texts.get((file.parent, file.stem))
            if text:
                pairs[text].append(file)
    return dict(pairs)


def read_sidecars(
    folder: Path, files: list[Path], annotations: Annotations, options: DataOptions
) -> None:
    """Add each image's text file to `annotations`, and report those that do not pair up."""
    options.refuse_unused("sidecar")
    extension = options.sidecar_extension
    pairs = pair_sidecars(files, extension)
    for text, images in pairs.items():
        if len(images) > 1:
            names = " and ".join(image.name for image in images)
            message = (
                f"it could describe {names}, so they are left out. "
                f"Name it {images[0].name}{text.suffix} to say which."
            )
            annotations.report("ambiguous image", Place(text), message)
            continue
        relative = images[0].relative_to(folder)
        split = split_in_folder_names(relative.parent.parts)
        entry = annotations.add_image(clean_name(relative.as_posix()), Place(text), split)
        content = read_text(text, options.encoding)
        lines = [content] if options.sidecar_captions == "whole" else content.split("\n")
        filled = [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]
        if len(filled) > 1 and not options.sidecar_captions:
            annotations.note(
                "Each line of a text file is taken as one caption. "
                "If a whole file is one, give --sidecar-captions whole."
            )
        for number, line in filled or [(1, "")]:
            annotations.add_caption(entry, line, Place(text, number))

    text_of = {image: text for text, images in pairs.items() for image in images}
    for file in files:
        if is_image_name(file.name) and file not in text_of:
            name = f"{file.stem}.{(extension or 'txt').lstrip('.')}"
            annotations.report("no caption", Place(file), f"there is no {name}; left out.")
    read_for = {(p.parent, name): text for p, text in text_of.items() for name in (p.stem, p.name)}
    lists = find_split_lists(files)
    for text in _texts(files, extension):
        if text in pairs or text in lists:
            continue
        if (read := read_for.get((text.parent, text.stem))) and read.suffix != text.suffix:
            annotations.note(
                f"Where an image has both, its {read.suffix} file is read and not its "
                f"{text.suffix} file. For those, give --sidecar-extension {text.suffix[1:]}."
            )
        else:
            message = f"{read.name} is read instead." if read else "no image has its name."
            annotations.report("orphan caption", Place(text), message)


def _texts(files: list[Path], extension: str | None) -> list[Path]:
    """Return the files that may be sidecars. Of two with one stem, the later is read."""
    suffixes = [f".{extension.lstrip('.').lower()}"] if extension else [".caption", ".txt"]
    return [file for suffix in suffixes for file in files if file.suffix.lower() == suffix]
