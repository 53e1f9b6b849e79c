"""Small copies of images, with or without a heat map over them."""

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageOps

HEAT_COLORS = colormaps["inferno"]
HEAT_OPACITY = 0.5
MAX_ASPECT = 3


def fitted(thumbnail: Image.Image, side: int) -> Image.Image:
    """Resize to `side` pixels on the longer side. A thin strip is widened to stay visible."""
    scale = side / max(thumbnail.size)
    width, height = (max(round(edge * scale), side // MAX_ASPECT) for edge in thumbnail.size)
    return thumbnail.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3)


def heat_map(thumbnail: Image.Image, weights: np.ndarray) -> Image.Image:
    """Draw weights (H, W) over an image, from dark at 0 to bright at the largest.

    Backbones resize an image and never crop it, so the grid covers the whole of it.
    """
    cells = Image.fromarray(relative(weights).astype(np.float32))
    smooth = np.asarray(cells.resize(thumbnail.size, Image.Resampling.BICUBIC)).clip(0, 1)
    heat = Image.fromarray(HEAT_COLORS(smooth, bytes=True)[..., :3])
    # In gray, so that a yellow coat is not taken for attention.
    return Image.blend(ImageOps.grayscale(thumbnail).convert("RGB"), heat, HEAT_OPACITY)


def relative(weights: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Return weights as shares of the largest."""
    return weights / np.maximum(weights.max(axis, keepdims=True, initial=0), 1e-12)
