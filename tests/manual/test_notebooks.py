"""Each notebook in a real kernel, with its parameters set to shrink the work."""

import shutil

import nbformat
from nbclient import NotebookClient

import keras_caption as kc
from keras_caption.data import demo
from tests import tiny
from tests.formats.samples import FORMAT_1

SMALL = tiny.SETTINGS | {"data.limit": 8, "cross_entropy.epochs": 1}


def executed(name, folder, **parameters):
    """What the notebook printed, and the kinds of its other outputs."""
    notebook = nbformat.read(tiny.ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", ()):
            cell.source += "".join(f"\n{key} = {value!r}" for key, value in parameters.items())
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    printed = "".join(output.get("text", "") for output in outputs)
    return printed, {kind for output in outputs for kind in output.get("data", ())}


def test_caption_your_photo(tmp_path):
    (tmp_path / "uploads").mkdir()
    shutil.copy(FORMAT_1 / "lstnet" / "model.keras", tmp_path / "uploads")
    demo.draw(demo.scene("mine")).save(tmp_path / "uploads" / "my photo.jpg")
    printed, kinds = executed("1-caption-your-photo", tmp_path)
    assert "my photo.jpg: " in printed
    assert "image/png" in kinds


def test_train_lstnet(tmp_path):
    settings = SMALL | tiny.SHALLOW_LSTNET
    printed, kinds = executed("2-train-lstnet", tmp_path, DATA="demo", SETTINGS=settings)
    assert "scst           epoch 1: validation CIDEr" in printed
    assert {"image/png", "text/html"} <= kinds
    assert kc.Run(tmp_path / "runs" / "lstnet").is_finished


def test_attention_before_or_after(tmp_path):
    settings = SMALL | tiny.NO_SCST | {"text.max_length": 4}
    printed, kinds = executed(
        "3-attention-before-or-after", tmp_path, DATA="demo", SEEDS=1, SETTINGS=settings
    )
    assert "cannot tell" in printed.lower()
    assert {"image/png", "text/html", "text/markdown"} <= kinds
