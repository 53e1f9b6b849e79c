"""What a user can say when a data set's layout is not evident."""

import os
from typing import Any, Literal, get_args

import pydantic
from pydantic import Field

from keras_caption.errors import ConfigError, suggestion

Format = Literal["flickr", "karpathy", "coco", "imagefolder", "table", "jsonl", "sidecar"]
FORMATS: tuple[str, ...] = get_args(Format)


class DataOptions(pydantic.BaseModel):
    """The keyword arguments of `load_dataset`. Each is detected when it is left out."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    format: Format | None = Field(default=None, description=f"the layout: {', '.join(FORMATS)}")
    split_lists: str | None = Field(
        default=None,
        description="a folder with train, val and test lists, or 'flickr8k' for its own",
    )
    image_column: str | None = Field(default=None, description="the column that names the picture")
    caption_columns: tuple[str, ...] | None = Field(
        default=None, description="the columns of captions"
    )
    split_column: str | None = Field(
        default=None, description="the column that says train, val or test"
    )
    delimiter: str | None = Field(
        default=None, pattern=r'^[^"\r\n]$', description="the character between columns, or 'tab'"
    )
    encoding: str | None = Field(
        default=None, description="the text encoding, such as cp1251 or gbk"
    )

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
        return "\t" if value in ("tab", "\\t") else value


def checked_options(given: dict[str, Any]) -> DataOptions:
    try:
        return DataOptions(**given)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
    name = str(fault["loc"][0])
    if name not in DataOptions.model_fields:
        hint = suggestion(name, DataOptions.model_fields)
        raise ConfigError(f"There is no data option '{name}'. {hint}")
    expected = DataOptions.model_fields[name].description
    raise ConfigError(f"The data option {name} cannot be {given[name]!r}. It is {expected}.")
