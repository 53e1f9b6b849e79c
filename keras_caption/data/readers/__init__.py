"""The readers of annotation files: `coco`, `records`, `table`, `sidecar` and `parquet`.

A new layout is a file here that adds what it reads to `Annotations`, a branch in
`read_annotation_file`, and a name in `options.Format`.
"""

import re
from pathlib import Path

from keras_caption.data.annotations import Annotations
from keras_caption.data.options import DataOptions
from keras_caption.data.readers import coco, records, table
from keras_caption.errors import DataError
from keras_caption.text_files import parse_json_values, read_blocks, read_text

_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{"\]])')


def is_json(text: str, path: Path) -> bool:
    """Return True if a file is JSON or JSON Lines, by its suffix or its start."""
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    return bool(suffixes & {".json", ".jsonl", ".jsonlines", ".ndjson"} or _JSON_START.match(text))


def read_annotation_file(path: Path, annotations: Annotations, options: DataOptions) -> str:
    """Add a file's images and captions to `annotations`, and return the name of its layout."""
    _refuse_archive(path)
    text = read_text(path, options.encoding)
    if not text or text.isspace():
        raise DataError(f"{path} is empty.")
    if ".lemma." in path.name:
        annotations.notes.append(f"{path.name} holds lemmas ('a dog be run'), not real captions.")
    # An imagefolder is a way to arrange files. Each of them is a table or JSON Lines.
    layout: str | None = None if options.format == "imagefolder" else options.format

    if layout in ("coco", "karpathy", "jsonl") or (not layout and is_json(text, path)):
        values = parse_json_values(text, path)
        del text
        layout = layout or records.json_format(values)
        options.refuse_unused(layout)
        if layout == "jsonl":
            records.read_records(values, path, annotations, options)
        elif len(values) > 1 or not isinstance(values[0][1], dict):
            raise DataError(f"{path} is not in the {layout} layout: one object with 'images'.")
        else:
            read = coco.read_coco if layout == "coco" else coco.read_karpathy
            read(values[0][1], path, annotations)
        return layout
    options.refuse_unused("table")
    table.read_table(text, path, annotations, options)
    return table.table_format(text)


def _refuse_archive(path: Path) -> None:
    start = next(read_blocks(path), b"") if path.is_file() else b""  # A pipe is read only once.
    if start[257:263] in (b"ustar\0", b"ustar "):
        raise DataError(f"{path} is a tar archive. Unpack it with `tar -xf`, and give the folder.")
    if start.startswith(b"PK\x03\x04"):
        raise DataError(
            f"{path} is not text. If it is a zip archive, unpack it and give the folder. "
            "Save a workbook as CSV."
        )
