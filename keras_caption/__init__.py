"""Image captioning with Keras 3: LSTNet, and the merge LSTM with self-attention."""

from typing import Any

import lazy_loader

from keras_caption.errors import needing_tensorflow

__version__ = "0.2.0"
# The names in __init__.pyi load on first use, so importing the package does not start TensorFlow.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    with needing_tensorflow():
        return _load(name)
