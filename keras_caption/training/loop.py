"""The one training loop: cross-entropy, then SCST from its best epoch."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_caption.errors import StorageError, TrainingError
from keras_caption.progress import note, progress_bar
from keras_caption.training.callbacks import Callbacks
from keras_caption.training.causality import check_causal
from keras_caption.training.checkpoint import Checkpoint, Progress
from keras_caption.training.history import Row, is_best, summary
from keras_caption.training.settings import CrossEntropyStage, SelfCriticalStage, Stage
from keras_caption.training.stage import StageRunner, TrainingContext

# Losses stay on the device for this many steps, so that the host need not wait for each.
READ_EVERY = 10
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Trainer:
    """The training loop. It resumes from `checkpoint_path` if that file exists.

    Args:
        context: What the stages share.
        validate: Returns "val_loss", "val_accuracy" and "val_cider" for the model as it stands.
        checkpoint_path: Replaced as training goes.
        on_epoch: Given the history so far, on the chief alone. A resumed run may repeat a call.
        by_loss: The best epoch is the last whose validation loss is near the lowest.
        callbacks: The user's, if any.
    """

    def __init__(
        self,
        context: TrainingContext,
        validate: Callable[[], Row],
        checkpoint_path: Path,
        on_epoch: Callable[[list[Row]], None],
        by_loss: bool = False,
        callbacks: Callbacks | None = None,
    ) -> None:
        self.by_loss, self.callbacks = by_loss, callbacks or Callbacks((), context.model)
        self.context, self.model, self.devices = context, context.model, context.devices
        self.validate, self.path, self.on_epoch = validate, checkpoint_path, on_epoch
        self.saved = Checkpoint.load(self.path) if self.path.exists() else Checkpoint()
        self.progress, self.best_weights = self.saved.progress, self.saved.best_weights
        self.saved_at = time.monotonic()

    def validate_start(self) -> None:
        """Validate inherited weights as epoch 0, which is kept if no epoch beats it."""
        if not self.saved.weights:
            self._record_epoch({"stage": "cross_entropy", "epoch": 0, **self.validate()})

    def train(
        self,
        cross_entropy: CrossEntropyStage,
        scst: SelfCriticalStage,
        before_scst: Callable[[], None],
    ) -> Progress:
        """Run what is left of both stages. Each leaves the model with its best weights so far."""
        if self.saved.weights:
            if [w.shape for w in self.saved.weights] != [w.shape for w in self.model.weights]:
                raise StorageError(f"The weights in {self.path} do not fit the recipe's model.")
            self.model.set_weights(self.saved.weights)
        with deferred_stop() as stop, self.callbacks.training():
            if self.progress.stage == 0:
                self._run_stage("cross_entropy", cross_entropy, stop)
                before_scst()
                self._next_stage()
            if self.progress.stage == 1:
                self._run_stage("scst", scst, stop)
                self._next_stage()
        return self.progress

    def _next_stage(self) -> None:
        self.progress.stage += 1
        self.progress.epoch = self.progress.stale_epochs = 0
        self._save(None)

    def _run_stage(
        self, name: str, settings: CrossEntropyStage | SelfCriticalStage, stop: threading.Event
    ) -> None:
        if settings.epochs:
            runner = StageRunner(self.context, settings)
            self._restore_optimizer(name, runner)
            self.callbacks.begin_stage(runner.optimizer, runner.batches.steps_per_epoch)
            while not self._is_over(name, settings):
                try:
                    self._run_epoch(name, runner, stop)
                except tf.errors.ResourceExhaustedError as error:
                    raise TrainingError(
                        f"Out of memory. Lower {name}.batch_size (now {settings.batch_size}), or "
                        "keep the batch and raise runtime.accumulation, which --resume allows."
                    ) from error
        self.model.set_weights(self.best_weights)

    def _is_over(self, name: str, settings: Stage) -> bool:
        if self.progress.epoch >= settings.epochs:
            return True
        if is_stale := 0 < settings.patience <= self.progress.stale_epochs:
            note(f"{name}: no better epoch in the last {settings.patience}, so it ends")
        return is_stale

    def _run_epoch(self, name: str, runner: StageRunner, stop: threading.Event) -> None:
        progress, started = self.progress, time.monotonic() - self.progress.seconds
        number = sum(row["epoch"] > 0 for row in progress.history)  # Through both stages.
        self.callbacks.on_epoch_begin(number)
        self._run_steps(name, runner, stop, started)
        row = {"stage": name, "epoch": progress.epoch + 1, **self._means(name)}
        row["learning_rate"] = runner.learning_rate(progress.epoch, progress.step - 1)
        with runner.averaged_weights():
            row |= self.callbacks.validated(self.validate)
            self._record_epoch(row | {"seconds": time.monotonic() - started})
        # Callbacks see the average. Where there is none, what they do to the weights must last.
        shows_average = runner.averages and self.callbacks.callbacks
        with runner.averaged_weights() if shows_average else contextlib.nullcontext():
            self.callbacks.end_epoch(number, row)
        progress.epoch = (
            runner.settings.epochs if self._is_stopped_by_callback() else progress.epoch + 1
        )
        progress.step, progress.sums, progress.seconds = 0, [0.0, 0.0, 0.0], 0.0
        self._save(runner)

    def _run_steps(
        self, name: str, runner: StageRunner, stop: threading.Event, started: float
    ) -> None:
        progress, steps, callbacks = self.progress, runner.batches.steps_per_epoch, self.callbacks
        alone = self.devices.replicas == len(self.devices.local)
        label = f"{name} {progress.epoch + 1}/{runner.settings.epochs}"
        # The bar spans the stage, so that its time left is the stage's.
        done, unread = progress.epoch * steps + progress.step, []
        every = 1 if callbacks.callbacks else READ_EVERY
        with progress_bar(label, runner.settings.epochs * steps, "step", done) as bar:
            for batch in runner.epoch(progress.epoch, progress.step):
                callbacks.on_train_batch_begin(progress.step)
                unread.append(runner.step(batch, progress.epoch, progress.step))
                progress.step += 1
                bar.update()
                # Workers can only agree to stop at steps that they all know in advance.
                planned = progress.step % every == 0 or progress.step == steps
                if planned or (alone and (stop.is_set() or self._save_is_due())):
                    stopping = self._read(unread, stop, label)
                    progress.seconds, means = time.monotonic() - started, self._means(name)
                    shown = "reward" if name == "scst" else "loss"
                    bar.set_postfix({shown: means[shown]}, refresh=False)
                    callbacks.on_train_batch_end(progress.step - 1, means)
                    if stopping or self._save_is_due():
                        self._save(runner)
                    if stopping:
                        raise KeyboardInterrupt(
                            f"Stopped and saved at step {progress.step} of {label}. "
                            "Run the same command with --resume to continue."
                        )
                    if self._is_stopped_by_callback():
                        return

    def _means(self, name: str) -> Row:
        """Return the means over this epoch's steps so far."""
        loss, accuracy, reward = (total / self.progress.step for total in self.progress.sums)
        other = {"reward": reward} if name == "scst" else {"accuracy": 100 * accuracy}
        return {"loss": loss, **other}

    def _is_stopped_by_callback(self) -> bool:
        """Return True if a callback, on any worker, has ended the stage."""
        watched = self.callbacks.callbacks
        return bool(watched) and self.devices.total([bool(self.model.stop_training)])[0] > 0

    def _read(self, unread: list[Any], stop: threading.Event, label: str) -> bool:
        """Move `unread` measures into the epoch's sums. Returns whether any worker must stop."""
        for measures, reward in unread:
            local = np.sum([measure.numpy() for measure in measures], axis=0, dtype="float64")
            totals = self.devices.total([*map(float, local), reward])
            self.progress.sums = [a + b for a, b in zip(self.progress.sums, totals, strict=True)]
        unread.clear()
        if not math.isfinite(self.progress.sums[0]):
            raise self._diverged(f"The loss is not finite by step {self.progress.step} of {label}")
        return self.devices.total([stop.is_set()])[0] > 0

    def _record_epoch(self, row: Row) -> None:
        """Record a validated epoch, and keep the model's weights if they are the best so far."""
        if not math.isfinite(row["val_loss"]):
            raise self._diverged("The validation loss is not finite")
        progress = self.progress
        if not any(earlier["epoch"] for earlier in progress.history):
            check_causal(self.model)  # Weights that start at zero can hide a leak until now.
        if self.devices.from_chief([is_best(row, progress, self.by_loss)])[0] > 0:
            progress.best, progress.stale_epochs = row, 0
            self.best_weights = self.model.get_weights()
        elif progress.best and (progress.best["epoch"] or self.by_loss):
            # CIDEr dips for the first epochs of fine-tuning, so patience starts once it recovers.
            progress.stale_epochs += 1
        self._record(row)

    def _record(self, row: Row) -> None:
        self.progress.history.append(row)
        note(summary(row) + ("  (best so far)" if self.progress.best is row else ""))
        if self.devices.is_chief:
            self.on_epoch(self.progress.history)

    def _diverged(self, what: str) -> TrainingError:
        kept = f"The last good checkpoint is {self.path}. " if self.path.exists() else ""
        return TrainingError(
            f"{what}, so training stopped. {kept}"
            "Try a lower learning_rate, a clip_norm, or runtime.precision=float32."
        )

    def _save_is_due(self) -> bool:
        return time.monotonic() - self.saved_at >= 60 * self.devices.runtime.checkpoint_minutes

    def _save(self, runner: StageRunner | None) -> None:
        weights = self.model.get_weights()
        if not all(np.isfinite(weight).all() for weight in weights):
            raise self._diverged("Some weights are no longer finite")
        if self.devices.is_chief:
            groups = runner.optimizer_variables() if runner else ()
            state = [[variable.numpy() for variable in group] for group in groups]
            Checkpoint(self.progress, weights, self.best_weights, *state).save(self.path)
        self.saved_at = time.monotonic()

    def _restore_optimizer(self, name: str, runner: StageRunner) -> None:
        saved, self.saved = self.saved, Checkpoint()
        if not saved.optimizer:
            return
        note(f"Resuming {name} at epoch {self.progress.epoch + 1}, step {self.progress.step}")
        variables, loss_scaling = runner.optimizer_variables()
        for variable, value in zip(variables, saved.optimizer, strict=True):
            variable.assign(value)
        # Either may be empty: a run can move between a float16 GPU and other hardware.
        for variable, value in zip(loss_scaling, saved.loss_scaling, strict=False):
            variable.assign(value)


class Refit(Trainer):
    """A loop with nothing held out. It ends each stage after its epoch in `last_epochs`."""

    def __init__(
        self, context: TrainingContext, checkpoint_path: Path, last_epochs: Mapping[str, int]
    ) -> None:
        super().__init__(context, lambda: {}, checkpoint_path, on_epoch=lambda _: None)
        self.last_epochs = last_epochs
        self.best_weights = self.best_weights or self.model.get_weights()

    def _is_over(self, name: str, settings: Stage) -> bool:
        return self.progress.epoch >= self.last_epochs[name]

    def _record_epoch(self, row: Row) -> None:
        self.best_weights = self.model.get_weights()
        note(f"{row['stage']} epoch {row['epoch']} of {self.last_epochs[row['stage']]}, on all")


@contextlib.contextmanager
def deferred_stop() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into an event, so that training can save first.

    A second Ctrl-C stops at once. Only the main thread receives signals.
    """
    requested = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return

    def request(number: int, frame: object) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()
        note("Saving, then stopping. Press Ctrl-C again to stop without saving.")

    previous = [signal.signal(number, request) for number in STOP_SIGNALS]
    try:
        yield requested
    finally:
        for number, handler in zip(STOP_SIGNALS, previous, strict=True):
            signal.signal(number, handler)
