"""The examples of docs/keras.md, with real training."""

import pytest

from keras_caption.models import registry
from tests.manual.pages import blocks
from tests.tiny import ROOT

FIT, OBJECTS, VOCABULARY = blocks(ROOT / "docs" / "keras.md", "python")[:3]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_entries", dict(registry._entries))


@pytest.mark.slow
@pytest.mark.parametrize("code", [FIT, OBJECTS], ids=["fit", "objects"])
def test_an_example_trains_and_scores(code, tmp_path, capsys):
    exec(code, {})
    assert "CIDEr" in capsys.readouterr().out
    assert list(tmp_path.rglob("model.keras"))


def test_the_builder_finds_its_words(capsys):
    exec(VOCABULARY, {"__name__": __name__})
    ids = eval(capsys.readouterr().out)
    assert len(set(ids)) == 3 and min(ids) > 3
