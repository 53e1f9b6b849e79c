"""Read finished runs and results files, and group them into variants."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from pathlib import Path
from typing import Any

from keras_caption.comparison.study import STUDIES, find_study, prefixing_errors
from keras_caption.data import SPLITS, Dataset
from keras_caption.data.options import limit_of
from keras_caption.data.results import read_results
from keras_caption.errors import ConfigError, DataError, StorageError, suggestion
from keras_caption.experiments.run_folder import Run
from keras_caption.inference.evaluation import evaluate_predictions
from keras_caption.progress import warn
from keras_caption.recipes.recipe import Recipe
from keras_caption.recipes.resolving import list_recipes
from keras_caption.reports.curves import History
from keras_caption.reports.tables import FIT_COLUMNS


@dataclass(frozen=True)
class Outcome:
    """Scored captions for one split.

    Attributes:
        source: The run folder or results file.
        summary: An `Evaluation.summary()`.
        images: By id, the entries of `Evaluation.details()`.
        training: A run's `metrics.json`. Empty for a results file.
        inputs: A run's `inputs.json`. Empty for a results file.
        recipe: A run's recipe.
        fit: Its lowest losses and highest accuracies in cross-entropy, by column of `history.csv`.
    """

    source: Path
    summary: Mapping[str, Any]
    images: Mapping[str, Mapping[str, Any]]
    training: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, Any] = field(default_factory=dict)
    recipe: Recipe | None = None
    fit: Mapping[str, float] = field(default_factory=dict)

    @property
    def train_limit(self) -> int | None:
        """The most training images that a run's `data.limit` allowed."""
        return limit_of(self.recipe.data.limit, "train") if self.recipe else None

    @property
    def vocabulary(self) -> str | None:
        """A key that is equal for runs whose vocabularies were made in the same way."""
        if not self.recipe:
            return None
        sums = {
            k: v for k, v in self.inputs.items() if k.startswith(("train checksum", "sources."))
        }
        text = self.recipe.text.model_dump(exclude={"embeddings"})
        return json.dumps([sums, text, self.recipe.init_from], sort_keys=True)


def has_scores(run: Run, split: str) -> bool:
    """Return True if the run has any score on `split`."""
    scores = (run.metrics.get(split) or {}).get("scores", {})
    return any(value is not None for value in scores.values())


def outcome_of_run(run: Run, split: str) -> Outcome:
    """Read a finished run's scores on `split`."""
    if not has_scores(run, split):
        raise DataError(f"{run.path} has no {split} scores. Compare with another --split.")
    metrics = run.metrics
    try:
        images = _scored_by_id(run.details[split])
    except (LookupError, TypeError) as error:
        raise StorageError(f"The run is damaged: {run.path}/details.json lacks {error}.") from error
    summary, recipe = metrics[split], run.recipe
    limit = recipe.data.limit
    # Early runs of format 1 recorded a subset as a split that is not official.
    summary.setdefault("limited", not summary["official_splits"] and isinstance(limit, int))
    inputs = run.read("inputs.json")
    return Outcome(run.path, summary, images, metrics, inputs, recipe, _best_fit(run))


def _best_fit(run: Run) -> dict[str, float]:
    """Take each measure's own best epoch: the kept one varies with the noise of CIDEr."""
    history = History(run.history, run.metrics["best"])
    fit = {}
    for column, measure in FIT_COLUMNS.items():
        rows = (row for row in history.points(column) if row["stage"] == "cross_entropy")
        if values := [row[column] for row in rows]:
            fit[column] = min(values) if measure.lower_is_better else max(values)
    return fit


def outcome_of_file(
    path: Path, dataset: Dataset, split: str | None, metrics: Sequence[str] | None, mode: str | None
) -> Outcome:
    """Score a results file."""
    predictions = read_results(path)
    with prefixing_errors(path):
        evaluation = evaluate_predictions(dataset, predictions, split, metrics, mode)
    return Outcome(path, evaluation.summary(), _scored_by_id(evaluation.details()))


def check_comparable(outcomes: Sequence[Outcome]) -> None:
    """Refuse outcomes on different images or references, on which CIDEr's weights depend."""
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


def group_sources(subjects: Sequence[str]) -> dict[str, list[Path]]:
    """Group run folders and results files into variants, with one for each seed.

    A subject is PATH or NAME=PATH. Without a name, runs whose recipes differ only in the seed are
    one variant, and a results file is a variant by itself.
    """
    groups: defaultdict[tuple[str | None, str], list[Path]] = defaultdict(list)
    seen = set()
    for subject in subjects:
        label, path = _labelled(subject)
        for source in _runs_in(path) if path.is_dir() else [path]:
            if source.resolve() in seen:
                raise ConfigError(f"{source} is given twice.")
            seen.add(source.resolve())
            groups[label, "" if label else _identity(source)].append(source)

    unnamed = [sources for (label, _), sources in groups.items() if not label]
    names = iter(_names_for(unnamed, taken={label for label, _ in groups if label}))
    variants = {label or next(names): sources for (label, _), sources in groups.items()}
    for name, sources in variants.items():
        _check_are_seeds(name, sources)
    return variants


def _labelled(subject: str) -> tuple[str | None, Path]:
    """Split NAME=PATH. Either part may hold '=' too, as in runs/lr=0.1."""
    cuts = [(subject[: at.start()], subject[at.end() :]) for at in re.finditer("=", subject)]
    for label, path in [("", subject), *cuts]:
        if path and find_study(path) and not Path(path).is_dir():
            raise ConfigError(f"{path} is a study. Give it alone, with no name before it.")
        if path and Path(path).expanduser().exists():
            return label or None, Path(path).expanduser()
    raise ConfigError(
        f"There is no run folder, results file or study '{subject}'. Models go after --models. "
        f"If it is a study: {suggestion(subject, list_recipes(STUDIES))}"
    )


def _runs_in(folder: Path) -> list[Path]:
    """Return the folder itself if it is a run, or else the finished runs up to two levels down."""
    if Run(folder).is_started:
        return [folder]
    recipes = [*folder.glob("*/config.yaml"), *folder.glob("*/*/config.yaml")]
    found = sorted(recipe.parent for recipe in recipes if Run(recipe.parent).is_started)
    finished = [path for path in found if Run(path).is_finished]
    if not finished:
        raise StorageError(f"{folder} is not a run folder, and holds no finished runs.")
    for path in found:
        if path not in finished:
            warn(f"{path} is not finished, and is left out.")
    return finished


def _identity(source: Path) -> str:
    """Return a key that is equal for runs that differ only in the seed or the data's place."""
    if not source.is_dir():
        return str(source)
    run = Run(source)
    incidental = dict.fromkeys(("seed", "data", "scoring", "runtime"), True)
    recipe = run.recipe.model_dump(mode="json", exclude={**incidental, "features": {"file"}})
    # An option that is off is as good as absent, as it is in runs from before it existed.
    recipe["architecture"] = {k: v for k, v in recipe["architecture"].items() if v is not False}
    limit = limit_of(run.recipe.data.limit, "train")
    return json.dumps([recipe, limit, run.read("inputs.json").get("features")], sort_keys=True)


def _names_for(groups: Sequence[Sequence[Path]], taken: set[str]) -> list[str]:
    """Return the plainest kind of name that tells all the groups apart."""
    firsts = [sources[0].absolute() for sources in groups]
    for naming in (_model_name, _short_name, lambda path: f"{path.parent.name}/{path.name}"):
        names = [naming(path) for path in firsts]
        if len(set(names) - taken) == len(groups):
            return names
    shared = os.path.commonpath([path.parent for path in firsts])  # Reports show these names.
    return [path.relative_to(shared).as_posix() for path in firsts]


def _model_name(source: Path) -> str:
    return Run(source).recipe.model if source.is_dir() else source.stem


def _short_name(source: Path) -> str:
    return source.parent.name if re.fullmatch(r"seed-\d+", source.name) else source.name


def _check_are_seeds(name: str, sources: Sequence[Path]) -> None:
    runs = [source for source in sources if source.is_dir()]
    if runs and len(runs) < len(sources):
        raise ConfigError(f"'{name}' mixes run folders and results files. Give one kind.")
    by_seed: dict[int, Path] = {}
    for run in runs:
        if _identity(run) != _identity(runs[0]):
            raise ConfigError(
                f"{runs[0]} and {run} are both named '{name}', but differ in more than the seed."
            )
        # A repeat would pass for a seed that agrees, and narrow the interval.
        if (twin := by_seed.setdefault(Run(run).recipe.seed, run)) != run:
            raise ConfigError(
                f"{twin} and {run} have the same recipe and seed. Leave one out, or give them "
                "different names as NAME=PATH."
            )
