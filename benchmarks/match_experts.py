"""Measure how well the match score agrees with the experts who rated captions for Flickr8k.

    python benchmarks/match_experts.py FLICKR8K

FLICKR8K holds the official download (Hodosh, Young and Hockenmaier, 2013). As in published
comparisons, a pair is left out if its caption is one of the image's own references, and each of
the three ratings is a point. Exit status 1: SigLIP-match is under CLIPScore's published figure.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

from keras_caption.data import load_dataset
from keras_caption.inference.matching import Matcher

CLIPSCORE = 51.2
RESAMPLES = 200


def read_rows(folder: Path, name: str) -> list[list[str]]:
    if (file := next(folder.rglob(name), None)) is None:
        sys.exit(f"{folder} holds no {name}.")
    return [line.split("\t") for line in file.read_text("utf-8").splitlines()]


def tau_c(scores: np.ndarray, ratings: np.ndarray) -> float:
    """x100, of scores (pairs,) and ratings (pairs, experts)."""
    return 100 * kendalltau(scores.repeat(ratings.shape[1]), ratings.ravel(), variant="c").statistic


def standard_error(scores: np.ndarray, ratings: np.ndarray, images: np.ndarray) -> float:
    """By a bootstrap over the images, since one image's pairs are not independent."""
    pairs_of = [np.flatnonzero(images == image) for image in np.unique(images)]
    draws = np.random.default_rng(0).integers(len(pairs_of), size=(RESAMPLES, len(pairs_of)))
    samples = (np.concatenate([pairs_of[image] for image in draw]) for draw in draws)
    return float(np.std([tau_c(scores[sample], ratings[sample]) for sample in samples]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("flickr8k", type=Path, help="the folder with its images and text files")
    folder = parser.parse_args().flickr8k
    text_of = dict(read_rows(folder, "Flickr8k.token.txt"))
    rated = read_rows(folder, "ExpertAnnotations.txt")
    kept = [
        (image, text_of[key], list(map(int, ratings)))
        for image, key, *ratings in rated
        if text_of[key] not in [text_of[f"{image}#{number}"] for number in range(5)]
    ]
    images, captions, ratings = zip(*kept, strict=True)
    print(f"{len(kept):,} pairs, without the {len(rated) - len(kept)} of an image's own captions")

    dataset, matcher = load_dataset(folder), Matcher()
    examples = list(map(dataset.find, images))
    vectors, failures = matcher.vectors_of_examples(list(dict.fromkeys(examples)))
    if failures:
        sys.exit(next(iter(failures.values())))
    scores = matcher.scores(np.array([vectors[example] for example in examples]), captions)
    tau = tau_c(scores, np.array(ratings))
    error = standard_error(scores, np.array(ratings), np.array(images))
    print(f"Kendall's tau-c: {tau:.1f}, standard error {error:.1f} (CLIPScore: {CLIPSCORE})")
    return 0 if tau >= CLIPSCORE else 1


if __name__ == "__main__":
    sys.exit(main())
