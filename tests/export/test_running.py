"""An ONNX export in place of a saved model, held equal to that model."""

import json
import shutil
import sys

import numpy as np
import onnx
import pytest

import keras_caption as kc
from keras_caption.backbones import resolve_backbone
from keras_caption.errors import ConfigError, ImageError, StorageError
from keras_caption.export.exporting import export
from keras_caption.text import Vocabulary
from tests import tiny
from tests.backbones.checkpoints import TinyResNet
from tests.export.tiny import tiny_member


@pytest.fixture(scope="module")
def written(captioner, photos, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    return export(captioner, "onnx", path, check=photos[:1], n_best=2).path


@pytest.fixture
def copy(written, tmp_path):
    return shutil.copytree(written.parent, tmp_path / "copy") / written.name


def describe(path, **changes):
    sidecar = path.with_suffix(".onnx.json")
    about = json.loads(sidecar.read_text()) | changes
    sidecar.write_text(json.dumps({key: about[key] for key in about if about[key] != "absent"}))


def as_released(path, in_json=True):
    """Leave out what the first release did not write."""
    model = onnx.load(path)
    del model.metadata_props[:]
    onnx.save(model, path)
    if in_json:
        describe(path, tokens="absent", description_id="absent")
    return path


@pytest.mark.parametrize("is_released", [False, True])
def test_it_gives_the_models_candidates(is_released, copy, captioner, photos):
    if is_released:
        as_released(copy)
    loaded = kc.Captioner.load(copy, xla=False, precision="float32")
    assert isinstance(loaded, kc.Captioner)
    error, *found = loaded.stream(["absent.png", *photos], beam_size=3, n_best=2)
    assert isinstance(error, ImageError)
    for ours, expected in zip(found, captioner.candidates(photos, n_best=2), strict=True):
        assert [one.caption for one in ours] == [one.caption for one in expected]
        np.testing.assert_allclose(*([c.score for c in each] for each in (ours, expected)), 1e-3)


def test_the_commands_agree_with_python_and_import_no_tensorflow(written, photos, tmp_path):
    data, out = tiny.copy_of_demo(tmp_path / "data", per_split=3), tmp_path / "out.json"
    script = f"""if True:
        import sys
        from keras_caption.cli import main
        model, form = ["--model", {str(written)!r}], ["--template=ohwx, {{caption}}"]
        assert main(["caption", {str(photos[0])!r}, "--format=jsonl", *form, *model]) == 0
        scoring = ["--data", {str(data)!r}, "--metrics=CIDEr", "--out", {str(out)!r}]
        assert main(["evaluate", *scoring, *model]) == 0
        assert not {{"keras", "tensorflow"}} & set(sys.modules)
    """
    process = tiny.start_process("-c", script)
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    loaded = kc.Captioner.load(written)
    assert json.loads(output.splitlines()[0])["caption"] == f"ohwx, {loaded.caption(photos[0])}"
    with pytest.raises(ConfigError, match="match scores"):
        loaded.candidates(photos, match=True)
    expected = loaded.caption([example.path for example in kc.load_dataset(data).split("test")])
    assert [row["caption"] for row in json.loads(out.read_text())] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("caption . --beam-size 5", "beam_size 3, which cannot change to 5"),
        ("caption . --n-best 1", "n_best 2"),
        ("caption . --method greedy", "method beam"),
        ("caption . --attention maps", "--attention"),
        ("caption . --match --format csv", "(--match), which need TensorFlow"),
        ("caption . --rerank", "(--rerank), which needs TensorFlow"),
        ("evaluate --data demo --rerank", "--rerank"),
        ("evaluate --data demo --metrics SigLIP-match", "SigLIP-match, which needs TensorFlow"),
        ("caption . --xla", "--xla"),
        ("caption . --backbone-weights here", "--backbone-weights"),
        ("caption . --precision bfloat16", "--precision"),
        ("caption . --plugin mine", "--plugin"),
        ("caption . --model starter", "ensemble"),
        ("evaluate --data demo --features grids.h5", "--features"),
        ("export --format onnx --out again.onnx", "exported again"),
    ],
)
def test_what_an_export_cannot_do_is_refused(
    arguments, message, written, photos, monkeypatch, capsys
):
    monkeypatch.chdir(photos[0].parent)
    model = [written] if arguments.startswith("export") else ["--model", written]
    status, output, errors = tiny.command(capsys, *arguments.split(), *model)
    assert (status, output) == (2, "") and message in errors


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "no model file"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_text("<html>"), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "is damaged"),
        (lambda path: onnx.save(onnx.ModelProto(ir_version=8), path), "damaged"),
        (lambda path: path.with_suffix(".onnx.json").unlink(), "needs its JSON file"),
        (lambda path: path.with_suffix(".onnx.json").write_text("[]"), "json is damaged"),
        (lambda path: describe(path, format_version=2), "format 2.*Upgrade"),
        (lambda path: describe(path, format="litert"), "no ONNX export"),
        (lambda path: describe(path, resize_filter="best"), "resize_filter"),
        (lambda path: describe(path, image_size=10**6), "other pixels"),
        (lambda path: describe(path, words=["a"]), "other tokens"),
        (lambda path: describe(path, description_id="absent"), "different exports"),
        (lambda path: as_released(path, in_json=False), "different exports"),
        (lambda path: describe(as_released(path), words=["a"] * 999), "other words"),
    ],
)
def test_damage_is_named(damage, message, copy, photos):
    damage(copy)
    with pytest.raises(StorageError, match=message):
        kc.Captioner.load(copy).caption(photos)


def test_another_exports_json_file_is_refused(copy, tmp_path, photos):
    spec = tiny_member("merge-lstm").model_spec
    backbone = resolve_backbone(TinyResNet(size=56).save(tmp_path / "private" / "tower"), 2)
    words = Vocabulary(spec.vocabulary.words[::-1])
    changes = {"vocabulary": words, "backbone": backbone, "feature_shape": backbone.shape}
    other = kc.Captioner([spec.model_copy(update=changes).build()])
    made = export(other, "onnx", tmp_path / "other.onnx", check=photos[:1], n_best=2)
    assert b"private" not in made.path.read_bytes() + made.sidecar.read_bytes()
    shutil.copy(made.sidecar, f"{copy}.json")
    with pytest.raises(StorageError, match="different exports"):
        kc.Captioner.load(copy)


def test_a_missing_runtime_is_named(written, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ConfigError, match=r"pip install onnxruntime$"):
        kc.Captioner.load(written)
