"""Train a study: every variant with every seed, all checked before the first one starts."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import keras

from keras_caption.comparison.study import Study, folder_name, prefixing_errors
from keras_caption.comparison.verdicts import VERDICT_METRIC
from keras_caption.data.options import limit_of
from keras_caption.errors import ConfigError, DataError
from keras_caption.experiments.experiment import Experiment
from keras_caption.experiments.planning import plan_of
from keras_caption.experiments.preparation import Preparation
from keras_caption.experiments.run_folder import (
    Run,
    check_same_inputs,
    check_same_recipe,
    fixed_settings,
)
from keras_caption.experiments.sources import DataReader
from keras_caption.files import locked
from keras_caption.progress import note, silence, warn
from keras_caption.recipes.recipe import Recipe
from keras_caption.recipes.resolving import dotted_keys, merged, read_given
from keras_caption.training.callbacks import AFFECT_TRAINING, checked_callbacks

CallbackList: TypeAlias = Sequence[keras.callbacks.Callback]
SweepCallbacks: TypeAlias = CallbackList | Callable[[str, int], CallbackList]
Values = Mapping[str, Any]
# A variant that sets any of these has chosen its own features.
CHOOSES_FEATURES = {"config", "features", "init_from"}
# These come from the command alone, whatever a started run has saved.
NEVER_KEPT = ("model", "init_from", "seed", "scoring.")


class Sweep:
    """The runs of some recipes, in `folder`/VARIANT/seed-N. Seeds count up from each recipe's."""

    def __init__(self, recipes: Mapping[str, Recipe], seeds: int, folder: Path) -> None:
        self.recipes = recipes
        self.runs: dict[str, list[Run]] = {name: [] for name in recipes}
        # Seed by seed, so that a sweep that is stopped early holds a whole, smaller comparison.
        self.queue: list[tuple[str, Recipe, Run]] = []
        for offset in range(seeds):
            for name, recipe in recipes.items():
                seed = recipe.seed + offset
                run = Run(folder / folder_name(name) / f"seed-{seed}")
                self.runs[name].append(run)
                self.queue.append((name, recipe.model_copy(update={"seed": seed}), run))
        # New seeds and variants get the images and the split of the runs that are there.
        self.reader = DataReader(next((run for *_, run in self.queue if run.is_started), None))

    def check(self, split: str | None) -> None:
        """Raise now any error that would otherwise stop the sweep hours later."""
        for _, recipe, run in self.queue:
            run.check_nothing_foreign(recipe)
            if run.is_started:
                # Other scores need no more training, as long as the checkpoint is there.
                is_final = run.is_finished and not run.checkpoint_path.exists()
                is_stuck = is_final and _needs_scoring(run, recipe)
                scoring = recipe.scoring if is_stuck else run.recipe.scoring
                check_same_recipe(run, recipe.model_copy(update={"scoring": scoring}))
        identities = {}
        for name, recipe in self.recipes.items():
            with prefixing_errors(f"Variant '{name}'"):
                identities[name] = _checked_identity(recipe, split, self.reader)
            for first, identity in identities.items():
                if not _is_same_data(identity, identities[name], self.recipes[first], recipe):
                    raise DataError(
                        f"The variants '{first}' and '{name}' use different data or splits."
                    )
            for run in self.runs[name]:
                check_same_inputs(run, identities[name])

    def plan(self) -> str:
        """Say what is left to do, as a dry run."""
        planned = []
        for name, recipe in self.recipes.items():
            left = sum(not run.is_finished for run in self.runs[name])
            planned.append((name, _prepared(recipe, self.reader), left))
        return plan_of(planned)

    def train(self, callbacks: SweepCallbacks = ()) -> None:
        """Do whatever is left to do."""
        for number, (name, recipe, run) in enumerate(self.queue, 1):
            label = f"Run {number} of {len(self.queue)}: {name}, seed {recipe.seed}"
            if run.is_finished and not _needs_scoring(run, recipe):
                note(f"{label}, is finished already")
                continue
            note(label)
            listed = _checked_callbacks(
                callbacks(name, recipe.seed) if callable(callbacks) else callbacks
            )
            if run.is_started:
                with locked(run.path):  # Leave it unfinished, to be scored as `recipe` says.
                    (run.path / "metrics.json").unlink(missing_ok=True)
                    run.write_recipe(run.recipe.model_copy(update={"scoring": recipe.scoring}))
            try:
                with prefixing_errors(f"Variant '{name}'"):
                    experiment = Experiment(recipe, callbacks=listed, out=run.path, resume=True)
                    experiment._preparation.reader = self.reader
                    experiment.run()
            except KeyboardInterrupt:
                raise KeyboardInterrupt(f"Stopped. {label}. The same command continues.") from None
            # Free this run's model and graphs, so that many runs can follow in one process.
            keras.backend.clear_session()


def _checked_callbacks(callbacks: CallbackList | None) -> CallbackList:
    listed = checked_callbacks(callbacks or [])
    for callback in listed:
        if isinstance(callback, AFFECT_TRAINING):
            raise ConfigError(
                f"{type(callback).__name__} would change what is compared, and no variant's recipe "
                "would say so. Use the recipe's patience or milestones, or train each run with "
                "Experiment and compare the finished runs."
            )
    return listed


def _prepared(recipe: Recipe, reader: DataReader) -> Preparation:
    preparation = Preparation(read_given(recipe, {}))
    preparation.reader = reader
    return preparation


def _checked_identity(recipe: Recipe, split: str | None, reader: DataReader) -> dict[str, Any]:
    """Read the annotations and build the model, as a run would. Returns the data's identity."""
    if VERDICT_METRIC not in recipe.scoring.metrics:
        raise ConfigError(f"The verdict rests on {VERDICT_METRIC}, which scoring.metrics lacks.")
    strategy = recipe.runtime.strategy
    if strategy == "multi-worker" or (strategy == "auto" and os.environ.get("TF_CONFIG")):
        raise ConfigError(
            "`compare` trains on one machine. Unset TF_CONFIG and leave runtime.strategy at auto, "
            "or `train` each run on the cluster and compare the finished runs."
        )
    preparation = _prepared(recipe, reader)
    if split == "test" and not any(e.captions for e in preparation.dataset.split("test")):
        raise DataError(
            f"{preparation.dataset.name} has no captioned test images. Use --split val."
        )
    preparation.build_model()
    return preparation.identity()


def _is_same_data(first: Mapping[str, Any], other: Mapping[str, Any], *recipes: Recipe) -> bool:
    """Compare two identities. The points of a learning curve may differ in training images."""
    is_curve = len({limit_of(recipe.data.limit, "train") for recipe in recipes}) > 1
    keys = (key for key in {*first, *other} if not (is_curve and key.startswith("train ")))
    return all(first.get(key) == other.get(key) for key in keys)


def _needs_scoring(run: Run, recipe: Recipe) -> bool:
    has, wanted = run.recipe.scoring, recipe.scoring
    return (wanted.test and not has.test) or not set(wanted.metrics) <= set(has.metrics)


def resolve_variants(study: Study, changes: Values) -> dict[str, Recipe]:
    """Resolve each recipe: the config, then the shared values, `changes`, and the variant's."""
    overridden = dotted_keys(changes).intersection(*map(dotted_keys, study.variants.values()))
    for key in sorted(overridden):
        warn(f"Every variant sets {key} for itself, so the value given here has no effect.")
    return _resolve(study, changes, kept={})


def resumed_variants(
    study: Study, changes: Values, recipes: Mapping[str, Recipe], folder: Path
) -> Mapping[str, Recipe]:
    """Return `recipes` with the defaults that the runs in `folder` were started with.

    Defaults change between releases. A variant that has not started yet follows the others in the
    defaults that it shares with them, or the comparison would be one of defaults.
    """
    today = {name: fixed_settings(recipe) for name, recipe in recipes.items()}
    kept = {}
    for name in recipes:
        runs = map(Run, sorted((folder / folder_name(name)).glob("seed-*")))
        if run := next((run for run in runs if run.is_started), None):
            kept[name] = _differences(fixed_settings(run.recipe), today[name])
    if not any(kept.values()):
        return recipes
    kept |= {
        name: {
            key: value
            for started in kept
            for key, value in kept[started].items()
            if key in today[name] and today[name][key] == today[started][key]
        }
        for name in recipes.keys() - kept.keys()
    }
    resumed = _resolve(study, changes, kept)
    for name, recipe in resumed.items():
        if values := _differences(fixed_settings(recipe), today[name]):
            warn(
                f"'{name}' keeps the values that {folder} was started with, not today's defaults: "
                f"{', '.join(f'{key}={value}' for key, value in values.items())}."
            )
    return resumed


def _differences(values: Values, today: Values) -> dict[str, Any]:
    keys = (key for key in values if key in today and not key.startswith(NEVER_KEPT))
    return {key: values[key] for key in keys if values[key] != today[key]}


def _resolve(study: Study, changes: Values, kept: Mapping[str, Values]) -> dict[str, Recipe]:
    def recipe_of(name: str, shared: Values) -> Recipe:
        values = dict(study.variants[name])
        config = values.pop("config", study.config)
        with prefixing_errors(f"Variant '{name}'"):
            given = read_given(config, merged(shared, values))
            preparation = Preparation(given)
            if kept.get(name):
                saved = {"model": preparation.base_recipe.model, **kept[name]}
                preparation = Preparation(given, saved)
            with silence():  # The run reads the data again, and reports on it then.
                return preparation.recipe

    shared = merged(merged({}, study.shared), changes)
    recipes = {name: recipe_of(name, shared) for name in study.variants}

    # Models have backbones of their own choice, which would then be what is compared.
    free = [name for name in recipes if not CHOOSES_FEATURES & {*merged({}, study.variants[name])}]
    if len({recipes[name].features.backbone for name in free}) > 1:
        backbone = recipes[free[0]].features.backbone
        note(f"All variants use {backbone}, the backbone of '{free[0]}'. --backbone sets another.")
        shared = merged(shared, {"features.backbone": backbone})
        recipes |= {name: recipe_of(name, shared) for name in free}

    for name, recipe in recipes.items():
        twin = next(other for other in recipes if recipes[other] == recipe)
        if twin != name:
            raise ConfigError(f"The variants '{twin}' and '{name}' come to the same recipe.")
    return recipes
