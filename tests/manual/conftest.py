"""A reader's folder, with the files that the manual's examples name.

Small models and data stand in for the starter, the backbones and Flickr8k: nothing is downloaded.
"""

import dataclasses
import gc
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml
from matplotlib.figure import Figure
from PIL import Image

import keras_caption as kc
from keras_caption.backbones import registry
from keras_caption.backbones.pretrained import PretrainedFiles
from keras_caption.comparison.sweep import Sweep
from keras_caption.data import loading, write_split_lists
from keras_caption.experiments.preparation import prepare_data
from keras_caption.inference import model_file
from tests import own_backbone  # noqa: F401 - before a test copies the registry
from tests.backbones.checkpoints import TinyResNet
from tests.formats.samples import FORMAT_1
from tests.own_model import OwnModel
from tests.tiny_match import use_tiny_siglip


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
    small = PretrainedFiles(str(Path.cwd() / "resnet"))
    monkeypatch.setattr(registry, "_entries", entries := dict(registry._entries))
    for name in ("resnet50", "siglip"):
        entries[name] = dataclasses.replace(entries[name], build=lambda: small)
    use_tiny_siglip(monkeypatch, tmp_path / "siglip2")
    monkeypatch.setattr(OwnModel, "attention", even_attention)
    # METEOR starts Java, which takes longer than all the rest.
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("JAVA_HOME", raising=False)


@pytest.fixture
def trained(readers_files, monkeypatch):
    """Training reads its data, and then copies a finished run. Gives the runs that were made."""
    runs = []

    def train(experiment):
        recipe = experiment.recipe
        parent = recipe.init_from and model_file.model_path(recipe.init_from)
        prepare_data(recipe, parent and model_file.read_model_spec(parent))
        run = kc.Run(experiment.out or Path("runs", "new"))
        shutil.copytree(readers_files / "runs" / "a", run.path, dirs_exist_ok=True)
        values = {"format_version": 1, "extends": None} | recipe.model_dump(mode="json")
        (run.path / "config.yaml").write_text(yaml.safe_dump(values))
        run.report_path.write_text("<p>A report</p>")
        if recipe.refit:
            shutil.copy(run.model_path, run.refit_path)
        runs.append(run)
        return run

    monkeypatch.setattr(kc.Experiment, "run", train)
    monkeypatch.setattr(Sweep, "check", lambda *_: None)
    # Drawing takes most of a report's time, and tests/reports checks it.
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    monkeypatch.setattr(gc, "collect", lambda: 0)  # Slow, and these runs leave nothing to free.
    return runs
