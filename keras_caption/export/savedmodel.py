"""TensorFlow's own format. It has strings, so its output includes the captions as text."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from keras_caption.errors import ConfigError
from keras_caption.export.graph import CaptionGraph, Runner
from keras_caption.text.spelling import Spelling

BATCH_SIZE = None


def write(graph: CaptionGraph, path: Path, int8: bool, description_id: str) -> None:
    if int8:
        raise ConfigError("A SavedModel has no int8 weights. Choose onnx or litert for those.")

    def caption(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        found = graph.find(pixels)
        return {**found, "captions": spell(found["tokens"], graph.spelling)}

    module = graph.as_module(caption)
    # Gradients are of no use in a search, and tracing them takes longer than all the rest.
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    try:
        tf.saved_model.save(module, str(path), module.caption.get_concrete_function(), options)
    except tf.errors.OpError as error:
        # TensorFlow has errors of its own for a full disk and the like.
        raise OSError(error.message) from error


def load(path: Path) -> Runner:
    loaded = tf.saved_model.load(str(path))
    return lambda pixels: tf.nest.map_structure(np.array, loaded.caption(pixels))


def spell(tokens: tf.Tensor, spelling: Spelling) -> tf.Tensor:
    """Return the text (...) of `tokens` (..., T), by the spelling's rule."""
    ids, is_word = np.arange(len(spelling.words)), np.array(spelling.words) != ""
    space_before = tf.gather(is_word & ~np.isin(ids, spelling.no_space_before), tokens)
    space_after = tf.gather(is_word & ~np.isin(ids, spelling.no_space_after), tokens)
    words = tf.gather(spelling.words, tokens)
    gaps = tf.where(space_after[..., :-1] & space_before[..., 1:], " ", "")
    return words[..., 0] + tf.strings.reduce_join(gaps + words[..., 1:], axis=-1)
