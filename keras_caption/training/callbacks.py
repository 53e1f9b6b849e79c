"""Keras callbacks in our loop. To them both stages are one `fit`, whose epochs count on."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
from keras import callbacks as stock

from keras_caption.errors import ConfigError
from keras_caption.training.history import Row

SET_LEARNING_RATE = (stock.ReduceLROnPlateau, stock.LearningRateScheduler)
# These change what is learned, so they are part of what a run is.
AFFECT_TRAINING = (stock.EarlyStopping, *SET_LEARNING_RATE)
HIGHER_IS_BETTER = ("accuracy", "reward", "val_accuracy", "val_cider")
NOT_LOGGED = ("stage", "epoch")


def checked_callbacks(callbacks: Any) -> list[stock.Callback]:
    """Return `callbacks` as a list, or refuse one whose work the run would undo."""
    listed = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
    for callback in listed:
        if not isinstance(callback, stock.Callback):
            raise ConfigError(f"{callback!r:.60} is not a keras.callbacks.Callback.")
        if isinstance(callback, stock.BackupAndRestore):
            raise ConfigError("A run has its own checkpoint. Use resume=True for BackupAndRestore.")
        if isinstance(callback, stock.SwapEMAWeights):
            raise ConfigError("Leave out SwapEMAWeights: the average is validated and kept anyway.")
        if isinstance(callback, stock.EarlyStopping) and callback.restore_best_weights:
            raise ConfigError(
                "Leave out EarlyStopping's restore_best_weights: a run keeps its best epoch "
                "anyway, and the recipe's select_by says which that is."
            )
    return listed


def remembers_epochs(callback: stock.Callback) -> bool:
    """Return True if it acts on the best value so far, which no checkpoint holds."""
    is_patient = isinstance(callback, stock.EarlyStopping | stock.ReduceLROnPlateau)
    return is_patient or getattr(callback, "save_best_only", False)


class Callbacks(stock.CallbackList):
    """The user's callbacks, as the training loop calls them.

    Args:
        callbacks: The user's.
        model: It is `self.model` to them, with the present stage's optimizer.
        epochs: Of both stages together.
        has_scst: Whether a later epoch may log a reward.
    """

    def __init__(
        self,
        callbacks: Sequence[stock.Callback],
        model: keras.Model,
        epochs: int = 0,
        has_scst: bool = False,
    ) -> None:
        listed = []
        for callback in callbacks:
            # Keras finds the direction in the compiled metrics, and there are none here.
            is_open = getattr(callback, "mode", None) == "auto"
            if is_open and getattr(callback, "monitor", None) in HIGHER_IS_BETTER:
                callback.mode = "max"
            if has_scst and isinstance(callback, stock.CSVLogger):
                listed.append(_reward_column(callback))
            listed.append(callback)
        super().__init__(listed)
        self._trained, self._epochs, self._has_begun = model, epochs, False

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        """Wrap both stages. Afterwards the model has the optimizer that it came with, if any."""
        self._last_logs: Row = {}
        own = getattr(self._trained, "optimizer", None)
        try:
            yield
            if self._has_begun:
                self.on_train_end(self._last_logs)
        finally:
            if self.callbacks:
                self._trained.optimizer = own

    def begin_stage(self, optimizer: keras.optimizers.Optimizer, steps: int) -> None:
        if not self.callbacks:
            return
        self._trained.optimizer, self._trained.stop_training = optimizer, False
        self.set_params({"epochs": self._epochs, "steps": steps, "verbose": 1})
        if not self._has_begun:
            self._has_begun = True
            self.set_model(self._trained)
            self.on_train_begin()

    def on_train_batch_end(self, batch: int, logs: Row | None = None) -> None:
        # Keras would use a thread, and `stop_training` would be seen some steps late.
        for callback in self.callbacks:
            callback.on_train_batch_end(batch, logs=logs)

    def validated(self, validate: Callable[[], Row]) -> Row:
        """Call `validate` between the callbacks' test hooks."""
        if not self.callbacks:
            return validate()
        self.on_test_begin()
        row = validate()
        self.on_test_end({key.removeprefix("val_"): value for key, value in _logs(row).items()})
        return row

    def end_epoch(self, number: int, row: Row) -> None:
        self._last_logs = _logs(row)
        self.on_epoch_end(number, self._last_logs)


def _logs(row: Row) -> Row:
    return {key: value for key, value in row.items() if key not in NOT_LOGGED and value is not None}


def _reward_column(logger: stock.CSVLogger) -> stock.Callback:
    """Add a column for a CSVLogger, whose first epoch has no reward yet."""

    def reserve(epoch: int, logs: Row) -> None:
        logger.keys = logger.keys or sorted({*logs, "accuracy", "reward"})

    return stock.LambdaCallback(on_epoch_end=reserve)
