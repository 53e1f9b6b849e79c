"""The examples in the README, the docs and the docstrings, run among the files that they name.

An example that trains runs until its recipes are checked. Training has its own tests.
"""

import doctest
import importlib
import re
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image

import keras_caption as kc
from keras_caption.cli import build_parser, main
from keras_caption.experiments.sweep import Sweep
from tests import tiny
from tests.formats.samples import FORMAT_1

PAGES = [tiny.ROOT / "README.md", *sorted(tiny.ROOT.glob("docs/*.md"))]
PROGRAMS = {"keras-caption ": "", "python -m keras_caption.train ": "train "}
# These pages' Python has tests of its own: tests/export and the plugin's below.
TESTED_ELSEWHERE = {"export.md", "models.md"}


class WouldTrain(Exception):
    pass


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


COMMANDS = [
    command + line.removeprefix(program).partition(" > ")[0]
    for page in PAGES
    for line in "".join(blocks(page, "sh")).splitlines()
    for program, command in PROGRAMS.items()
    if line.startswith(program)
]
PYTHON = [
    pytest.param(code, id=page.name)
    for page in PAGES
    if page.name not in TESTED_ELSEWHERE
    for code in blocks(page, "python")
]
WITH_DOCTESTS = [
    ".".join(path.relative_to(tiny.ROOT).with_suffix("").parts)
    for path in sorted(tiny.ROOT.glob("keras_caption/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.fixture(autouse=True)
def readers_folder(tmp_path, monkeypatch):
    def stop(*_):
        raise WouldTrain

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(kc.Experiment, "run", stop)
    monkeypatch.setattr(Sweep, "check", stop)
    shutil.copytree(FORMAT_1 / "lstnet", "runs/lstnet")
    shutil.copytree(FORMAT_1 / "data", "photos")
    shutil.move("photos/captions.csv", ".")
    Image.open("photos/test-0000.png").save("dog.jpg")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_has_real_flags_and_a_valid_recipe(command):
    arguments = shlex.split(command, comments=True)
    args = build_parser(arguments[0]).parse_args(arguments)
    if args.command == "train" and not args.plugin:
        with pytest.raises(WouldTrain):
            main(arguments)


@pytest.mark.parametrize("code", PYTHON)
def test_python_runs(code):
    picture = Image.open("dog.jpg")
    given = {"pil_image": picture, "uint8_array": np.asarray(picture)}
    if "kc.Experiment(" in code or "kc.compare(" in code:
        with pytest.raises(WouldTrain):
            exec(code, given)
    else:
        exec(code, given)


def test_the_example_of_an_own_model_makes_logits(monkeypatch):
    (code,) = blocks(tiny.ROOT / "docs" / "models.md", "python")
    monkeypatch.setattr(kc, "register_model", lambda *_, **__: lambda model: model)
    exec(code, found := {})
    model = found["ImageGRU"](9, (2, 2, 3), 5, width=4)
    assert model((np.ones((2, 2, 2, 3)), np.ones((2, 3, 4), "int32"))).shape == (2, 3, 4, 9)


@pytest.mark.parametrize("module", WITH_DOCTESTS)
def test_docstrings(module):
    assert not doctest.testmod(importlib.import_module(module)).failed
