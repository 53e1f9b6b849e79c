"""A reader's folder, with the files that the manual's examples name.

Small models and data stand in for the starter, the backbones and Flickr8k: nothing is downloaded.
"""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import keras_caption as kc
from keras_caption.backbones import registry
from keras_caption.data import loading, write_split_lists
from keras_caption.decoding.settings import Decoding
from keras_caption.experiments import preparation
from keras_caption.inference import matching, model_file
from keras_caption.inference.model_spec import ModelSpec
from keras_caption.metrics.match import unit
from keras_caption.names import recognizer
from keras_caption.names.name_list import TOKENS, built_in_names
from keras_caption.recipes.recipe import Recipe
from keras_caption.recipes.resolving import merged, resolve_recipe
from keras_caption.text import Vocabulary
from tests import (
    own_backbone,  # noqa: F401 - before a test copies the registry
    tiny,
)
from tests.backbones.checkpoints import TinyResNet
from tests.formats.samples import FORMAT_1
from tests.own_model import OwnModel
from tests.tiny_match import use_tiny_siglip

SHORT = {
    "cross_entropy.epochs": 1,
    "scst.epochs": 0,
    "runtime.precision": "float32",
    "runtime.xla": False,
}
SIZES = dict.fromkeys(("lstnet", "transformer"), tiny.SMALL_TRANSFORMER)
SIZES |= dict.fromkeys(("merge-lstm", "merge-attn-before", "merge-attn-after"), tiny.SMALL_MERGE)


def even_attention(model, memory, tokens):
    return {"image": np.full((*tokens.shape, 2, 2), 0.25, "float32")}


@pytest.fixture(scope="session")
def readers_files(tmp_path_factory, finished_run):
    folder = tmp_path_factory.mktemp("reader")
    for name in ("lstnet", "flickr8k", "question/lstnet", "a", "b", "c", "d", "gru"):
        shutil.copytree(FORMAT_1 / "merge-attn-after", folder / "runs" / name)
        shutil.copy(finished_run.model_path, folder / "runs" / name)  # It is quick to trace.
    for seed, name in enumerate("abcd"):
        recipe = folder / "runs" / name / "config.yaml"
        recipe.write_text(recipe.read_text().replace("\nseed: 0", f"\nseed: {seed}"))
        shutil.copy(folder / "runs" / name / "model.keras", folder / f"{name}.keras")
    for name in ("data", "my_photos"):
        shutil.copytree(FORMAT_1 / "data", folder / name)
    (folder / "photos").mkdir()
    for picture in (FORMAT_1 / "data").glob("*.png"):
        shutil.copy(picture, folder / "photos")
    shutil.copy(FORMAT_1 / "data" / "captions.csv", folder)
    (folder / "holiday").mkdir()
    for name in ("dog.jpg", "photo.jpg", "holiday/beach.jpg"):
        Image.open(folder / "photos" / "test-0000.png").save(folder / name)
    for name in ("results", "seed1", "seed2"):
        shutil.copy(folder / "runs" / "a" / "predictions.json", folder / f"{name}.json")

    data = kc.load_dataset(folder / "data")
    pairs = [(example, text) for example in data.examples for text in example.captions]
    lines = [f"{example.file_name}\t{text}\n" for example, text in pairs]
    (folder / "captions.txt").write_text("".join(lines))
    write_split_lists(data, folder / "lists")
    shutil.copytree(folder / "lists", folder / "data", dirs_exist_ok=True)
    coco = {
        "images": [{"id": example.id, "file_name": example.file_name} for example in data.examples],
        "annotations": [{"image_id": example.id, "caption": text} for example, text in pairs],
    }
    for name in ("captions_val2014.json", "dataset_coco.json"):
        (folder / name).write_text(json.dumps(coco))
    with h5py.File(folder / "grids.hdf5", "w") as file:
        for example in data.examples:
            file[f"{example.path.stem}_grids"] = np.ones((49, 3), "float32")
    TinyResNet().save(folder / "resnet")
    return folder


@pytest.fixture
def readers_folder(readers_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(readers_files, tmp_path / "reader"))
    monkeypatch.setattr(loading, "fetch_flickr8k", lambda **_: Path("data"))
    monkeypatch.setattr(model_file, "STARTER_MODEL", Path("a.keras"))
    small = registry.resolve_backbone("./resnet")
    backbones = registry._backbones | dict.fromkeys(("resnet50", "siglip"), ("Small", small))
    monkeypatch.setattr(registry, "_backbones", backbones)
    use_tiny_siglip(monkeypatch, tmp_path / "siglip2")
    monkeypatch.setattr(OwnModel, "attention", even_attention)
    # METEOR starts Java, which takes longer than all the rest.
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("JAVA_HOME", raising=False)


@pytest.fixture
def starter_with_names(readers_folder, monkeypatch):
    """The stand-in for the starter uses names, whose vectors are random."""
    backbone, rng = matching.MATCH_BACKBONE, np.random.default_rng(0)
    spec = ModelSpec(
        name="own",
        architecture={},
        feature_shape=backbone.shape,
        max_length=6,
        vocabulary=Vocabulary(["a", "dog", *TOKENS]),
        backbone=backbone,
        decoding=Decoding(),
        familiar_names=(),
    )
    spec.save(model_file.STARTER_MODEL, spec.build())
    names = unit(rng.normal(size=(len(built_in_names()), backbone.channels))).astype("float32")
    stored = {"names": names, "people": -names[:1], "blank": 0 * names[:1]}
    monkeypatch.setattr(recognizer, "stored_vectors", lambda: stored)
    Path("names.txt").write_text("whippet puppy\n")


@pytest.fixture
def trained(monkeypatch):
    """Training is real, but with small models and one epoch. Gives the runs that were made."""
    runs, train = [], kc.Experiment.run

    def small(given, inherited):
        values = resolve_recipe(given, inherited).model_dump(mode="json")
        return Recipe(**merged(values, SHORT | SIZES.get(values["model"], {})))

    def recorded(experiment):
        runs.append(train(experiment))
        return runs[-1]

    monkeypatch.setattr(preparation, "resolve_recipe", small)
    monkeypatch.setattr(kc.Experiment, "run", recorded)
    # Drawing takes most of a report's time, and tests/reports checks it.
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    return runs
