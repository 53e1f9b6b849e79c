"""The settings of a search, and which method each belongs to."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from keras_caption.errors import ConfigError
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
# Recipes of format 1 may lack these.
OPTIONAL_FIELDS = (*CONSTRAINTS, "no_repeat_phrase")


class Decoding(Settings):
    """The settings of the search.

    Attributes:
        method: "beam", "greedy" or "sample".
        beam_size: The width of the beam.
        n_best: How many captions to give for each image: the best beams, or that many samples.
        max_length: The maximum number of tokens, with the end token, up to the model's own.
            In a recipe, null means enough for 95% of the training captions, and at least 20.
        min_length: The minimum number of words.
        length_penalty: Rank by log-probability / length ** this. Above 0 favors longer captions.
        no_repeat_ngram: Never write an n-gram of this size twice. 0 allows repeats.
        no_repeat_phrase: Cut captions into phrases at this many of the commonest words, such as
            "a" and "with". A phrase's last word is not written again. 0 allows repeats.
        temperature: Sampling only. Divides the logits.
        top_k: Sampling only. Draw from this many of the likeliest words. 0 keeps all.
        top_p: Sampling only. Draw from the fewest words that hold this share of the probability.
        seed: Sampling only. An image's samples depend on this and on the image.
        style: One of the model's styles. By default its first.
        prefix: Words that every caption begins with, and that the search continues.
        ban: Words that are never written.

    Example:
        >>> Decoding(beam_size=5, length_penalty=0.5).describe()
        'beam 5, length_penalty 0.5'
    """

    method: Literal["beam", "greedy", "sample"] = "beam"
    beam_size: int = Field(3, ge=1, le=MAX_BEAM_SIZE)
    n_best: int = Field(1, ge=1, le=MAX_BEAM_SIZE)
    max_length: PositiveInt | None = None
    min_length: int = Field(1, ge=0, lt=2**31)
    length_penalty: NonNegativeFloat = 0.0
    no_repeat_ngram: NonNegativeInt = 0
    no_repeat_phrase: int = Field(0, ge=0, lt=2**30)
    temperature: PositiveFloat = 1.0
    top_k: int = Field(0, ge=0, lt=2**31)
    top_p: Share = 1.0
    seed: int = Field(0, ge=0, lt=2**31)
    style: StyleName | None = None
    prefix: str = Field("", max_length=10_000)
    ban: tuple[str, ...] = ()

    @pydantic.field_validator("ban", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @property
    def hypotheses(self) -> int:
        """The number of sequences that are grown for each image."""
        return {"beam": self.beam_size, "greedy": 1, "sample": self.n_best}[self.method]

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.n_best > 1 and self.method == "greedy":
            raise ValueError(f"n_best is {self.n_best}, which needs method beam or sample.")
        if self.n_best > self.hypotheses:
            raise ValueError(f"n_best is {self.n_best}, which needs a beam at least that wide.")
        if self.max_length and self.min_length > self.max_length:
            raise ValueError(
                f"min_length, {self.min_length}, is over max_length, {self.max_length}."
            )
        return self

    def describe(self) -> str:
        """Return a few words for the heading of a score, such as "beam 3, length_penalty 0.5"."""
        shown = [
            "min_length",
            "length_penalty",
            "no_repeat_ngram",
            "no_repeat_phrase",
            *CONSTRAINTS,
        ]
        if self.method == "sample":
            shown += ["temperature", "top_k", "top_p", "seed"]
        changed = self.model_dump(include=set(shown), exclude_defaults=True)
        changed |= {"ban": " ".join(self.ban)} if self.ban else {}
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
        if not given.keys() >= Decoding.model_fields.keys() - set(OPTIONAL_FIELDS):
            rival = f"method is {method}" if "method" in given else f"{cause} needs {method}"
            raise ConfigError(f"{name} needs method {needed}, but {rival}. Leave one out.")
        # A saved recipe lists every setting, used or not, and must still run.
        if given[name] != Decoding.model_fields[name].default:
            warn(f"decoding.{name} has no effect: it needs method {needed}, not {method}.")
    return {**given, "method": method}
