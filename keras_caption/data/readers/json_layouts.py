"""COCO's JSON, Karpathy's JSON, and records in JSON Lines or in one JSON document."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_caption.data.annotations import Annotations, Entry, Place
from keras_caption.data.names import clean_name
from keras_caption.data.options import DataOptions
from keras_caption.data.readers.columns import SAMPLE_ROWS, choose_columns
from keras_caption.data.splits import stated_split
from keras_caption.errors import DataError
from keras_caption.images import is_image_name

Values = list[tuple[int, Any]]
Records = list[tuple[Place, dict[str, Any]]]


def json_format(values: Values) -> str:
    document = values[0][1]
    if len(values) > 1 or not isinstance(document, dict):
        return "jsonl"
    images, captions = _first_of(document.get("images")), _first_of(document.get("annotations"))
    if "sentences" in images:
        return "karpathy"
    if "image_id" in captions or ("id" in images and not {"caption", "captions"} & set(images)):
        return "coco"
    return "jsonl"


def read_coco(values: Values, path: Path, annotations: Annotations) -> None:
    document = _document(values, path, "COCO")
    entries: dict[str, Entry] = {}
    for place, image in _objects(document, "images", path):
        image_id = _required_name(image, "id", place)
        file_name = clean_name(image.get("file_name") or image.get("filename")) or image_id
        if image_id in entries:
            annotations.report("duplicate image", place, f"the id {image_id} is listed twice.")
        # COCO's test files have no annotations, whatever they are called.
        split = stated_split(image.get("split"), place) if document.get("annotations") else "test"
        entries[image_id] = annotations.add_image(file_name, place, split, image_id)

    first = _first_of(document.get("annotations"))
    if "caption" not in first and {"bbox", "segmentation", "category_id"} & set(first):
        raise DataError(f"{path} holds COCO's object annotations. Use a captions_*.json file.")
    lists_images = bool(entries)
    for place, caption in _objects(document, "annotations", path):
        image_id = _required_name(caption, "image_id", place)
        if not lists_images:
            entries[image_id] = annotations.add_image(image_id, place, coco_id=image_id)
        if entry := entries.get(image_id):
            annotations.add_caption(entry, caption.get("caption"), place, caption.get("id"))
        else:
            annotations.report("orphan caption", place, f"no image has the id {image_id}.")


def read_karpathy(values: Values, path: Path, annotations: Annotations) -> None:
    for place, image in _objects(_document(values, path, "Karpathy"), "images", path):
        file_name = _required_name(image, "filename", place)
        split = stated_split(image.get("split"), place)
        entry = annotations.add_image(file_name, place, split, clean_name(image.get("cocoid")))
        if entry.place is not place:
            annotations.report("duplicate image", place, f"{file_name} is listed twice.")
        if folder := clean_name(image.get("filepath")):
            entry.location = f"{folder}/{file_name}"
        sentences = image.get("sentences") or []
        if not isinstance(sentences, list):
            raise place.error("'sentences' is not a list.")
        for sentence in sentences:
            number = sentence.get("sentid") if isinstance(sentence, dict) else None
            annotations.add_caption(entry, _sentence_text(sentence), place, number)


def read_records(
    values: Values, path: Path, annotations: Annotations, options: DataOptions
) -> None:
    records = as_records(values, path)
    sample = [record for _, record in records[:SAMPLE_ROWS]]
    keys = list(dict.fromkeys(key for record in sample for key in record))
    columns = choose_columns(keys, sample, options, path)
    for place, record in records:
        columns.add_row(record, place, annotations)


def as_records(values: Values, path: Path) -> Records:
    """The objects of JSON Lines, of a list, of a wrapped list, or of `{"a.jpg": caption}`."""
    document = values[0][1]
    items = [(Place(path, line), value) for line, value in values]
    if len(values) == 1 and isinstance(document, list):
        items = [(Place(path, item=f"[{index}]"), item) for index, item in enumerate(document)]
    elif len(values) == 1 and isinstance(document, dict):
        if any(map(is_image_name, document)):
            return [
                (Place(path, item=name), _record_of(name, value))
                for name, value in document.items()
            ]
        lists = [key for key, value in document.items() if _first_of(value)]
        is_one_record = any(is_image_name(clean_name(value)) for value in document.values())
        if len(lists) == 1 and not is_one_record:
            return list(_objects(document, lists[0], path))
    for place, item in items:
        if not isinstance(item, dict):
            raise place.error("expected an object with an image and its caption.")
    if not items:
        raise DataError(f"{path} holds an empty list.")
    return items


def _record_of(name: str, value: Any) -> dict[str, Any]:
    return {"image": name} | (value if isinstance(value, dict) else {"caption": value})


def _first_of(items: Any) -> dict[str, Any]:
    """The first of a list of objects. Empty for anything else."""
    return items[0] if isinstance(items, list) and items and isinstance(items[0], dict) else {}


def _document(values: Values, path: Path, layout: str) -> dict[str, Any]:
    document = values[0][1]
    if len(values) > 1 or not isinstance(document, dict):
        raise DataError(f"{path} is not in {layout}'s layout, which is one object with 'images'.")
    return document


def _objects(
    document: dict[str, Any], key: str, path: Path
) -> Iterator[tuple[Place, dict[str, Any]]]:
    items = document.get(key) or []
    if not isinstance(items, list):
        raise DataError(f"{path}: '{key}' is not a list.")
    for index, item in enumerate(items):
        place = Place(path, None, f"{key}[{index}]")
        if not isinstance(item, dict):
            raise place.error("expected an object.")
        yield place, item


def _required_name(item: dict[str, Any], key: str, place: Place) -> str:
    if name := clean_name(item.get(key)):
        return name
    raise place.error(f"'{key}' is missing, or is neither text nor a whole number.")


def _sentence_text(sentence: Any) -> Any:
    if not isinstance(sentence, dict):
        return sentence
    tokens = sentence.get("tokens")
    if "raw" not in sentence and isinstance(tokens, list):
        return " ".join(map(str, tokens))
    return sentence.get("raw")
