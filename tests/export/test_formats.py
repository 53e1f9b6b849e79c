"""Real conversions of tiny models, held equal to the Python captions."""

import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from keras_caption.backbones import load_backbone, resolve_backbone
from keras_caption.errors import StorageError
from keras_caption.export.exporting import export
from keras_caption.images import load_image
from keras_caption.inference.captioner import Captioner
from tests.backbones.checkpoints import TinyDinov2, TinyResNet, TinySiglip
from tests.export.tiny import PATCHES, VOCABULARY, tiny_member
from tests.manual.pages import blocks

MANUAL = Path(__file__).parents[2] / "docs" / "export.md"
NAMES_IN_MANUAL = {
    "savedmodel": "captioner",
    "onnx": "captioner.onnx",
    "litert": "captioner.tflite",
}
EVERY_RULE = {
    "n_best": 2,
    "min_length": 3,
    "length_penalty": 0.5,
    "no_repeat_ngram": 2,
    "no_repeat_phrase": 2,
}


def pixels_of(photos):
    return np.stack([load_backbone(PATCHES).prepare(load_image(photo)) for photo in photos])


def assert_agrees(exported):
    assert all(one.same and one.scores_within(1e-3) for one in exported.checked)
    assert len({round(one.python.score, 3) for one in exported.checked}) > 1


@pytest.fixture(
    scope="module",
    params=[
        ("litert", "merge-attn-after"),
        pytest.param(("litert", "lstnet", "merge-attn-after"), marks=pytest.mark.slow),
        ("onnx", "lstnet"),
        ("savedmodel", "merge-attn-after"),
        pytest.param(("onnx", "lstnet", "merge-attn-after"), marks=pytest.mark.slow),
        pytest.param(("savedmodel", "lstnet", "merge-attn-after"), marks=pytest.mark.slow),
    ],
    ids="-".join,
)
def written(request, photos, tmp_path_factory):
    """A format, a captioner, and its export under the name that the manual uses."""
    form, *models = request.param
    captioner = Captioner([tiny_member(name) for name in models])
    path = tmp_path_factory.mktemp("export") / NAMES_IN_MANUAL[form]
    return form, captioner, export(captioner, form, path, check=photos[:1], **EVERY_RULE)


def test_an_export_gives_the_python_candidates_under_every_rule(written, photos):
    form, captioner, exported = written
    about = json.loads(exported.sidecar.read_text())
    run = importlib.import_module(f"keras_caption.export.{form}").load(exported.path)
    pixels = pixels_of(photos)
    batches = [run(batch) for batch in np.split(pixels, 3 // (about["batch_size"] or 3))]
    found = {name: np.concatenate([one[name] for one in batches]) for name in batches[0]}
    expected = captioner.candidates(photos, **EVERY_RULE)
    captions = [[one.caption for one in best] for best in expected]
    assert [[VOCABULARY.decode(one) for one in best] for best in found["tokens"]] == captions
    scores = [[one.score for one in best] for best in expected]
    np.testing.assert_allclose(found["scores"], scores, atol=1e-3)
    if form == "savedmodel":
        assert found["captions"].astype(str).tolist() == captions


def test_an_export_is_recognised_when_it_is_to_be_replaced(written):
    form, captioner, exported = written
    with pytest.raises(StorageError, match=r"exists\. Add --overwrite"):
        export(captioner, form, exported.path)


def test_the_manuals_examples_print_the_python_caption(written, photos, monkeypatch, capsys):
    *_, exported = written
    monkeypatch.chdir(exported.path.parent)
    shutil.copy(photos[0], "photo.jpg")
    helpers, *examples = blocks(MANUAL, "python")
    (example,) = (one for one in examples if f'"{exported.path.name}"' in one)
    exec(helpers + example, {})
    assert capsys.readouterr().out == f"{exported.checked[0].python.caption}\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["transformer", "merge-attn-before"])
def test_the_other_models_convert_with_greedy_search(name, photos, tmp_path):
    captioner = Captioner([tiny_member(name)])
    assert_agrees(export(captioner, "litert", tmp_path / "out", check=photos, method="greedy"))


@pytest.mark.parametrize("form", [pytest.param("onnx", marks=pytest.mark.slow), "litert"])
@pytest.mark.parametrize(
    "tower",
    [*(pytest.param(t, marks=pytest.mark.slow) for t in (TinyResNet, TinyDinov2)), TinySiglip],
)
def test_pretrained_backbones_convert(tower, form, photos, tmp_path):
    backbone = resolve_backbone(tower().save(tmp_path / "weights"), grid=2)
    captioner = Captioner([tiny_member("merge-lstm", backbone)])
    assert_agrees(export(captioner, form, tmp_path / "out", check=photos, method="greedy"))


@pytest.mark.slow
@pytest.mark.parametrize("form", NAMES_IN_MANUAL)
def test_a_registered_backbone_converts(form, photos, tmp_path):
    importlib.import_module("tests.own_backbone")
    captioner = Captioner([tiny_member("merge-lstm", resolve_backbone("own-backbone", grid=2))])
    assert_agrees(export(captioner, form, tmp_path / "out", check=photos, method="greedy"))


@pytest.mark.parametrize("form", ["onnx", "litert"])
def test_int8_shrinks_the_file_and_keeps_the_scores(form, photos, tmp_path):
    model = tiny_member("merge-lstm", text_units=256)
    captioner = Captioner(model)
    exported = export(captioner, form, tmp_path / "out", int8=True, check=photos, method="greedy")
    assert exported.path.stat().st_size < 2 * model.count_params()
    assert all(one.scores_within(0.02) for one in exported.checked)
    assert json.loads(exported.sidecar.read_text())["weights"] == "int8"
