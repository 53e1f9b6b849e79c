"""Parquet tables, as Hugging Face publishes them: the images inside, or their paths."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from keras_caption.data.annotations import REJECTION_FLAGS, Annotations, Place
from keras_caption.data.file_names import base_name, clean_name, names_image
from keras_caption.data.options import DataOptions
from keras_caption.data.readers.columns import (
    IMAGE_NAMES,
    SAMPLE_ROWS,
    Row,
    ambiguity,
    choose_columns,
    column_named,
    matching,
    name_in,
)
from keras_caption.data.readers.parquet_file import EmbeddedImage, ParquetFile, list_images, unpack
from keras_caption.errors import ConfigError, ImageError
from keras_caption.images import load_image


class ParquetShard(NamedTuple):
    """A file, with the split and the folder that its name and place imply."""

    path: Path
    split: str | None
    folder: str


def read_parquet(
    shards: Sequence[ParquetShard],
    annotations: Annotations,
    options: DataOptions,
    need_images: bool,
) -> None:
    """Add all the files together, because one name may stand for other images in another."""
    options.refuse_unused("parquet")
    if options.encoding and not options.split_lists:
        raise ConfigError("--encoding does not apply to the parquet layout. Leave it out.")
    files = [(shard, ParquetFile(shard.path)) for shard in shards]
    tables = [_Table(shard, file, options) for shard, file in files if file.size]
    names = _names([image for table in tables for image in table.images], annotations)
    for table in tables:
        places = list(table.add_rows(names, annotations))
        if need_images and table.inside:
            unpack(table.file, table.inside, table.images, places)


class _Table:
    """One file's columns, and for each row what is known of its image."""

    def __init__(self, shard: ParquetShard, file: ParquetFile, options: DataOptions) -> None:
        self.shard, self.file = shard, file
        sample = list(islice(file.texts(file.columns), SAMPLE_ROWS))
        asked = options.image_column and column_named(options.image_column, file.columns, file.path)
        self.inside = asked if asked in file.binary_columns else _image_column(file)
        self.images: list[EmbeddedImage] = []
        self.coco_id = next(iter(matching("cocoid", file.text_columns)), None)
        if not self.inside:
            self.columns = choose_columns(file.columns, sample, options, file.path)
            return

        images = list_images(file, self.inside)
        named_by = asked if asked in file.text_columns else _name_column(file, sample, images)
        rows = file.texts([named_by]) if named_by else ({} for _ in images)
        self.images = [
            image._replace(name=name_in(row.get(named_by or "")) or image.name)
            for image, row in zip(images, rows, strict=True)
        ]
        options = options.model_copy(update={"image_column": self.inside})
        self.columns = choose_columns(file.columns, sample, options, file.path)

    def add_rows(
        self, names: dict[EmbeddedImage, str], annotations: Annotations
    ) -> Iterator[Path | None]:
        """Add each row, and yield the place of the image inside it."""
        columns, path = self.columns, self.file.path
        columns.explain_choice(self.file.columns, path, annotations)
        annotations.implied_split = self.shard.split
        used = [columns.image, *columns.captions, columns.split, columns.number, self.coco_id]
        used.append(columns.alias)
        for number, row in enumerate(self.file.texts([*filter(None, used), *REJECTION_FLAGS])):
            image = self.images[number] if self.inside else None
            if image:
                row[columns.image] = names.get(image, image.name)
            # The bytes say which image it is, in whichever folder the file lies.
            annotations.implied_folder = "" if image in names else self.shard.folder
            entry = columns.add_row(row, Place(path, item=f"row {number}"), annotations)
            if entry and self.coco_id:
                entry.id = entry.id or clean_name(row[self.coco_id])
            if entry and image and image.digest:
                entry.image = entry.image or image.place(entry.file_name)
                yield entry.image
            else:
                yield None


def _image_column(file: ParquetFile) -> str | None:
    """Return the column of bytes that is headed as the image, or else the one that holds images."""
    ranks = (matching(pattern, file.binary_columns) for pattern in IMAGE_NAMES[:2])
    found = next(filter(None, ranks), None) or [
        column for column in file.binary_columns if _holds_images(file, column)
    ]
    if len(found) > 1:
        raise ambiguity(file.path, "several columns of images", found, "--image-column")
    return found[0] if found else None


def _holds_images(file: ParquetFile, column: str) -> bool:
    for content, path in islice(file.images(column), 8):
        with contextlib.suppress(ImageError):
            return bool(names_image(path) or load_image(content))
    return False


def _name_column(
    file: ParquetFile, sample: Sequence[Row], images: Sequence[EmbeddedImage]
) -> str | None:
    """Return a column of file names, or of image ids if the images bring no names of their own."""
    by_file_name = [
        column
        for pattern in IMAGE_NAMES
        for column in matching(pattern, file.text_columns)
        if any(names_image(row[column]) for row in sample)
    ]
    is_named = any(image.name for image in images)
    by_id = [] if is_named else matching(IMAGE_NAMES[2], file.text_columns)
    return next(iter(by_file_name + by_id), None)


def _names(images: Sequence[EmbeddedImage], annotations: Annotations) -> dict[EmbeddedImage, str]:
    """Return a name for each image that is inside. It does not depend on the order of the rows."""
    inside = sorted({image for image in images if image.digest})
    digests = defaultdict(set)
    known: dict[str, str] = {}
    for image in inside:
        if image.name:
            digests[image.name].add(image.digest)
            known.setdefault(image.digest, image.name)
    names = {}
    for image in inside:
        name = image.name or known.get(image.digest, "")
        if not name:
            name = f"picture-{image.digest[:16]}"
        elif len(digests[name]) > 1:
            annotations.note(
                "Different images share a name, so each is led by a checksum of its bytes."
            )
            name = f"{image.digest[:16]}-{base_name(name)}"
        names[image] = name
    return names
