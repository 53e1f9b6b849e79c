"""Score a model or given captions on a split. Scoring given captions needs no TensorFlow."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from keras_caption.data import SPLITS, Dataset, Example
from keras_caption.data.identity import are_among, fingerprints_of
from keras_caption.errors import DataError, ImageError
from keras_caption.features import FeatureStore
from keras_caption.inference.backend import Backend
from keras_caption.inference.matching import Matcher
from keras_caption.inference.options import CaptionOptions
from keras_caption.metrics import METRICS, Scores, caption_statistics, score
from keras_caption.metrics.match import MATCH, MATCH_METRICS, REFERENCED_MATCH
from keras_caption.progress import progress_bar, warn
from keras_caption.text.markers import without_markers

MIN_DISTINCT_PERCENT, MAX_BAD_ENDINGS_PERCENT = 50, 10


@dataclass(frozen=True)
class Evaluation:
    """Captions for a split's images, and their scores."""

    dataset: Dataset
    split: str
    examples: Sequence[Example]
    captions: Sequence[str]
    scores: Scores
    statistics: dict[str, float]
    decoding: str
    failures: dict[str, str] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        """Return what `evaluate --json` prints, and `metrics.json` holds for each split."""
        return {
            "data": self.dataset.name,
            "split": self.split,
            "official_splits": self.dataset.official_splits,
            "limited": self.dataset.is_subset(self.split),
            "images": len(self.examples),
            "decoding": self.decoding,
            "tokens": self.scores.mode,
            "scores": dict(self.scores),
            "unavailable": self.scores.unavailable,
            "spice_categories": self.scores.spice_categories or None,
            "statistics": self.statistics,
            "warnings": self.scores.warnings,
        }

    def details(self) -> list[dict[str, Any]]:
        """Return each image with its references, caption and scores."""
        per_image = self.scores.per_image.items()
        return [
            {
                "id": example.id,
                "file_name": example.file_name,
                "path": str(example.path.absolute()) if example.path else None,
                "references": list(example.captions),
                "caption": caption,
                "scores": {
                    name: by_id[example.id] for name, by_id in per_image if example.id in by_id
                },
            }
            for example, caption in zip(self.examples, self.captions, strict=True)
        ]


def evaluate_predictions(
    dataset: Dataset,
    predictions: Mapping[str, str],
    split: str | None = None,
    metrics: Sequence[str] | None = None,
    mode: str | None = None,
    matcher: Matcher | None = None,
) -> Evaluation:
    """Score exactly the predicted images or, given a `split`, exactly that split's."""
    captions: dict[Example, str] = {}
    for image_id, caption in predictions.items():
        if (example := dataset.find(image_id)) is None:
            raise DataError(
                f"The predictions name '{image_id}', which is not in {dataset.name}, "
                "or fits several of its images."
            )
        if example in captions:
            raise DataError(f"The predictions name {example.file_name} twice.")
        captions[example] = caption
    examples = _examples_of(dataset, split) if split else list(captions)
    if missing := [example for example in examples if example not in captions]:
        raise DataError(
            f"{len(missing):,} of the {len(examples):,} {split} images have no prediction, such as "
            f"{missing[0].file_name}. Leave out --split to score only the predicted images."
        )
    split = split or _split_of(examples, dataset)
    chosen = [captions[example] for example in examples]
    return _score(dataset, split, examples, chosen, "as given", metrics, mode, matcher)


def evaluate_model(
    backend: Backend,
    dataset: Dataset,
    split: str,
    options: CaptionOptions,
    features: Path | FeatureStore | None = None,
    metrics: Sequence[str] | None = None,
    mode: str | None = None,
) -> Evaluation:
    """Caption and score a split. The commands, `Captioner` and finished runs all score with this.

    Args:
        backend: The model.
        dataset: The data.
        split: "train", "val", "test" or "all". Unreadable images go into the result's `failures`.
        options: The search, and whether to re-rank.
        features: An HDF5 file or a store. By default the images go through the model's backbone.
        metrics: The names of the metrics. By default all but the match scores.
        mode: Score by "words" or "characters". By default as the model writes.
    """
    examples, matcher = _examples_of(dataset, split), None
    if names := match_metrics_in(metrics):
        matcher = backend.require_keras(
            f"be scored with {names[0]}, which needs TensorFlow"
        ).matcher
    results = backend.caption_examples(examples, options, features)
    captions, failures = {}, {}
    with progress_bar(f"Captioning {split}", len(examples), "image") as bar:
        for example, found in zip(examples, results, strict=True):
            if isinstance(found, ImageError):
                failures[example.id] = str(found)
            else:
                captions[example] = options.select(found)[0].caption
            bar.update()
    if not captions:
        raise DataError(f"None of the {split} images of {dataset.name} can be read.")
    decoding = options.decoding.describe()
    decoding += f", best match of {options.decoding.n_best}" if options.rerank else ""
    mode = mode or backend.token_mode
    evaluation = _score(
        dataset, split, [*captions], [*captions.values()], decoding, metrics, mode, matcher
    )
    evaluation.failures.update(failures)
    for message in _leaks(backend, dataset, evaluation.examples):
        evaluation.scores.warnings.append(message)
        warn(f"{split}: {message}")
    return evaluation


def _leaks(backend: Backend, dataset: Dataset, examples: Sequence[Example]) -> Iterator[str]:
    """Yield a warning for each reason to think that the model has learned from `examples`."""
    if backend.trained_on:
        fingerprints = fingerprints_of([example.path for example in examples])
        if seen := sum(are_among(fingerprints, backend.trained_on)):
            yield (
                f"The model was trained on {seen:,} of these {len(examples):,} images, or on "
                "copies of them, so the scores are too high."
            )
    if dataset.split_by_content and backend.has_unrecorded_images:
        yield (
            "The model or its parent comes from an earlier release, which split data differently. "
            "If it was trained on this data, the scores are too high: give the splits folder of "
            "its run with --split-lists."
        )


def match_metrics_in(metrics: Sequence[str] | None) -> list[str]:
    """Return those of `metrics` that need the images."""
    return [name for name in MATCH_METRICS if name in (metrics or ())]


def _add_match_metrics(evaluation: Evaluation, names: Sequence[str], matcher: Matcher) -> None:
    vectors, failures = matcher.vectors_of_examples(evaluation.examples)
    texts = dict(zip(evaluation.examples, without_markers(evaluation.captions)[0], strict=True))
    references = [
        without_markers(example.captions)[0] if REFERENCED_MATCH in names else []
        for example in vectors
    ]
    images, captions = np.array(list(vectors.values())), [texts[example] for example in vectors]
    plain, referenced = matcher.scores_with_references(images, captions, references)
    values: dict[str, Sequence[float | None]] = {MATCH: plain, REFERENCED_MATCH: referenced}
    scores = evaluation.scores
    for name in names:
        pairs = zip(vectors, values[name], strict=True)
        if by_id := {example.id: 100 * value for example, value in pairs if value is not None}:
            scores[name], scores.per_image[name] = float(np.mean(list(by_id.values()))), by_id
        else:
            scores[name], scores.unavailable[name] = None, "these images have no references"
    if failures:
        scores.warnings.append(f"Match scores leave out {len(failures):,} unreadable images.")
        evaluation.failures.update(failures)


def _examples_of(dataset: Dataset, split: str) -> list[Example]:
    if not (examples := dataset.split(split)):
        raise DataError(f"{dataset.name} has no {split} images. Choose another with --split.")
    return examples


def _score(
    dataset: Dataset,
    split: str,
    examples: Sequence[Example],
    captions: Sequence[str],
    decoding: str,
    metrics: Sequence[str] | None,
    mode: str | None,
    matcher: Matcher | None,
) -> Evaluation:
    """Score a caption for each example. Those with no references are left out of the scores."""
    match_metrics = match_metrics_in(metrics)
    if match_metrics:
        metrics = [name for name in metrics or () if name not in match_metrics]
    references = {example.id: example.captions for example in examples}
    predictions = {e.id: text for e, text in zip(examples, captions, strict=True) if e.captions}
    if predictions:
        scores = score(predictions, references, mode=mode, metrics=metrics)
    else:
        scores = Scores(METRICS if metrics is None else metrics)
        scores.unavailable = dict.fromkeys(scores, "these images have no references")
    if 0 < len(predictions) < len(examples):
        scores.warnings.append(f"Only {len(predictions):,} of these images have references.")
    statistics = caption_statistics(captions, scores.mode or mode)
    if len(captions) >= 10 and statistics["distinct"] < MIN_DISTINCT_PERCENT:
        scores.warnings.append(
            f"Only {statistics['distinct']:.0f}% of the captions are distinct: the model says the "
            "same thing for many images. Healthy Flickr8k runs give 80% or more."
        )
    if len(captions) >= 10 and statistics["bad_endings"] > MAX_BAD_ENDINGS_PERCENT:
        scores.warnings.append(
            f"{statistics['bad_endings']:.0f}% of the captions end in mid-phrase, as "
            "'a man with a' does. The scores hardly see that."
        )
    for message in scores.warnings:
        warn(f"{split}: {message}")
    evaluation = Evaluation(dataset, split, examples, captions, scores, statistics, decoding)
    if match_metrics:
        _add_match_metrics(evaluation, match_metrics, matcher or Matcher())
    return evaluation


def _split_of(examples: Sequence[Example], dataset: Dataset) -> str:
    """Name the split of the predicted images. An automatic split must match exactly."""
    names = [name for name in SPLITS if any(example.split == name for example in examples)]
    if len(examples) == len(dataset.examples) and (len(names) > 1 or not dataset.official_splits):
        return "all"
    is_one_split = len(names) == 1 and len(examples) == len(dataset.split(names[0]))
    return "+".join(names) if dataset.official_splits or is_one_split else "custom"
