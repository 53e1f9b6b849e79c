"""The notebooks: their saved outputs, and their cells with parameters that shrink the work."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import keras_caption as kc
from keras_caption.data import demo
from keras_caption.models import registry
from tests import tiny
from tests.formats.samples import FORMAT_1
from tests.manual import album
from tests.manual.pages import run_as_typed
from tools.run_notebooks import code_checksum

NAMES = sorted(path.stem for path in (tiny.ROOT / "notebooks").glob("*.ipynb"))
SMALL = tiny.SETTINGS | {"data.limit": 8, "cross_entropy.epochs": 1}
# Runs a notebook's first cell with no package but those in the folder given, and a mute pip. With
# further arguments it is on Colab, and they are what the user uploads.
SET_UP = """
import json, subprocess, sys, types
cell, site, *uploads = sys.argv[1:]
sys.path.append(site)
if uploads:
    files = types.SimpleNamespace(upload=lambda: dict.fromkeys(uploads))
    sys.modules["google.colab"] = types.SimpleNamespace(files=files)
calls = []
subprocess.run = lambda command, check: calls.append(command[1:])
exec(cell)
print(json.dumps(calls))
"""
CLONE = ["setup.cfg", "keras_caption/__init__.py"]


def read(name, **parameters):
    notebook = nbformat.read(tiny.ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", ()):
            cell.source += "".join(f"\n{key} = {value!r}" for key, value in parameters.items())
    return notebook


def code_of(name):
    return [cell.source for cell in read(name).cells if cell.cell_type == "code"]


def executed(name, folder, **parameters):
    """What the notebook printed in a real kernel, and the kinds of its other outputs."""
    notebook = read(name, **parameters)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    printed = "".join(output.get("text", "") for output in outputs)
    return printed, {kind for output in outputs for kind in output.get("data", ())}


def set_up(root, files, *uploads):
    """Run the first cell in `root`/work."""
    (root / "work").mkdir()
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).write_text("Name: keras_caption")
    (cell,) = {code_of(name)[0] for name in NAMES}  # They all begin alike.
    command = [sys.executable, "-S", "-E", "-c", SET_UP, cell, root / "site", *uploads]
    return subprocess.run(command, cwd=root / "work", capture_output=True, text=True)


@pytest.mark.parametrize(
    ("files", "uploads", "source"),
    [
        ([*CLONE, "site/keras_caption-0.1.0.dist-info/METADATA"], [], None),
        (CLONE, [], "."),
        ([f"work/{file}" for file in CLONE], [], "work"),
        ([f"work/keras_caption/{file}" for file in CLONE], [], "work/keras_caption"),
        (["work/keras_caption-1-py3-none-any.whl"], [], "work/keras_caption-1-py3-none-any.whl"),
        (["work/keras-caption-main.zip"], ["other.zip"], "work/keras-caption-main.zip"),
        ([], ["main.zip"], "work/main.zip"),
    ],
)
def test_the_package_is_installed_from_a_copy_unless_it_is_already(
    files, uploads, source, tmp_path
):
    calls = json.loads(set_up(tmp_path, files, *uploads).stdout.splitlines()[-1])
    assert calls == (
        [["-m", "pip", "install", "--quiet", str(tmp_path / source)]] if source else []
    )


def test_with_no_copy_the_first_cell_says_what_to_do(tmp_path):
    assert "Put a clone, wheel or ZIP file" in set_up(tmp_path, ["setup.cfg"]).stderr


@pytest.mark.parametrize("name", NAMES)
def test_saved_outputs_are_current_small_and_clean(name):
    notebook = read(name)
    assert notebook.metadata.executed_code == code_checksum(notebook), "Run tools/run_notebooks.py"
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert len(nbformat.writes(notebook)) < 400_000
    # In the tool's empty folder, only a download could bring photographs.
    assert set(re.findall(r"^DATA = (\S+)", "\n".join(code_of(name)), re.MULTILINE)) <= {'"demo"'}

    outputs = [output for cell in cells for output in cell.outputs]
    assert {output.get("name") for output in outputs} <= {"stdout", None}
    shown = [output.get("data") or {"text/plain": output.text} for output in outputs]
    assert {kind for data in shown for kind in data} - {"text/markdown"} == {
        "text/plain",
        "image/png",
    }
    text = "\n".join(data["text/plain"] for data in shown)
    assert not re.search(r"(?<![\w.])/\w+/|[A-Z]:\\\w|[\r\x1b]|%\||(?i:warning)", text)


# The notebooks that train from scratch have only their slow tests.
@pytest.mark.parametrize(
    ("name", "printed"), [(NAMES[0], "sample: "), (NAMES[3], "32 of 36 images")]
)
def test_every_cell_runs_as_it_stands(name, printed, readers_folder, trained, capsys, monkeypatch):
    monkeypatch.setattr(registry, "_entries", dict(registry._entries))
    monkeypatch.setattr(tempfile, "tempdir", str(Path.cwd()))
    names = {"__name__": "__main__"}
    for cell in code_of(name):
        run_as_typed(cell, names)
    assert printed in capsys.readouterr().out


@pytest.mark.slow
def test_caption_your_photo(tmp_path):
    (tmp_path / "uploads").mkdir()
    shutil.copy(FORMAT_1 / "lstnet" / "model.keras", tmp_path / "uploads")
    demo.draw(demo.scene("mine")).save(tmp_path / "uploads" / "my photo.jpg")
    printed, kinds = executed("1-caption-your-photo", tmp_path)
    assert "my photo.jpg: " in printed
    assert "image/png" in kinds


@pytest.mark.slow
def test_train_lstnet(tmp_path):
    settings = SMALL | tiny.SHALLOW_LSTNET
    printed, kinds = executed("2-train-lstnet", tmp_path, DATA="demo", SETTINGS=settings)
    assert "scst           epoch 1: validation CIDEr" in printed
    assert "image/png" in kinds
    assert kc.Run(tmp_path / "runs" / "lstnet-on-demo").is_finished


@pytest.mark.slow
def test_correct_and_fine_tune(readers_folder, capsys):
    """In this process, where a small model stands in for the one that gives match scores."""
    album.fill(Path("album"))
    album.review(Path("album"))
    names, settings = {}, {"cross_entropy.learning_rate": 0.03, "runtime.xla": False}
    for cell in read("4-correct-and-fine-tune", SETTINGS=settings).cells:
        if cell.cell_type == "code":
            run_as_typed(cell.source, names)
    assert capsys.readouterr().out.count("after:  Photo: Shapes, indoors.") == 2


@pytest.mark.slow
def test_attention_before_or_after(tmp_path):
    settings = SMALL | tiny.NO_SCST | {"text.max_length": 4}
    printed, kinds = executed(
        "3-attention-before-or-after", tmp_path, DATA="demo", SEEDS=1, SETTINGS=settings
    )
    assert "every variant collapsed" in printed.lower()  # One step teaches nothing.
    assert {"image/png", "text/markdown"} <= kinds


@pytest.mark.slow
def test_your_own_model(tmp_path):
    settings = SMALL | tiny.NO_SCST | {"features.grid": 4}
    printed, kinds = executed("5-your-own-model", tmp_path, SEEDS=1, SETTINGS=settings)
    assert "epoch 1: validation CIDEr" in printed
    assert "figures/scores.pdf" in printed
    assert {"image/png", "text/markdown"} <= kinds
