"""Training with nothing held out, for as long as a validated run found best."""

from collections.abc import Mapping
from pathlib import Path

from keras_caption.progress import note
from keras_caption.training.epochs import Row
from keras_caption.training.loop import Trainer
from keras_caption.training.settings import Stage
from keras_caption.training.stage import TrainingContext


class Replay(Trainer):
    """Follows each stage's schedule of rates, and leaves it after its epoch in `last_epochs`."""

    def __init__(
        self, context: TrainingContext, checkpoint_path: Path, last_epochs: Mapping[str, int]
    ) -> None:
        super().__init__(context, dict, checkpoint_path, lambda _: None)
        self.last_epochs = last_epochs
        self.best_weights = self.best_weights or self.model.get_weights()

    def _is_over(self, name: str, settings: Stage) -> bool:
        return self.progress.epoch >= self.last_epochs[name]

    def _conclude(self, row: Row) -> None:
        self.best_weights = self.model.get_weights()
        note(f"{row['stage']} epoch {row['epoch']} of {self.last_epochs[row['stage']]}, on all")
