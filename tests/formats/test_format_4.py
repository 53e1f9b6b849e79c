"""Models of format 4 and checkpoints of format 2 must open whole. Never change these samples."""

import json
import shutil
from pathlib import Path

import pytest

import keras_caption as kc

FORMAT_4 = Path(__file__).with_name("format-4")
EXPECTED = json.loads((FORMAT_4 / "expected.json").read_text())


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_4, tmp_path / "copy"))


def test_a_model_gives_its_captions_and_knows_its_training_images():
    captioner = kc.Captioner.load("merge-attn-after")
    found = captioner.candidates(sorted(Path("data").glob("test-*")))
    expected = [
        [text, pytest.approx(score, abs=1e-3)] for text, score in EXPECTED["merge-attn-after"]
    ]
    assert [[best.caption, best.score] for (best,) in found] == expected
    scores = captioner.evaluate("data", "all", metrics=["CIDEr"])
    assert "trained on 3 of these 9" in str(scores.warnings)


def test_a_stopped_run_ends_where_an_unbroken_one_did():
    run = kc.Experiment(out="stopped", resume=True).run()
    assert [row["val_loss"] for row in run.history] == pytest.approx(EXPECTED["stopped"], abs=1e-3)
