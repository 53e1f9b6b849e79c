"""A run's history: choosing the best epoch, and logging each one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_caption.progress import warn
from keras_caption.training.checkpoint import MIN_CIDER, Progress

# On little data the loss bottoms out early, on rare words, while the captions go on improving.
LOSS_TOLERANCE = 1.05
Row = dict[str, Any]


def is_best(row: Row, progress: Progress, by_loss: bool) -> bool:
    """Return True if a newly validated epoch takes the place of the best so far."""
    if by_loss:
        return _last_near_lowest([*progress.history, row]) is row
    least = progress.min_cider
    return progress.best is None or _selection_score(row, least) > _selection_score(
        progress.best, least
    )


def kept_epochs(history: Sequence[Row], best: Row, by_loss: bool) -> dict[str, int]:
    """Count the epochs of each stage that led to the `best` one."""
    if best["stage"] == "cross_entropy":
        return {"cross_entropy": best["epoch"], "scst": 0}
    rows = [row for row in history if row["stage"] == "cross_entropy"]
    by_cider = max(rows, key=lambda row: _selection_score(row, MIN_CIDER))
    start = _last_near_lowest(rows) if by_loss else by_cider
    return {"cross_entropy": start["epoch"], "scst": best["epoch"]}


def _last_near_lowest(rows: Sequence[Row]) -> Row:
    lowest = min(row["val_loss"] for row in rows)
    return [row for row in rows if row["val_loss"] <= LOSS_TOLERANCE * lowest][-1]


def _selection_score(row: Row, min_cider: float) -> float:
    """Return validation CIDEr, or the negative loss if CIDEr is absent or near zero."""
    cider = row["val_cider"]
    return -row["val_loss"] if cider is None or cider < min_cider else cider


def summary(row: Row) -> str:
    """Format an epoch's row for the terminal."""
    formats = {
        "reward" if "reward" in row else "loss": ".3f",
        "val_loss": ".3f",
        "val_accuracy": ".1f",
        "val_cider": ".1f",
        "seconds": ".0f",
    }
    shown = (
        f"{key} {row[key]:{form}}" for key, form in formats.items() if row.get(key) is not None
    )
    return f"{row['stage']} epoch {row['epoch']}: {', '.join(shown)}"


def log_epoch(folder: Path, history: list[dict[str, Any]]) -> None:
    """Add the last row of `history`. Each stage's loss is a curve of its own."""
    row = history[-1]
    try:
        with tf.summary.create_file_writer(str(folder)).as_default(step=len(history)):
            for name, value in row.items():
                if isinstance(value, float):
                    tf.summary.scalar(
                        f"{row['stage'] if name == 'loss' else 'epoch'}/{name}", value
                    )
    except tf.errors.OpError as error:
        warn(f"TensorBoard's log was not written: {error.message}")
