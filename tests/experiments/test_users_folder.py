"""Training on a folder of the user's, as it is after earlier work."""

from pathlib import Path

import pytest

from keras_caption.progress import CaptionWarning
from tests import tiny


def test_a_second_run_inside_the_folder_reads_the_same_data(tmp_path, monkeypatch):
    table = tiny.copy_of_demo(tmp_path, lambda e: [f"<start> {c} <end>" for c in e.captions])
    monkeypatch.chdir(table.parent)
    first = tiny.experiment("runs/first", tiny.QUICK, data=".")
    first.run()
    second = tiny.experiment("runs/second", tiny.QUICK, data=".")
    assert second.dataset == first.dataset
    assert not [word for word in second.vocabulary.words if "start" in word]


def test_python_warns_of_missing_images(tmp_path):
    table = tiny.copy_of_demo(tmp_path / "data")
    for image in sorted(Path(table.parent).glob("train-*"))[::2]:
        image.unlink()
    with pytest.warns(CaptionWarning, match="6 images are left out"):
        tiny.experiment(tmp_path / "run", tiny.QUICK, data=table).run()
