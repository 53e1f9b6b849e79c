"""The settings of a search, and which method each belongs to."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import pydantic
from pydantic import Field

from keras_caption.errors import ConfigError
from keras_caption.names.name_list import cleaned_names
from keras_caption.progress import warn
from keras_caption.settings import Settings, Share, StyleName

MAX_BEAM_SIZE = 256
# Settings that one method alone has: that method, and the value which the others amount to.
METHOD_OF = {
    "beam_size": ("beam", 1),
    "temperature": ("sample", 1),
    "top_k": ("sample", 0),
    "top_p": ("sample", 1),
}
# Settings in words, which only a vocabulary gives a meaning.
CONSTRAINTS = ("style", "prefix", "ban")
# Every saved recipe lists at least these, whichever release wrote it.
_ALWAYS_SAVED = {
    "method",
    "n_best",
    "max_length",
    "min_length",
    "length_penalty",
    "seed",
    *METHOD_OF,
}


class Decoding(Settings):
    """The settings of the search. Each field is a keyword, a flag, a recipe key and an API field.

    The manual lists them under "Decoding", and so does `keras-caption caption --help`.

    Example:
        >>> Decoding(beam_size=5, length_penalty=0.5).describe()
        'beam 5, length_penalty 0.5'
    """

    method: Literal["beam", "greedy", "sample"] = Field("beam", description="how to search")
    beam_size: int = Field(
        3, ge=1, le=MAX_BEAM_SIZE, description="the width of the beam; implies method beam"
    )
    n_best: int = Field(1, ge=1, le=MAX_BEAM_SIZE, description="captions for each image")
    max_length: int | None = Field(None, gt=0, description="the most tokens, with the end token")
    min_length: int = Field(1, ge=0, lt=2**31, description="the fewest words")
    length_penalty: float = Field(0.0, ge=0, description="above 0 favors longer captions")
    no_repeat_ngram: int = Field(0, ge=0, description="repeat no n-gram of this size")
    no_repeat_phrase: int = Field(
        0,
        ge=0,
        lt=2**30,
        description="split into phrases at the N commonest words, and repeat no phrase's last word",
    )
    temperature: float = Field(1.0, gt=0, description="divides the logits; implies method sample")
    top_k: int = Field(0, ge=0, lt=2**31, description="sample among the N likeliest words")
    top_p: Share = Field(1.0, description="sample among the words with this share of probability")
    seed: int = Field(0, ge=0, lt=2**31, description="for sampling")
    style: StyleName | None = Field(None, description="a style that the model was trained with")
    prefix: str = Field("", max_length=10_000, description="begin every caption with these words")
    ban: tuple[str, ...] = Field((), description="never write these words")
    names: tuple[str, ...] = Field((), description="your own names of things, one on each line")
    no_names: bool = Field(False, description="use the model's own words alone")

    @pydantic.field_validator("ban", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @pydantic.field_validator("names")
    @classmethod
    def _clean(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return cleaned_names(names)

    @property
    def hypotheses(self) -> int:
        """The number of sequences that are grown for each image."""
        return {"beam": self.beam_size, "greedy": 1, "sample": self.n_best}[self.method]

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.n_best > 1 and self.method == "greedy":
            raise ValueError(f"n_best is {self.n_best}, which needs method beam or sample.")
        if self.names and self.no_names:
            raise ValueError("give names (--names) or no_names (--no-names), not both.")
        if self.n_best > self.hypotheses:
            raise ValueError(f"n_best is {self.n_best}, which needs a beam at least that wide.")
        if self.max_length and self.min_length > self.max_length:
            raise ValueError(
                f"min_length, {self.min_length}, is over max_length, {self.max_length}."
            )
        return self

    def describe(self) -> str:
        """Return a few words for the heading of a score, such as "beam 3, length_penalty 0.5"."""
        hidden = {"method", "beam_size", "n_best", "max_length"}
        if self.method != "sample":
            hidden |= {*METHOD_OF, "seed"}
        changed = self.model_dump(exclude=hidden, exclude_defaults=True)
        changed |= {"ban": " ".join(self.ban)} if self.ban else {}
        changed |= {"names": len(self.names)} if self.names else {}
        method = f"beam {self.beam_size}" if self.method == "beam" else self.method
        return ", ".join([method, *(f"{name} {value}" for name, value in changed.items())])


def with_method(given: Mapping[str, Any]) -> dict[str, Any]:
    """Add to decoding settings the method that they imply.

    Raises:
        ConfigError: No one method does.

    Example:
        >>> with_method({"top_k": 5})
        {'top_k': 5, 'method': 'sample'}
    """
    specific = [name for name in METHOD_OF if name in given]
    active = [name for name in specific if given[name] != METHOD_OF[name][1]]
    if not specific:
        return dict(given)
    cause = (active or specific)[0]
    method = given.get("method", METHOD_OF[cause][0])
    for name in active:
        if (needed := METHOD_OF[name][0]) == method:
            continue
        if not given.keys() >= _ALWAYS_SAVED:
            rival = f"method is {method}" if "method" in given else f"{cause} needs {method}"
            raise ConfigError(f"{name} needs method {needed}, but {rival}. Leave one out.")
        # A saved recipe lists every setting, used or not, and must still run.
        if given[name] != Decoding.model_fields[name].default:
            warn(f"decoding.{name} has no effect: it needs method {needed}, not {method}.")
    return {**given, "method": method}
