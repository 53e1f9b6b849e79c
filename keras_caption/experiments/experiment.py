"""The `Experiment`: one recipe, from images and captions to a scored, saved model."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from keras_caption import hardware
from keras_caption.contract import CaptionModel
from keras_caption.data import Dataset
from keras_caption.data.dataset import checked_dataset
from keras_caption.errors import ConfigError
from keras_caption.experiments.fine_tuning import Parent
from keras_caption.experiments.overrides import (
    Overrides,
    UserOptimizer,
    optimizers_by_stage,
    settings_of_instance,
)
from keras_caption.experiments.planning import plan_of
from keras_caption.experiments.preparation import Preparation
from keras_caption.experiments.run_folder import Run, default_run
from keras_caption.experiments.runner import Runner
from keras_caption.files import read_only
from keras_caption.progress import verbosity
from keras_caption.recipes.recipe import IN_MEMORY, Recipe
from keras_caption.recipes.resolving import Given, changes_from, dotted_keys, read_given
from keras_caption.text import Vocabulary
from keras_caption.training.callbacks import checked_callbacks
from keras_caption.training.devices import Devices, cluster_faults
from keras_caption.training.keras_batches import KerasBatches, ShuffledKerasBatches


class Experiment:
    """Trains a model, picks its best epoch on validation, scores it and saves it.

    The arguments are the flags of the `train` command. The recipe is checked at once.
    To train with Keras's own `fit` in place of `run`, take `create_model` and `batches`.

    Args:
        model: One of `list_models()`, or a whole `Recipe`, or an instance of a registered class,
            which is trained in place. By default the recipe's, or "lstnet".
        data: "demo", "flickr8k", a folder, an annotation file or a `Dataset`.
        config: A named recipe or a YAML file.
        images: The folder of images, if they lie elsewhere.
        backbone: A name, hub id or folder.
        features: An HDF5 file of features, in place of a backbone.
        init_from: A saved model to fine-tune.
        seed: Of the weights, the data order and dropout.
        settings: Any recipe values, such as `{"scst.epochs": 0}`.
        optimizer: A new Keras optimizer, or a function that makes one, for the first stage. Or one
            for each of "cross_entropy" and "scst", in a dict. It brings its own rate, decay,
            clipping and averaging, in place of the recipe's.
        callbacks: Keras callbacks, to which both stages are one `fit`.
        out: The run folder. By default a new one under runs/.
        resume: Continue from the folder's checkpoint, if it has one. Whatever the other arguments
            leave open then comes from the folder's `config.yaml`.
        overwrite: Replace the run in the folder.
        verbose: Show progress.

    Example:
        >>> experiment = Experiment("merge-attn-after", "demo", settings={"scst.epochs": 0})
        >>> experiment.recipe.features.backbone
        'patches'
        >>> run = experiment.run()  # doctest: +SKIP
    """

    def __init__(
        self,
        model: str | Recipe | CaptionModel | None = None,
        data: str | Path | Dataset | None = None,
        *,
        config: str | Path | None = None,
        images: str | Path | None = None,
        backbone: str | Path | None = None,
        features: str | Path | None = None,
        init_from: str | Path | None = None,
        seed: int | None = None,
        settings: Mapping[str, Any] | None = None,
        optimizer: UserOptimizer | Mapping[str, UserOptimizer] | None = None,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        out: str | Path | None = None,
        resume: bool = False,
        overwrite: bool = False,
        verbose: bool = False,
    ) -> None:
        if resume and overwrite:
            raise ConfigError("Choose either --resume or --overwrite.")
        if isinstance(model, Recipe) and config:
            raise ConfigError("Give either a Recipe or a config, not both.")
        if not isinstance(model, str | Recipe | CaptionModel | None):
            raise ConfigError(f"{model!r:.60} is not a model's name, a Recipe or a CaptionModel.")
        base = model if isinstance(model, Recipe) else config
        name = model if isinstance(model, str) else None
        instance = model if isinstance(model, CaptionModel) else None
        dataset = checked_dataset(data) if isinstance(data, Dataset) else None
        source = f"{IN_MEMORY}{data.name}" if isinstance(data, Dataset) else data
        changes = changes_from(
            settings, source, images, backbone, features, model=name, seed=seed, init_from=init_from
        )
        changes = settings_of_instance(instance, changes) if instance else changes
        self.out, self.resume, self.overwrite, self.verbose = out, resume, overwrite, verbose
        given, resumed = read_given(base, changes), None
        if resume:
            run = Run(out) if out else default_run(_model_name(given), latest=True)
            resumed = run if run.is_started else None
        saved = resumed.recipe.model_dump(mode="json") if resumed else None
        self._preparation = Preparation(given, saved, resumed)
        recipe = self._preparation.base_recipe
        if dataset and recipe.data.source != source:
            raise ConfigError("Give either a Dataset or data.source, not both.")
        optimizers, listed = (
            optimizers_by_stage(optimizer, recipe),
            checked_callbacks(callbacks or []),
        )
        self._preparation.overrides = overrides = Overrides(instance, dataset, optimizers, listed)
        overrides.check(recipe, dotted_keys(changes), dotted_keys(read_given(config, {}).values))

    @property
    def recipe(self) -> Recipe:
        """Every setting. Fine-tuning reads the captions to choose some of them."""
        with verbosity(self.verbose):
            return self._preparation.recipe

    @property
    def dataset(self) -> Dataset:
        """The data, within `data.limit`."""
        with verbosity(self.verbose):
            return self._preparation.dataset

    @property
    def vocabulary(self) -> Vocabulary:
        """The model's words, with their ids."""
        with verbosity(self.verbose):
            return self._preparation.model_spec.vocabulary

    def run(self) -> Run:
        """Extract features, train, score and save, or do what is left of that when resuming.

        Returns:
            The `Run` folder.
        """
        runtime = self._preparation.base_recipe.runtime
        with verbosity(self.verbose), cluster_faults(), hardware.tensor_float_32(runtime.tf32):
            runner = self._runner(self._preparation)
            runner.complete()
        return runner.run

    def plan(self) -> str:
        """Say what `run` would download, extract and train, as `--dry-run` does.

        Returns:
            A few lines, with disk space and time estimated. Nothing is written.
        """
        if self._preparation.overrides.model:
            raise ConfigError(
                "A plan times training steps, which would change your model instance."
            )
        with verbosity(self.verbose), read_only():
            runner = self._runner(copy.copy(self._preparation))
            runner.check()
            is_done = self.resume and runner.run.is_finished
            refits = runner.recipe.refit and not (is_done and runner.run.refit_path.exists())
            return plan_of([(runner.recipe.model, runner.preparation, (not is_done) + refits)])

    def _runner(self, preparation: Preparation) -> Runner:
        devices = Devices(preparation.base_recipe.runtime)
        run = Run(self.out) if self.out else default_run(preparation.recipe.model, self.resume)
        return Runner(preparation, run, devices, self.resume, self.overwrite)

    def create_model(self) -> CaptionModel:
        """Build a model as `run` would, to `compile`, `fit`, `save` or give to `Captioner`.

        Returns:
            A `CaptionModel`. It computes in float32, unless `runtime.precision` names another.

        Example:
            >>> experiment = Experiment("merge-lstm", "demo")
            >>> experiment.create_model().vocabulary_size == len(experiment.vocabulary)
            True
        """
        if self._preparation.overrides.model:
            raise ConfigError("This experiment has its model already. Give a name to make others.")
        with verbosity(self.verbose):
            hardware.prepare()
            precision = self.recipe.runtime.precision
            model = self._preparation.build_model("float32" if precision == "auto" else precision)
            self._preparation.add_familiar_names(model)
            self._preparation.inherit_weights(model)
        return model

    def batches(self, split: str = "train") -> keras.utils.PyDataset:
        """Make the batches of a split for `fit`, and extract any features that are not cached.

        Args:
            split: "train" or "val". Training batches are shuffled and augmented as the recipe
                says. Validation batches hold every caption, in the order of the data.

        Returns:
            A `keras.utils.PyDataset` of `(features, tokens), targets`.
        """
        if split not in ("train", "val"):
            raise ConfigError(
                f"There are batches of 'train' and 'val', not of {split!r:.60}. "
                "Captioner.evaluate scores any split."
            )
        with verbosity(self.verbose):
            corpus, (store, _) = self._preparation.corpus(split), self._preparation.features
        recipe, model_spec = self.recipe, self._preparation.model_spec
        if split == "val":
            return KerasBatches(corpus, store, recipe.cross_entropy.batch_size)
        grid_shape = model_spec.grid_shape if model_spec.trainable_blocks else None
        return ShuffledKerasBatches(
            corpus, store, recipe.cross_entropy, recipe.augmentation, recipe.seed, grid_shape
        )


def _model_name(given: Given) -> str:
    """Return the name of the model, which also names the default run folder."""
    name, init_from = given.values.get("model"), given.values.get("init_from")
    return str(name or (Parent.find(str(init_from)).spec.name if init_from else "lstnet"))
