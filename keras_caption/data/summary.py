"""Summarize a data set, and report its problems."""

import dataclasses
from collections import Counter
from typing import Any

import numpy as np

from keras_caption.data.dataset import SPLITS, Dataset, Problem
from keras_caption.errors import ImageError
from keras_caption.images import load_image
from keras_caption.progress import is_new, note, progress_bar, warn
from keras_caption.text import detect_mode, tokenize

MIN_COUNTS = (1, 2, 5)


def announce(dataset: Dataset) -> None:
    """Tell the user what was decided for them while reading, and whether anything is wrong."""
    if not is_new(repr((dataset.name, dataset.notes, dataset.problems))):
        return
    for message in dataset.notes:
        note(message)
    for problem in dataset.problems:
        if problem.kind in ("not captions", "missing file"):
            warn(str(problem))
    if shared := [problem for problem in dataset.problems if problem.kind == "copy in two splits"]:
        warn(
            f"{len(shared):,} images of {dataset.name} have a copy in another split, which "
            f"inflates scores. The first: {shared[0].message}"
        )
    if dataset.problems:
        kinds = Counter(problem.kind for problem in dataset.problems)
        counts = ", ".join(f"{kind}: {count:,}" for kind, count in kinds.most_common())
        note(f"{dataset.name} has problems ({counts}). `keras-caption inspect` lists them.")


def summarize(dataset: Dataset) -> dict[str, Any]:
    """Return the JSON of the `inspect` command."""
    examples = dataset.examples
    mode = detect_mode(caption for example in examples for caption in example.captions)
    # Counts stand in for the token lists, which for COCO would fill half a gigabyte.
    words: dict[str, Counter[str]] = {split: Counter() for split in SPLITS}
    lengths = []
    for example in examples:
        for caption in example.captions:
            tokens = tokenize(caption, mode)
            words[example.split].update(tokens)
            lengths.append(len(tokens))
    missing = sum(problem.kind == "missing image" for problem in dataset.problems)
    return {
        "name": dataset.name,
        "format": dataset.format,
        "images": len(examples),
        "captions": len(lengths),
        "splits": {split: len(dataset.split(split)) for split in SPLITS},
        "official_splits": dataset.official_splits,
        "pictures_found": sum(example.path is not None for example in examples) - missing,
        "captions_per_image": _spread([len(example.captions) for example in examples]),
        "token_mode": mode,
        "caption_length": _spread(lengths),
        "vocabulary": [_coverage(words, min_count) for min_count in MIN_COUNTS],
        "fingerprint": dataset.fingerprint(),
        "notes": list(dataset.notes),
        "problems": [dataclasses.asdict(problem) for problem in dataset.problems],
    }


def unreadable_images(dataset: Dataset) -> list[Problem]:
    """Decode every image that is there, and list those that fail."""
    paths = [example.path for example in dataset.examples if example.path]
    problems = []
    for path in progress_bar("Opening images", len(paths), "image", iterable=paths):
        try:
            if path.exists():  # The missing ones are problems already.
                load_image(path)
        except ImageError as error:
            reason = str(error).removeprefix(f"Cannot read {path}: ")
            problems.append(Problem("unreadable image", str(path), None, reason))
    return problems


def _spread(values: list[int]) -> dict[str, float] | None:
    if not values:
        return None
    median, p99 = np.percentile(values, (50, 99), method="higher").tolist()
    mean = round(sum(values) / len(values), 2)
    return {"min": min(values), "mean": mean, "median": median, "p99": p99, "max": max(values)}


def _coverage(words: dict[str, Counter[str]], min_count: int) -> dict[str, Any]:
    """Return the size of the vocabulary, and the percentage of each split that it covers."""
    known = {word for word, count in words["train"].items() if count >= min_count}
    coverage = {
        split: round(100 * sum(counts[word] for word in known) / counts.total(), 2)
        for split, counts in words.items()
        if counts
    }
    return {"min_count": min_count, "words": len(known), "coverage": coverage}
