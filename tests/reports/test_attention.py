import dataclasses
import warnings
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from keras_caption.errors import ConfigError, StorageError
from keras_caption.reports.attention import AttentionFolder
from keras_caption.reports.thumbnails import fitted
from tests.reports import made_up


def brightest_cell(axes, rows=3, columns=4):
    brightness = np.asarray(axes.images[0].get_array()).sum(axis=2)
    y, x = np.unravel_index(brightness.argmax(), brightness.shape)
    return y * rows // brightness.shape[0], x * columns // brightness.shape[1]


def test_heat_lies_where_the_weight_does():
    gray = Image.new("RGB", (300, 200), "gray")
    attention = dataclasses.replace(made_up.attention(["red", "circle"]), picture=gray)
    attention.image[0, 0, 3] = attention.image[1, 2, 1] = 50
    attention.encoder[0, 0, 1, 2] = 500  # Cell (0, 0) looks at cell (1, 2).
    drawn = attention.figures()
    found = [(axes.get_xlabel(), brightest_cell(axes)) for axes in drawn["image"].axes[1:]]
    assert found == [("red", (0, 3)), ("circle", (2, 1))]
    assert brightest_cell(drawn["encoder"].axes[1]) == (1, 2)


def test_each_word_reads_the_ones_before_it():
    drawn = made_up.attention(kinds=["words"]).figures()
    assert list(drawn) == ["words"]
    axes = drawn["words"].axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["(start)", "a", "red"]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "red", "circle"]


def test_a_model_with_no_maps_is_refused():
    with pytest.raises(ConfigError, match="no attention maps"):
        made_up.attention(kinds=()).figures()


@pytest.mark.parametrize("tokens", [[], ["$\\frac{$", "_a", "狗", "कुत्ता", "\0", "long" * 99]])
def test_any_caption_is_drawn_without_complaint(tokens, caplog):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "Glyph .* missing|.*does not support Devanagari")
        for figure in made_up.attention(tokens).figures().values():
            assert figure._repr_png_().startswith(b"\x89PNG")
    assert not caplog.records


def test_a_thin_strip_stays_visible():
    assert fitted(Image.new("RGB", (5000, 1)), 300).size == (300, 100)


def test_images_with_equal_names_get_their_own_files(tmp_path, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    folder = AttentionFolder(tmp_path, overwrite=False)
    for name in ("a/dog.jpg", "b/Dog.png", "dog-2.jpg", "x" * 250 + ".jpg"):
        assert folder.add(Path(name), made_up.attention(["a"], ["words"])) == []
    stems = {file.name.removesuffix(".words.png") for file in tmp_path.glob("*.png")}
    assert stems == {"dog", "Dog-2", "dog-2-2", "x" * 200}


def test_files_are_replaced_only_on_request(tmp_path):
    attention, file = made_up.attention(["a"], ["words"]), tmp_path / "dog.words.png"
    file.write_bytes(b"mine")
    (refusal,) = AttentionFolder(tmp_path, overwrite=False).add(Path("dog.jpg"), attention)
    assert "--overwrite" in refusal
    assert file.read_bytes() == b"mine"
    assert AttentionFolder(tmp_path, overwrite=True).add(Path("dog.jpg"), attention) == []
    assert file.read_bytes().startswith(b"\x89PNG")


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "maps").touch()
    with pytest.raises(StorageError, match="Cannot write"):
        AttentionFolder(tmp_path / "maps", False).add(Path("dog.jpg"), made_up.attention())
