"""Read COCO's JSON layout and Karpathy's."""

from pathlib import Path
from typing import Any

from keras_caption.data.annotations import Annotations, Entry
from keras_caption.data.file_names import clean_name
from keras_caption.data.readers.records import first_of, objects_in, required_name
from keras_caption.data.splits import stated_split
from keras_caption.errors import DataError


def read_coco(document: dict[str, Any], path: Path, annotations: Annotations) -> None:
    """Read `images`, and the `annotations` that refer to them by id."""
    entries: dict[str, Entry] = {}
    for place, image in objects_in(document, "images", path):
        image_id = required_name(image, "id", place)
        file_name = clean_name(image.get("file_name") or image.get("filename")) or image_id
        if image_id in entries:
            annotations.report("duplicate image", place, f"the id {image_id} is listed twice.")
        # COCO's test files have no annotations, whatever they are called.
        split = stated_split(image.get("split")) if document.get("annotations") else "test"
        entries[image_id] = annotations.add_image(file_name, place, split, image_id)

    first = first_of(document.get("annotations"))
    if "caption" not in first and {"bbox", "segmentation", "category_id"} & set(first):
        raise DataError(f"{path} holds COCO's object annotations. Use a captions_*.json file.")
    lists_images = bool(entries)
    for place, caption in objects_in(document, "annotations", path):
        image_id = required_name(caption, "image_id", place)
        if not lists_images:
            entries[image_id] = annotations.add_image(image_id, place, coco_id=image_id)
        if annotations.rejects(caption):
            continue
        if entry := entries.get(image_id):
            texts = caption.get("caption", caption.get("text"))
            for text in texts if isinstance(texts, list) else [texts]:
                annotations.add_caption(entry, text, place, caption.get("id"))
        else:
            annotations.report("orphan caption", place, f"no image has the id {image_id}.")


def read_karpathy(document: dict[str, Any], path: Path, annotations: Annotations) -> None:
    """Read `images`, each with its split and its `sentences`."""
    for place, image in objects_in(document, "images", path):
        file_name = required_name(image, "filename", place)
        split = stated_split(image.get("split"))
        entry = annotations.add_image(file_name, place, split, clean_name(image.get("cocoid")))
        if entry.place is not place:
            annotations.report("duplicate image", place, f"{file_name} is listed twice.")
        if folder := clean_name(image.get("filepath")):
            entry.location = f"{folder}/{file_name}"
        sentences = image.get("sentences") or []
        if not isinstance(sentences, list):
            raise place.error("'sentences' is not a list.")
        for sentence in sentences:
            fields = sentence if isinstance(sentence, dict) else {"raw": sentence}
            text = fields.get("raw")
            if "raw" not in fields and isinstance(fields.get("tokens"), list):
                text = " ".join(map(str, fields["tokens"]))
            if not annotations.rejects(fields):
                annotations.add_caption(entry, text, place, fields.get("sentid"))
