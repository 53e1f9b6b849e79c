"""Validated groups of settings, whose faults come out as one clear message."""

import typing
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import pydantic

from keras_caption.errors import ConfigError, suggestion

Fraction = Annotated[float, pydantic.Field(ge=0, lt=1)]
Share = Annotated[float, pydantic.Field(gt=0, le=1)]
Precision = Literal["float32", "bfloat16", "float16"]
PRECISIONS: tuple[Precision, ...] = typing.get_args(Precision)
StyleName = Annotated[str, pydantic.Field(pattern=r"^[\w.-]{1,40}$")]


class Settings(pydantic.BaseModel):
    """A group of settings: immutable, and strict about unknown keys."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


Schema = TypeVar("Schema", bound=pydantic.BaseModel)


def validated(schema: type[Schema], values: Mapping[str, Any], section: str = "") -> Schema:
    """Parse `values` as a `schema`, or raise a ConfigError that names each faulty key."""
    try:
        return schema.model_validate(values)
    except pydantic.ValidationError as error:
        faults = [_describe(fault, schema, section) for fault in error.errors()]
        raise ConfigError(" ".join(dict.fromkeys(faults))) from None


def _describe(fault: Mapping[str, Any], schema: type[pydantic.BaseModel], section: str) -> str:
    path = [str(part) for part in fault["loc"]]
    key = ".".join(filter(None, [section, *path]))
    if fault["type"] == "extra_forbidden":
        siblings = _fields_under(schema, path[:-1])
        homes = [
            f"'{name}.{path[-1]}'"
            for name, field in siblings.items()
            if path[-1] in getattr(field.annotation, "model_fields", ())
        ]
        if homes:
            return f"Unknown setting '{key}'. Did you mean {' or '.join(homes)}?"
        return f"Unknown setting '{key}'. {suggestion(path[-1], siblings)}"
    if fault["type"] == "missing":
        return f"The setting '{key}' is missing."
    if fault["type"] == "value_error":
        reason = str(fault["ctx"]["error"])
        return f"In '{key}': {reason}" if key else reason
    if fault["type"] in ("model_type", "dict_type"):
        return f"'{key}' must hold key: value pairs, not {fault['input']!r:.60}."
    reason = fault["msg"].replace("Input should", "it should")
    return f"'{key}' cannot be {fault['input']!r:.60}: {reason}."


def _fields_under(schema: Any, path: list[str]) -> dict[str, Any]:
    for part in path:
        if hasattr(schema, "model_fields"):
            schema = schema.model_fields[part].annotation
        else:
            schema = [item for item in typing.get_args(schema) if item is not ...][-1]
    return dict(schema.model_fields)
