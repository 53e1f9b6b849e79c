"""What a user can say when a data set's layout is not evident."""

import os
from typing import Any, Literal, get_args

import pydantic
from pydantic import Field

from keras_caption.errors import ConfigError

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


class DataOptions(pydantic.BaseModel):
    """The keyword arguments of `load_dataset`. Each is detected when it is left out.

    Example:
        >>> DataOptions(delimiter="tab", caption_columns="text").caption_columns
        ('text',)
    """

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    format: Format | None = Field(
        default=None, description=f"the layout: {', '.join(get_args(Format))}"
    )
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
        default=None, description="the character between columns, or 'tab'"
    )
    encoding: str | None = Field(
        default=None, description="the text encoding, such as cp1251 or gbk"
    )
    sidecar_extension: str | None = Field(
        default=None,
        pattern=r"^\.?[\w-]+$",
        description="which text file beside each picture, such as txt or caption",
    )
    sidecar_captions: Literal["lines", "whole"] | None = Field(
        default=None,
        description="'lines' (the default) if each line of it is a caption, or 'whole'",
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
