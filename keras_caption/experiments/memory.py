"""Giving back what a run held, so that many can follow each other in one process."""

import contextlib
import gc
from collections.abc import Iterator

import keras
from tensorflow.python.framework import ops


@contextlib.contextmanager
def released_afterwards() -> Iterator[None]:
    """Free the models and graphs that are made inside the block. None may be used after it."""
    # Tracing a `tf.custom_gradient` registers it for good, and with it the graph and all the
    # weights that the graph reads. TensorFlow has no public way to take it back.
    gradients = getattr(getattr(ops, "_gradient_registry", None), "_registry", {})
    before = set(gradients)
    try:
        yield
    finally:
        for name in gradients.keys() - before:
            if name.startswith("CustomGradient"):
                del gradients[name]
        keras.backend.clear_session(free_memory=False)
        gc.collect()  # Models and their traced graphs refer to each other.
