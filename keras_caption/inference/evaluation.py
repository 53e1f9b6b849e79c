"""Scores that say what they are scores of. Scoring given captions needs no TensorFlow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_caption.data import SPLITS, Dataset, Example
from keras_caption.decoding.settings import Decoding
from keras_caption.errors import ConfigError, DataError, ImageError
from keras_caption.features import FeatureStore, ImportedFeatures
from keras_caption.features.extraction import extract_features
from keras_caption.inference.candidates import best_match_first, matched
from keras_caption.metrics import METRICS, Scores, caption_statistics, score
from keras_caption.prefetch import mapped
from keras_caption.progress import progress_bar, warn

if TYPE_CHECKING:
    from keras_caption.inference.captioner import Captioner
    from keras_caption.inference.exported import ExportedCaptioner

IMAGES_AT_ONCE = 50
HEALTHY_DISTINCT_SHARE = 50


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

    def summary(self) -> dict[str, Any]:
        """What `evaluate --json` prints, and `metrics.json` holds for each split."""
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
        """Each image with its references, caption and scores."""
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


def split_caveat(summary: Mapping[str, Any]) -> str | None:
    """Why the scores of an `Evaluation.summary()` cannot be set beside published ones, if so."""
    if summary.get("limited"):
        cause = "Only a subset of the data was used (data.limit)"
    elif not summary["official_splits"] and summary["split"] not in ("all", "custom"):
        cause = "The split was made here"
    else:
        return None
    return f"{cause}, so these scores are not comparable with published ones."


def evaluate_captions(
    dataset: Dataset,
    split: str,
    examples: Sequence[Example],
    captions: Sequence[str],
    decoding: str,
    metrics: Sequence[str] | None = None,
    mode: str | None = None,
) -> Evaluation:
    """Score a caption for each example. Those with no references are left out of the scores."""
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
    if len(captions) >= 10 and statistics["distinct"] < HEALTHY_DISTINCT_SHARE:
        scores.warnings.append(
            f"Only {statistics['distinct']:.0f}% of the captions are distinct: the model says the "
            "same thing for many images. Healthy Flickr8k runs give 80% or more."
        )
    for message in scores.warnings:
        warn(f"{split}: {message}")
    return Evaluation(dataset, split, examples, captions, scores, statistics, decoding)


def evaluate_predictions(
    dataset: Dataset,
    predictions: Mapping[str, str],
    split: str | None = None,
    metrics: Sequence[str] | None = None,
    mode: str | None = None,
) -> Evaluation:
    """Score exactly the predicted images or, given a `split`, exactly that split's."""
    captions: dict[Example, str] = {}
    for image_id, caption in predictions.items():
        if (example := dataset.find(image_id)) is None:
            raise DataError(f"The predictions name '{image_id}', which is not in {dataset.name}.")
        if example in captions:
            raise DataError(f"The predictions name {example.file_name} twice.")
        captions[example] = caption
    examples = examples_of(dataset, split) if split else list(captions)
    if missing := [example for example in examples if example not in captions]:
        raise DataError(
            f"{len(missing):,} of the {len(examples):,} {split} images have no prediction, such as "
            f"{missing[0].file_name}. Leave out --split to score only the predicted images."
        )
    split = split or _split_of(examples, dataset)
    chosen = [captions[example] for example in examples]
    return evaluate_captions(dataset, split, examples, chosen, "as given", metrics, mode)


def _split_of(examples: Sequence[Example], dataset: Dataset) -> str:
    """What to call images that their predictions chose. A made split names only its exact set."""
    names = [name for name in SPLITS if any(example.split == name for example in examples)]
    if len(examples) == len(dataset.examples) and (len(names) > 1 or not dataset.official_splits):
        return "all"
    is_one_split = len(names) == 1 and len(examples) == len(dataset.split(names[0]))
    return "+".join(names) if dataset.official_splits or is_one_split else "custom"


def evaluate_model(
    captioner: "Captioner",
    dataset: Dataset,
    split: str,
    stores: Sequence[FeatureStore],
    decoding: Decoding,
    metrics: Sequence[str] | None = None,
    mode: str | None = None,
    rerank_by: Mapping[Example, np.ndarray] | None = None,
) -> Evaluation:
    """Caption and score the split's images that have features in every member's store.

    Given the pictures' vectors in `rerank_by`, the best match of each n-best list is scored.
    """
    examples = [e for e in examples_of(dataset, split) if all(store.has(e) for store in stores)]
    examples = [example for example in examples if rerank_by is None or example in rerank_by]
    if not examples:
        raise DataError(f"None of the {split} images of {dataset.name} can be read.")
    batches = (examples[n : n + IMAGES_AT_ONCE] for n in range(0, len(examples), IMAGES_AT_ONCE))
    captions: list[str] = []
    with progress_bar(f"Captioning {split}", len(examples), "image") as bar:
        for features in mapped(lambda batch: [store.read(batch) for store in stores], batches):
            found = captioner.search(features, decoding)
            if rerank_by is not None:
                batch = examples[len(captions) :][: len(found)]
                pictures = np.array([rerank_by[example] for example in batch])
                found = list(map(best_match_first, matched(captioner.matcher, pictures, found)))
            captions += [best.caption for best, *_ in found]
            bar.update(len(features[0]))
    mode = mode or captioner.vocabulary.mode
    reranked = f", best match of {decoding.n_best}" if rerank_by else ""
    described = decoding.describe() + reranked
    return evaluate_captions(dataset, split, examples, captions, described, metrics, mode)


def evaluate_export(
    captioner: "ExportedCaptioner",
    dataset: Dataset,
    split: str,
    metrics: Sequence[str] | None = None,
    mode: str | None = None,
) -> tuple[Evaluation, dict[str, str]]:
    """Caption and score the split's pictures, with a message for each unreadable one."""
    examples, captions = examples_of(dataset, split), {}
    failures = {e.id: f"{e.file_name} was not found." for e in examples if e.path is None}
    listed = [example for example in examples if example.path]
    found = captioner.stream([example.path for example in listed])
    with progress_bar(f"Captioning {split}", len(listed), "image") as bar:
        for example, candidates in zip(listed, found, strict=True):
            if isinstance(candidates, ImageError):
                failures[example.id] = str(candidates)
            else:
                captions[example] = candidates[0].caption
            bar.update()
    if not captions:
        raise DataError(f"None of the {split} images of {dataset.name} can be read.")
    examples, texts = list(captions), list(captions.values())
    decoding, mode = captioner.decoding().describe(), mode or captioner.about.tokens
    return evaluate_captions(dataset, split, examples, texts, decoding, metrics, mode), failures


def features_for(
    captioner: "Captioner", examples: Sequence[Example], file: str | Path | None = None
) -> tuple[list[FeatureStore], dict[str, str]]:
    """A store for each of the captioner's members, and a message for each unreadable image."""
    if file is None:
        weights, specs = captioner.backbone_weights, captioner.backbone_specs()
        extracted = [
            extract_features(examples, spec, captioner.precision, weights=weights) for spec in specs
        ]
        failures = {key: why for _, failed in extracted for key, why in failed.items()}
        return [store for store, _ in extracted], failures
    if any(model_spec.trainable_blocks for model_spec in captioner.model_specs):
        raise ConfigError(
            "This model holds its backbone's last blocks (features.trainable_blocks), so it takes "
            "pictures and no feature file. Leave out --features."
        )
    imported = ImportedFeatures(file)
    imported.require(examples)
    for model_spec in captioner.model_specs:
        if model_spec.feature_shape != imported.shape:
            raise ConfigError(
                f"The model takes features of shape {model_spec.feature_shape}, but {file} holds "
                f"{imported.shape}."
            )
    return [imported] * len(captioner.model_specs), {}


def examples_of(dataset: Dataset, split: str) -> list[Example]:
    if not (examples := dataset.split(split)):
        raise DataError(f"{dataset.name} has no {split} images. Choose another with --split.")
    return examples
