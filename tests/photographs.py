"""Made-up photographs, and the copies that people make of them."""

import itertools
import os

import numpy as np
from PIL import Image

_clock = itertools.count(1_600_000_000)


def photograph(seed):
    cells = np.random.default_rng(seed).integers(0, 256, (15, 20, 3), np.uint8)
    return Image.fromarray(cells).resize((160, 120), Image.Resampling.BICUBIC)


def save(path, seed, scale=1, quality=90, caption=None):
    """Write a photograph and its sidecar. Each file is newer than the one before it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image = photograph(seed).resize((round(160 * scale), round(120 * scale)))
    image.save(path, quality=quality)
    os.utime(path, (now := next(_clock), now))
    path.with_suffix(".txt").write_text(caption or f"a photograph of thing{seed}")
    return path


def album(folder, seeds):
    for number, seed in enumerate(seeds):
        save(folder / f"IMG_{number}.jpg", seed)
    return folder
