"""Features that other projects publish as HDF5, read in place."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Literal

import h5py
import numpy as np

from keras_caption.data.dataset import Example
from keras_caption.errors import DataError, reported_as
from keras_caption.progress import warn

GRIDS = "_grids"
FEATURES = "_features"
# How many images decide the shape. Looking at all of COCO's would take minutes.
SAMPLE = 64
# What a varying count of regions becomes for a model that takes no mask.
UNMASKED_REGIONS = 50
# Detectors often keep this many regions of every image. Both happen to be squares.
USUAL_REGION_COUNTS = (36, 100)
# How the identity of padded features begins.
PADDED = "padded"
MAX_NAMED = 5
HDF5_FAULTS = (KeyError, OSError, RuntimeError)


class ImportedFeatures:
    """The `FeatureStore` of a file from LSTNet, RSTNet, DLCT or Meshed-Memory.

    Keys are `<id>_grids` or, in a file with none of those, `<id>_features`. The rows of `_grids`
    form a grid, as do those of `_features` with one square count for every image. Others are
    regions.

    Args:
        path: The HDF5 file.
        pad_to: The count to which rows of zeros fill each image's regions. "largest" is the file's,
            if its count varies. With None they are cut or repeated, for a model that takes no mask.

    Attributes:
        is_padded: Whether it gives such rows of zeros.
    """

    def __init__(
        self, path: str | Path, pad_to: int | Literal["largest"] | None = "largest"
    ) -> None:
        self.path = Path(path).expanduser()
        if not self.path.is_file():
            raise DataError(f"The feature file {self.path} does not exist.")
        with reported_as(DataError, f"{self.path} is not a whole HDF5 file", *HDF5_FAULTS):
            self._file = h5py.File(self.path, "r", locking=False)
            names = list(self._file)
        suffix = GRIDS if any(name.endswith(GRIDS) for name in names) else FEATURES
        self._keys = {name.removesuffix(suffix): name for name in names if name.endswith(suffix)}
        if not self._keys:
            raise DataError(f"{self.path} has no keys named <id>{GRIDS} or <id>{FEATURES}.")
        keys = sorted(self._keys.values())
        sample = [self._entry(key) for key in keys[:: math.ceil(len(keys) / SAMPLE)]]
        self.shape = self._common_shape(sample)
        self._holds_regions, self.is_padded = len(self.shape) == 2, False
        if self._holds_regions and pad_to == "largest":
            counts = {len(self._entry(key)) for key in keys}
            pad_to = max(counts) if len(counts) > 1 else None
        if self._holds_regions and isinstance(pad_to, int):
            self.shape, self.is_padded = (pad_to, self.shape[1]), True
        self._dtype = np.float16 if all(e.dtype == np.float16 for e in sample) else np.float32
        digest = hashlib.sha256(f"{self.shape} {keys}".encode())
        for entry in sample:
            digest.update(self._values(entry).tobytes())
        self.identity = f"{PADDED if self.is_padded else 'imported'}-{digest.hexdigest()[:16]}"

    def has(self, example: Example) -> bool:
        return bool(self.source_of(example))

    def source_of(self, example: Example) -> str:
        # A Windows path splits at both kinds of slash.
        stem = PureWindowsPath(example.file_name).stem
        candidates = [example.id, stem]
        if stem.startswith("COCO_") or stem.isdecimal():
            candidates.append(stem.rpartition("_")[2].lstrip("0"))
        return next((self._keys[id] for id in candidates if id in self._keys), "")

    def require(self, examples: Sequence[Example]) -> None:
        """Refuse, by name, images that are absent or whose features have another shape."""
        if missing := [example.file_name for example in examples if not self.has(example)]:
            more = len(missing) - MAX_NAMED
            names = ", ".join(missing[:MAX_NAMED]) + (f" and {more} more" if more > 0 else "")
            raise DataError(f"{self.path} has no features for {names}.")
        counts = {len(self._entry_of(example)) for example in examples}
        if self._holds_regions and not self.is_padded and counts - {self.shape[0]}:
            warn(
                f"This model takes no mask, so each image's regions in {self.path.name} are cut or "
                f"repeated to {self.shape[0]}. A new run of a built-in model takes each one once."
            )

    def read(
        self, examples: Sequence[Example], mirrored: Sequence[bool] | None = None
    ) -> np.ndarray:
        if mirrored is not None and any(mirrored):
            raise DataError(f"{self.path} holds no features of mirrored images.")
        batch = np.empty((len(examples), *self.shape), self._dtype)
        for features, example in zip(batch, examples, strict=True):
            entry = self._entry_of(example)
            values = self._values(entry)
            if self.is_padded:
                values = np.pad(values, [(0, self.shape[0] - len(values)), (0, 0)])
            elif self._holds_regions:
                values = values[np.arange(self.shape[0]) % len(values)]
            features[...] = values.reshape(self.shape)
            if not np.isfinite(features).all():
                raise DataError(f"{self._name(entry)} holds numbers that are not finite.")
        return batch

    def _entry_of(self, example: Example) -> h5py.Dataset:
        if not (key := self.source_of(example)):
            raise DataError(f"{self.path} has no features for {example.file_name}.")
        entry = self._entry(key)
        channels = self.shape[-1]
        if self._holds_regions:
            fits = entry.shape[1:] == (channels,)
        else:
            fits = entry.shape in (self.shape, (math.prod(self.shape[:2]), channels))
        if not fits:
            raise DataError(f"{self._name(entry)} has shape {entry.shape}, unlike the others.")
        if self.is_padded and len(entry) > self.shape[0]:
            raise DataError(
                f"{self._name(entry)} has {len(entry)} regions, but the model takes at most "
                f"{self.shape[0]}, the most in the file that it was trained on."
            )
        return entry

    def _entry(self, key: str) -> h5py.Dataset:
        with reported_as(DataError, f"Cannot read '{key}' in {self.path}", *HDF5_FAULTS):
            entry = self._file[key]
        is_array = isinstance(entry, h5py.Dataset) and entry.ndim in (2, 3) and entry.size > 0
        if not is_array or entry.dtype.kind != "f":
            raise DataError(f"'{key}' in {self.path} is not a table of floating-point features.")
        return entry

    def _values(self, entry: h5py.Dataset) -> np.ndarray:
        with reported_as(DataError, f"Cannot read {self._name(entry)}", OSError):
            return np.asarray(entry[()])

    def _common_shape(self, sample: Sequence[h5py.Dataset]) -> tuple[int, ...]:
        shape, count = Counter(entry.shape for entry in sample).most_common(1)[0]
        if len(shape) == 3:
            if shape[0] != shape[1]:
                raise DataError(
                    f"{self.path} holds features of shape {shape}. A grid must be square, "
                    "with its channels last."
                )
            return tuple(shape)
        rows, channels = shape
        side, is_constant = math.isqrt(rows), count == len(sample)
        looks_like_grid = is_constant and rows not in USUAL_REGION_COUNTS
        if side * side == rows and (sample[0].name.endswith(GRIDS) or looks_like_grid):
            return (side, side, channels)
        return (rows if is_constant else UNMASKED_REGIONS, channels)

    def _name(self, entry: h5py.Dataset) -> str:
        return f"'{entry.name.lstrip('/')}' in {self.path}"
