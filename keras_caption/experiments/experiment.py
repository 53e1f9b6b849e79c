"""One recipe, from photographs to a scored, saved model."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from keras_caption import hardware
from keras_caption.contract import CaptionModel
from keras_caption.data import Dataset
from keras_caption.errors import ConfigError
from keras_caption.experiments.fine_tuning import Parent, check_can_inherit, load_parent
from keras_caption.experiments.instances import settings_of
from keras_caption.experiments.objects import Objects, OwnOptimizer, by_stage
from keras_caption.experiments.own_dataset import checked_dataset
from keras_caption.experiments.preparation import TrainingData, extract, prepare_data
from keras_caption.experiments.run_folder import Run, default_run
from keras_caption.experiments.running import Runner, inherit, set_rate_of_blocks
from keras_caption.experiments.tailoring import tailored
from keras_caption.experiments.word_vectors import start_embeddings
from keras_caption.features import FeatureStore
from keras_caption.inference.model_file import model_path
from keras_caption.progress import verbosity, warn
from keras_caption.recipes.recipe import IN_MEMORY, Recipe
from keras_caption.recipes.resolving import (
    changes_from,
    config_keys,
    dotted_keys,
    given_keys,
    resolve_recipe,
)
from keras_caption.text import Vocabulary
from keras_caption.training.callbacks import checked_callbacks
from keras_caption.training.causality import check_causal
from keras_caption.training.devices import Devices, cluster_faults
from keras_caption.training.keras_batches import KerasBatches, ShuffledKerasBatches

PathLike = str | Path


class Experiment:
    """Trains a model, picks its best epoch on validation, scores it and saves it.

    The arguments are the flags of the `train` command. The recipe is checked at once.
    To train with Keras's own `fit` in place of `run`, take `create_model` and `batches`.

    Args:
        model: One of `list_models()`, or a whole `Recipe`, or an instance of a registered class,
            which is trained in place. By default the recipe's, or "lstnet".
        data: "demo", "flickr8k", a folder, an annotation file or a `Dataset`.
        config: A named recipe or a YAML file.
        images: The folder of pictures, where they lie elsewhere.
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
        resume: Go on from the folder's checkpoint, if it has one. Whatever the other arguments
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
        data: PathLike | Dataset | None = None,
        *,
        config: PathLike | None = None,
        images: PathLike | None = None,
        backbone: PathLike | None = None,
        features: PathLike | None = None,
        init_from: PathLike | None = None,
        seed: int | None = None,
        settings: Mapping[str, Any] | None = None,
        optimizer: OwnOptimizer | Mapping[str, OwnOptimizer] | None = None,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        out: PathLike | None = None,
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
        changes = settings_of(instance, changes) if instance else changes
        self.out, self.resume, self.overwrite, self.verbose = out, resume, overwrite, verbose
        saved = {}
        if resume:
            run = Run(out) if out else default_run(resolve_recipe(base, changes).model, latest=True)
            saved = run.recipe.model_dump(mode="json") if run.is_started else {}
        self._untailored = recipe = resolve_recipe(base, changes, saved)
        self._given = None if saved else given_keys(base, changes)
        if dataset and recipe.data.source != source:
            raise ConfigError("Give either a Dataset or data.source, not both.")
        optimizers, listed = by_stage(optimizer, recipe), checked_callbacks(callbacks or [])
        self._objects = Objects(instance, dataset, optimizers, listed)
        self._objects.check(recipe, dotted_keys(changes), config_keys(config) if config else ())

    @functools.cached_property
    def recipe(self) -> Recipe:
        """Every setting. In fine-tuning some follow from the captions, which are read for it."""
        objects = self._objects
        recipe = tailored(self._untailored, self._given, objects.stages_kept, objects.dataset)
        return recipe.model_copy(update={"objects": objects.described()})

    def run(self) -> Run:
        """Do whatever is left to do, and give the run folder."""
        with verbosity(self.verbose), cluster_faults():
            devices, recipe = Devices(self._untailored.runtime), self.recipe
            run = Run(self.out) if self.out else default_run(recipe.model, latest=self.resume)
            Runner(recipe, self._objects, self.resume, self.overwrite).run(run, devices)
        return run

    @property
    def dataset(self) -> Dataset:
        """The data, within `data.limit`."""
        return self._data.dataset

    @property
    def vocabulary(self) -> Vocabulary:
        """The words that the model gets, with their ids."""
        return self._data.model_spec.vocabulary

    def create_model(self) -> CaptionModel:
        """A new model as `run` would start it, to `compile`, `fit`, `save` or give to `Captioner`.

        It computes in float32, unless `runtime.precision` names another.

        Example:
            >>> experiment = Experiment("merge-lstm", "demo")
            >>> experiment.create_model().vocabulary_size == len(experiment.vocabulary)
            True
        """
        if self._objects.model:
            raise ConfigError("This experiment has its model already. Give a name to make others.")
        with verbosity(self.verbose):
            hardware.prepare()
            recipe, data, parent = self.recipe, self._data, self._parent
            if parent:
                check_can_inherit(parent[0], data.model_spec)
            keras.utils.set_random_seed(recipe.seed)
            precision = recipe.runtime.precision
            model = data.model_spec.build("float32" if precision == "auto" else precision)
            set_rate_of_blocks(model, recipe)
            check_causal(model)
            if recipe.text.embeddings:
                start_embeddings(model, self.vocabulary, Path(recipe.text.embeddings))
            if parent:
                inherit(recipe, parent, model, data, self._store)
        return model

    def batches(self, split: str = "train") -> keras.utils.PyDataset:
        """The batches `(features, tokens), targets` of "train" or "val", for `fit`.

        Features are extracted if they are not cached. Training batches are shuffled and augmented
        as the recipe says. Validation batches hold every caption, in the order of the data.
        """
        if split not in ("train", "val"):
            raise ConfigError(
                f"There are batches of 'train' and 'val', not of {split!r:.60}. "
                "Captioner.evaluate scores any split."
            )
        recipe, store = self.recipe, self._store
        corpus, stage = self._data.corpus(split, store), recipe.cross_entropy
        if split == "val":
            return KerasBatches(corpus, store, stage.batch_size)
        backbone = self._data.model_spec.backbone
        return ShuffledKerasBatches(
            corpus, store, stage, recipe.augmentation, recipe.seed, backbone
        )

    @functools.cached_property
    def _parent(self) -> Parent | None:
        path, backbone = self.recipe.init_from, self.recipe.features.backbone
        return load_parent(model_path(path, backbone), self.recipe) if path else None

    @functools.cached_property
    def _data(self) -> TrainingData:
        with verbosity(self.verbose):
            parent = self._parent[0] if self._parent else None
            return prepare_data(self.recipe, parent, given=self._objects.dataset)

    @functools.cached_property
    def _store(self) -> FeatureStore:
        with verbosity(self.verbose):
            store, failures = extract(self.recipe, self._data)
            if failures:
                warn(f"{len(failures):,} images are left out. {next(iter(failures.values()))}")
        return store
