"""Which weights are rounded to 8 bits, and how."""

import numpy as np

# Small kernels save few bytes, and those of ResNet's first stage cause most of the rounding error.
FEWEST_WORTH_SHRINKING = 2**16


def is_worth_shrinking(weight: np.ndarray) -> bool:
    return weight.dtype == np.float32 and weight.ndim > 1 and weight.size >= FEWEST_WORTH_SHRINKING


def to_int8(weight: np.ndarray, channel_axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Integers, and a scale for each channel. Their product is close to `weight`."""
    others = tuple(axis for axis in range(weight.ndim) if axis != channel_axis)
    largest = np.abs(weight).max(others, keepdims=True)
    scales = np.where(largest > 1e-20, largest / 127, 1).astype(np.float32)
    return np.round(weight / scales).astype(np.int8), scales
