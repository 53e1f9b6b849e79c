"""The rows of a run's history: which is the best, and how one is shown."""

from collections.abc import Sequence
from typing import Any

from keras_caption.training.checkpoint import LEAST_TELLING_CIDER, Progress

# On little data the loss bottoms out early, on rare words, while the captions go on improving.
LOSS_TOLERANCE = 1.05

Row = dict[str, Any]


def is_best(row: Row, progress: Progress, by_loss: bool) -> bool:
    """Whether a newly validated epoch takes the place of the best so far."""
    if by_loss:
        return _last_near_lowest([*progress.history, row]) is row
    least = progress.least_telling_cider
    return progress.best is None or _merit(row, least) > _merit(progress.best, least)


def kept_epochs(history: Sequence[Row], best: Row, by_loss: bool) -> dict[str, int]:
    """How many epochs of each stage led to the `best` one."""
    if best["stage"] == "cross_entropy":
        return {"cross_entropy": best["epoch"], "scst": 0}
    rows = [row for row in history if row["stage"] == "cross_entropy"]
    trained = [row for row in rows if row["epoch"]] or rows
    by_cider = max(trained, key=lambda row: _merit(row, LEAST_TELLING_CIDER))
    start = _last_near_lowest(rows) if by_loss else by_cider
    return {"cross_entropy": start["epoch"], "scst": best["epoch"]}


def _last_near_lowest(rows: Sequence[Row]) -> Row:
    lowest = min(row["val_loss"] for row in rows)
    return [row for row in rows if row["val_loss"] <= LOSS_TOLERANCE * lowest][-1]


def _merit(row: Row, least_cider: float) -> float:
    """Validation CIDEr, or the negative loss where CIDEr is absent or still near zero."""
    cider = row["val_cider"]
    return -row["val_loss"] if cider is None or cider < least_cider else cider


def summary(row: Row) -> str:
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
