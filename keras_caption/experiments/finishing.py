"""The end of a run: its model is saved and scored."""

from pathlib import Path

from keras_caption.captioner import Captioner
from keras_caption.contract import CaptionModel
from keras_caption.data.results import results_json
from keras_caption.experiments.fine_tuning import Parent, on_features_of
from keras_caption.experiments.preparation import TrainingData
from keras_caption.experiments.reporting import write_run_report
from keras_caption.experiments.run_folder import Run
from keras_caption.experiments.starting_scores import score_before
from keras_caption.files import write_json
from keras_caption.inference.evaluation import evaluate_model, features_for
from keras_caption.inference.model_file import ModelSpec, save_model
from keras_caption.recipes.recipe import Recipe
from keras_caption.training.checkpoint import Progress
from keras_caption.training.stage import TrainingContext
from keras_caption.versions import versions


def finish(
    run: Run,
    recipe: Recipe,
    data: TrainingData,
    context: TrainingContext,
    failures: dict[str, str],
    progress: Progress,
    parent: Parent | None,
    embeddings: dict[str, int] | None,
) -> None:
    """Save the best model, and score it as `evaluate` would, and the `parent` beside it."""
    model_spec, dataset = data.model_spec, data.dataset
    model, devices = context.model, context.devices
    saved = save_copy(run.model_path, model_spec, model)
    captioner = Captioner([(model_spec, saved)], xla=recipe.runtime.xla)
    stores = {"val": [context.store]}
    if recipe.scoring.test and (examples := dataset.split("test")):
        stores["test"], failed = features_for(captioner, examples, recipe.features.file)
        failures = failures | failed
    decoding, metrics = model_spec.decoding, recipe.scoring.metrics
    scored = {
        split: evaluate_model(captioner, dataset, split, stores[split], decoding, metrics)
        for split in stores
    }
    last = scored.get("test", scored["val"])
    if parent:
        parent = on_features_of(model_spec, parent)
        scored["before"] = score_before(parent, recipe, last, stores[last.split])
    write_json(run.path / "predictions.json", results_json(last.examples, last.captions))
    run.write("details.json", {split: scored[split].details() for split in scored})
    run.write_history(progress.history)
    facts = {
        "model": recipe.model,
        "seed": recipe.seed,
        "parameters": model.count_params(),
        "device": devices.describe(),
        "versions": versions(),
        "training_seconds": sum(row.get("seconds", 0) for row in progress.history),
        "best": progress.best,
        "select_by": recipe.select_by,
        "embeddings": embeddings,
        "failed_images": failures,
        "val": scored["val"].summary(),
        "test": scored["test"].summary() if "test" in scored else None,
        "before": scored["before"].summary() if parent else None,
    }
    run.write("metrics.json", facts)
    write_run_report(run, captioner, progress.history)


def save_copy(path: Path, model_spec: ModelSpec, trained: CaptionModel) -> CaptionModel:
    """Save and give a copy in float32 on one device, however the model was trained."""
    model = model_spec.copy_of(trained)
    save_model(path, model_spec, model)
    return model
