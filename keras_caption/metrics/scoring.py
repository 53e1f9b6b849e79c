"""Scoring a set of captions against their references."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from typing import Any

import numpy as np

from keras_caption.errors import ConfigError, DataError, suggestion
from keras_caption.metrics.bleu import BleuCounts
from keras_caption.metrics.cider import cider
from keras_caption.metrics.java import MetricUnavailable
from keras_caption.metrics.meteor import meteor
from keras_caption.metrics.ngrams import Comparison, ReferenceIndex, Sentences
from keras_caption.metrics.rouge import rouge_l
from keras_caption.metrics.spice import spice
from keras_caption.text import detect_mode, tokenize

BLEU_METRICS = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4")
METRICS = (*BLEU_METRICS, "METEOR", "ROUGE-L", "CIDEr", "SPICE")
FAST_METRICS = (*BLEU_METRICS, "ROUGE-L", "CIDEr")
FEW_IMAGES = 30

Tokens = list[str]


class Scores(Mapping[str, float | None]):
    """Scores x100 by metric name. A metric that could not be computed is None, never 0.

    Attributes:
        unavailable: For each metric that is None, the reason.
        per_image: For each other metric, every image's score x100, by id.
        spice_categories: SPICE x100 by subcategory. Empty without SPICE.
        warnings: Reasons to read these scores with care.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._values: dict[str, float | None] = dict.fromkeys(names)
        self.unavailable: dict[str, str] = {}
        self.per_image: dict[str, dict[Any, float]] = {}
        self.spice_categories: dict[str, float | None] = {}
        self.warnings: list[str] = []

    def __getitem__(self, name: str) -> float | None:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        shown = (
            f"{name} {'unavailable' if value is None else f'{value:.2f}'}"
            for name, value in self.items()
        )
        return f"Scores({', '.join(shown)})"

    def _record(self, name: str, total: float, ids: list[Any], values: Iterable[float]) -> None:
        if name in self:
            self._values[name] = 100 * float(total)
            self.per_image[name] = dict(zip(ids, (100 * float(v) for v in values), strict=True))


def score(
    predictions: Mapping[Any, str],
    references: Mapping[Any, Sequence[str]],
    *,
    mode: str | None = None,
    metrics: Iterable[str] | None = None,
) -> Scores:
    """Score one caption for each image, as COCO's evaluation does.

    Args:
        predictions: A caption by image id. Exactly these images are scored, and only their
            references give CIDEr its document frequencies.
        references: One or more captions by image id.
        mode: "words" or "characters". By default the references decide.
        metrics: Names from `METRICS`; all by default. Those in `FAST_METRICS` need no Java.

    Example:
        >>> score({1: "a dog runs"}, {1: ["A dog runs.", "A dog."]}, metrics=["ROUGE-L"])
        Scores(ROUGE-L 100.00)
    """
    scores = Scores(_chosen(metrics))
    _check_captions(predictions, references)
    ids = list(predictions)
    if mode is None:
        mode = detect_mode(chain.from_iterable(references[key] for key in ids))
    candidates = [tokenize(predictions[key], mode) for key in ids]
    targets = [[tokenize(caption, mode) for caption in references[key]] for key in ids]

    if empty := candidates.count([]):
        scores.warnings.append(f"{empty} of {len(ids)} predictions hold no word.")
    if any(name in scores for name in (*BLEU_METRICS, "CIDEr")):
        _add_ngram_metrics(scores, ids, _compare(candidates, targets))
    if "ROUGE-L" in scores:
        values = list(map(rouge_l, candidates, targets))
        scores._record("ROUGE-L", sum(values) / len(values), ids, values)
    for name in ("METEOR", "SPICE"):
        if name in scores:
            try:
                _add_java_metric(scores, name, ids, candidates, targets)
            except (MetricUnavailable, OSError) as reason:
                scores.unavailable[name] = str(reason)
    return scores


def _chosen(metrics: Iterable[str] | None) -> list[str]:
    if metrics is None:
        return list(METRICS)
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    spellings = {name.lower(): name for name in METRICS}
    for name in names:
        if name not in METRICS:
            near = spellings.get(str(name).lower(), str(name))
            raise ConfigError(f"Unknown metric '{name}'. {suggestion(near, METRICS)}")
    return [name for name in METRICS if name in names]


def _check_captions(predictions: Mapping[Any, str], references: Mapping[Any, Any]) -> None:
    if not isinstance(predictions, Mapping) or not isinstance(references, Mapping):
        raise DataError("Give predictions as {id: caption} and references as {id: [captions]}.")
    if not predictions:
        raise DataError("There are no predictions to score.")
    for key, caption in predictions.items():
        if not isinstance(caption, str):
            kind = type(caption).__name__
            raise DataError(f"The prediction for image {key!r} must be one string, not {kind}.")
        own = references.get(key, ())
        if not isinstance(own, list | tuple | np.ndarray) or not all(
            isinstance(text, str) for text in own
        ):
            raise DataError(f"The references of image {key!r} must be a list of strings.")
        if len(own) == 0:
            twins = [other for other in references if other != key and str(other) == str(key)]
            hint = f" The references write that id as {twins[0]!r}." if twins else ""
            raise DataError(f"Image {key!r} has a prediction but no reference.{hint}")


def _compare(candidates: list[Tokens], targets: list[list[Tokens]]) -> Comparison:
    word_ids: defaultdict[str, int] = defaultdict(count().__next__)

    def numbered(sentences: Iterable[Tokens]) -> Sentences:
        return Sentences.from_lists([[word_ids[word] for word in words] for words in sentences])

    index = ReferenceIndex(numbered(chain.from_iterable(targets)), [len(own) for own in targets])
    return index.compare(numbered(candidates), np.arange(len(candidates)))


def _add_ngram_metrics(scores: Scores, ids: list[Any], comparison: Comparison) -> None:
    bleu = BleuCounts.of(comparison)
    for name, total, values in zip(BLEU_METRICS, bleu.corpus(), bleu.per_sentence(), strict=True):
        scores._record(name, total, ids, values)
    if "CIDEr" not in scores:
        return
    if not comparison.references.tells_images_apart:
        reason = "needs two or more images with different references, to weigh phrases by rarity"
        scores.unavailable["CIDEr"] = reason
        scores.warnings.append(f"CIDEr {reason}.")
        return
    if len(ids) < FEW_IMAGES:
        scores.warnings.append(
            f"CIDEr weighs phrases by their rarity among the scored images. With only {len(ids)}, "
            "it is not comparable with scores on a full split."
        )
    values = cider(comparison)
    scores._record("CIDEr", values.mean(), ids, values)


def _add_java_metric(
    scores: Scores, name: str, ids: list[Any], candidates: list[Tokens], targets: list[list[Tokens]]
) -> None:
    if name == "METEOR":
        total, values = meteor(candidates, targets)
    else:
        total, values, categories = spice(candidates, targets)
        scores.spice_categories = {
            category: None if value is None else 100 * value
            for category, value in categories.items()
        }
    scores._record(name, total, ids, values)
