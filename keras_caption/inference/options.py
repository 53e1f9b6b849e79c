"""The options of captioning, and the candidates that it returns. No TensorFlow."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pydantic
import regex
from pydantic import Field, StrictBool, StrictStr

from keras_caption.decoding.settings import Decoding
from keras_caption.settings import Settings
from keras_caption.text.sentences import as_sentence

PLACEHOLDER = "{caption}"


@dataclass(frozen=True)
class Candidate:
    """One of an image's captions.

    Attributes:
        caption: Its text.
        score: Its log-probability / length ** length_penalty.
        match: How well it fits the image, from 0 to 1. None unless `match=True` was given.
        names: The things that were recognized in the image, surest first.
    """

    caption: str
    score: float
    match: float | None = None
    names: tuple[str, ...] = ()


class Postprocessing(Settings):
    """The options that apply after the search. Each is a keyword, a flag and a field of the API."""

    template: StrictStr = Field(
        PLACEHOLDER, description=f"put each caption into this text, as in 'ohwx, {PLACEHOLDER}'"
    )
    sentence: StrictBool = Field(False, description="add a capital and a full stop")
    match: StrictBool = Field(
        False, description="say how well each caption fits its image, from 0 to 1"
    )
    rerank: StrictBool = Field(False, description="of several captions, prefer the best match")

    @pydantic.field_validator("template")
    @classmethod
    def _is_usable(cls, template: str) -> str:
        if PLACEHOLDER not in template:
            raise ValueError(
                f"the template must hold {PLACEHOLDER}, as in 'ohwx, {PLACEHOLDER}', but it is "
                f"{template!r:.80}."
            )
        if regex.search(r"\p{Surrogate}", template):
            raise ValueError(f"{template!r:.80} holds bytes that are not text.")
        return template


class CaptionOptions(Postprocessing):
    """All the options of one call, checked against the model by `Captioner.options`.

    Attributes:
        decoding: The search. With `rerank`, it finds more than `n_best` captions.
        n_best: The number of captions to return for each image.
    """

    decoding: Decoding
    n_best: int

    @property
    def needs_matches(self) -> bool:
        """Whether the candidates need match scores, to show or to rank by."""
        return self.match or self.rerank

    def select(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Return the `n_best` candidates: the first ones, or with `rerank` the best matches."""
        if self.rerank:
            candidates = sorted(candidates, key=lambda each: each.match or 0, reverse=True)
        if self.decoding.method != "sample":  # "a <name>" and "an <name>" come to the same text.
            captions = [each.caption for each in candidates]
            candidates = [candidates[captions.index(text)] for text in dict.fromkeys(captions)]
        return list(candidates[: self.n_best])

    def format(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Apply `sentence` and `template`, and drop match scores that were not asked for."""

        def formatted(each: Candidate) -> Candidate:
            text = as_sentence(each.caption) if self.sentence else each.caption
            caption = self.template.replace(PLACEHOLDER, text)
            return Candidate(caption, each.score, each.match if self.match else None, each.names)

        return list(map(formatted, candidates))

    def unformatted(self) -> "CaptionOptions":
        """Return these options without `sentence` and `template`."""
        return self.model_copy(update={"template": PLACEHOLDER, "sentence": False})


def as_candidates(
    captions: Iterable[str], scores: np.ndarray, recognized: Iterable[int], names: Sequence[str]
) -> list[Candidate]:
    """Return one image's candidates, without the places that the search could not fill.

    `recognized` holds indices into `names`, and negative numbers for none.
    """
    seen = tuple(names[index] for index in recognized if index >= 0)
    candidate = functools.partial(Candidate, names=seen)
    best, *others = map(candidate, captions, scores.tolist())
    return [best, *(other for other in others if np.isfinite(other.score))]


def as_record(image: str, candidates: Sequence[Candidate], n_best: int) -> dict[str, Any]:
    """Return an image's result as JSON Lines and the API give it."""
    keys = ["caption", "score", *["match"] * (candidates[0].match is not None)]
    fields = [{key: getattr(each, key) for key in keys} for each in candidates]
    record = {"image": image, **fields[0], "names": list(candidates[0].names)}
    return record | ({"candidates": fields} if n_best > 1 else {})
