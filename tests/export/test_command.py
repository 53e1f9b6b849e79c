import json

from keras_caption.cli import main
from keras_caption.errors import ExportError
from keras_caption.inference.model_file import STARTER_MODEL, read_model_spec
from tests.export.tiny import RELEASED_SIDECAR


def test_flags_reach_the_export_and_its_sidecar(model_file, photos, tmp_path, capsys):
    out = tmp_path / "new folder" / "captioner.tflite"
    arguments = ["export", str(model_file), "--format=litert", f"--out={out}", "--beam-size=2"]
    out.parent.mkdir()
    out.write_text("old")
    out.with_suffix(".tflite.json").write_text(RELEASED_SIDECAR)
    assert main(arguments) == 2
    assert "--overwrite" in capsys.readouterr().err

    assert main([*arguments, "--overwrite", "--check", str(photos[0].parent)]) == 0
    assert "the Python caption for 3 of 3 images" in capsys.readouterr().out
    assert sorted(one.name for one in out.parent.iterdir()) == [out.name, f"{out.name}.json"]
    about = json.loads(out.with_suffix(".tflite.json").read_text())
    assert (about["format_version"], about["image_size"]) == (1, 56)
    assert about["decoding"]["beam_size"] == 2
    assert about["words"][:5] == ["", "", "", "<unk>", "w0"]


def test_a_folder_with_no_pictures_to_check_is_refused(model_file, tmp_path, capsys):
    out, check = f"--out={tmp_path / 'out'}", f"--check={tmp_path}"
    assert main(["export", str(model_file), "--format=onnx", out, check]) == 2
    assert "no images" in capsys.readouterr().err


def test_with_no_file_the_starter_is_exported(tmp_path, monkeypatch):
    exported = []

    def export(captioner, *arguments, **options):
        exported.extend(captioner.backend.model_specs)
        raise ExportError("That is far enough.")

    monkeypatch.setattr("keras_caption.export.exporting.export", export)
    assert main(["export", "--format=onnx", f"--out={tmp_path / 'starter.onnx'}"]) == 2
    assert exported == [read_model_spec(STARTER_MODEL)]
