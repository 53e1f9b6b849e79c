"""Random changes to an image's grid of features."""

from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from keras_caption.settings import Fraction, Settings, Share


class Augmentation(Settings):
    """The settings of augmentation, which is drawn anew for every example in every epoch.

    Attributes:
        mirror: Show the flipped image half of the time. Its features are extracted too.
        crop: The smallest side of the crop, as a share of the grid's. 1 is no cropping.
        rotation: The largest rotation either way, in degrees.
        window_probability: The share of examples that are cropped and rotated.
        channel_dropout: The share of channels that are zeroed in all cells.
    """

    mirror: bool = False
    crop: Share = 1.0
    rotation: float = Field(0.0, ge=0, le=180)
    window_probability: Share = 1.0
    channel_dropout: Fraction = 0.0

    @property
    def needs_grid(self) -> bool:
        return self.crop < 1 or self.rotation > 0

    def without_windows(self) -> Self:
        """Return these settings with no cropping or rotation, as SCST has them."""
        return self.model_copy(update={"crop": 1.0, "rotation": 0.0})

    def window(self, grid: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one image's grid (H, W, C), cropped and rotated, in float32."""
        rows, columns, channels = grid.shape
        cells = grid.reshape(-1, channels).astype("float32")
        return (self.window_map(rows, columns, rng) @ cells).reshape(grid.shape)

    def window_map(self, rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
        """Return the matrix (cells, cells) by which `window` multiplies a grid's cells."""
        if rng.random() >= self.window_probability:
            return np.eye(rows * columns, dtype="float32")
        scale = rng.uniform(self.crop, 1)
        center = rng.uniform(-1, 1, 2) * (1 - scale) / 2
        angle = np.radians(rng.uniform(-self.rotation, self.rotation))
        return resampling(rows, columns, scale, center, angle)

    def channel_scales(self, channels: int, rng: np.random.Generator) -> np.ndarray:
        """Draw a factor for each of an image's channels: 0 for those that drop out."""
        kept = rng.random(channels) >= self.channel_dropout
        return (kept / (1 - self.channel_dropout)).astype("float32")


def resampling(
    rows: int, columns: int, scale: float, center: np.ndarray, angle: float
) -> np.ndarray:
    """Return the map (cells, cells) onto a scaled, rotated window of the grid.

    Each cell takes the nearest one. Interpolating would blur the grid, and so give every model the
    mixing of neighbors that LSA is meant to add.

    `center` is the window's offset from the middle, in sides. Past the edge, the edge repeats.
    """
    size = np.array([rows, columns])
    cells = np.indices((rows, columns)).reshape(2, -1).T
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    middle = (size - 1) / 2
    sources = np.clip(scale * (cells - middle) @ turn + middle + center * size, 0, size - 1)
    return (np.floor(sources + 0.5)[:, None] == cells).all(axis=-1).astype("float32")


class Augmented(NamedTuple):
    """Inputs to the blocks, with the changes that training makes to the grid after them.

    Attributes:
        inputs: (B, *feature_shape).
        windows: (B, cells, cells), which resample the grid.
        channel_scales: (B, C).
    """

    inputs: Any
    windows: Any
    channel_scales: Any
