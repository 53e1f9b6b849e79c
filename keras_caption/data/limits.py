"""`data.limit`: the first images of every split, or of the splits that it names."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any

import pydantic
from pydantic import PositiveInt

from keras_caption.data.dataset import SPLITS, Dataset
from keras_caption.errors import suggestion


def _checked(value: Any, validate: pydantic.ValidatorFunctionWrapHandler) -> Any:
    """One spelling for each meaning, so that equal limits make equal recipes."""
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
    return limit.get(split) if isinstance(limit, dict) else limit


def subset(dataset: Dataset, limit: Limit) -> Dataset:
    """Each split's first images, so a smaller limit gives a part of what a larger one gives."""
    kept = {split: dataset.split(split)[: limit_of(limit, split)] for split in SPLITS}
    uncut = [split for split in SPLITS if len(kept[split]) == len(dataset.split(split))]
    if len(uncut) == len(SPLITS):
        return dataset
    examples = tuple(example for split in SPLITS for example in kept[split])
    whole = tuple(split for split in uncut if not dataset.is_subset(split))
    return dataclasses.replace(dataset, examples=examples, limited=True, whole_splits=whole)


def limit_keys(limit: Any) -> set[str]:
    """The dotted keys that a recipe sets by giving this limit."""
    return {f"data.limit.{split}" for split in (limit if isinstance(limit, Mapping) else SPLITS)}


def merged_data(before: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A recipe's `data` after `changes`. `limit.train` leaves the other splits' limits alone."""
    data = dict(before)
    for key, value in changes.items():
        if str(key).startswith("limit."):
            key, value = "limit", {key.removeprefix("limit."): value}
        if key == "limit" and isinstance(value, Mapping) and key in data:
            old = data[key]
            value = {**(old if isinstance(old, Mapping) else dict.fromkeys(SPLITS, old)), **value}
        data[key] = value
    return data
