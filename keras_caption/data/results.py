"""Predicted captions: read from JSON or a table, and written in COCO's results format."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from keras_caption.data.annotations import Place, clean_caption
from keras_caption.data.dataset import Dataset, Example
from keras_caption.data.file_names import clean_name
from keras_caption.data.options import DataOptions
from keras_caption.data.readers import is_json
from keras_caption.data.readers.columns import captions_in, plain
from keras_caption.data.readers.records import as_records, json_format
from keras_caption.data.readers.table import parse_table
from keras_caption.errors import DataError
from keras_caption.files import is_ours
from keras_caption.progress import warn
from keras_caption.text_files import parse_json_values, read_text

Records = Iterable[tuple[Place, dict[str, Any]]]

# As `plain` spells them. Earlier keys win.
_IMAGE_KEYS = (
    *("imageid", "image", "filename", "imagename", "imagepath", "imgid", "img", "file", "path"),
    *("filepath", "imagefile", "photo", "picture", "id", "name"),
)
# Beside a prediction, `caption` is the reference.
_CAPTION_KEYS = (
    *("prediction", "predictions", "predicted", "pred", "predictedcaption", "predcaption"),
    *("generatedcaption", "generatedtext", "generated", "hypothesis"),
    *("caption", "captions", "text", "output"),
)
# What `caption` may print after the text.
_NUMBERS = ("score", "match")
_NUMBER = re.compile(r"-?(\d+([.,]\d*)?|inf)")
_FORMULA_GUARD = re.compile(r"""(^|;)'(?=[\s"]*[-=+@－＝＋＠])""")


def read_results(path: str | os.PathLike[str]) -> dict[str, str]:
    """Return the caption of each image in a results file, by the id or name that the file gives it.

    The file holds JSON records such as `{"image_id": ..., "caption": ...}`, captions keyed by id,
    a table, or any output of the `caption` command. Of an n-best list, the first counts. An empty
    caption stays: it is a prediction, and scores nothing.
    """
    file = Path(path)
    text = read_text(file)
    records = _json_records(text, file) if is_json(text, file) else _table_records(text, file)
    captions: dict[str, str] = {}
    for place, record in records:
        fields = {plain(key): value for key, value in record.items()}
        if not captions and len(keys := [key for key in _CAPTION_KEYS if key in fields]) > 1:
            warn(f"{file} has both '{keys[0]}' and '{keys[1]}'. '{keys[0]}' is scored.")
        image_id, caption = _prediction(fields, place)
        if image_id in captions:
            raise place.error(f"{image_id} has a second caption. Results hold one for each image.")
        captions[image_id] = caption
    if not captions:
        raise DataError(f"{file} holds no predictions.")
    return captions


def results_json(examples: Iterable[Example], captions: Iterable[str]) -> list[dict[str, Any]]:
    """Return a caption for each example, as pycocoevalcap and the COCO server take them."""
    return [
        {"image_id": int(example.id) if _has_coco_id(example) else example.id, "caption": caption}
        for example, caption in zip(examples, captions, strict=True)
    ]


def holds_results(file: Path, dataset: Dataset) -> bool:
    """Return True if `file` holds results that we wrote, and not the annotations of `dataset`."""
    references = {text for example in dataset.examples for text in example.captions}
    return is_ours(file, "results") and not references.issuperset(read_results(file).values())


def _json_records(text: str, file: Path) -> Records:
    values = parse_json_values(text, file)
    document = values[0][1]
    if json_format(values) != "jsonl" and "images" in document:
        raise DataError(
            f'{file} holds annotations, not results: a list of {{"image_id", "caption"}} objects.'
        )
    return as_records(values, file)


def _table_records(text: str, file: Path) -> Iterator[tuple[Place, dict[str, Any]]]:
    layout, lines = parse_table(text, file, DataOptions())
    names = list(map(plain, layout.names))
    if not (has_header := names[0] != "column1" or names[1] != "column2"):
        names = ["image", "caption", *(_NUMBERS if layout.delimiter == "\t" else [])]
    elif {*names}.isdisjoint(_CAPTION_KEYS):
        raise DataError(f"{file} has no column of predictions. Name it 'caption'.")
    previous = None
    for line in lines:
        cells, place = line.cells, Place(file, line.number)
        unguarded = (_FORMULA_GUARD.sub(r"\1", cell) for cell in cells)
        record: dict[str, Any] = dict(zip(names, unguarded, strict=False))
        record |= {key: captions_in(record[key]) or "" for key in _CAPTION_KEYS if key in record}
        has_score, has_match = (bool(_NUMBER.fullmatch(str(record.get(key)))) for key in _NUMBERS)
        used = len(names) if has_header else 2 + has_score + (has_score and has_match)
        if "".join(cells[used:]).strip():
            advice = "Quote the caption" if has_header else "Quote the caption, or add a header"
            raise place.error(f"this row has too many cells. {advice}.")
        image = _first_of(record, _IMAGE_KEYS)
        if not (has_score and image == previous):  # Otherwise it is the rest of an n-best list.
            yield place, record
        previous = image


def _prediction(fields: dict[str, Any], place: Place) -> tuple[str, str]:
    image_id = clean_name(_first_of(fields, _IMAGE_KEYS))
    if not image_id:
        raise place.error("'image_id' is missing, or is neither a COCO id nor a file name.")
    caption = _first_of(fields, _CAPTION_KEYS)
    if isinstance(caption, list) and len(caption) == 1:
        caption = caption[0]
    if isinstance(caption, dict):  # As in pycocoevalcap's {id: [{"caption": ...}]}.
        caption = _first_of(caption, _CAPTION_KEYS)
    if not isinstance(caption, str):
        raise place.error(f"the 'caption' of {image_id} is missing, or is not one text.")
    return image_id, clean_caption(caption, place)


def _first_of(fields: dict[str, Any], keys: Iterable[str]) -> Any:
    return next((fields[key] for key in keys if key in fields), None)


def _has_coco_id(example: Example) -> bool:
    return re.fullmatch(r"0|[1-9][0-9]{0,17}", example.id) is not None
