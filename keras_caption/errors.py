"""The errors that users see. Each carries one message that names the cause."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator


class CaptionError(Exception):
    """The base class of our errors. The command line prints the message and exits with 2.

    Example:
        >>> import keras_caption as kc
        >>> try:
        ...     kc.load_dataset("no-such-folder")
        ... except kc.CaptionError as error:
        ...     print(type(error).__name__)
        DataError
    """


class ConfigError(CaptionError, ValueError):
    """A recipe, option or argument is wrong."""


class DataError(CaptionError):
    """Annotations, predictions or features are missing or cannot be read."""


class ImageError(DataError):
    """One image cannot be read."""


class StorageError(CaptionError):
    """A model, run folder or cache is damaged, too new, in use, or cannot be written."""


class TrainingError(CaptionError):
    """Training cannot continue."""


class ExportError(CaptionError):
    """A model cannot be converted, or its conversion gives other captions."""


@contextlib.contextmanager
def reported_as(kind: type[CaptionError], failure: str, *caught: type[Exception]) -> Iterator[None]:
    """Turn a library's errors of the `caught` types into one of ours: "`failure`: reason."."""
    try:
        yield
    except caught as error:
        reason = str(getattr(error, "strerror", None) or error).removesuffix(".")
        raise kind(f"{failure}: {reason}.") from error


@contextlib.contextmanager
def needing_tensorflow() -> Iterator[None]:
    """Report clearly that Keras, on its first import, is set to a missing backend."""
    try:
        yield
    except ModuleNotFoundError as error:
        # A backend that is installed is refused by `hardware`.
        if error.name not in ("jax", "torch", "openvino"):
            raise
        raise ConfigError(
            f"Keras is set to use {error.name}, but training and captioning need TensorFlow. "
            "Set KERAS_BACKEND=tensorflow before Keras is imported."
        ) from None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or lists them all when none is near."""
    known = sorted(choices)
    nearest = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known)}."
