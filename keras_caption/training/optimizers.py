"""A stage's optimizer and learning rates. Epochs become steps here."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import keras
import numpy as np
from keras import ops

from keras_caption.contract import Tensor
from keras_caption.training.settings import Stage

Optimizer: TypeAlias = keras.optimizers.Optimizer
MakeOptimizer = Callable[[], Optimizer]
# The keys of a stage that a user's own optimizer stands in for.
OPTIMIZER_KEYS = (
    *("optimizer", "betas", "learning_rate", "schedule", "warmup_epochs", "milestones"),
    *("weight_decay", "clip_norm", "averaging"),
)


def learning_rates(stage: Stage, steps_per_epoch: int) -> np.ndarray:
    """The rate at each step of the stage."""
    step = np.arange(stage.epochs * steps_per_epoch)
    warmup = round(stage.warmup_epochs * steps_per_epoch)
    rates = np.full(len(step), stage.learning_rate)
    if stage.schedule == "cosine":
        progress = np.maximum(step - warmup, 0) / max(len(step) - warmup, 1)
        rates *= (1 + np.cos(np.pi * progress)) / 2
    for epoch, rate in sorted(stage.milestones.items()):
        rates[(epoch - 1) * steps_per_epoch :] = rate
    return (rates * np.minimum((step + 1) / max(warmup, 1), 1)).astype("float32")


class TabulatedRate(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, rates: np.ndarray) -> None:
        self.rates = rates

    def __call__(self, step: Tensor) -> Tensor:
        return ops.take(self.rates, ops.minimum(ops.cast(step, "int32"), len(self.rates) - 1))

    def get_config(self) -> dict[str, float]:
        # For trackers, which log it as a parameter. The recipe is what makes the table again.
        return {"peak": float(self.rates.max()), "steps": len(self.rates)}


def build_optimizer(
    stage: Stage,
    rates: np.ndarray,
    weights: Sequence[keras.Variable],
    precision: str,
    pretrained: Sequence[keras.Variable] = (),
) -> Optimizer:
    shared = {
        "learning_rate": TabulatedRate(rates),
        "use_ema": bool(stage.averaging),
        "ema_momentum": stage.averaging,
        "weight_decay": stage.weight_decay or None,
    }
    if stage.optimizer == "rmsprop":
        # Keras adds epsilon inside the square root, where its default would freeze faint branches.
        optimizer = keras.optimizers.RMSprop(rho=stage.betas[0], epsilon=1e-14, **shared)
    else:
        optimizer = keras.optimizers.Adam(beta_1=stage.betas[0], beta_2=stage.betas[1], **shared)
    # Decay would run at the stage's whole rate, and wear away what a backbone's blocks know.
    optimizer.exclude_from_weight_decay([*(w for w in weights if len(w.shape) < 2), *pretrained])
    return built(optimizer, weights, precision)


def built(optimizer: Optimizer, weights: Sequence[keras.Variable], precision: str) -> Optimizer:
    """`optimizer` with its variables, inside the loss scaling that float16 needs."""
    is_scaled = isinstance(optimizer, keras.optimizers.LossScaleOptimizer)
    if precision == "mixed_float16" and not is_scaled:
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(weights)
    return optimizer
