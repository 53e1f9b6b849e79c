"""Short runs of both model families on a GPU and on the CPU, which should learn the same."""

import csv
import multiprocessing
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_caption.data import load_dataset

RECIPES = {"lstnet": "default-transformer", "merge-attn-after": "default-merge"}
# The CPU comes first: it is what the others are compared with.
SETUPS = (("CPU", "float32"), ("GPU", "float32"), ("GPU", "auto"))
BATCH_SIZE = 20
# Rounding differs between devices, and training carries it on. A fault moves the loss far more.
LOSS_TOLERANCE, REWARD_TOLERANCE = 0.05, 0.15
SETTINGS = {
    # Devices draw different dropout masks. The first epoch of each stage also compiles.
    "architecture.dropout": 0,
    "cross_entropy": {"epochs": 2, "batch_size": BATCH_SIZE},
    "scst": {"epochs": 2, "batch_size": BATCH_SIZE},
    "scoring": {"metrics": ["CIDEr"], "test": False},
}


@dataclass(frozen=True)
class Trial:
    """The second epoch of each stage of one run."""

    model: str
    device: str
    cross_entropy_steps_per_second: float
    scst_steps_per_second: float
    loss: float
    reward: float

    def agrees_with(self, other: "Trial") -> bool:
        return (
            abs(self.loss - other.loss) <= LOSS_TOLERANCE * other.loss
            and abs(self.reward - other.reward) <= REWARD_TOLERANCE * other.reward
        )


def trials(steps: int = 20) -> Iterator[tuple[Trial, bool]]:
    """Train each model in each of `SETUPS`. Yield the trial, and whether the CPU agrees."""
    with tempfile.TemporaryDirectory() as folder:
        table = _demo_table(Path(folder), steps * BATCH_SIZE)
        for model in RECIPES:
            on_cpu = None
            for device, precision in SETUPS:
                # A process cannot change its devices once TensorFlow has started.
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    trial = process.submit(_train, model, table, steps, device, precision).result()
                on_cpu = on_cpu or trial
                yield trial, trial.agrees_with(on_cpu)


def _demo_table(folder: Path, images: int) -> Path:
    """Write a table of demo images, with so few for validation that it takes no time."""
    demo, table = load_dataset("demo"), folder / "captions.csv"
    examples = demo.split("train")[:images] + demo.split("val")[:2]
    rows = [(e.path, caption, e.split) for e in examples for caption in e.captions]
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("image", "caption", "split"), *rows])
    return table


def _train(model: str, table: Path, steps: int, device: str, precision: str) -> Trial:
    import tensorflow as tf

    from keras_caption.experiments.experiment import Experiment

    if device == "CPU":
        tf.config.set_visible_devices([], "GPU")
    settings: dict[str, Any] = SETTINGS | {"runtime.precision": precision}
    arguments: dict[str, Any] = {"config": RECIPES[model], "backbone": "patches"}
    with tempfile.TemporaryDirectory() as out:
        run = Experiment(model, table, settings=settings, out=out, **arguments).run()
        _, cross_entropy, _, scst = run.history
        rates = steps / cross_entropy["seconds"], steps / scst["seconds"]
        return Trial(model, run.metrics["device"], *rates, cross_entropy["loss"], scst["reward"])
