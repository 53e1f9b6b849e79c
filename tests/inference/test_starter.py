"""The model that comes with the package. Only the slow tests download its backbone."""

import re
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw

import keras_caption as kc
from keras_caption.backbones import resolve_backbone
from keras_caption.inference.model_file import STARTER_MODEL, load_model, model_path
from keras_caption.metrics import is_bad_ending
from keras_caption.names.name_list import built_in_names
from keras_caption.names.recognizer import stored_vectors
from tests.tiny import ROOT
from tools.pack_starter import save_halved


def test_it_is_small_and_speaks_english():
    assert STARTER_MODEL.stat().st_size <= 20e6
    captioner = kc.Captioner.load()
    (spec,) = captioner.backend.backbone_specs()
    assert spec.revision == resolve_backbone("siglip2").revision
    features = np.random.default_rng(0).normal(size=(3, *spec.shape))
    assert (captioner.decoding().style, captioner.styles) == ("coco", ("coco", "flickr8k"))
    said = [captioner.search([features], captioner.decoding(style=s)) for s in captioner.styles]
    assert said[0] != said[1]
    for (best,) in (*said[0], *said[1]):
        words = best.caption.split()
        assert words[0] in ("a", "an", "the", "this", "two", "three") and len(words) > 4
        assert not is_bad_ending(words)


def test_it_writes_a_name_that_is_not_among_its_words():
    captioner = kc.Captioner.load()
    (spec,) = captioner.backend.backbone_specs()
    place = [name.name for name in built_in_names()].index("armadillo")
    # The text's own vector stands in for a photograph's.
    features = np.broadcast_to(np.tile(stored_vectors()["names"][place], 2), (1, *spec.shape))
    [[named]] = captioner.search([features], captioner.decoding())
    [[plain]] = captioner.search([features], captioner.decoding(no_names=True))
    assert "armadillo" in named.caption and "armadillo" not in plain.caption
    assert named.names[0] == "armadillo" and "<" not in named.caption + plain.caption


def test_it_knows_its_training_images():
    spec = load_model(STARTER_MODEL).model_spec
    assert len(spec.trained_on) > 52_000 and not spec.has_unrecorded_images


def test_it_can_be_named_unless_the_user_has_a_model_of_that_name(
    finished_run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert model_path("starter") == STARTER_MODEL
    recipe = kc.Experiment(data="demo", init_from="starter").recipe
    assert (recipe.init_from, recipe.features.backbone) == ("starter", "siglip2")
    shutil.copytree(finished_run.path, "starter")
    assert model_path("starter").resolve() == tmp_path / "starter" / "model.keras"


def test_halving_rounds_the_matrices_and_nothing_else(finished_run, tmp_path):
    save_halved(finished_run.model_path, tmp_path / "half.keras")
    whole, half = map(load_model, (finished_run.model_path, tmp_path / "half.keras"))
    assert half.model_spec == whole.model_spec
    for old, new in zip(whole.get_weights(), half.get_weights(), strict=True):
        assert new.dtype == np.float32
        np.testing.assert_array_equal(new, old.astype("float16") if old.ndim > 1 else old)


@pytest.mark.slow
def test_it_gives_the_captions_that_the_readme_shows():
    shown = re.findall(r"!\[(a [a-z ]+)\]\((\S+)\)", (ROOT / "README.md").read_text("utf-8"))
    captions, paths = zip(*shown, strict=True)
    assert kc.Captioner.load().caption([ROOT / path for path in paths]) == list(captions)


@pytest.mark.slow
def test_it_invents_no_scene_for_a_blank_image():
    assert kc.Captioner.load().caption(Image.new("RGB", (300, 200), "white")) == "a blank image"


@pytest.mark.slow
def test_it_invents_no_scene_for_a_drawn_shape():
    image = Image.new("RGB", (300, 200), "white")
    ImageDraw.Draw(image).regular_polygon((120, 100, 70), 5, fill="purple")
    assert kc.Captioner.load().caption(image) == "a geometric shape"
