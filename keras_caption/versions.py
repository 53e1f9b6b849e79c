"""The versions in use. Asking for them imports neither Keras nor TensorFlow."""

from importlib import metadata

from keras_caption import __version__

# TensorFlow is published under several names.
DISTRIBUTIONS = {"keras": ("keras",), "tensorflow": ("tensorflow", "tensorflow-cpu", "tf-nightly")}


def versions() -> dict[str, str]:
    """Return the versions of this package, Keras and TensorFlow."""
    found = {"keras_caption": __version__}
    for package, names in DISTRIBUTIONS.items():
        installed = (each.version for name in names for each in metadata.distributions(name=name))
        found[package] = next(installed, "not installed")
    return found
