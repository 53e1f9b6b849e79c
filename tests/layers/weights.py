"""Weights under which a fault shows. Fresh ones hide many: biases are 0 and norms do nothing."""

import zlib

import keras
import numpy as np


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def named_weights(owner, path=""):
    """Pairs of an attribute path and a variable. Keras's own names differ from build to build."""
    if isinstance(owner, keras.Variable):
        yield path, owner
    elif isinstance(owner, list | tuple):
        for index, item in enumerate(owner):
            yield from named_weights(item, f"{path}.{index}")
    elif isinstance(owner, keras.Layer):
        for name, value in vars(owner).items():
            if isinstance(value, keras.Variable) or not name.startswith("_"):
                yield from named_weights(value, f"{path}.{name.lstrip('_')}")


def randomised(layer):
    """Seed each weight by its path, so that two variants of a model share all that they can."""
    named = {id(weight): (path, weight) for path, weight in named_weights(layer)}
    assert set(named) == {id(weight) for weight in layer.weights}
    for path, weight in named.values():
        values = normal(*weight.shape, seed=zlib.crc32(path.encode()))
        if path.endswith(("gamma", "variance")):
            values = np.exp(0.3 * values)
        elif values.ndim == 1 or path.endswith("embeddings"):
            # Larger embeddings saturate the attention, which then ignores most earlier words.
            values *= 0.4
        else:
            values /= np.sqrt(np.prod(values.shape[:-1]))
        weight.assign(values)
    return layer


def assert_close(actual, expected, tolerance=1e-4):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, tolerance, tolerance, equal_nan=False)


def largest_gap(first, second):
    return np.abs(np.asarray(first, "float64") - np.asarray(second, "float64")).max()
