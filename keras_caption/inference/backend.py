"""The interface between a `Captioner` and whatever runs its model."""

import abc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_caption.data import Example
from keras_caption.decoding.settings import Decoding
from keras_caption.errors import ImageError
from keras_caption.inference.options import Candidate, CaptionOptions

if TYPE_CHECKING:
    from keras_caption.features import FeatureStore
    from keras_caption.inference.keras_backend import KerasBackend

# Each image's candidates, as the search found them, or the error that reading it raised.
Results = Iterator[list[Candidate] | ImageError]


class Backend(abc.ABC):
    """Runs a backbone, a model and a search: in Keras, or as one ONNX graph.

    Attributes:
        styles: The values that the decoding setting `style` can take.
        token_mode: Whether the model writes "words" or "characters", if that is known.
        uses_names: Whether the model can write names that it has not learned.
        trained_on, has_unrecorded_images: As in `ModelSpec`, over all members.
    """

    styles: tuple[str, ...]
    token_mode: str | None
    uses_names: bool
    trained_on: frozenset[bytes]
    has_unrecorded_images: bool

    @abc.abstractmethod
    def decoding(self, changes: Mapping[str, Any]) -> Decoding:
        """Return the saved decoding settings after `changes`, or refuse them."""

    @abc.abstractmethod
    def caption(self, images: Iterable[Any], options: CaptionOptions) -> Results:
        """Read and caption `images`, a batch at a time."""

    @abc.abstractmethod
    def caption_examples(
        self,
        examples: Sequence[Example],
        options: CaptionOptions,
        features: "Path | FeatureStore | None",
    ) -> Results:
        """Caption a data set's images, from `features` if they are given."""

    @abc.abstractmethod
    def require_keras(self, purpose: str) -> "KerasBackend":
        """Return this backend if it holds Keras models. Otherwise refuse `purpose`."""
