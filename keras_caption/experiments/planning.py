"""A dry run: what some runs would download, extract and train, with disk and time estimated."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from keras_caption import hardware
from keras_caption.backbones import BackboneSpec
from keras_caption.backbones.registry import COSTS
from keras_caption.backbones.towers import is_downloaded
from keras_caption.data import Example
from keras_caption.data.download import FLICKR8K_BYTES, has_flickr8k
from keras_caption.experiments.preparation import Preparation
from keras_caption.features.cache import ROW_DTYPE, View
from keras_caption.features.extraction import views_to_extract
from keras_caption.progress import note
from keras_caption.reports.tables import duration
from keras_caption.training.devices import Devices
from keras_caption.training.stage import StageRunner

TIMED_STEPS = 3
# A backbone reaches about this share of the speed of a bare matrix product.
EFFICIENCY = 0.6
# The model, its copy before SCST, and in a checkpoint two more with the optimizer's two.
WEIGHT_COPIES = 6

# A name, what to run, and how many times.
Planned = tuple[str, Preparation, int]


@dataclass(frozen=True)
class Item:
    """One line of a plan. Its `seconds` are None if they cannot be estimated."""

    text: str
    bytes: float
    seconds: float | None = None

    def __str__(self) -> str:
        size = f"{self.bytes / 1e9:.1f} GB" if self.bytes >= 1e9 else f"{self.bytes / 1e6:.0f} MB"
        time = "" if self.seconds is None else f", about {duration(self.seconds)}"
        return f"{self.text}: {size}{time}"


def plan_of(planned: Sequence[Planned]) -> str:
    """Describe the work. Call it inside `files.read_only`. Their features become noise."""
    items, seen = [], set[tuple[str, View]]()
    for name, preparation, runs in planned:
        if runs:
            note(f"Timing a few steps of {name}")
            with hardware.tensor_float_32(preparation.recipe.runtime.tf32):
                items += [*_downloads(preparation), *_extractions(preparation, seen)]
                items.append(_training(name, preparation, runs))
    items = sorted(dict.fromkeys(items), key=lambda item: item.text[0])  # Download, Extract, Train.
    total = Item("In all", sum(i.bytes for i in items), sum(i.seconds or 0 for i in items))
    remark = "Times are rough, and leave out downloads, compiling and scoring. Nothing was written."
    return "\n".join([*map(str, items), str(total), remark])


def _downloads(preparation: Preparation) -> Iterator[Item]:
    recipe, backbone = preparation.recipe, preparation.model_spec.backbone
    if (
        "flickr8k" in (data.source for data in (recipe.data, *recipe.sources))
        and not has_flickr8k()
    ):
        yield Item("Download flickr8k", FLICKR8K_BYTES)
        note("Until flickr8k is downloaded, simulated captions stand in for its own")
    cost = backbone and backbone.source and COSTS.get(backbone.name)
    if backbone and cost and not is_downloaded(backbone.files()):
        yield Item(f"Download {backbone.name}", 1e6 * cost.megabytes)


def _extractions(preparation: Preparation, seen: set[tuple[str, View]]) -> Iterator[Item]:
    recipe, backbone = preparation.recipe, preparation.model_spec.backbone
    if not backbone:
        return
    train = [e for source, part in preparation.training if not source.is_text for e in part]
    test = preparation.dataset.split("test") if recipe.scoring.test else []
    for split, examples, precision, mirrored in [
        ("training", train, recipe.features.precision, recipe.augmentation.mirror),
        ("validation", list(preparation.validation), recipe.features.precision, False),
        ("test", test, "float32", False),
    ]:
        if new := views_to_extract(examples, backbone, precision, mirrored) - seen:
            seen |= new
            size = len(new) * math.prod(backbone.shape) * ROW_DTYPE.itemsize
            text = f"Extract {len(new):,} {split} images with {backbone.name} in {precision}"
            yield Item(text, size, _extraction_seconds(backbone, precision, len(new)))


def _extraction_seconds(backbone: BackboneSpec, precision: str, images: int) -> float | None:
    if backbone.name not in COSTS:
        return None
    side = 2048
    matrix = tf.ones((side, side), precision)
    flops = 2 * side**3 / _seconds_of(lambda: tf.matmul(matrix, matrix)[0, 0].numpy())
    return images * COSTS[backbone.name].gigaflops * 1e9 / (EFFICIENCY * flops)


class _Noise:
    """A `FeatureStore` with the same random features for every image."""

    identity = "noise"

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self._features = np.random.default_rng(0).normal(size=shape).astype(ROW_DTYPE)

    def has(self, example: Example) -> bool:
        return True

    def source_of(self, example: Example) -> str:
        return ""

    def read(
        self, examples: Sequence[Example], mirrored: Sequence[bool] | None = None
    ) -> np.ndarray:
        return np.stack([self._features] * len(examples))


def _training(name: str, preparation: Preparation, runs: int) -> Item:
    """Time real steps of each stage, on noise."""
    recipe, spec = preparation.recipe, preparation.model_spec
    preparation.features = (_Noise(spec.feature_shape), {})
    devices = Devices(recipe.runtime)
    model = devices.build(preparation.build_model)
    context = preparation.context(model, devices)
    parts, seconds = [], 0.0
    for label, stage in (("cross-entropy", recipe.cross_entropy), ("SCST", recipe.scst)):
        if stage.epochs:
            runner = StageRunner(context, stage)
            seconds += stage.epochs * runner.batches.steps_per_epoch * _step_seconds(runner)
            parts.append(f"{stage.epochs} epoch(s) of {label}")
    text = (
        f"Train {name} ({model.count_params():,} parameters) {runs} time(s) on "
        f"{len(context.corpus.examples):,} images, for up to {' and '.join(parts)} "
        f"({devices.describe()})"
    )
    return Item(text, runs * WEIGHT_COPIES * 4 * model.count_params(), runs * seconds)


def _step_seconds(runner: StageRunner) -> float:
    batch = next(runner.epoch(0, 0))
    return _seconds_of(lambda: [measure.numpy() for measure in runner.step(batch, 0, 0)[0]])


def _seconds_of(work: Callable[[], object]) -> float:
    work()  # The first call compiles.
    started = time.perf_counter()
    for _ in range(TIMED_STEPS):
        work()
    return (time.perf_counter() - started) / TIMED_STEPS
