"""The order of a run's steps."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

from keras_caption.backbones.trained_blocks import WithBlocks
from keras_caption.captioner import Captioner
from keras_caption.contract import CaptionModel
from keras_caption.data.splits import split_lists
from keras_caption.errors import ConfigError, StorageError
from keras_caption.experiments.fine_tuning import (
    Parent,
    check_can_inherit,
    inherit_weights,
    load_parent,
    on_features_of,
)
from keras_caption.experiments.finishing import finish, save_copy
from keras_caption.experiments.instances import fitted_to
from keras_caption.experiments.new_words import translated
from keras_caption.experiments.objects import Objects
from keras_caption.experiments.preparation import TrainingData, extract, prepare_data
from keras_caption.experiments.reporting import write_run_report
from keras_caption.experiments.resuming import check_same_inputs, check_same_recipe
from keras_caption.experiments.run_folder import Run
from keras_caption.experiments.word_vectors import start_embeddings
from keras_caption.features import FeatureStore
from keras_caption.files import locked
from keras_caption.inference.model_file import model_path
from keras_caption.progress import note, silence, warn
from keras_caption.recipes.recipe import Recipe
from keras_caption.training.callbacks import Callbacks
from keras_caption.training.causality import check_causal
from keras_caption.training.checkpoint import Checkpoint, Progress
from keras_caption.training.devices import Devices
from keras_caption.training.epochs import Row, kept_epochs
from keras_caption.training.loop import Trainer
from keras_caption.training.replay import Replay
from keras_caption.training.stage import TrainingContext
from keras_caption.training.tensorboard import log_epoch
from keras_caption.training.validation import Validator


@dataclass
class Runner:
    """Takes `recipe` from photographs to a scored, saved model. The rest is as in `Experiment`."""

    recipe: Recipe
    objects: Objects
    resume: bool
    overwrite: bool
    coverage: dict[str, int] | None = None

    def run(self, run: Run, devices: Devices) -> None:
        """Do whatever is left to do in the folder `run`."""
        recipe, instance = self.recipe, self.objects.model
        devices.check_batch_sizes(cross_entropy=recipe.cross_entropy, scst=recipe.scst)
        self.objects.check_can_run(recipe, devices.replicas)
        self._check_folder(run)
        parent = self._load_parent(run) if recipe.init_from else None
        data = prepare_data(recipe, parent[0] if parent else None, given=self.objects.dataset)
        data = fitted_to(instance, data) if instance else data
        if self.resume:
            check_same_inputs(run, data.identity())
            if run.is_finished:
                self._complete(run, parent, devices)
                return
            if run.checkpoint_path.exists():
                self.objects.check_can_resume(run)
        model = self._build(data, parent, devices)

        with _claimed(run, devices):
            self._check_folder(run)  # Another process may have finished meanwhile.
            store, failures = extract(recipe, data)
            self._start(run, data, store, devices)
            context = self._context(model, data, store, devices)
            if parent and not run.checkpoint_path.exists():
                inherit(recipe, parent, context.model, data, store)
            progress = self._train(run, data, context)
            if devices.is_chief:
                finish(run, recipe, data, context, failures, progress, parent, self.coverage)
            devices.wait_for_all()
            if recipe.refit and progress.best:
                self._refit(run, parent, devices, progress.history, progress.best)

    def _complete(self, run: Run, parent: Parent | None, devices: Devices) -> None:
        """Add what a finished run may still lack."""
        note(f"{run.path} is finished already")
        if run.checkpoint_path.exists() and devices.is_chief:
            run.write_history(Checkpoint.load(run.checkpoint_path).progress.history)
        if not run.report_path.exists():
            write_run_report(run)
        if self.recipe.refit and not run.refit_path.exists():
            with _claimed(run, devices):
                if devices.is_chief:
                    run.write_recipe(run.recipe.model_copy(update={"refit": True}))
                self._refit(run, parent, devices, run.history, run.metrics["best"])

    def _check_folder(self, run: Run) -> None:
        run.check_nothing_foreign(self.recipe)
        if not run.is_started or self.overwrite:
            return
        if not self.resume:
            raise StorageError(
                f"{run.path} holds a run already. Go on with it (--resume), replace it "
                "(--overwrite), or choose another --out."
            )
        if self.objects.model:
            raise ConfigError(
                f"Cannot resume {run.path} with a model instance: nothing shows that it is the one "
                "that the run began with. Only a run of a registered name can be resumed."
            )
        check_same_recipe(run, self.recipe)

    def _load_parent(self, run: Run) -> Parent:
        path = model_path(str(self.recipe.init_from), self.recipe.features.backbone)
        if self.overwrite and path.resolve().is_relative_to(run.path.resolve()):
            raise ConfigError(f"--overwrite would delete {path}, which this run starts from.")
        return load_parent(path, self.recipe)

    def _build(self, data: TrainingData, parent: Parent | None, devices: Devices) -> CaptionModel:
        if parent:
            check_can_inherit(parent[0], data.model_spec)
        if model := self.objects.model:
            model.model_spec = data.model_spec
        else:
            # TensorFlow orders a sum's terms by name, and Keras numbers its layers across the
            # process. Starting afresh makes a resumed run round exactly as an unbroken one.
            keras.backend.clear_session(free_memory=False)
            keras.utils.set_random_seed(self.recipe.seed)
            with devices.strategy.scope():
                model = data.model_spec.build(devices.precision)
        set_rate_of_blocks(model, self.recipe)
        check_causal(model)
        if file := self.recipe.text.embeddings:
            self.coverage = start_embeddings(model, data.model_spec.vocabulary, Path(file))
        return model

    def _context(
        self, model: CaptionModel, data: TrainingData, store: FeatureStore, devices: Devices
    ) -> TrainingContext:
        recipe, optimizers = self.recipe, self.objects.makers
        corpus, decoding = data.corpus("train", store), data.model_spec.decoding
        return TrainingContext(
            model, corpus, store, recipe.augmentation, devices, decoding, recipe.seed, optimizers
        )

    def _start(self, run: Run, data: TrainingData, store: FeatureStore, devices: Devices) -> None:
        """Record what the run is made from, or check that it has not changed."""
        identity = data.identity() | data.feature_identity(store)
        if self.resume:
            check_same_inputs(run, identity)
        devices.wait_for_all()
        if devices.is_chief:
            if self.overwrite:
                run.clear(spare=self.recipe.data.split_lists)
            is_made_here = not data.dataset.official_splits
            run.start(self.recipe, identity, split_lists(data.dataset) if is_made_here else {})
        devices.wait_for_all()

    def _train(self, run: Run, data: TrainingData, context: TrainingContext) -> Progress:
        recipe, model_spec = self.recipe, data.model_spec
        model, corpus, devices = context.model, context.corpus, context.devices
        note(
            f"Training {recipe.model} ({model.count_params():,} parameters, "
            f"{len(model_spec.vocabulary):,} words) on {len(corpus.examples):,} images of "
            f"{data.dataset.name}, in {run.path}\nDevice: {devices.describe()}"
        )
        held_out, by_loss = data.corpus("val", context.store), recipe.select_by == "loss"
        validate = Validator(context, held_out, recipe.cross_entropy.batch_size, by_loss)

        def record_epoch(history: list[dict[str, Any]]) -> None:
            run.write_history(history)
            log_epoch(run.path / "tensorboard", history)

        epochs = recipe.cross_entropy.epochs + recipe.scst.epochs
        callbacks = Callbacks(self.objects.callbacks, model, epochs, recipe.scst.epochs > 0)
        trainer = Trainer(context, validate, run.checkpoint_path, record_epoch, by_loss, callbacks)
        devices.wait_for_all()  # Every worker has read the checkpoint before it can be replaced.
        if recipe.init_from:
            note(_plan(recipe))
            trainer.score_start(recipe.cross_entropy)

        def keep_start_of_scst() -> None:
            if recipe.cross_entropy.epochs and recipe.scst.epochs and devices.is_chief:
                save_copy(run.cross_entropy_path, model_spec, model)

        return trainer.train(recipe.cross_entropy, recipe.scst, keep_start_of_scst)

    def _refit(
        self, run: Run, parent: Parent | None, devices: Devices, history: list[Row], best: Row
    ) -> None:
        """Train again from the start, on the held-out pictures too, up to the `best` epoch."""
        recipe, checkpoint = self.recipe, run.checkpoint_path.with_stem("refit")
        if not best["epoch"]:
            warn("No epoch was better than the starting model, so there is nothing to refit.")
            return
        with silence():
            data = prepare_data(recipe, parent[0] if parent else None, False, self.objects.dataset)
        store, _ = extract(recipe, data)
        context = self._context(self._build(data, parent, devices), data, store, devices)
        if parent and not checkpoint.exists():
            inherit(recipe, parent, context.model, data, store)
        note(f"Training once more, on all {len(context.corpus.examples):,} images")
        replay = Replay(context, checkpoint, kept_epochs(history, best, recipe.select_by == "loss"))
        devices.wait_for_all()
        replay.train(recipe.cross_entropy, recipe.scst, lambda: None)
        if devices.is_chief:
            save_copy(run.refit_path, data.model_spec, context.model)
            checkpoint.unlink()
        devices.wait_for_all()


def inherit(
    recipe: Recipe, parent: Parent, model: CaptionModel, data: TrainingData, store: FeatureStore
) -> None:
    """Give `model` the weights of the saved one that it fine-tunes."""
    origins, parent = data.origins, on_features_of(data.model_spec, parent)
    assert origins is not None
    if recipe.text.vocabulary == "fresh":
        note("Matching the new words with the saved model's own, picture by picture")
        captioner = Captioner([parent], xla=recipe.runtime.xla)
        origins = translated(origins, captioner, data.corpus("train", store), store)
    inherit_weights(parent[1], model, origins)


def set_rate_of_blocks(model: CaptionModel, recipe: Recipe) -> None:
    if isinstance(model, WithBlocks):
        model.learning_rate_scale = recipe.features.learning_rate_scale


def _claimed(run: Run, devices: Devices) -> contextlib.AbstractContextManager[Any]:
    return locked(run.path) if devices.is_chief else contextlib.nullcontext()


def _plan(recipe: Recipe) -> str:
    stages = {"cross_entropy": recipe.cross_entropy, "scst": recipe.scst}
    parts = [
        f"{stage.epochs} epoch(s) of {name} "
        + (
            "with your optimizer"
            if f"{name}_optimizer" in recipe.objects
            else f"at rate {stage.learning_rate:g}"
        )
        for name, stage in stages.items()
        if stage.epochs
    ]
    parts += ["with capitals and punctuation"] * recipe.text.as_written
    return f"Fine-tuning: {', '.join(parts)}. Validation {recipe.select_by} picks the epoch."
