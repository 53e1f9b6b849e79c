"""The backbone with no weights, for the demo and the tests."""

import itertools
from typing import TYPE_CHECKING

import numpy as np
from keras import ops

from keras_caption.backbones.backbone import LoadedLayer
from keras_caption.contract import Tensor
from keras_caption.errors import StorageError

if TYPE_CHECKING:
    from keras_caption.backbones.spec import BackboneSpec


IMAGE_SIZE = 56
GRID = 7
COLORS, DIRECTIONS, SIDES = 8, 8, 4
CHANNELS = COLORS * DIRECTIONS * SIDES


def measure(weights: None, image_size: int) -> tuple[int, int]:
    if image_size != IMAGE_SIZE:
        raise StorageError(f"The backbone 'patches' is not made for an image_size of {image_size}.")
    return GRID, CHANNELS


def count_blocks(weights: None) -> int:
    return 0


class Tower(LoadedLayer):
    """Hand-made features: pixels in 0-1 (B, 56, 56, 3) -> (B, 7, 7, 256).

    A channel measures the edges of one corner of the color cube that face one direction, weighted
    by nearness to one side of the image. The weighting lets a model that averages the grid, as
    the merge models do, still tell where things are.
    """

    def __init__(self, weights: None, spec: "BackboneSpec", precision: str) -> None:
        super().__init__("float32")
        self.corners = np.array(list(itertools.product((0, 1), repeat=3)), "float32")
        angles = 2 * np.pi * np.arange(DIRECTIONS) / DIRECTIONS
        self.directions = np.stack([np.cos(angles), np.sin(angles)]).astype("float32")
        down, right = np.mgrid[:GRID, :GRID] / (GRID - 1)
        self.nearness = np.stack([right, 1 - right, down, 1 - down], -1).astype("float32")

    def call(self, pixels: Tensor) -> Tensor:
        mismatch = ops.sum(ops.square(pixels[..., None, :] - self.corners), axis=-1)
        colors = ops.softmax(-8 * mismatch)  # (B, 56, 56, COLORS)
        padded = ops.pad(colors, [(0, 0), (1, 1), (1, 1), (0, 0)], mode="symmetric")
        across, along = padded[:, :, 2:] - padded[:, :, :-2], padded[:, 2:] - padded[:, :-2]
        across = (across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:])[..., None] / 4
        along = (along[:, :, :-2] + 2 * along[:, :, 1:-1] + along[:, :, 2:])[..., None] / 4
        # (B, 56, 56, COLORS, DIRECTIONS)
        gradient = across * self.directions[0] + along * self.directions[1]
        # Only the directions within about 35 degrees of an edge's respond to it.
        edges = ops.relu(gradient - 0.8 * ops.max(gradient, axis=-1, keepdims=True))
        edges = ops.reshape(edges, (-1, IMAGE_SIZE, IMAGE_SIZE, COLORS * DIRECTIONS))
        cell = IMAGE_SIZE // GRID
        totals = 4 * cell**2 * ops.average_pool(edges, cell, cell, data_format="channels_last")
        return ops.reshape(
            totals[..., None] * self.nearness[:, :, None], (-1, GRID, GRID, CHANNELS)
        )
