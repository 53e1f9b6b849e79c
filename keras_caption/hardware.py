"""Detect the hardware, and decide how training and captioning use it."""

import contextlib
import contextvars
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import keras

from keras_caption.errors import ConfigError
from keras_caption.progress import warn

CPU_INFO = Path("/proc/cpuinfo")
NVIDIA_DRIVER = Path("/proc/driver/nvidia/version")
_hides_gpus = contextvars.ContextVar("hides_gpus", default=False)


@functools.cache
def prepare() -> None:
    """Check the backend and set TensorFlow up. Call it before the first tensor is made."""
    if keras.backend.backend() != "tensorflow":
        raise ConfigError(
            f"Keras is running on {keras.backend.backend()}, but training and captioning need "
            "TensorFlow. Set KERAS_BACKEND=tensorflow before Keras is imported."
        )
    import tensorflow as tf

    # Otherwise TensorFlow takes all of a card's memory, and rounds float32 products to 10 bits.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    tf.config.experimental.enable_tensor_float_32_execution(False)
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if NVIDIA_DRIVER.exists() and not is_hidden and not tf.config.list_physical_devices("GPU"):
        warn(
            "This machine has an NVIDIA driver, but TensorFlow cannot use a card, so the CPU does "
            "the work. Install CUDA's libraries with: pip install 'tensorflow[and-cuda]'. "
            "TF_CPP_MIN_LOG_LEVEL=0 shows what failed."
        )


def gpus() -> list[dict]:
    """Return the details of each visible GPU. Only NVIDIA's have a "compute_capability"."""
    if keras.backend.backend() != "tensorflow" or _hides_gpus.get():
        return []  # The layers ask, and they also run on Keras's other backends.
    import tensorflow as tf

    visible = tf.config.get_visible_devices("GPU")
    return [tf.config.experimental.get_device_details(gpu) for gpu in visible]


@contextlib.contextmanager
def as_on_a_cpu() -> Iterator[None]:
    """Build layers and graphs in the block as a machine with no GPU would."""
    token = _hides_gpus.set(True)
    try:
        yield
    finally:
        _hides_gpus.reset(token)


@contextlib.contextmanager
def tensor_float_32(is_enabled: bool) -> Iterator[None]:
    """Say whether a GPU may round float32 products to 10 bits inside the block."""
    import tensorflow as tf

    prepare()
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(is_enabled)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


def fast_precisions() -> tuple[str, ...]:
    """Return the half precisions that the hardware has units for, the safer first."""
    if not (cards := gpus()):
        return ("bfloat16",) if cpu_is_fast_in_bfloat16() else ()
    major = min(card.get("compute_capability", (0, 0))[0] for card in cards)
    return ("bfloat16", "float16") if major >= 8 else ("float16",) if major == 7 else ()


def recurrences(model: keras.Model) -> int:
    """Count a model's LSTMs and GRUs, which on a GPU run in cuDNN."""
    return sum(weight.name == "recurrent_kernel" for weight in model.weights)


def cpu_is_fast_in_bfloat16() -> bool:
    """Return True if the CPU has units for bfloat16 that pay, and TensorFlow may use them."""
    cpu = _cpu_info()
    # AVX-512's bfloat16 instructions were measured to help on AMD's processors only.
    has_units = "amx_bf16" in cpu or ("avx512_bf16" in cpu and "AuthenticAMD" in cpu)
    return has_units and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"


def uses_onednn() -> bool:
    """Return True if TensorFlow multiplies matrices on the CPU with oneDNN."""
    if keras.backend.backend() != "tensorflow" or gpus():
        return False
    if (chosen := os.environ.get("TF_ENABLE_ONEDNN_OPTS")) is not None:
        return chosen.lower() in ("1", "true")
    # TensorFlow turns it on by itself for x86 CPUs with neural-network instructions, on Linux.
    cpu = _cpu_info()
    return any(flag in cpu for flag in ("avx512_vnni", "avx512_bf16", "avx_vnni", "amx_"))


def _cpu_info() -> str:
    return CPU_INFO.read_text() if CPU_INFO.exists() else ""


def has_xla() -> bool:
    """Return True unless there is a GPU that XLA cannot compile for, such as Apple's."""
    return all("compute_capability" in gpu for gpu in gpus())


def uses_xla(setting: bool | Literal["auto"], model: keras.Model) -> bool:
    """Decide whether to use XLA. "auto" does on an NVIDIA GPU, unless cuDNN runs `model`."""
    if setting is False or not gpus():
        return setting is True
    if setting == "auto":
        return has_xla() and not recurrences(model)
    if not has_xla():
        raise ConfigError("XLA cannot compile for this GPU. Leave xla at auto.")
    # cuDNN's kernel has no XLA lowering, so each LSTM or GRU must take Keras's own loop.
    layers = _recurrent_layers(model)
    if len(layers) < recurrences(model):
        raise ConfigError(
            "On a GPU, XLA cannot compile an LSTM or GRU that is inside another layer. "
            "Leave xla at auto, or make it an attribute of the model."
        )
    for layer in layers:
        layer.use_cudnn = False
    return True


def _recurrent_layers(layer: keras.layers.Layer) -> list[keras.layers.RNN]:
    if isinstance(layer, keras.layers.RNN):
        return [layer]
    return [rnn for part in getattr(layer, "layers", ()) for rnn in _recurrent_layers(part)]
