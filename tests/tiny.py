"""Runs that are small enough for a test."""

import csv
import importlib
import json
import subprocess
import sys
from pathlib import Path

import keras_caption as kc
from keras_caption.cli import main
from keras_caption.recipes.resolving import read_given, resolve_recipe

ROOT = Path(__file__).parent.parent
SETTINGS = {
    "data.limit": 24,
    "cross_entropy.epochs": 2,
    "cross_entropy.batch_size": 8,
    "cross_entropy.learning_rate": 0.03,
    "scst.epochs": 1,
    "scst.batch_size": 8,
    "scst.count": 3,
    "scst.learning_rate": 0.003,
    "scoring.metrics": ["BLEU-4", "CIDEr"],
    "runtime.precision": "float32",
    "runtime.xla": False,
}
NO_SCST = {"scst.epochs": 0}
QUICK = NO_SCST | {"cross_entropy.epochs": 1}
SMALL_TRANSFORMER = {
    "architecture": {"width": 16, "heads": 2, "hidden_width": 16, "decoder_layers": 1}
}
SHALLOW_LSTNET = SMALL_TRANSFORMER | {
    "architecture.encoder_layers": 1,
    "architecture.fusion": "sum",
}
SMALL_MERGE = {
    f"architecture.{name}": 16
    for name in ("image_width", "embedding_width", "text_units", "text_width", "merge_units")
}


def experiment(out, settings=None, model="own", **arguments):
    importlib.import_module("tests.own_model")
    if "init_from" in arguments:
        arguments.setdefault("data", "demo")
    return kc.Experiment(model, out=out, settings=SETTINGS | (settings or {}), **arguments)


def recipe_of(config=None, changes=None):
    return resolve_recipe(read_given(config, changes or {}))


def train_arguments(out, settings=None, model="own"):
    pairs = (SETTINGS | (settings or {})).items()
    flags = [part for key, value in pairs for part in ("--set", f"{key}={json.dumps(value)}")]
    return ["train", "--model", model, "--plugin", "tests.own_model", "--out", str(out), *flags]


def command(capsys, *arguments):
    """Run the command line in this process: its exit status, output and error output."""
    capsys.readouterr()
    status = main([str(argument) for argument in arguments])
    return status, *capsys.readouterr()


def start_process(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *map(str, arguments)], cwd=ROOT, **pipes | options)


def outcome(run):
    """All that must be the same when a run is repeated or resumed."""
    history = [{key: row[key] for key in row if key != "seconds"} for row in run.history]
    return history, (run.path / "predictions.json").read_text()


def write_table(folder, rows):
    """A CSV data set from (image, caption, split) rows."""
    with (folder / "captions.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("image", "caption", "split"), *rows])
    return folder / "captions.csv"


def copy_of_demo(folder, reword=lambda example: example.captions, per_split=12):
    """Some demo images in a folder of their own, as a user's data set."""
    folder.mkdir(exist_ok=True)
    demo, rows = kc.load_dataset("demo"), []
    for split in ("train", "val", "test"):
        for example in demo.split(split)[:per_split]:
            (folder / example.file_name).write_bytes(example.path.read_bytes())
            rows += [(example.file_name, caption, split) for caption in reword(example)]
    return write_table(folder, rows)


def sidecar_folder(folder):
    """Demo images with a text file each, and no split."""
    copy_of_demo(folder).unlink()
    for number, picture in enumerate(sorted(folder.iterdir())):
        picture = picture.rename(folder / f"{number}.png")
        picture.with_suffix(".txt").write_text(f"a shape of kind {number % 3}")
    return folder
