"""What the first release stored must open whole. Mend the code, never these samples."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import keras_caption as kc
from keras_caption.backbones import load_backbone, resolve_backbone
from keras_caption.comparison.outcomes import group_sources
from keras_caption.features import extraction
from keras_caption.images import load_image
from keras_caption.inference.model_file import load_model
from keras_caption.progress import CaptionWarning
from keras_caption.training.checkpoint import Checkpoint
from tests.formats.samples import ARCHITECTURES, FORMAT_1, SETTINGS

EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "copy"))
    monkeypatch.setenv("KERAS_CAPTION_CACHE", str(Path("cache").resolve()))


@pytest.mark.parametrize("name", ["lstnet", "merge-attn-after"])
def test_a_model_gives_its_captions_and_its_checkpoint_fits(name):
    model = load_model(Path(name, "model.keras"))
    found = kc.Captioner(model).candidates(sorted(Path("data").glob("test-*")))
    expected = [[caption, pytest.approx(score, abs=1e-3)] for caption, score in EXPECTED[name]]
    assert [[best.caption, best.score] for (best,) in found] == expected
    saved = Checkpoint.load(kc.Run(name).checkpoint_path)
    np.testing.assert_equal(model.get_weights(), saved.best_weights)


def test_finished_runs_can_be_compared():
    comparison = kc.compare(["lstnet", "merge-attn-after"])
    assert [own["name"] for own in comparison.summary["variants"]] == ["lstnet", "merge-attn-after"]
    assert comparison.report_path.is_file()


def test_a_stopped_run_ends_where_an_unbroken_one_did():
    assert Checkpoint.load(kc.Run("stopped").checkpoint_path).optimizer
    run = kc.Experiment(out="stopped", resume=True).run()
    assert [row["val_loss"] for row in run.history] == pytest.approx(EXPECTED["stopped"], abs=1e-3)


def test_the_commands_that_started_runs_find_them_under_newer_defaults():
    settings = SETTINGS | {"architecture": ARCHITECTURES["lstnet"], "scst.averaging": 0}
    same = {"data": "data", "backbone": "patches", "settings": settings}
    started = {"out": "lstnet", "resume": True, **same}
    assert (
        kc.Experiment("lstnet", **same).recipe.cross_entropy
        != kc.Run("lstnet").recipe.cross_entropy
    )
    assert kc.Experiment("lstnet", **started).run().is_finished
    with pytest.raises(kc.CaptionError, match="seed was 0 and is now 1"):
        kc.Experiment("lstnet", seed=1, **started).run()

    shutil.copytree("lstnet", "study/lstnet/seed-0")
    with pytest.warns(CaptionWarning, match="'lstnet' keeps the values that study was started"):
        comparison = kc.compare(models=["lstnet"], seeds=1, out="study", **same)
    assert comparison.runs["lstnet"][0].metrics == kc.Run("lstnet").metrics


def test_an_option_that_is_newer_than_a_run_counts_as_off():
    newer = {"architecture.lsa_single_channel": True}
    with pytest.raises(kc.CaptionError, match="lsa_single_channel was False and is now True"):
        kc.Experiment(out="lstnet", resume=True, settings=newer).run()
    with pytest.raises(kc.CaptionError, match="lsa_single_channel: False, not True"):
        kc.Experiment(data="data", init_from="lstnet/model.keras", settings=newer).create_model()

    today = kc.Run(shutil.copytree("lstnet", "today"))
    architecture = today.recipe.architecture | {"lsa_single_channel": False}
    today.write_recipe(today.recipe.model_copy(update={"seed": 1, "architecture": architecture}))
    assert list(group_sources(["lstnet", "today"])) == ["lstnet"]


def test_cached_features_are_found_and_right(monkeypatch):
    monkeypatch.setattr(extraction, "load_backbone", lambda *_: pytest.fail("It extracted again."))
    examples, spec = kc.load_dataset("data").examples, resolve_backbone("patches", grid=2)
    store, failures = extraction.extract_features(examples, spec)
    assert not failures
    backbone = load_backbone(spec)
    pixels = np.stack([backbone.prepare(load_image(example.path)) for example in examples])
    np.testing.assert_allclose(store.read(examples), backbone.features(pixels), atol=1e-2)


def test_a_stopped_run_keeps_the_markers_that_it_learned():
    rows = Path("data/captions.csv").read_text().splitlines()
    cells = (row.split(",") for row in rows[1:])
    marked = [f"{image},<start> {caption},{split}" for image, caption, split in cells]
    Path("data/captions.csv").write_text("\n".join([rows[0], *marked]))
    inputs = kc.Run("stopped").read("inputs.json")
    kc.Run("stopped").write(
        "inputs.json", inputs | kc.load_dataset("data", markup="keep").identity()
    )
    dataset = kc.Experiment(out="stopped", resume=True).dataset
    assert dataset.identity().items() <= kc.Run("stopped").read("inputs.json").items()
