"""examples/next_paper.py, run from a wheel that is installed outside the checkout."""

import csv
import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.manual.pages import blocks
from tests.tiny import ROOT

SCRIPT = ROOT / "examples" / "next_paper.py"
PACKAGED = ("keras_caption", "configs", "setup.cfg", "pyproject.toml", "README.md", "LICENSE")
# Runs it as `python SCRIPT` would, and then lists where the package's modules came from.
TRACED = """import runpy, sys
runpy.run_path(sys.argv[1], run_name="__main__")
ours = (module for name, module in sys.modules.items() if name.startswith("keras_caption"))
open("modules.txt", "w").write("\\n".join(module.__file__ for module in ours))
"""


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_manual_shows_the_script_and_it_is_short():
    code = SCRIPT.read_text("utf-8")
    assert code in blocks(ROOT / "docs" / "keras.md", "python")
    assert len(code.splitlines()) < 60


@pytest.mark.slow
def test_it_leaves_a_figure_and_a_table(tmp_path):
    source, site, work = (tmp_path / name for name in ("source", "site", "work"))
    source.mkdir()  # A build writes beside its sources, so it gets a copy.
    for name in PACKAGED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    offline = "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--no-cache-dir"
    python("-m", "pip", "install", *offline, "--target", site, source)  # It builds the wheel.
    shutil.rmtree(source)
    work.mkdir()
    environment = os.environ | {"PYTHONPATH": str(site), "HF_HUB_OFFLINE": "1"}
    printed = python("-c", TRACED, shutil.copy(SCRIPT, work), cwd=work, env=environment)

    modules = (work / "modules.txt").read_text().splitlines()
    assert modules and all(path.startswith(str(site)) for path in modules)
    figure, table = (work / line.partition(": ")[2] for line in printed.splitlines()[-2:])
    assert figure.read_bytes().startswith(b"%PDF")
    assert all(part in table.read_text("utf-8") for part in (r"\caption", r"\label", "gru &"))
    variants = json.loads((work / "paper" / "comparison.json").read_text("utf-8"))["variants"]
    assert [len(variant["runs"]) for variant in variants] == [1, 1]
    for name in ("merge-lstm-0", "gru-0"):
        first, *_, last = csv.DictReader((work / f"{name}.csv").read_text().splitlines())
        assert float(last["val_loss"]) < float(first["val_loss"])
