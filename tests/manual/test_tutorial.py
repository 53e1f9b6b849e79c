"""The tutorial from its first step to its last, on a stand-in for Flickr8k."""

import re
import shutil
from pathlib import Path

import pytest

import keras_caption as kc
from keras_caption.cli import main
from keras_caption.data import demo
from tests import tiny
from tests.manual import album
from tests.manual.pages import commands, run_as_typed

TEXT = (tiny.ROOT / "docs" / "tutorial.md").read_text("utf-8")
STEPS = re.findall(r"```(\w+)\n(.*?)```", TEXT, re.DOTALL)


@pytest.fixture(autouse=True)
def pictures_of_dogs(readers_folder):
    shutil.rmtree("data")
    Path("data").mkdir()
    rows = []
    for number in range(60):
        demo.draw(demo.scene(f"dog {number}")).save(f"data/{number}.jpg")
        split = {0: "val", 1: "test"}.get(number, "train")
        caption = f"A {('black', 'brown', 'white')[number % 3]} dog runs through the grass"
        rows.append((f"{number}.jpg", caption, split))
    tiny.write_table(Path("data"), rows)


@pytest.mark.parametrize("is_small", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_every_step_works(is_small, request, monkeypatch, capsys):
    album.fill(Path("album"))
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: album.review(Path("album")))
    if is_small:
        request.getfixturevalue("trained")
    for language, code in STEPS:
        if language == "python":
            run_as_typed(code, {})
        elif language == "yaml":
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
        elif language == "sh":
            for arguments in commands(code):
                assert main(arguments + ["--port=0"] * ("serve" in arguments)) == 0, arguments
    unreviewed = re.findall(r"^(\d+)\.jpg\n    ", capsys.readouterr().out, re.MULTILINE)
    assert sorted(map(int, unreviewed)) == list(range(album.REVIEWED, album.PICTURES))
    assert kc.Run("runs/album").recipe.text.as_written
    assert kc.Run("runs/dogs").is_finished
    assert len(list(Path("runs/attention").glob("*/seed-*/model.keras"))) == 4
    for path in re.findall(r"`(runs/[\w/.-]+\.\w+)`", TEXT):
        assert Path(path).is_file()
