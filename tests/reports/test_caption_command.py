"""`caption --attention` and `Attention`, with tiny untrained models."""

import pytest

from keras_caption.backbones import resolve_backbone
from keras_caption.cli import main
from keras_caption.decoding.settings import Decoding
from keras_caption.inference.captioner import Captioner
from keras_caption.inference.model_spec import ModelSpec
from keras_caption.reports.attention import Attention
from keras_caption.text import Vocabulary
from tests.reports import made_up


def caption_arguments(folder, model, sizes=None):
    """Saves the model, two images of one name, and a damaged one."""
    backbone, vocabulary = resolve_backbone("patches"), Vocabulary(["a", "dog"], "words")
    sizes = sizes or {"text_units": 4, "merge_units": 4}
    decoding = Decoding(method="greedy")
    model_spec = ModelSpec(
        name=model,
        architecture=sizes,
        feature_shape=backbone.shape,
        max_length=3,
        vocabulary=vocabulary,
        backbone=backbone,
        decoding=decoding,
    )
    model_spec.save(folder / "model.keras", model_spec.build())
    photos = folder / "photos"
    photos.mkdir()
    (photos / "broken.png").touch()
    for name in ("dog.jpg", "dog.png"):
        made_up.attention().picture.save(photos / name)
    return ["caption", str(photos), f"--model={folder}", f"--attention={folder / 'maps'}"]


def test_every_readable_image_is_captioned_and_drawn(tmp_path, capsys):
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps" / "dog.words.png").write_bytes(b"mine")
    assert main(caption_arguments(tmp_path, "merge-attn-after")) == 1
    printed = capsys.readouterr()
    assert len(printed.out.splitlines()) == 2
    assert "broken.png" in printed.err
    assert "dog.words.png exists and was kept" in printed.err
    starts = {file.name: file.read_bytes()[:4] for file in (tmp_path / "maps").iterdir()}
    pdfs = dict.fromkeys(["dog.words.pdf", "dog-2.words.pdf"], b"%PDF")
    assert starts == {"dog.words.png": b"mine", "dog-2.words.png": b"\x89PNG"} | pdfs


def test_asking_a_transformer_for_maps_draws_no_warning(tmp_path, recwarn):
    caption_arguments(tmp_path, "transformer", {"width": 8, "heads": 1, "hidden_width": 8})
    assert Captioner.load(tmp_path).backend.has_attention()
    assert not [warning for warning in recwarn if "softmax" in str(warning.message)]


def test_a_model_with_no_maps_is_refused_before_any_output(tmp_path, capsys):
    assert main([*caption_arguments(tmp_path, "merge-lstm"), "--format=csv"]) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "no attention maps" in printed.err


@pytest.mark.parametrize(("kinds", "start"), [(["encoder"], b"\x89PNG"), ([], None)])
def test_a_notebook_shows_a_picture_if_there_is_one(kinds, start):
    png = Attention(**vars(made_up.attention(kinds=kinds)))._repr_png_()
    assert (png and png[:4]) == start
