"""The interface of a metric: a function from `ScoredTokens` to `Results`."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from keras_caption.metrics.ngrams import NgramMatches, ReferenceIndex
from keras_caption.text import Vocabulary

# By name, the score of all images and of each one, as fractions. None where it is undefined.
Results = dict[str, tuple[float | None, Iterable[float | None]]]


class MetricUnavailable(Exception):
    """A metric cannot be computed here. The message is the reason that users read."""


@dataclass(frozen=True)
class ScoredTokens:
    """For each image, the tokens of its candidate caption and of each of its references."""

    candidates: list[list[str]]
    references: list[list[list[str]]]

    @cached_property
    def matches(self) -> NgramMatches:
        encode = Vocabulary.build(chain(self.candidates, *self.references)).encode
        index = ReferenceIndex([list(map(encode, captions)) for captions in self.references])
        return index.match(list(map(encode, self.candidates)), np.arange(len(self.candidates)))
