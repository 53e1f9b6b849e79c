"""A pretrained backbone's files, in a local folder or on the Hugging Face hub."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from keras_caption.checksums import memoized
from keras_caption.errors import ConfigError, StorageError, reported_as
from keras_caption.files import writing_to

CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"
# transformers 5 saves a processor as this file alone, with the former under "image_processor".
PROCESSOR = "processor_config.json"
WEIGHTS = "model.safetensors"
# In the order of Pillow's codes, which preprocessor settings use.
RESAMPLINGS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")


@dataclass(frozen=True)
class PretrainedFiles:
    """An absolute folder, or a hub id with a revision (None: main, as cached if it is)."""

    source: str
    revision: str | None = None

    def file(self, name: str) -> Path:
        if not Path(self.source).is_absolute():
            return self._from_hub(name)
        path = Path(self.source, name)
        if not path.is_file():
            raise StorageError(f"The backbone file {path} is missing.")
        return path

    def settings(self, name: str) -> dict[str, Any]:
        path = self.file(name)
        faults = OSError, ValueError, TypeError, RecursionError
        with reported_as(StorageError, f"Cannot read {path} as a JSON object", *faults):
            return dict(json.loads(path.read_bytes()))

    def image_processor(self) -> dict[str, Any]:
        """Return the settings of a transformers model's image processor."""
        try:
            self.file(PREPROCESSOR)
        except StorageError:
            with contextlib.suppress(StorageError, KeyError):
                return dict(self.settings(PROCESSOR)["image_processor"])
            raise
        return self.settings(PREPROCESSOR)

    def preprocessing(self, **defaults: Any) -> dict[str, Any]:
        """Return the preprocessing of a transformers model, as fields of `BackboneSpec`."""
        pixels = defaults | self.image_processor()
        if not pixels.get("do_normalize", True):
            pixels |= {"image_mean": 0, "image_std": 1}
        factor = pixels.get("rescale_factor", 1 / 255) if pixels.get("do_rescale", True) else 1
        # The spec is for pixels in 0-1. Rounded, the usual factor leaves every number as it is.
        scale = round(255 * factor, 6)

        def per_color(key: str) -> tuple[float, ...]:
            return tuple(float(value) / scale for value in np.broadcast_to(pixels[key], 3))

        return {
            "resampling": RESAMPLINGS[pixels["resample"]],
            "mean": per_color("image_mean"),
            "std": per_color("image_std"),
        }

    def require(self, config: dict[str, Any], **usual: object) -> None:
        """Refuse a `config` that sets any of these keys to another value."""
        for key, value in usual.items():
            if config.get(key, value) != value:
                raise ConfigError(
                    f"The backbone {self.source} sets {key} to {config[key]!r}; "
                    f"only {value!r} is supported."
                )

    def at_hand(self, name: str) -> bool:
        """Return True if `file` would download nothing."""
        return Path(self.source).is_absolute() or self._cached(name) is not None

    def _cached(self, name: str) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        with hub_errors(self.source, name):
            cached = try_to_load_from_cache(self.source, name, revision=self.revision)
        return Path(cached) if isinstance(cached, str) else None

    def _from_hub(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download

        # Even with the file in the cache, `hf_hub_download` asks the hub, and follows its main.
        if cached := self._cached(name):
            return cached
        with writing_to(Path(self.source, name)), hub_errors(self.source, name):
            return Path(hf_hub_download(self.source, name, revision=self.revision))


def weights_checksum(path: Path) -> str:
    """Return the SHA-256 of a weights file, which is remembered while the file is unchanged."""
    unreadable = reported_as(StorageError, f"Cannot read {path}", OSError)
    with unreadable, memoized("weights") as checksum_of:
        return checksum_of(path)


@contextlib.contextmanager
def hub_errors(source: str, name: str) -> Iterator[None]:
    """Report a failure to get the file `name` of a hub model as our own error."""
    from huggingface_hub import errors

    try:
        yield
    except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
        raise ConfigError(
            f"The backbone '{source}' is neither a folder nor a model that the "
            "Hugging Face hub lets you read."
        ) from error
    # What a failed connection raises depends on the HTTP client of the hub's release.
    except Exception as error:
        offline = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not offline:
            raise StorageError(f"The hub model {source} has no {name}.") from error
        reason = "the hub cannot be reached" if offline else str(error).partition("\n")[0]
        raise StorageError(
            f"Cannot download {name} of {source}: {reason.rstrip('.')}. To work offline, "
            f"copy the files of https://huggingface.co/{source} into a folder, and give "
            "that folder as the backbone: --backbone, or --backbone-weights with a saved model."
        ) from error


class Weights:
    """The tensors of one file, read one at a time, under the names that `rename` gives them."""

    def __init__(self, path: Path, rename: Callable[[str], str]) -> None:
        self.path = path
        failure = f"The weights in {path} are damaged"
        with reported_as(StorageError, failure, OSError, SafetensorError):
            # Mapped into memory, each tensor that was read would count twice while loading.
            self._file = safe_open(path, framework="numpy", backend="pread")
        stored_names = self._file.keys()
        self.names = {rename(stored): stored for stored in stored_names}

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._file.get_slice(self._stored(name)).get_shape())

    def __getitem__(self, name: str) -> np.ndarray:
        return self._file.get_tensor(self._stored(name)).astype(np.float32, copy=False)

    def rows(self, name: str, indices: Iterable[int]) -> np.ndarray:
        """Read some rows of a table that is too large to load."""
        # Only a mapped file is sliced without reading the whole tensor.
        with safe_open(self.path, framework="numpy") as mapped:
            table = mapped.get_slice(self._stored(name))
            return np.concatenate([table[row : row + 1] for row in indices], dtype=np.float32)

    def _stored(self, name: str) -> str:
        if name not in self.names:
            raise StorageError(f"{self.path} is no supported backbone: it lacks '{name}'.")
        return self.names[name]
