"""All that a run needs to resume, in one file, so that it is either complete or absent."""

import dataclasses
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from keras_caption.errors import StorageError
from keras_caption.files import atomic_path, check_format_version, writing_to

FORMAT_VERSION = 2
ARRAY_GROUPS = ("weights", "best_weights", "optimizer", "loss_scaling")
# Under this CIDEr a model has not begun to caption, and only its loss shows that it is learning.
MIN_CIDER = 1.0
GOOGLE_DRIVE = {"MyDrive", "My Drive", "Shareddrives", "Shared drives"}


@dataclass
class Progress:
    """A run's position. The data order and dropout follow from it, so they need no saving.

    Attributes:
        stage: 0 for cross-entropy, 1 for SCST, 2 when both are over.
        epoch: Whole epochs done in this stage.
        step: Steps done in this epoch.
        sums: Of this epoch's losses, word accuracies and rewards.
        seconds: Spent in this epoch.
        history: A row for each finished epoch.
        best: The row of the best epoch so far.
        stale_epochs: Epochs in this stage since the best.
        min_cider: Below this CIDEr, select checkpoints by validation loss.
    """

    stage: int = 0
    epoch: int = 0
    step: int = 0
    sums: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, Any] | None = None
    stale_epochs: int = 0
    min_cider: float = MIN_CIDER


@dataclass
class Checkpoint:
    """The position, the weights, the best weights so far and the optimizer's state."""

    progress: Progress = field(default_factory=Progress)
    weights: list[np.ndarray] = field(default_factory=list)
    best_weights: list[np.ndarray] = field(default_factory=list)
    optimizer: list[np.ndarray] = field(default_factory=list)
    loss_scaling: list[np.ndarray] = field(default_factory=list)

    def save(self, path: Path) -> None:
        groups = {group: getattr(self, group) for group in ARRAY_GROUPS}
        header = {
            "format_version": FORMAT_VERSION,
            "progress": dataclasses.asdict(self.progress),
            "counts": {group: len(arrays) for group, arrays in groups.items()},
        }
        named = {f"{group}/{n}": array for group in groups for n, array in enumerate(groups[group])}
        detour = path.exists() and not GOOGLE_DRIVE.isdisjoint(path.resolve().parts)
        with atomic_path(_successor(path) if detour else path) as draft:
            np.savez(draft, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **named)
        with writing_to(path):
            if detour:
                # Drive keeps a replaced file in its trash, against the quota. So empty it first.
                path.write_bytes(b"")
                _successor(path).replace(path)
            _successor(path).unlink(missing_ok=True)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        if _successor(path).exists():  # A save was cut short after its new file was whole.
            path = _successor(path)
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                header = json.loads(stored["header"].tobytes())
                check_format_version(header["format_version"], FORMAT_VERSION, str(path))
                groups = {
                    group: [stored[f"{group}/{n}"] for n in range(header["counts"][group])]
                    for group in ARRAY_GROUPS
                }
                progress = dict(header["progress"])
                progress.setdefault("min_cider", progress.pop("least_telling_cider", 0.0))
                return cls(Progress(**progress), **groups)
        except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
            raise StorageError(
                f"The checkpoint {path} is damaged ({error}). Restore it from a copy, or start "
                "the run again with --overwrite."
            ) from error


def _successor(path: Path) -> Path:
    return path.with_suffix(".next.npz")
