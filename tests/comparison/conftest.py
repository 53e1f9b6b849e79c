import random

import pytest

from keras_caption.data import Dataset, Example
from keras_caption.data.results import results_json
from keras_caption.experiments.run_folder import Run
from keras_caption.files import write_json
from keras_caption.inference.evaluation import _score
from keras_caption.metrics import FAST_METRICS
from keras_caption.recipes.recipe import Recipe
from keras_caption.recipes.resolving import merged
from keras_caption.reports import pages

IMAGES = 60


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def no_charts(monkeypatch):
    """They are slow, and are tested with the reports."""
    monkeypatch.setattr(pages, "as_svg", lambda _: {})


@pytest.fixture(scope="session")
def dataset():
    examples = (
        Example(f"{split}{n}.jpg", f"{split}{n}.jpg", None, (f"a dog{n} sees cat{n} run",), split)
        for split in ("val", "test")
        for n in range(IMAGES)
    )
    return Dataset("made-up", "table", tuple(examples))


@pytest.fixture
def make_run(dataset):
    """Writes a finished run that captions a `skill` share of the images perfectly."""

    def make(
        path, model="lstnet", seed=0, skill=0.5, settings=(), splits=("val", "test"), **inputs
    ):
        run, chance = Run(path), random.Random(f"{model} {seed}")
        scored = {}
        for split in splits:
            examples = dataset.split(split)[: inputs.get("images")]
            known = chance.sample(examples, round(skill * len(examples)) + seed % 2)
            captions = [e.captions[0] if e in known else f"a {e.id[:-4]}" for e in examples]
            captions = [inputs.get("says", caption) for caption in captions]
            scored[split] = _score(
                dataset, split, examples, captions, "beam 3", FAST_METRICS, inputs.get("mode"), None
            )
        write_json(run.path / "predictions.json", results_json(examples, captions))
        run.write_recipe(
            Recipe(
                **merged(
                    {"cross_entropy": {"epochs": 1}},
                    {"model": model, "seed": seed, **dict(settings)},
                )
            )
        )
        run.write(
            "inputs.json",
            {
                "train checksum": inputs.get("train"),
                "train images": inputs.get("train_images", 100),
                "features": inputs.get("features"),
            },
        )
        run.write("details.json", {split: result.details() for split, result in scored.items()})
        epoch = {"stage": "cross_entropy", "epoch": 1, "loss": 2.0, "accuracy": 40.0}
        epoch |= {"val_loss": 2.1, "val_accuracy": 39.0, "val_cider": 50.0, "seconds": 60.0}
        run.write_history([epoch])
        facts = {"model": model, "seed": seed, "parameters": 1234, "device": "CPU, float32"}
        facts |= {"training_seconds": 60.0 + seed, "best": epoch, "test": None}
        facts["failed_images"] = inputs.get("failures", {})
        run.write(
            "metrics.json", facts | {split: result.summary() for split, result in scored.items()}
        )
        return run

    return make
