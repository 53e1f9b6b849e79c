"""The steps of a run, in order: check the folder, prepare, train, save, score and report."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

from keras_caption.contract import CaptionModel
from keras_caption.data.results import results_json
from keras_caption.data.splits import split_lists
from keras_caption.errors import ConfigError, StorageError
from keras_caption.experiments.fine_tuning import describe_plan
from keras_caption.experiments.preparation import Preparation
from keras_caption.experiments.run_folder import (
    HISTORY_COLUMNS,
    Run,
    check_same_inputs,
    check_same_recipe,
)
from keras_caption.features import FeatureStore
from keras_caption.files import locked, write_json, write_text
from keras_caption.inference.captioner import Captioner
from keras_caption.inference.evaluation import Evaluation, evaluate_model
from keras_caption.inference.keras_backend import KerasBackend
from keras_caption.inference.options import CaptionOptions
from keras_caption.progress import note, silence, warn
from keras_caption.recipes.recipe import Recipe
from keras_caption.recipes.yaml_files import dump_yaml
from keras_caption.reports.curves import History, run_curves
from keras_caption.reports.figure_files import FOLDER, RUN_FIGURES, write_figures
from keras_caption.reports.pages import run_page
from keras_caption.training.callbacks import Callbacks
from keras_caption.training.checkpoint import Checkpoint, Progress
from keras_caption.training.devices import Devices
from keras_caption.training.history import Row, kept_epochs, log_epoch
from keras_caption.training.loop import Refit, Trainer
from keras_caption.training.validation import Validator
from keras_caption.versions import versions


@dataclass
class Runner:
    """Carries out one run in the folder `run`. `resume` and `overwrite` are as in `Experiment`."""

    preparation: Preparation
    run: Run
    devices: Devices
    resume: bool
    overwrite: bool

    @property
    def recipe(self) -> Recipe:
        """The run's settings."""
        return self.preparation.recipe

    def check(self) -> None:
        """Refuse settings, a folder or data that the run cannot begin or resume with."""
        preparation, recipe, devices = self.preparation, self.recipe, self.devices
        devices.check_batch_sizes(cross_entropy=recipe.cross_entropy, scst=recipe.scst)
        preparation.overrides.check_can_run(recipe, devices.replicas)
        self._check_folder()
        if self.resume:
            check_same_inputs(self.run, preparation.identity())

    def complete(self) -> None:
        """Do whatever is left to do."""
        preparation, recipe, run, devices = self.preparation, self.recipe, self.run, self.devices
        self.check()
        if self.resume:
            if run.is_finished:
                self._add_missing_files()
                return
            if run.checkpoint_path.exists():
                preparation.overrides.check_can_resume(run)
        model = self._build_model(preparation)  # Before the extraction, which may take hours.

        with self._locked():
            self._check_folder()  # Another process may have finished meanwhile.
            self._record_inputs()
            preparation.add_familiar_names(model)
            if not run.checkpoint_path.exists():
                preparation.inherit_weights(model)
            progress = self._train(model)
            if devices.is_chief:
                self._finish(model, progress)
            devices.wait_for_all()
            if recipe.refit and progress.best:
                self._refit(progress.history, progress.best)

    def _check_folder(self) -> None:
        run, parent = self.run, self.preparation.parent
        run.check_nothing_foreign(self.recipe)
        start = parent.path if parent and self.overwrite else None
        if start and start.resolve().is_relative_to(run.path.resolve()):
            raise ConfigError(f"--overwrite would delete {start}, which this run starts from.")
        if not run.is_started or self.overwrite:
            return
        if not self.resume:
            raise StorageError(
                f"{run.path} holds a run already. Continue it (--resume), replace it "
                "(--overwrite), or choose another --out."
            )
        if self.preparation.overrides.model:
            raise ConfigError(
                f"Cannot resume {run.path} with a model instance: nothing shows that it is the one "
                "that the run began with. Only a run of a registered name can be resumed."
            )
        check_same_recipe(run, self.recipe)

    def _locked(self) -> contextlib.AbstractContextManager[Any]:
        return locked(self.run.path) if self.devices.is_chief else contextlib.nullcontext()

    def _build_model(self, preparation: Preparation) -> CaptionModel:
        preparation.model_spec  # noqa: B018 - it may build a backbone, which must not be replicated
        if not preparation.overrides.model:
            # TensorFlow orders a sum's terms by name, and Keras numbers its layers across the
            # process. Starting afresh makes a resumed run round exactly as an unbroken one.
            keras.backend.clear_session(free_memory=False)
        model: CaptionModel = self.devices.build(preparation.build_model)
        return model

    def _record_inputs(self) -> None:
        """Extract the features, and record what the run is made from or check it is unchanged."""
        preparation, run = self.preparation, self.run
        identity, dataset = preparation.identity(with_features=True), preparation.dataset
        if self.resume:
            check_same_inputs(run, identity)
        self.devices.wait_for_all()
        if self.devices.is_chief:
            if self.overwrite:
                run.clear(spare=self.recipe.data.split_lists)
            run.start(
                self.recipe, identity, {} if dataset.official_splits else split_lists(dataset)
            )
            if preparation.parent:
                preparation.parent.copy_to(run)
        self.devices.wait_for_all()

    def _train(self, model: CaptionModel) -> Progress:
        preparation, recipe, run, devices = self.preparation, self.recipe, self.run, self.devices
        context = preparation.context(model, devices)
        note(
            f"Training {recipe.model} ({model.count_params():,} parameters, "
            f"{model.vocabulary_size:,} words) on {len(context.corpus.examples):,} images of "
            f"{preparation.dataset.name}, in {run.path}\nDevice: {devices.describe()}"
        )
        held_out, by_loss = preparation.corpus("val"), recipe.select_by == "loss"
        validate = Validator(context, held_out, recipe.cross_entropy.batch_size, by_loss)

        def record_epoch(history: list[Row]) -> None:
            run.write_history(history)
            log_epoch(run.path / "tensorboard", history)

        def save_before_scst() -> None:
            if recipe.cross_entropy.epochs and recipe.scst.epochs and devices.is_chief:
                _save_copy(model, run.cross_entropy_path)

        epochs = recipe.cross_entropy.epochs + recipe.scst.epochs
        callbacks = Callbacks(
            preparation.overrides.callbacks, model, epochs, recipe.scst.epochs > 0
        )
        trainer = Trainer(context, validate, run.checkpoint_path, record_epoch, by_loss, callbacks)
        devices.wait_for_all()  # Every worker has read the checkpoint before it can be replaced.
        if preparation.parent:
            note(describe_plan(recipe))
            if not preparation.teaches_names:  # The starting weights could not use them.
                trainer.validate_start()
        return trainer.train(recipe.cross_entropy, recipe.scst, save_before_scst)

    def _finish(self, model: CaptionModel, progress: Progress) -> None:
        """Save the best model, score it as `evaluate` would, and write the results."""
        preparation, recipe, run = self.preparation, self.recipe, self.run
        backend = KerasBackend([_save_copy(model, run.model_path)], xla=recipe.runtime.xla)
        scored = self._evaluate(backend)
        final = scored.get("test", scored["val"])
        write_json(run.path / "predictions.json", results_json(final.examples, final.captions))
        run.write("details.json", {split: scored[split].details() for split in scored})
        run.write_history(progress.history)
        summaries = {name: evaluation.summary() for name, evaluation in scored.items()}
        metrics = {
            "model": recipe.model,
            "seed": recipe.seed,
            "parameters": model.count_params(),
            "device": self.devices.describe(),
            "versions": versions(),
            "training_seconds": sum(row.get("seconds", 0) for row in progress.history),
            "best": progress.best,
            "select_by": recipe.select_by,
            "embeddings": preparation.word_vector_coverage,
            "failed_images": final.failures | preparation.features[1],
            **{name: summaries.get(name) for name in ("val", "test", "before")},
        }
        run.write("metrics.json", metrics)
        write_run_report(run, Captioner(backend), progress.history)

    def _evaluate(self, backend: KerasBackend) -> dict[str, Evaluation]:
        """Score "val" and "test", and "before" fine-tuning the parent on the last of those."""
        preparation, recipe = self.preparation, self.recipe
        dataset, model_spec = preparation.dataset, preparation.model_spec
        # Test images go through the backbone in float32, as new images will.
        features: dict[str, Path | FeatureStore | None] = {"val": preparation.features[0]}
        if recipe.scoring.test and dataset.split("test"):
            features["test"] = Path(recipe.features.file) if recipe.features.file else None
        options = CaptionOptions(decoding=model_spec.decoding, n_best=1)
        scored = {
            split: evaluate_model(backend, dataset, split, options, source, recipe.scoring.metrics)
            for split, source in features.items()
        }
        final = scored.get("test", scored["val"])
        if final.split == "test" and (failures := list(final.failures.values())):
            warn(f"{len(failures):,} test images are not scored. {failures[0]}")
        parent, source = preparation.parent, features[final.split]
        if parent and (before := parent.evaluate(model_spec, recipe, final, source)):
            scored["before"] = before
        return scored

    def _refit(self, history: list[Row], best: Row) -> None:
        """Train again from the start, on the held-out images too, up to the `best` epoch."""
        recipe, checkpoint = self.recipe, self.run.checkpoint_path.with_stem("refit")
        if not best["epoch"]:
            warn("No epoch was better than the starting model, so there is nothing to refit.")
            return
        preparation = self.preparation.without_holding_out()
        with silence():  # The first run has reported on this data.
            model = self._build_model(preparation)
        preparation.add_familiar_names(model)
        context = preparation.context(model, self.devices)
        if not checkpoint.exists():
            preparation.inherit_weights(model)
        note(f"Training once more, on all {len(context.corpus.examples):,} images")
        refit = Refit(context, checkpoint, kept_epochs(history, best, recipe.select_by == "loss"))
        self.devices.wait_for_all()
        refit.train(recipe.cross_entropy, recipe.scst, lambda: None)
        if self.devices.is_chief:
            _save_copy(model, self.run.refit_path)
            checkpoint.unlink()
        self.devices.wait_for_all()

    def _add_missing_files(self) -> None:
        """Add what a finished run may still lack."""
        run = self.run
        note(f"{run.path} is finished already")
        if run.checkpoint_path.exists() and self.devices.is_chief:
            run.write_history(Checkpoint.load(run.checkpoint_path).progress.history)
        if not run.report_path.exists():
            write_run_report(run)
        if self.recipe.refit and not run.refit_path.exists():
            with self._locked():
                if self.devices.is_chief:
                    run.write_recipe(run.recipe.model_copy(update={"refit": True}))
                self._refit(run.history, run.metrics["best"])


def write_run_report(
    run: Run, captioner: Captioner | None = None, history: Sequence[Row] = ()
) -> None:
    """Write a finished run's `report.html` and figures.

    Args:
        run: Its folder.
        captioner: Its model, if that is loaded already. Only the attention maps need it.
        history: Its epochs, in case `history.csv` could not be brought up to date.
    """
    loaded, metrics = functools.cache(lambda: captioner or run.captioner()), run.metrics
    rows = [{key: row.get(key) for key in HISTORY_COLUMNS} for row in history or run.history]
    recipe, name = dump_yaml(run.recipe.model_dump(mode="json")), run.path.resolve().name
    page = run_page(
        name, metrics, rows, run.details, recipe, lambda path: run.attention(path, loaded())
    )
    # The page comes last: `--resume` writes both again if it is missing.
    write_figures(
        run.path / FOLDER, RUN_FIGURES, lambda: run_curves(History(rows, metrics["best"]))
    )
    write_text(run.report_path, page)


def _save_copy(trained: CaptionModel, path: Path) -> CaptionModel:
    model: CaptionModel = trained.model_spec.copy_of(trained)
    model.save(path)
    return model
