"""Read JSON records that hold an image and its captions, in a document of any shape."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from keras_caption.data.annotations import Annotations, Place
from keras_caption.data.dataset import SPLITS
from keras_caption.data.file_names import clean_name, is_url, names_image
from keras_caption.data.options import DataOptions
from keras_caption.data.readers.columns import SAMPLE_ROWS, choose_columns, names_a_column
from keras_caption.data.splits import stated_split
from keras_caption.errors import DataError
from keras_caption.folders import is_image_name

Values = list[tuple[int, Any]]
Records = list[tuple[Place, dict[str, Any]]]
_WRAPPERS = frozenset(("annotations", "captions", "data", "images", "references", "results"))


def read_records(
    values: Values, path: Path, annotations: Annotations, options: DataOptions
) -> None:
    """Add the records of a JSON file to `annotations`."""
    records = [(place, _flattened(record)) for place, record in as_records(values, path)]
    sample = [record for _, record in records[:SAMPLE_ROWS]]
    keys = list(dict.fromkeys(key for record in sample for key in record))
    columns = choose_columns(keys, sample, options, path)
    columns.explain_choice(keys, path, annotations)
    for place, record in records:
        columns.add_row(record, place, annotations)


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """Convert a task of Label Studio's full export to a record. Return others unchanged."""
    if not isinstance(record.get("data"), dict) or not isinstance(record.get("annotations"), list):
        return record
    captions: list[Any] = []
    for annotation in map(_object, record["annotations"]):
        if first_of(annotation.get("result")) and not annotation.get("was_cancelled"):
            for result in map(_object, annotation["result"]):
                if result.get("type") == "textarea":
                    text = _object(result.get("value")).get("text")
                    captions += text if isinstance(text, list) else [text]
    # What the task showed, such as a draft to correct, is not what was written.
    shown = {
        key: value
        for key, value in record["data"].items()
        if names_image(value) or is_url(value) or key == "split"
    }
    return (shown or record["data"]) | {"caption": captions}


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def json_format(values: Values) -> str:
    """Return the layout of a JSON file: "coco", "karpathy" or "jsonl"."""
    document = values[0][1]
    if len(values) > 1 or not isinstance(document, dict):
        return "jsonl"
    images, captions = first_of(document.get("images")), first_of(document.get("annotations"))
    if "sentences" in images:
        return "karpathy"
    if "image_id" in captions or ("id" in images and not {"caption", "captions"} & set(images)):
        return "coco"
    return "jsonl"


def as_records(values: Values, path: Path) -> Records:
    """Return the records of JSON Lines, a list, a wrapped list or `{name or id: caption}`."""
    document = values[0][1]
    items = [(Place(path, line), value) for line, value in values]
    if len(values) == 1 and isinstance(document, list):
        items = [(Place(path, item=f"[{index}]"), item) for index, item in enumerate(document)]
    elif len(values) == 1 and isinstance(document, dict):
        return _records_in(document, path) or items
    if not items:
        raise DataError(f"{path} holds an empty list.")
    return [(place, _as_record(item, place)) for place, item in items]


def _records_in(document: dict[str, Any], path: Path) -> Records:
    """Return the records that one object holds. Empty if it is a record itself."""
    if parts := _split_parts(document):
        return [
            (place, {"split": key} | record)
            for key, part in parts.items()
            if part
            for place, record in as_records([(1, part)], path)
        ]
    if any(map(is_image_name, document)) or _is_keyed_by_id(document):
        return [(Place(path, item=key), _record_of(key, value)) for key, value in document.items()]
    lists = [key for key, value in document.items() if first_of(value)]
    is_one_record = any(is_image_name(clean_name(value)) for value in document.values())
    if len(lists) == 1 and not is_one_record:
        return list(objects_in(document, lists[0], path))
    if rows := _rows_of_columns(document):
        return as_records([(1, rows)], path)
    wrapped = [value for value in document.values() if _is_keyed_by_id(value)]
    if len(wrapped) == 1 and not any(map(names_a_column, document.keys() - _WRAPPERS)):
        return _records_in(wrapped[0], path)
    return []


def _split_parts(document: dict[str, Any]) -> dict[str, Any]:
    """Return the members of an object that is keyed by split. Empty for any other object."""
    parts = {key: value for key, value in document.items() if isinstance(value, list | dict)}
    # `{"train": ["A train leaves"]}` holds the captions of an image.
    splits = {
        key: part
        for key, part in parts.items()
        if stated_split(key) in SPLITS
        and not (isinstance(part, list) and part and isinstance(part[0], str))
    }
    if len(splits) < 2:
        return splits if len(parts) == 1 and any(map(first_of, splits.values())) else {}
    # Records under another name are reported as being in no split. Metadata is passed over.
    fields = [first_of(part).keys() for part in splits.values() if first_of(part)]
    return splits | {key: part for key, part in parts.items() if first_of(part).keys() in fields}


def _as_record(item: Any, place: Place) -> dict[str, Any]:
    """Return a list item as a record. It may also be `{name: caption}` or `[name, caption]`."""
    if isinstance(item, dict):
        is_short = len(item) == 1 and not _is_heading(*item)
        return _record_of(*item, *item.values()) if is_short else item
    if isinstance(item, list) and len(item) == 2 and is_image_name(clean_name(item[0])):
        return _record_of(*item)
    raise place.error("expected an object with an image and its caption.")


def _is_heading(key: str) -> bool:
    """Return True if `key` names a field, as `image` does and `image_01` does not."""
    return names_a_column(key) and not key[-1].isdecimal()


def _rows_of_columns(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the records of a table as pandas writes it: by columns, or as `columns` and `data`."""
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list) and {*map(type, rows)} == {list}:
        return [dict(zip(map(str, names), row, strict=False)) for row in rows]
    columns = [dict(enumerate(c)) if isinstance(c, list) else c for c in document.values()]
    if sum(map(_is_heading, document)) < 2 or any(map(first_of, document.values())):
        return []
    if not all(isinstance(c, dict) and c.keys() == columns[0].keys() for c in columns):
        return []
    return [dict(zip(document, (c[row] for c in columns), strict=True)) for row in columns[0]]


def _is_keyed_by_id(document: Any) -> bool:
    """Return True if an object's keys name images, not a record's fields or a file's parts."""
    if not isinstance(document, dict) or not document or not _WRAPPERS.isdisjoint(document):
        return False
    if 10 * sum(map(_is_heading, islice(document, 100))) > len(document):
        return False
    values = list(document.values())
    if len(values) == 1 and not isinstance(values[0], str):
        inner = first_of(values[0]) or values[0]
        if isinstance(inner, dict):  # One image, or a wrapper under a name that we do not know?
            return any(map(str.isdecimal, next(iter(document)))) and any(map(names_a_column, inner))
    if all(isinstance(value, dict) for value in values):
        return bool(set(values[0]).intersection(*values))
    is_one_record = any(is_image_name(clean_name(value)) for value in values)
    return not is_one_record and all(isinstance(value, str | list | None) for value in values)


def _record_of(name: str, value: Any) -> dict[str, Any]:
    return {"image": name} | (value if isinstance(value, dict) else {"caption": value})


def first_of(items: Any) -> dict[str, Any]:
    """Return the first of a list of objects. Empty for anything else."""
    return items[0] if isinstance(items, list) and items and isinstance(items[0], dict) else {}


def objects_in(
    document: dict[str, Any], key: str, path: Path
) -> Iterator[tuple[Place, dict[str, Any]]]:
    """Yield the objects in the list `document[key]`, each with its place."""
    items = document.get(key) or []
    if not isinstance(items, list):
        raise DataError(f"{path}: '{key}' is not a list.")
    for index, item in enumerate(items):
        place = Place(path, None, f"{key}[{index}]")
        if not isinstance(item, dict):
            raise place.error("expected an object.")
        yield place, item


def required_name(item: dict[str, Any], key: str, place: Place) -> str:
    """Return `item[key]` as an id or a file name, or raise."""
    if name := clean_name(item.get(key)):
        return name
    raise place.error(f"'{key}' is missing, or is neither text nor a whole number.")
