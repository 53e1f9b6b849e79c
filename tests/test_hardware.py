"""What a GPU would get, shown with made-up device details."""

import os
import types

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_caption as kc
from keras_caption import hardware
from keras_caption.errors import ConfigError
from keras_caption.experiments.runner import Runner
from keras_caption.layers.locality_sensitive_attention import GridConvolution
from keras_caption.progress import CaptionWarning
from keras_caption.training.devices import Devices
from keras_caption.training.settings import Runtime
from tests.models.helpers import fresh_model, tiny_model

T4, APPLE = {"compute_capability": (7, 5)}, {"device_name": "METAL"}
A100 = {"compute_capability": (8, 0)}


@pytest.fixture
def with_gpus(monkeypatch):
    return lambda *gpus: monkeypatch.setattr(hardware, "gpus", lambda: list(gpus))


@pytest.mark.parametrize(
    ("gpus", "name", "setting", "expected"),
    [
        ([], "transformer", "auto", False),
        ([], "merge-lstm", True, True),
        ([T4], "transformer", "auto", True),
        ([T4], "transformer", False, False),
        ([T4], "merge-lstm", "auto", False),
        ([APPLE], "transformer", "auto", False),
    ],
)
def test_where_xla_is_used(with_gpus, gpus, name, setting, expected):
    model = tiny_model(name)
    with_gpus(*gpus)
    assert hardware.uses_xla(setting, model) is expected


def test_forced_xla_takes_lstms_away_from_cudnn_or_refuses(with_gpus):
    model, hidden = fresh_model("merge-lstm"), keras.layers.Bidirectional(keras.layers.GRU(2))
    hidden.build((1, 2, 3))
    with_gpus(T4)
    assert hardware.uses_xla(True, model)
    assert model.text_lstm.use_cudnn is model.merge_lstm.use_cudnn is False
    with pytest.raises(ConfigError, match="inside another layer"):
        hardware.uses_xla(True, types.SimpleNamespace(layers=[hidden], weights=hidden.weights))


def test_apples_gpu_gets_no_xla_at_all(with_gpus):
    with_gpus(APPLE)
    assert not Devices(Runtime()).fuses_updates()
    with pytest.raises(ConfigError, match="cannot compile for this GPU"):
        hardware.uses_xla(True, tiny_model("transformer"))


def test_a_gpu_convolves_to_the_same_result_without_the_cpus_workaround(with_gpus):
    layer, grid = GridConvolution(3, filters=5), keras.random.normal((2, 4, 3, 6), seed=0)
    on_cpu = layer(grid)
    with_gpus(T4)
    graph = tf.function(layer.call, autograph=False).get_concrete_function(grid).graph
    assert "Conv2D" in {operation.type for operation in graph.get_operations()}
    np.testing.assert_allclose(layer(grid), on_cpu, atol=1e-5)


def test_memory_grows_and_float32_is_float32(monkeypatch):
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH", raising=False)
    tf.config.experimental.enable_tensor_float_32_execution(True)
    hardware.prepare.__wrapped__()
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
    assert not tf.config.experimental.tensor_float_32_execution_enabled()


def test_a_card_that_tensorflow_cannot_use_is_announced(monkeypatch, tmp_path):
    monkeypatch.setattr(hardware, "NVIDIA_DRIVER", tmp_path)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: [])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.warns(CaptionWarning, match="the CPU does the work"):
        hardware.prepare.__wrapped__()


def test_another_backend_is_refused(monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    with pytest.raises(ConfigError, match="KERAS_BACKEND=tensorflow"):
        hardware.prepare.__wrapped__()


@pytest.mark.parametrize(
    ("gpu", "name", "expected"),
    [
        (T4, "transformer", "mixed_float16"),
        (A100, "transformer", "mixed_bfloat16"),
        (A100, "merge-lstm", "mixed_float16"),
    ],
)
def test_the_precision_reaches_the_tensor_cores(with_gpus, gpu, name, expected):
    with_gpus(gpu)
    devices = Devices(Runtime())
    model = devices.build(lambda precision: fresh_model(name, precision))
    assert devices.precision == model.dtype_policy.name == expected


def test_a_t4_is_told_to_caption_in_float16(with_gpus, finished_run, recwarn):
    with_gpus(T4)
    kc.Captioner.load(finished_run.path, precision="float16")
    assert not [each for each in recwarn if each.category is CaptionWarning]
    with pytest.warns(CaptionWarning, match="Choose float16"):
        kc.Captioner.load(finished_run.path, precision="bfloat16")


def test_tf32_lasts_for_the_run_that_asks(monkeypatch):
    is_on, seen = tf.config.experimental.tensor_float_32_execution_enabled, []
    monkeypatch.setattr(Runner, "complete", lambda _: seen.append(is_on()))
    for wanted in (False, True):
        kc.Experiment("merge-lstm", settings={"runtime.tf32": wanted}).run()
    assert (seen, is_on()) == ([False, True], False)
