"""However a batch is shared out, both stages must make the single device's updates."""

import json
import os
import runpy
import socket
from unittest import mock

import numpy as np
import pytest

from keras_caption import Run
from keras_caption.training import history as epochs
from keras_caption.training.checkpoint import Checkpoint
from tests import tiny
from tests.backbones.checkpoints import TinyResNet

# 22 images leave a last batch of 6, whose shards have unequal shares.
SHARED = {"data.limit": 22, "scst.candidates": "sample", "cross_entropy.clip_norm": 0.3}
GENTLE = {"cross_entropy.learning_rate": 1e-4, "scst.learning_rate": 1e-4}
MODELS = {
    "own": SHARED | {"architecture": {"dropout": 0, "batch_norm": False}},
    "transformer": SHARED | GENTLE | tiny.SMALL_TRANSFORMER | {"architecture.dropout": 0},
    "merge-attn-after": SHARED | GENTLE,
}
KEEP_LAST = ["--plugin", "tests.training.keep_last"]
SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in ("transformer", "merge-attn-after")]


@pytest.fixture(scope="module", params=["own", *SLOW])
def single(request, tmp_path_factory):
    """The model's name, and its run on one device."""
    out = tmp_path_factory.mktemp("single")
    return request.param, train_here(out, MODELS[request.param], request.param)


def train_here(out, settings, name):
    with mock.patch.object(epochs, "_selection_score"):  # Puts back what the plugin replaces.
        runpy.run_module(KEEP_LAST[1])
        return tiny.experiment(out, settings, name).run()


def assert_same_training(run, reference):
    for ours, expected in zip(run.history, reference.history, strict=True):
        for key in ("loss", "reward", "val_loss"):
            assert ours[key] == pytest.approx(expected[key], abs=1e-5)
    kept = (Checkpoint.load(each.checkpoint_path).weights for each in (run, reference))
    for ours, expected in zip(*kept, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)
    assert run.metrics["best"]["stage"] == reference.metrics["best"]["stage"] == "scst"
    before, after = (row["val_loss"] for row in reference.history[-2:])
    assert before != after


def finish(process):
    _, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return errors


def start_workers(programs, outs, *arguments):
    with socket.socket() as first, socket.socket() as second:
        for port in (first, second):
            port.bind(("127.0.0.1", 0))
        addresses = [f"127.0.0.1:{port.getsockname()[1]}" for port in (first, second)]
    workers = []
    for index, (program, out) in enumerate(zip(programs, outs, strict=True)):
        config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        environment = os.environ | {"TF_CONFIG": json.dumps(config), "no_proxy": "127.0.0.1"}
        flags = [*tiny.train_arguments(out, *arguments), *KEEP_LAST, "--resume"]
        workers.append(tiny.start_process("-m", *program, *flags, env=environment))
    return workers


def test_accumulation(single, tmp_path):
    name, reference = single
    run = train_here(tmp_path, MODELS[name] | {"runtime.accumulation": 4}, name)
    assert_same_training(run, reference)


@pytest.mark.slow
def test_trainable_blocks_on_two_logical_devices(tmp_path):
    features = {"backbone": TinyResNet().save(tmp_path / "resnet"), "trainable_blocks": 1}
    settings = MODELS["own"] | GENTLE | {"features": features}
    reference = train_here(tmp_path / "one", settings, "own")
    flags = tiny.train_arguments(tmp_path / "two", settings | {"runtime.strategy": "mirrored"})
    finish(tiny.start_process("-m", "tests.training.two_devices", *flags, *KEEP_LAST))
    assert Run(tmp_path / "two").metrics["device"] != reference.metrics["device"]
    assert_same_training(Run(tmp_path / "two"), reference)


def test_two_logical_devices(single, tmp_path):
    name, reference = single
    settings = MODELS[name] | {"runtime.strategy": "mirrored", "runtime.accumulation": 2}
    arguments = [*tiny.train_arguments(tmp_path, settings, name), *KEEP_LAST]
    assert "2 replicas" in finish(
        tiny.start_process("-m", "tests.training.two_devices", *arguments)
    )
    assert_same_training(Run(tmp_path), reference)


@pytest.mark.slow
def test_two_workers_of_which_only_the_chief_writes(single, tmp_path):
    name, reference = single
    outs = [tmp_path / "chief", tmp_path / "other"]
    for worker in start_workers([["keras_caption"]] * 2, outs, MODELS[name], name):
        assert "2 replicas" in finish(worker)
    assert_same_training(Run(outs[0]), reference)
    assert not outs[1].exists()


@pytest.mark.slow
def test_the_job_of_a_killed_worker_resumes(single, tmp_path):
    name, reference = single
    job = [tmp_path] * 2, MODELS[name], name
    chief, killed = start_workers([["keras_caption"], ["tests.killed", "step", "5"]], *job)
    killed.communicate(timeout=600)
    _, errors = chief.communicate(timeout=600)
    assert chief.returncode != 0
    assert "Traceback" not in errors
    assert not Run(tmp_path).is_finished
    for worker in start_workers([["keras_caption"]] * 2, *job):
        assert "Resuming cross_entropy at epoch 2" in finish(worker)
    assert_same_training(Run(tmp_path), reference)


@pytest.mark.slow
def test_lstnet_with_all_its_state_trains_on_two_devices(tmp_path):
    settings = tiny.SMALL_TRANSFORMER | {
        "runtime.strategy": "mirrored",
        "runtime.precision": "mixed_float16",
        "cross_entropy.averaging": 0.5,
        "cross_entropy.weight_decay": 0.01,
    }
    arguments = tiny.train_arguments(tmp_path, settings, "lstnet")
    finish(tiny.start_process("-m", "tests.training.two_devices", *arguments))
    first, second, _ = Run(tmp_path).history
    assert second["loss"] < first["loss"]
