import errno
import os
import random
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from keras_caption import Experiment, Run
from keras_caption.errors import ConfigError, StorageError, TrainingError
from keras_caption.files import locked
from keras_caption.training.checkpoint import Checkpoint, Progress
from keras_caption.training.stage import StageRunner
from tests import tiny

EVERY_STEP = {"runtime.checkpoint_minutes": 0}
ALL_STATE = EVERY_STEP | {
    "cross_entropy.averaging": 0.5,
    "scst.candidates": "sample",
    "augmentation.channel_dropout": 0.1,
}


def at_step(monkeypatch, number, action):
    """Call `action(runner)` before the step with this number, counted over both stages."""
    steps, step = iter(range(1, 1000)), StageRunner.step

    def watched(runner, *arguments):
        if next(steps) == number:
            action(runner)
        return step(runner, *arguments)

    monkeypatch.setattr(StageRunner, "step", watched)


def interrupted(monkeypatch, experiment, step=2, number=signal.SIGINT):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="--resume"):
        at_step(patch, step, lambda _: os.kill(os.getpid(), number))
        experiment.run()


def survives_kills(tmp_path, kills, settings, model):
    """Kill one run again and again, finish it, and give the stages in which it was killed."""
    run, stages = Run(tmp_path / "killed"), []
    arguments = [*tiny.train_arguments(run.path, settings, model), "--resume"]
    for kill in kills:
        process = tiny.start_process("-m", "tests.killed", *kill, *arguments)
        _, errors = process.communicate(timeout=600)
        assert process.returncode == -signal.SIGKILL, errors
        stages.append(Checkpoint.load(run.checkpoint_path).progress.stage)
    tiny.experiment(run.path, settings, model, resume=True).run()
    unbroken = tiny.experiment(tmp_path / "unbroken", settings, model).run()
    assert tiny.outcome(run) == tiny.outcome(unbroken)
    # An empty draft stays for a minute, since its writer may be alive.
    assert all(left.is_dir() and not any(left.iterdir()) for left in run.path.rglob("*draft*"))
    return stages


@pytest.mark.slow
def test_sigkill_in_both_stages_and_in_a_save(tmp_path):
    kills = [("step", 3), ("save", 7), ("step", 5)]
    assert survives_kills(tmp_path, kills, ALL_STATE, "own") == [0, 0, 1]


@pytest.mark.slow
def test_sigkill_at_twenty_random_points(tmp_path):
    chance = random.Random(0)
    ranges = {"step": (2, 7), "save": (4, 9), "after": (50, 400)}
    kills = [(place, chance.randint(*ranges[place])) for place in [*ranges] * 7][:20]
    longer = {"data.limit": 64, "cross_entropy.epochs": 3, "scst.epochs": 9, "scst.averaging": 0.5}
    stages = survives_kills(tmp_path, kills, ALL_STATE | tiny.SHALLOW_LSTNET | longer, "lstnet")
    assert min(stages.count(0), stages.count(1)) >= 4


@pytest.mark.parametrize(
    ("number", "step"),
    [pytest.param(signal.SIGINT, 2, marks=pytest.mark.slow), (signal.SIGTERM, 8)],
)
def test_a_signal_saves_the_very_step(tmp_path, monkeypatch, finished_run, number, step):
    handler = signal.getsignal(number)
    interrupted(monkeypatch, tiny.experiment(tmp_path), step, number)
    assert signal.getsignal(number) is handler
    assert Checkpoint.load(Run(tmp_path).checkpoint_path).progress.step == 2
    run = Experiment(out=tmp_path, resume=True).run()
    assert tiny.outcome(run) == tiny.outcome(finished_run)


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path, monkeypatch, finished_run):
    def overflow(path, **arrays):
        path.write_bytes(b"PK")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="No space left"):
        at_step(patch, 3, lambda _: patch.setattr(np, "savez", overflow))
        tiny.experiment(tmp_path, EVERY_STEP).run()
    assert Checkpoint.load(Run(tmp_path).checkpoint_path).progress.step == 2
    assert tiny.outcome(tiny.experiment(tmp_path, resume=True).run()) == tiny.outcome(finished_run)


def test_a_non_finite_loss_stops_the_run_and_keeps_good_weights(tmp_path, monkeypatch):
    def spoil(runner):
        bias = runner.model.classifier.bias
        bias.assign(np.full(bias.shape, np.nan))

    at_step(monkeypatch, 5, spoil)
    with pytest.raises(TrainingError, match=r"not finite.*last good checkpoint"):
        tiny.experiment(tmp_path, EVERY_STEP).run()
    saved = Checkpoint.load(Run(tmp_path).checkpoint_path)
    assert (saved.progress.epoch, saved.progress.step) == (1, 1)
    assert all(np.isfinite(weight).all() for weight in saved.weights)


@pytest.mark.slow
def test_patience_outlives_an_interruption(tmp_path, monkeypatch):
    frozen = {"cross_entropy.learning_rate": 1e-12, "architecture.batch_norm": False}
    settings = tiny.NO_SCST | frozen | {"cross_entropy.epochs": 9, "cross_entropy.patience": 2}
    interrupted(monkeypatch, tiny.experiment(tmp_path, settings), step=8)
    run = tiny.experiment(tmp_path, settings, resume=True).run()
    assert (len(run.history), run.metrics["best"]["epoch"]) == (3, 1)


def test_on_google_drive_a_checkpoint_is_emptied_before_it_is_replaced(tmp_path, monkeypatch):
    path, trashed = tmp_path / "MyDrive" / "latest.npz", []

    def replace(new, old, replace=Path.replace):
        if old.exists():
            trashed.append(old.stat().st_size)
            # Were the process killed now, the new checkpoint would be found.
            assert Checkpoint.load(path).progress.step == len(trashed)
        return replace(new, old)

    monkeypatch.setattr(Path, "replace", replace)
    for step in range(3):
        Checkpoint(Progress(step=step)).save(path)
    assert (trashed, list(path.parent.iterdir())) == ([0, 0], [path])


def test_a_changed_recipe_is_named(finished_run):
    changed = tiny.experiment(finished_run.path, {"scst.count": 4, "seed": 7}, resume=True)
    with pytest.raises(
        ConfigError, match=r"seed was 0 and is now 7; scst\.count was 3 and is now 4"
    ):
        changed.run()


@pytest.mark.slow
def test_data_may_move_but_not_change(tmp_path, monkeypatch):
    def experiment(folder):
        return tiny.experiment(tmp_path / "run", tiny.NO_SCST, data=folder, resume=True)

    table = tiny.copy_of_demo(tmp_path / "data")
    interrupted(monkeypatch, experiment(table.parent))
    for name in ("reworded", "repainted", "moved"):
        shutil.copytree(table.parent, tmp_path / name)
    with (tmp_path / "reworded" / table.name).open("a") as file:
        file.write("val-0000.png,one more,val\n")
    with pytest.raises(ConfigError, match="val captions was 60 and is now 61"):
        experiment(tmp_path / "reworded").run()
    Image.new("RGB", (9, 9)).save(tmp_path / "repainted" / "train-0003.png")
    with pytest.raises(ConfigError, match="pictures checksum was"):
        experiment(tmp_path / "repainted").run()
    assert experiment(tmp_path / "moved").run().is_finished


def test_a_run_is_never_overwritten_unasked(tmp_path, finished_run):
    run = Run(shutil.copytree(finished_run.path, tmp_path / "run"))
    (run.path / "notes.txt").write_text("mine")
    saved = run.model_path.read_bytes()
    with pytest.raises(StorageError, match="--resume"):
        tiny.experiment(run.path).run()
    run.report_path.unlink()
    tiny.experiment(run.path, resume=True).run()
    assert run.model_path.read_bytes() == saved
    assert run.report_path.exists()

    tiny.experiment(run.path, tiny.NO_SCST, overwrite=True).run()
    assert [row["stage"] for row in run.history] == ["cross_entropy"] * 2
    assert (run.path / "notes.txt").read_text() == "mine"


def test_a_folder_in_use_is_refused(tmp_path):
    with locked(tmp_path), pytest.raises(StorageError, match="in use by another process"):
        tiny.experiment(tmp_path).run()
    assert not Run(tmp_path).is_started


def test_damaged_and_newer_checkpoints_are_refused(tmp_path, finished_run, monkeypatch):
    whole, path = finished_run.checkpoint_path.read_bytes(), tmp_path / "latest.npz"
    middle = len(whole) // 4
    for damaged in (b"", whole[:middle], whole[:middle] + bytes(64) + whole[middle + 64 :]):
        path.write_bytes(damaged)
        with pytest.raises(StorageError, match="damaged"):
            Checkpoint.load(path)
    with monkeypatch.context() as patch:
        patch.setattr("keras_caption.training.checkpoint.FORMAT_VERSION", 3)
        Checkpoint().save(path)
    with pytest.raises(StorageError, match=r"format 2.*Upgrade"):
        Checkpoint.load(path)
