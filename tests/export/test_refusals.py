"""What is refused, and what is left on disk. A stand-in format keeps conversions out of it."""

import contextlib
import errno
import sys

import numpy as np
import pytest

from keras_caption.backbones import resolve_backbone
from keras_caption.errors import ConfigError, ExportError, ImageError, StorageError
from keras_caption.export.exporting import FORMATS, Checked, export, require_agreement
from keras_caption.inference.captioner import Captioner
from keras_caption.inference.options import Candidate
from keras_caption.text import END
from tests.export.tiny import RELEASED_SIDECAR, tiny_member


class Mute:
    """Writes a model that says nothing."""

    BATCH_SIZE = 1

    def write(self, graph, path, int8, description_id):
        path.write_text("new")

    def load(self, path):
        return lambda pixels: {"tokens": np.array([[[END]]]), "scores": np.zeros((1, 1))}


@pytest.fixture(autouse=True)
def mute_format(monkeypatch):
    monkeypatch.setitem(FORMATS, "mute", "")
    monkeypatch.setitem(sys.modules, "keras_caption.export.mute", Mute())


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_text() for file in files}


def test_an_export_that_fails_its_check_does_not_replace_the_old_one(captioner, tmp_path):
    (tmp_path / "out").write_text("old")
    (tmp_path / "out.json").write_text(RELEASED_SIDECAR)
    with pytest.raises(ExportError, match=r"differs from Python on 10 of 10 .* gives ''"):
        export(captioner, "mute", tmp_path / "out", overwrite=True)
    assert contents(tmp_path) == {"out": "old", "out.json": RELEASED_SIDECAR}


@pytest.mark.parametrize(
    ("fault", "refusal", "message"),
    [
        (KeyError("no such\noperator"), ExportError, "Cannot export this model to mute: .*no such"),
        (OSError(errno.ENOSPC, "No space left"), StorageError, "Cannot write .*No space left"),
    ],
)
def test_a_failed_conversion_leaves_nothing(
    fault, refusal, message, captioner, tmp_path, monkeypatch
):
    def fail(self, path):
        raise fault

    monkeypatch.setattr(Mute, "load", fail)
    with pytest.raises(refusal, match=message):
        export(captioner, "mute", tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("form", "existing", "out", "overwrite", "message"),
    [
        ("mute", "out", "out", False, "out is in the way"),
        ("mute", "out", "out", True, "out is in the way"),
        ("mute", "out.json", "out", True, "out.json is in the way"),
        ("savedmodel", "out/keras_caption.json", "out", True, "out is in the way"),
        ("savedmodel", "out/thesis.tex", "out", True, "is not a savedmodel export"),
        ("mute", "out/thesis.tex", "out", True, "is not a mute export"),
        ("mute", "out.json/thesis.tex", "out", True, "out.json is in the way"),
        ("mute", "model.keras", "model.keras", True, "cannot be called"),
        ("mute", "file", "file/out", False, "Cannot write"),
    ],
)
def test_what_is_in_the_way_is_kept(form, existing, out, overwrite, message, captioner, tmp_path):
    (tmp_path / existing).parent.mkdir(exist_ok=True)
    (tmp_path / existing).write_text("mine")
    with pytest.raises(StorageError, match=message):
        export(captioner, form, tmp_path / out, overwrite=overwrite)
    assert contents(tmp_path) == {existing: "mine"}


@pytest.mark.parametrize(
    ("form", "options", "refusal", "message"),
    [
        ("onx", {}, ConfigError, "Did you mean 'onnx'"),
        ("savedmodel", {"int8": True}, ConfigError, "no int8 weights"),
        ("mute", {"method": "sample"}, ConfigError, "Sampling cannot be exported"),
        ("mute", {"check": ["absent.jpg"]}, ImageError, "absent.jpg"),
    ],
)
def test_bad_options_are_refused(form, options, refusal, message, captioner, tmp_path):
    with pytest.raises(refusal, match=message):
        export(captioner, form, tmp_path / "out", **options)


@pytest.mark.parametrize(
    ("backbone", "message"),
    [(None, "imported features"), (resolve_backbone("patches", grid=3), "share one backbone")],
)
def test_a_model_needs_exactly_one_backbone(backbone, message, tmp_path):
    model = tiny_member("merge-lstm")
    other = model.model_spec.model_copy(update={"backbone": backbone}).build()
    with pytest.raises(ConfigError, match=message):
        export(Captioner([model, other]), "mute", tmp_path / "out")


@pytest.mark.parametrize(
    ("form", "module", "packages"),
    [
        ("onnx", "tf2onnx", "onnx onnxruntime tf2onnx"),
        ("litert", "ai_edge_litert.interpreter", "ai-edge-litert"),
    ],
)
def test_a_missing_converter_names_its_packages(
    form, module, packages, captioner, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"keras_caption.export.{form}", raising=False)
    with pytest.raises(ConfigError, match=f"pip install {packages}$"):
        export(captioner, form, tmp_path / "out")


@pytest.mark.parametrize(
    ("caption", "score", "count", "int8", "is_grave"),
    [
        ("a cat", -5.0, 1, False, False),
        ("a cat", -5.0, 2, False, True),
        ("a dog", -5.5, 2, False, True),
        ("a cat", -5.5, 10, True, False),
        ("a dog", -9.0, 6, True, True),
        ("a dog", float("nan"), 6, True, True),
    ],
)
def test_rounding_is_told_from_damage(caption, score, count, int8, is_grave):
    python = Candidate("a dog", -5.0)
    exported = [Candidate(caption, score)] * count + [python] * (10 - count)
    checked = [Checked("picture", python, candidate) for candidate in exported]
    with pytest.raises(ExportError, match="differs") if is_grave else contextlib.nullcontext():
        require_agreement(checked, "mute", int8)
