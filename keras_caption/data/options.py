"""The settings for reading a data set, and `data.limit`."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, get_args

import pydantic
from pydantic import Field, PositiveInt

from keras_caption.checksums import checksum
from keras_caption.data.dataset import SPLITS, Dataset, Example
from keras_caption.errors import ConfigError, suggestion
from keras_caption.settings import Settings

Format = Literal[
    "flickr", "karpathy", "coco", "imagefolder", "table", "jsonl", "sidecar", "parquet"
]
_ONLY_FOR = {
    **dict.fromkeys(
        ("image_column", "caption_columns", "split_column"), ("flickr", "table", "jsonl", "parquet")
    ),
    "delimiter": ("flickr", "table"),
    **dict.fromkeys(("sidecar_extension", "sidecar_captions"), ("sidecar",)),
}


class DataOptions(Settings):
    """The keyword arguments of `load_dataset`. Each is detected when it is left out.

    Example:
        >>> DataOptions(delimiter="tab", caption_columns="text").caption_columns
        ('text',)
    """

    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)

    format: Format | None = Field(
        default=None, description=f"the layout: {', '.join(get_args(Format))}"
    )
    split_lists: str | None = Field(
        default=None,
        description="a folder with train, val and test lists, or 'flickr8k' for its own",
    )
    image_column: str | None = Field(default=None, description="the column that names the image")
    caption_columns: tuple[str, ...] | None = Field(
        default=None, description="the columns of captions"
    )
    split_column: str | None = Field(
        default=None, description="the column that says train, val or test"
    )
    delimiter: str | None = Field(
        default=None, description="the character between columns, or 'tab'"
    )
    encoding: str | None = Field(
        default=None, description="the text encoding, such as cp1251 or gbk"
    )
    sidecar_extension: str | None = Field(
        default=None,
        pattern=r"^\.?[\w-]+$",
        description="which text file beside each image, such as txt or caption",
    )
    sidecar_captions: Literal["lines", "whole"] | None = Field(
        default=None,
        description="'lines' (the default) if each line of it is a caption, or 'whole'",
    )
    markup: Literal["drop", "keep"] | None = Field(
        default=None,
        description="'drop' (the default) markers such as <start> and HTML tags, or 'keep' them",
    )

    def refuse_unused(self, layout: str) -> None:
        """Raise a ConfigError if an option was given that means nothing to this layout."""
        for name, layouts in _ONLY_FOR.items():
            if getattr(self, name) is not None and layout not in layouts:
                flag = name.replace("_", "-")
                raise ConfigError(f"--{flag} does not apply to the {layout} layout. Leave it out.")

    @pydantic.field_validator("split_lists", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @pydantic.field_validator("caption_columns", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str | int) else value

    @pydantic.field_validator("delimiter", mode="before")
    @classmethod
    def _spelled_tab(cls, value: Any) -> Any:
        value = "\t" if value in ("tab", "\\t") else value
        if value is not None and (len(str(value)) != 1 or str(value) in '"\r\n'):
            raise ValueError(f"{value!r} is not one character between columns, or 'tab'.")
        return value


def _checked(value: Any, validate: pydantic.ValidatorFunctionWrapHandler) -> Any:
    """Return one spelling for each meaning, so that equal limits make equal recipes."""
    if isinstance(value, Mapping):
        if unknown := [str(name) for name in value if name not in SPLITS]:
            raise ValueError(f"there is no split '{unknown[0]}'. {suggestion(unknown[0], SPLITS)}")
        value = {split: value[split] for split in SPLITS if value.get(split) is not None}
    try:
        limit = validate(value)
    except pydantic.ValidationError:
        raise ValueError(
            f"{value!r:.60} is neither a whole number above 0 nor one for each of some splits, "
            "such as {train: 1000}."
        ) from None
    sizes = {limit_of(limit, split) for split in SPLITS}
    return sizes.pop() if len(sizes) == 1 else limit


Limit = Annotated[PositiveInt | dict[str, PositiveInt] | None, pydantic.WrapValidator(_checked)]


def limit_of(limit: Limit, split: str) -> int | None:
    """Return the limit of one split, if it has one."""
    return limit.get(split) if isinstance(limit, dict) else limit


def sample(examples: Sequence[Example], size: int | None, first: bool = False) -> list[Example]:
    """Choose `size` examples by a hash of their names, or else the `first`. They keep their order.

    A smaller sample is part of a larger one, and neither depends on the order of the rows.
    """
    if first or size is None:
        return list(examples[:size])
    chosen = set(sorted(examples, key=lambda e: checksum(["sample", e.file_name]))[:size])
    return [example for example in examples if example in chosen]


def subset(dataset: Dataset, limit: Limit, first: bool = False) -> Dataset:
    """Keep a `sample` of each split."""
    first = first or dataset.format == "demo"  # Its order is random already.
    kept = {split: sample(dataset.split(split), limit_of(limit, split), first) for split in SPLITS}
    uncut = [split for split in SPLITS if len(kept[split]) == len(dataset.split(split))]
    if len(uncut) == len(SPLITS):
        return dataset
    examples = tuple(example for split in SPLITS for example in kept[split])
    whole = tuple(split for split in uncut if not dataset.is_subset(split))
    return dataclasses.replace(dataset, examples=examples, limited=True, whole_splits=whole)


def limit_keys(limit: Any) -> set[str]:
    """Return the dotted keys that a recipe sets by giving this limit."""
    return {f"data.limit.{split}" for split in (limit if isinstance(limit, Mapping) else SPLITS)}


def merged_data(before: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Apply `changes` to a recipe's `data`. `limit.train` leaves the other limits alone."""
    data = dict(before)
    for key, value in changes.items():
        if str(key).startswith("limit."):
            key, value = "limit", {key.removeprefix("limit."): value}
        if key == "limit" and isinstance(value, Mapping) and key in data:
            old = data[key]
            value = {**(old if isinstance(old, Mapping) else dict.fromkeys(SPLITS, old)), **value}
        data[key] = value
    return data
