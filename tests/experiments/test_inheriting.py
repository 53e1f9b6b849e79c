"""What a fine-tuning takes from its parent, and what a saved model takes with it."""

import shutil
import zipfile

import huggingface_hub.constants
import numpy as np
import pytest

import keras_caption as kc
from keras_caption.comparison.study import study_of_models
from keras_caption.comparison.sweep import resolve_variants
from keras_caption.decoding.settings import Decoding
from keras_caption.errors import ConfigError, StorageError
from keras_caption.experiments import fine_tuning
from keras_caption.inference.model_file import load_model
from keras_caption.training.validation import Validator
from tests import tiny
from tests.backbones.checkpoints import TinyResNet
from tests.backbones.test_spec import publish

FEW = tiny.QUICK | {"data.limit": 4}
SEARCH = {"beam_size": 5, "length_penalty": 1, "no_repeat_ngram": 2, "no_repeat_phrase": 8}


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("KERAS_CAPTION_CACHE", str(tmp_path / "cache"))


def saved(path, settings=None, **arguments):
    tiny.experiment(None, FEW | (settings or {}), **arguments).create_model().save(path)
    return path


def test_the_starters_search_is_kept():
    decoding = kc.Experiment(init_from="starter", data="demo").recipe.decoding
    assert decoding == Decoding(**SEARCH)


def test_before_and_after_share_a_search_and_a_worse_model_is_not_saved(tmp_path, monkeypatch):
    parent = saved(tmp_path / "parent.keras", {"decoding": SEARCH})
    rows = iter([{"val_loss": 2, "val_cider": 90}, {"val_loss": 1, "val_cider": 50}])
    monkeypatch.setattr(Validator, "__call__", lambda _: next(rows))
    settings = FEW | {"select_by": "cider", "text.as_written": False, "decoding.beam_size": 4}
    run = tiny.experiment(tmp_path / "run", settings, init_from=parent).run()
    before, after = run.metrics["before"], run.metrics["test"]
    assert run.recipe.decoding == Decoding(**SEARCH | {"beam_size": 4})
    assert (before["decoding"], before["scores"]) == (after["decoding"], after["scores"])
    np.testing.assert_equal(*(load_model(path).get_weights() for path in (parent, run.model_path)))


def test_capitals_are_kept_at_any_size_of_data(tmp_path, monkeypatch):
    monkeypatch.setattr(fine_tuning, "SMALL_DATA", 1)
    data = tiny.copy_of_demo(tmp_path / "data", lambda _: ["A circle, in Rome."], per_split=2)
    assert kc.Experiment(init_from="starter", data=data).recipe.text.as_written


def test_no_data_and_a_shorter_length_are_refused():
    with pytest.raises(ConfigError, match="--data"):
        kc.Experiment(init_from="starter")
    with pytest.raises(ConfigError, match=r"cannot shrink.*decoding\.max_length"):
        kc.Experiment(init_from="starter", data="demo", settings={"text.max_length": 5})


def test_train_and_compare_both_refuse_another_backbone(tmp_path):
    refusal = "keeps the saved model's backbone: siglip2, not siglip"
    settings = {"data.limit": 4, "init_from": "starter"}
    arguments = {"data": "demo", "backbone": "siglip", "settings": settings, "out": tmp_path / "a"}
    with pytest.raises(ConfigError, match=refusal):
        kc.Experiment(**arguments).run()
    with pytest.raises(ConfigError, match=refusal):
        kc.compare(models=["lstnet"], **arguments)
    study = study_of_models(["lstnet"])
    [recipe] = resolve_variants(study, settings | {"data": "demo"}).values()
    assert recipe == kc.Experiment(data="demo", settings=settings).recipe


def test_it_needs_no_file_that_captioning_does_not(tmp_path):
    publish(tmp_path, "a" * 40, seed=0)
    parent = saved(tmp_path / "parent.keras", backbone="acme/tiny")
    for name in ("config.json", "main"):
        next((tmp_path / "hub").rglob(name)).unlink()
    child = tiny.experiment(None, FEW, init_from=parent).create_model()
    assert child.model_spec.backbone.revision == "a" * 40


def test_save_takes_keras_arguments(tmp_path):
    model = tiny.experiment(None, FEW).create_model()
    model.save(tmp_path / "model.keras", overwrite=True)
    assert kc.Captioner.load(tmp_path / "model.keras").vocabulary == model.model_spec.vocabulary
    with pytest.raises(StorageError, match="exists"):
        model.save(tmp_path / "model.keras", overwrite=False)


def test_a_model_finds_its_folder_backbone_without_holding_the_path(tmp_path):
    folder = TinyResNet().save(tmp_path / "private" / "tower")
    path, image = saved(tmp_path / "model.keras", backbone=folder), np.zeros((8, 8), "uint8")
    with zipfile.ZipFile(path) as archive:
        assert not any(b"private" in archive.read(name) for name in archive.namelist())
    caption = kc.Captioner.load(path).caption(image)
    assert tiny.experiment(None, FEW, init_from=path).recipe.features.backbone == folder

    copy = shutil.move(folder, tmp_path / "elsewhere")
    with pytest.raises(StorageError, match=r"'tower' is missing.*--backbone-weights"):
        kc.Captioner.load(path).caption(image)
    with pytest.raises(kc.CaptionError, match=r"tower.* --backbone[ .]"):
        tiny.experiment(None, FEW, init_from=path).create_model()
    assert kc.Captioner.load(path, backbone_weights=copy).caption(image) == caption
    child = tiny.experiment(None, FEW, init_from=path).create_model()
    assert child.model_spec.backbone.folder() == str(copy)
