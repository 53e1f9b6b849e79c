"""Reading tensors from a safetensors file, a format that holds no code."""

from pathlib import Path

import numpy as np
import safetensors

from keras_caption.errors import StorageError


class Weights:
    """The tensors of one file, read one at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = safetensors.safe_open(path, framework="numpy")
        except (OSError, safetensors.SafetensorError) as error:
            raise StorageError(f"The weights in {path} are damaged: {error}.") from error
        self.names = frozenset(self._file.keys())

    def shape(self, name: str) -> tuple[int, ...]:
        self._require(name)
        return tuple(self._file.get_slice(name).get_shape())

    def __getitem__(self, name: str) -> np.ndarray:
        self._require(name)
        return self._file.get_tensor(name).astype(np.float32, copy=False)

    def _require(self, name: str) -> None:
        if name not in self.names:
            raise StorageError(f"{self.path} is no supported backbone: it lacks '{name}'.")
