"""Training a study: every variant with every seed, all checked before the first one starts."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import keras

from keras_caption.comparison.study import blaming, folder_name
from keras_caption.comparison.verdicts import VERDICT_METRIC
from keras_caption.data.limits import limit_of
from keras_caption.errors import ConfigError, DataError
from keras_caption.experiments.experiment import Experiment
from keras_caption.experiments.fine_tuning import check_can_inherit
from keras_caption.experiments.preparation import prepare_data
from keras_caption.experiments.resuming import check_same_inputs, check_same_recipe
from keras_caption.experiments.run_folder import Run
from keras_caption.experiments.word_vectors import start_embeddings
from keras_caption.files import locked
from keras_caption.inference.model_file import model_path, read_model_spec
from keras_caption.progress import note
from keras_caption.recipes.recipe import Recipe
from keras_caption.training.callbacks import STEERING, checked_callbacks
from keras_caption.training.causality import check_causal

CallbackList: TypeAlias = Sequence[keras.callbacks.Callback]
SweepCallbacks: TypeAlias = CallbackList | Callable[[str, int], CallbackList]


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

    def check(self, split: str | None) -> None:
        """Meet now the faults that would otherwise stop the sweep hours from now."""
        for _, recipe, run in self.queue:
            run.check_nothing_foreign(recipe)
            if run.is_started:
                # Other scores need no more training, as long as the checkpoint is there.
                is_final = run.is_finished and not run.checkpoint_path.exists()
                is_stuck = is_final and _lacks_scores(run, recipe)
                scoring = recipe.scoring if is_stuck else run.recipe.scoring
                check_same_recipe(run, recipe.model_copy(update={"scoring": scoring}))
        identities = {}
        for name, recipe in self.recipes.items():
            with blaming(f"Variant '{name}'"):
                identities[name] = _rehearse(recipe, split)
            for first, identity in identities.items():
                if not _is_same_data(identity, identities[name], self.recipes[first], recipe):
                    raise DataError(
                        f"The variants '{first}' and '{name}' use different data or splits."
                    )
            for run in self.runs[name]:
                check_same_inputs(run, identities[name])

    def train(self, callbacks: SweepCallbacks = ()) -> None:
        """Do whatever is left to do."""
        for number, (name, recipe, run) in enumerate(self.queue, 1):
            label = f"Run {number} of {len(self.queue)}: {name}, seed {recipe.seed}"
            if run.is_finished and not _lacks_scores(run, recipe):
                note(f"{label}, is finished already")
                continue
            note(label)
            watchers = _watchers(callbacks(name, recipe.seed) if callable(callbacks) else callbacks)
            if run.is_started:
                with locked(run.path):  # Leave it unfinished, to be scored as `recipe` says.
                    (run.path / "metrics.json").unlink(missing_ok=True)
                    run.write_recipe(run.recipe.model_copy(update={"scoring": recipe.scoring}))
            try:
                with blaming(f"Variant '{name}'"):
                    Experiment(recipe, callbacks=watchers, out=run.path, resume=True).run()
            except KeyboardInterrupt:
                raise KeyboardInterrupt(f"Stopped. {label}. The same command goes on.") from None
            # Free this run's model and graphs, so that many runs can follow in one process.
            keras.backend.clear_session()


def _watchers(callbacks: CallbackList | None) -> CallbackList:
    listed = checked_callbacks(callbacks or [])
    for callback in listed:
        if isinstance(callback, STEERING):
            raise ConfigError(
                f"{type(callback).__name__} would change what is compared, and no variant's recipe "
                "would say so. Use the recipe's patience or milestones, or train each run with "
                "Experiment and compare the finished runs."
            )
    return listed


def _rehearse(recipe: Recipe, split: str | None) -> dict[str, Any]:
    """Read the annotations and build the model, as a run would. Gives the data's identity."""
    if VERDICT_METRIC not in recipe.scoring.metrics:
        raise ConfigError(f"The verdict rests on {VERDICT_METRIC}, which scoring.metrics lacks.")
    strategy = recipe.runtime.strategy
    if strategy == "multi-worker" or (strategy == "auto" and os.environ.get("TF_CONFIG")):
        raise ConfigError(
            "`compare` trains on one machine. Unset TF_CONFIG and leave runtime.strategy at auto, "
            "or `train` each run on the cluster and compare the finished runs."
        )
    parent = read_model_spec(model_path(recipe.init_from)) if recipe.init_from else None
    data = prepare_data(recipe, parent)
    if split == "test" and not any(e.captions for e in data.dataset.split("test")):
        raise DataError(f"{data.dataset.name} has no captioned test images. Use --split val.")
    if parent:
        check_can_inherit(parent, data.model_spec)
    check_causal(model := data.model_spec.build())
    if recipe.text.embeddings:
        start_embeddings(model, data.model_spec.vocabulary, Path(recipe.text.embeddings))
    return data.identity()


def _is_same_data(first: Mapping[str, Any], other: Mapping[str, Any], *recipes: Recipe) -> bool:
    """The points of a learning curve differ in their training images on purpose."""
    is_curve = len({limit_of(recipe.data.limit, "train") for recipe in recipes}) > 1
    keys = (key for key in {*first, *other} if not (is_curve and key.startswith("train ")))
    return all(first.get(key) == other.get(key) for key in keys)


def _lacks_scores(run: Run, recipe: Recipe) -> bool:
    has, wanted = run.recipe.scoring, recipe.scoring
    return (wanted.test and not has.test) or not set(wanted.metrics) <= set(has.metrics)
