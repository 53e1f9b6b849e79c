"""The examples in the README, the docs and the docstrings, run to their ends."""

import doctest
import importlib
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import keras_caption as kc
from keras_caption.cli import main
from keras_caption.export import exporting
from keras_caption.inference import model_file
from keras_caption.inference.model_file import STARTER_MODEL
from tests import tiny
from tests.manual.pages import PAGES, blocks, commands, run_as_typed

pytestmark = pytest.mark.usefixtures("readers_folder")

# The tutorial's steps depend on each other, so it has a test of its own.
GUIDES = [page for page in PAGES if page.name != "tutorial.md"]
# These pages' Python has tests of its own: tests/export, test_keras_page.py and the one below.
TESTED_ELSEWHERE = {"export.md", "keras.md", "models.md"}
STAND_INS = {"my_model.py": "tests.own_model", "gru": "own"}
STAND_INS |= {"my_backbone.py": "tests.own_backbone", "densenet": "own-backbone"}
COMMANDS = [
    [STAND_INS.get(argument, argument) for argument in arguments]
    for page in GUIDES
    for arguments in commands("".join(blocks(page, "sh")))
]
EXPORTS = [arguments for arguments in COMMANDS if arguments[0] == "export"]
SERVERS = [arguments for arguments in COMMANDS if arguments[0] == "serve"]
FINITE = [arguments for arguments in COMMANDS if arguments not in EXPORTS + SERVERS]
FIRST_STEPS = [
    arguments
    for page in GUIDES
    if page.name in ("README.md", "fine-tuning.md")
    for arguments in commands("".join(blocks(page, "sh")))
    if "--config" not in arguments and "flickr8k" not in arguments
]
PYTHON = [
    pytest.param(code, id=page.name, marks=[pytest.mark.slow] * ("compare(models" in code))
    for page in GUIDES
    if page.name not in TESTED_ELSEWHERE
    for code in blocks(page, "python")
]
WITH_DOCTESTS = [
    ".".join(path.relative_to(tiny.ROOT).with_suffix("").parts)
    for path in sorted(tiny.ROOT.glob("keras_caption/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]


def value_of(flag, arguments):
    return arguments[arguments.index(flag) + 1] if flag in arguments else None


def slow_if_long(arguments):
    """The quick suite trains the examples that most readers type, and the slow suite the rest."""
    is_study = arguments[0] == "compare" and not any(
        "runs/a" in a or "=runs" in a for a in arguments
    )
    is_long = is_study or (arguments[0] == "train" and arguments not in FIRST_STEPS)
    return pytest.param(arguments, marks=[pytest.mark.slow] * is_long, id=" ".join(arguments))


@pytest.mark.parametrize("arguments", list(map(slow_if_long, FINITE)))
def test_a_command_succeeds(arguments, trained, capsys, request):
    if "--names" in arguments:
        request.getfixturevalue("starter_with_names")
    if arguments[0] in ("train", "compare") and (out := value_of("--out", arguments)):
        shutil.rmtree(out, ignore_errors=True)  # Other examples take it as given.
    before = set(Path().rglob("*"))
    assert main(arguments) == 0
    assert capsys.readouterr().out or set(Path().rglob("*")) > before
    if out := value_of("--out", arguments):
        assert Path(out).exists()
    if arguments[0] == "train":
        (run,) = trained
        assert value_of("--model", arguments) in (None, run.recipe.model)
    if "--models" in arguments:
        assert value_of("--models", arguments) in {run.recipe.model for run in trained}


@pytest.mark.parametrize("arguments", SERVERS, ids=" ".join)
def test_a_server_gets_ready(arguments, capsys):
    with mock.patch("uvicorn.Server.run") as run:
        assert main([*arguments, "--port=0", "--no-match"]) == 0
    assert run.called and "http://127.0.0.1:" in capsys.readouterr().out


@pytest.mark.parametrize("arguments", EXPORTS, ids=" ".join)
def test_an_export_gets_its_model_format_and_path(arguments, monkeypatch):
    export = mock.Mock(side_effect=kc.CaptionError("Converting is slow."))
    monkeypatch.setattr(exporting, "export", export)
    assert main(arguments) == 2
    loaded, format, path = export.call_args.args
    assert isinstance(loaded, kc.Captioner)
    assert (format, str(path)) == (value_of("--format", arguments), value_of("--out", arguments))


@pytest.mark.slow
@pytest.mark.parametrize("arguments", EXPORTS, ids=" ".join)
def test_an_export_is_written(arguments):
    assert main(arguments) == 0
    assert Path(value_of("--out", arguments)).exists()


@pytest.mark.parametrize("code", PYTHON)
def test_python_gives_a_result(code, trained, capsys, request):
    if "names=" in code:
        request.getfixturevalue("starter_with_names")
    picture = Image.open("dog.jpg")
    run_as_typed(code, {"pil_image": picture, "uint8_array": np.asarray(picture)})
    assert capsys.readouterr().out
    assert bool(trained) == ("Experiment(" in code or "compare(models" in code)


def test_the_example_of_an_own_model_makes_logits(monkeypatch):
    code = blocks(tiny.ROOT / "docs" / "models.md", "python")[0]
    monkeypatch.setattr(kc, "register_model", lambda *_, **__: lambda model: model)
    exec(code, found := {})
    model = found["ImageGRU"](9, (2, 2, 3), 5, width=4)
    assert model((np.ones((2, 2, 2, 3)), np.ones((2, 3, 4), "int32"))).shape == (2, 3, 4, 9)


@pytest.mark.parametrize("module", WITH_DOCTESTS)
def test_docstrings(module, monkeypatch):
    # They may show the real starter's settings, but never run its backbone.
    monkeypatch.setattr(model_file, "STARTER_MODEL", STARTER_MODEL)
    assert not doctest.testmod(importlib.import_module(module)).failed
