"""SigLIP-match and RefSigLIP-match, from vectors of images and of texts."""

from pathlib import Path

import numpy as np

MATCH, REFERENCED_MATCH = MATCH_METRICS = ("SigLIP-match", "RefSigLIP-match")
# (2, C): the mean unit vector of everyday photographs, and that of their captions.
MEANS = Path(__file__).with_name("match_means.npy")
# A caption must fit better than these do, or a vague one would score well on an empty image.
EMPTY_TEXTS = ("a blank image", "a plain background", "random noise")
# Three photographs in four fit those texts less than this. Lower fits say nothing, so count as it.
EMPTY_FLOOR = 0.05
# A logistic fit, on COCO, of an image's own caption against the closest of other images'.
SLOPE, MIDDLE = 50, 0.08


def match_scores(images: np.ndarray, texts: np.ndarray, empty: np.ndarray) -> np.ndarray:
    """Score each pair of an image's vector (B, C) and a text's, from 0 to 1.

    Each side loses half its mean, so that an image or a text that is near everything gains
    nothing by it: Distribution Normalization (Zhou et al., 2023).

    Args:
        images: (B, C).
        texts: (B, C).
        empty: The vectors of `EMPTY_TEXTS`.
    """
    image_shift, text_shift = np.load(MEANS) / 2
    images = unit(images) - image_shift
    fit = (images * (unit(texts) - text_shift)).sum(axis=-1)
    emptiness = (images @ (unit(empty) - text_shift).T).max(axis=-1, initial=EMPTY_FLOOR)
    return 1 / (1 + np.exp(-SLOPE * (fit - emptiness - MIDDLE)))


def with_references(match: float, text: np.ndarray, references: np.ndarray) -> float:
    """Return the harmonic mean of a match and the text's cosine with the nearest reference (N, C).

    That is how RefCLIPScore (Hessel et al., 2021) joins the two.
    """
    nearest = max(float((unit(references) @ unit(text)).max()), 0)
    return 2 * match * nearest / (match + nearest)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors to length 1."""
    vectors = vectors.astype(np.float64)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
