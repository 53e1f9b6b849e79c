"""`--dry-run`, and attention for imported features."""

import re
from pathlib import Path

import h5py
import numpy as np
import pytest

import keras_caption as kc
from keras_caption.errors import StorageError
from tests import tiny


@pytest.fixture
def empty(tmp_path, monkeypatch):
    """The current folder, which also holds both caches."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KERAS_CAPTION_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    return tmp_path


def test_a_first_run_on_flickr8k_is_sized_without_a_download(empty, capsys):
    arguments = tiny.train_arguments("run", {"data.limit": None} | tiny.NO_SCST)
    status, out, _ = tiny.command(
        capsys, *arguments, "--data=flickr8k", "--backbone=resnet50", "--dry-run"
    )
    assert status == 0 and not list(empty.iterdir())
    assert "Download flickr8k: 1.1 GB" in out and "Download resnet50: 102 MB" in out
    # 6,000 x 7 x 7 x 2,048 x 2 bytes.
    assert re.search("Extract 6,000 training images with resnet50 in float32: 1.2 GB, about", out)


def test_a_comparison_counts_shared_features_once_and_cached_ones_never(empty):
    arguments = {
        "models": ["own", "merge-lstm"],
        "seeds": 2,
        "dry_run": True,
        "backbone": "patches",
    }
    experiment = tiny.experiment(None, tiny.QUICK)
    plan = kc.compare(settings=tiny.SETTINGS | tiny.QUICK, **arguments)
    assert plan.count("Extract 24 training images") == 1 and plan.count("2 time(s)") == 2
    assert not list(empty.iterdir())
    experiment.batches()
    plan = experiment.plan()
    assert "24 training" not in plan and "Extract 24 test images" in plan


@pytest.mark.slow
def test_models_of_imported_features_show_their_attention_side_by_side(empty, capsys):
    data, rng = tiny.copy_of_demo(empty / "data", per_split=4), np.random.default_rng(0)
    with h5py.File("grids.hdf5", "w") as file:
        for image in data.parent.glob("*.png"):
            file[f"{image.stem}_grids"] = rng.normal(size=(9, 8)).astype("f4")
    settings = tiny.QUICK | tiny.SHALLOW_LSTNET
    run = tiny.experiment("a", settings, "lstnet", data=data, features="grids.hdf5").run()
    assert "top encoder layer" in run.report_path.read_text("utf-8")
    first = run.details["test"][0]
    attention = run.attention(first["path"])
    assert attention.caption == first["caption"] and attention.image.shape[1:] == (3, 3)
    assert tiny.command(capsys, "compare", "a", "--out=out", "--attention", first["path"])[0] == 0
    assert Path("out/figures/attention.pdf").is_file()


def test_a_plan_refuses_what_the_run_would_and_skips_what_is_done(finished_run):
    with pytest.raises(StorageError, match="holds a run already"):
        kc.Experiment(finished_run.recipe, out=finished_run.path).plan()
    assert (
        "Train" not in kc.Experiment(finished_run.recipe, out=finished_run.path, resume=True).plan()
    )
