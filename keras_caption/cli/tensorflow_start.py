"""Import TensorFlow for a command."""

import contextlib
import gc
import os
import platform
import sys
from collections.abc import Iterator


def choose_kernels() -> None:
    """Turn on oneDNN, which TensorFlow leaves off on x86 CPUs without AVX-512 or similar."""
    if platform.machine() == "x86_64" and sys.platform == "linux":
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def start_tensorflow() -> None:
    """Import TensorFlow and Keras quickly and quietly. Only for a process that is our own."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    choose_kernels()
    if "tensorflow" in sys.modules:
        return
    with _without_notices(), _never_collected():
        import keras  # noqa: F401


@contextlib.contextmanager
def _without_notices() -> Iterator[None]:
    """Hide the notices that TensorFlow prints on import, which no log level turns off."""
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        yield
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    sys.stderr.flush()
    terminal = os.dup(2)
    try:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        yield
        import tensorflow as tf

        tf.get_logger().setLevel("ERROR")
        tf.config.list_physical_devices()
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)


@contextlib.contextmanager
def _never_collected() -> Iterator[None]:
    """Keep the garbage collector away from the many objects of imported modules."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
