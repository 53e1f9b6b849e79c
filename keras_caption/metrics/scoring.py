"""Score a set of captions against their references."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from keras_caption.errors import ConfigError, DataError, suggestion
from keras_caption.metrics.match import MATCH_METRICS
from keras_caption.metrics.meteor import meteor
from keras_caption.metrics.metric import MetricUnavailable, Results, ScoredTokens
from keras_caption.metrics.overlap import BLEU_METRICS, bleu, cider, rouge_l
from keras_caption.metrics.spice import spice
from keras_caption.text import detect_mode, tokenize
from keras_caption.text.markers import without_markers

SCORERS = {
    **dict.fromkeys(BLEU_METRICS, bleu),
    "METEOR": meteor,
    "ROUGE-L": rouge_l,
    "CIDEr": cider,
    "SPICE": spice,
}
METRICS = tuple(SCORERS)
FAST_METRICS = (*BLEU_METRICS, "ROUGE-L", "CIDEr")
FEW_IMAGES = 30


class Scores(dict[str, float | None]):
    """Scores x100 by metric name. A metric that could not be computed is None, never 0.

    Attributes:
        mode: Whether "words" or "characters" were scored.
        unavailable: For each metric that is None, the reason.
        per_image: For each other metric, every image's score x100, by id. SPICE's subcategories
            are there too, as "SPICE Color" and so on, for the images that have one.
        spice_categories: SPICE x100 by subcategory. Empty without SPICE.
        warnings: Reasons to read these scores with care.

    Example:
        >>> scores = score({7: "a dog"}, {7: ["A dog."]}, metrics=["ROUGE-L", "CIDEr"])
        >>> scores, scores.per_image
        (Scores(ROUGE-L 100.00, CIDEr unavailable), {'ROUGE-L': {7: 100.0}})
    """

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__(dict.fromkeys(names))
        self.mode: str | None = None
        self.unavailable: dict[str, str] = {}
        self.per_image: dict[str, dict[Any, float]] = {}
        self.spice_categories: dict[str, float | None] = {}
        self.warnings: list[str] = []

    def __repr__(self) -> str:
        shown = (
            f"{name} {'unavailable' if value is None else f'{value:.2f}'}"
            for name, value in self.items()
        )
        return f"Scores({', '.join(shown)})"

    def _record(self, results: Results, ids: list[Any]) -> None:
        for name, (total, values) in results.items():
            percent = None if total is None else 100 * float(total)
            if name.startswith("SPICE "):
                self.spice_categories[name.removeprefix("SPICE ")] = percent
            elif name in self:
                self[name] = percent
            else:
                continue  # One scorer gives all of BLEU's orders, asked for or not.
            pairs = zip(ids, values, strict=True)
            self.per_image[name] = {key: 100 * float(v) for key, v in pairs if v is not None}


def score(
    predictions: Mapping[Any, str],
    references: Mapping[Any, Sequence[str]],
    *,
    mode: str | None = None,
    metrics: Iterable[str] | None = None,
) -> Scores:
    """Score one caption for each image, as COCO's evaluation does.

    Markers such as `<start>`, `<end>` and `endseq` are left out, and named in `warnings`.

    Args:
        predictions: A caption by image id. Exactly these images are scored, and only their
            references give CIDEr its document frequencies.
        references: One or more captions by image id.
        mode: "words" or "characters". By default the references decide.
        metrics: Names from `METRICS`; all by default. Those in `FAST_METRICS` need no Java.

    Returns:
        The `Scores`, x100.

    Example:
        >>> score({1: "a dog runs"}, {1: ["A dog runs.", "A dog."]}, metrics=["ROUGE-L"])
        Scores(ROUGE-L 100.00)
    """
    scores = Scores(_chosen(metrics))
    _check_captions(predictions, references)
    ids = list(predictions)
    captions, markers = without_markers(list(predictions.values()))
    texts, more_markers = without_markers([text for key in ids for text in references[key]])
    for side, found in (("predictions", markers), ("references", more_markers)):
        if found:
            scores.warnings.append(f"Markers in the {side} were not scored: {' '.join(found)}")
    scores.mode = mode = detect_mode(texts) if mode is None else mode
    tokenized = (tokenize(text, mode) for text in texts)
    tokens = ScoredTokens(
        [tokenize(caption, mode) for caption in captions],
        [list(islice(tokenized, len(references[key]))) for key in ids],
    )
    for scorer, name in {SCORERS[name]: name for name in scores}.items():
        try:
            scores._record(scorer(tokens), ids)
        except (MetricUnavailable, OSError) as reason:
            scores.unavailable[name] = str(reason)

    if empty := tokens.candidates.count([]):
        scores.warnings.append(f"{empty} of {len(ids)} predictions hold no word.")
    if "CIDEr" in scores.unavailable:
        scores.warnings.append(f"CIDEr {scores.unavailable['CIDEr']}.")
    elif "CIDEr" in scores and len(ids) < FEW_IMAGES:
        scores.warnings.append(
            f"CIDEr weighs phrases by their rarity among the scored images. With only {len(ids)}, "
            "it is not comparable with scores on a full split."
        )
    return scores


def _chosen(metrics: Iterable[str] | None) -> list[str]:
    if metrics is None:
        return list(METRICS)
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    for name in names:
        if name in MATCH_METRICS:
            raise ConfigError(f"{name} needs the images. Use `evaluate --metrics`, or `match`.")
        if name not in METRICS:
            raise ConfigError(f"Unknown metric '{name}'. {suggestion(str(name).upper(), METRICS)}")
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
        texts = references.get(key, ())
        if not isinstance(texts, list | tuple | np.ndarray) or not all(
            isinstance(text, str) for text in texts
        ):
            raise DataError(f"The references of image {key!r} must be a list of strings.")
        if len(texts) == 0:
            twins = [other for other in references if other != key and str(other) == str(key)]
            hint = f" The references write that id as {twins[0]!r}." if twins else ""
            raise DataError(f"Image {key!r} has a prediction but no reference.{hint}")
