import numpy as np

from keras_caption.text import END, PAD, SPECIAL_COUNT, START, UNKNOWN


def word_prior(shape: tuple[int], dtype: str | None = None) -> np.ndarray:
    """An initializer for the output bias: Zipf's law, as the vocabulary is commonest first.

    From a flat start, the quickest way to learn how common words are is to saturate the network to
    a constant output, and a model then needs an epoch or more to start using its inputs.
    """
    rank = np.arange(shape[0]) - SPECIAL_COUNT + 1.0
    rank[[PAD, START, END, UNKNOWN]] = shape[0], shape[0], 1, 10
    return (-1.2 * np.log(rank + 1)).astype("float32")
