"""The interface to features, wherever they come from."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from keras_caption.data.dataset import Example


class FeatureStore(Protocol):
    """Features that stream from disk. Any number of threads may read at once."""

    @property
    def shape(self) -> tuple[int, ...]:
        """One image's features: (H, W, C), or (N, C) for regions, which form no grid."""

    @property
    def identity(self) -> str:
        """A short, stable name that changes when the kind of features does."""

    def has(self, example: Example) -> bool:
        """Return True if `read` can give this image."""

    def source_of(self, example: Example) -> str:
        """Return the source of an image's features: its checksum, or a key in a file."""

    def read(
        self, examples: Sequence[Example], mirrored: Sequence[bool] | None = None
    ) -> np.ndarray:
        """Read (B, *shape) in float16 or float32. `mirrored` picks each image's flipped view."""
