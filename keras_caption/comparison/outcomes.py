"""What a comparison knows of one run or results file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from pathlib import Path
from typing import Any

from keras_caption.comparison.study import blaming
from keras_caption.data import SPLITS, Dataset
from keras_caption.data.limits import limit_of
from keras_caption.data.results import read_results
from keras_caption.errors import DataError, StorageError
from keras_caption.experiments.run_folder import Run
from keras_caption.inference.evaluation import evaluate_predictions


@dataclass(frozen=True)
class Outcome:
    """Scored captions for one split.

    Attributes:
        source: The run folder or results file.
        summary: An `Evaluation.summary()`.
        images: By id, the entries of `Evaluation.details()`.
        training: A run's `metrics.json`. Empty for a results file.
        inputs: A run's `inputs.json`. Empty for a results file.
        train_limit: The most training images that a run's `data.limit` allowed.
    """

    source: Path
    summary: Mapping[str, Any]
    images: Mapping[str, Mapping[str, Any]]
    training: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, Any] = field(default_factory=dict)
    train_limit: int | None = None


def has_scores(run: Run, split: str) -> bool:
    scores = (run.metrics.get(split) or {}).get("scores", {})
    return any(value is not None for value in scores.values())


def outcome_of_run(run: Run, split: str) -> Outcome:
    if not has_scores(run, split):
        raise DataError(f"{run.path} has no {split} scores. Compare with another --split.")
    metrics = run.metrics
    try:
        images = _scored_by_id(run.details[split])
    except (LookupError, TypeError) as error:
        raise StorageError(f"The run is damaged: {run.path}/details.json lacks {error}.") from error
    summary, limit = metrics[split], run.recipe.data.limit
    # Release 0.1.0 recorded a subset as a split that is not official.
    summary.setdefault("limited", not summary["official_splits"] and isinstance(limit, int))
    inputs = run.read("inputs.json")
    return Outcome(run.path, summary, images, metrics, inputs, limit_of(limit, "train"))


def outcome_of_file(
    path: Path, dataset: Dataset, split: str | None, metrics: Sequence[str] | None, mode: str | None
) -> Outcome:
    predictions = read_results(path)
    with blaming(path):
        evaluation = evaluate_predictions(dataset, predictions, split, metrics, mode)
    return Outcome(path, evaluation.summary(), _scored_by_id(evaluation.details()))


def check_comparable(outcomes: Sequence[Outcome]) -> None:
    """CIDEr depends on the whole set of references, so even one image apart is too far."""
    for first, other in pairwise(outcomes):
        if strays := first.images.keys() ^ other.images.keys():
            fault = f"{len(strays):,} images, such as {min(strays)}, are scored in only one"
            raise _refusal(first, other, fault)
        if changed := [key for key in first.images if _refs(first, key) != _refs(other, key)]:
            raise _refusal(first, other, f"they have different references for {changed[0]}")
    for first, other in combinations((outcome for outcome in outcomes if outcome.inputs), 2):
        # The points of a learning curve differ in their training images on purpose.
        for split in SPLITS if first.train_limit == other.train_limit else ("val", "test"):
            if first.inputs.get(f"{split} checksum") != other.inputs.get(f"{split} checksum"):
                raise _refusal(first, other, f"their {split} annotations differ")


def _refusal(first: Outcome, other: Outcome, fault: str) -> DataError:
    return DataError(f"{first.source} and {other.source} use different data or splits: {fault}.")


def _refs(outcome: Outcome, image_id: str) -> list[str]:
    return sorted(outcome.images[image_id]["references"])


def _scored_by_id(details: Sequence[Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    return {image["id"]: image for image in details if image["references"]}
