"""What training gives a backbone's trainable blocks. Making it needs no TensorFlow."""

from typing import Any, NamedTuple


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
