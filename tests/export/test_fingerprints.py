"""An export knows its model's training images."""

import keras_caption as kc
from keras_caption.data import Dataset, Example
from keras_caption.data.identity import fingerprints_of
from keras_caption.export.exporting import export
from tests.export.tiny import tiny_member


def test_scoring_an_export_on_training_images_says_so(photos, tmp_path, monkeypatch):
    model, trained_on = tiny_member("merge-lstm"), frozenset(fingerprints_of(photos[:2]))
    spec = model.model_spec.model_copy(update={"trained_on": trained_on})
    monkeypatch.setattr(model, "model_spec", spec)
    path = export(kc.Captioner([model]), "onnx", tmp_path / "model.onnx", check=photos[:1]).path
    examples = tuple(Example(p.name, p.name, p, ("a shape",), "test") for p in photos)
    scores = kc.Captioner.load(path).evaluate(Dataset("few", "table", examples), metrics=["CIDEr"])
    assert "trained on 2 of these 3" in str(scores.warnings)
