"""A Keras model from `register_backbone`.

Its builder is code that can change, so it is known by what it holds and by what it does: the
checksum of its weights, and a probe, which is a few numbers from its grid for a fixed image.
"""

import contextlib
import hashlib
import random
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import ops

from keras_caption import hardware
from keras_caption.backbones.registry import CustomBackbone, custom_backbone
from keras_caption.errors import ConfigError, StorageError
from keras_caption.keras_model import nested_layers

if TYPE_CHECKING:
    from keras_caption.backbones.spec import BackboneSpec


PROJECTIONS = 15
# A probe is stored rounded, so that it can be hashed. Another machine may round it the other way.
PROBE_TOLERANCE = 0.6


class BuiltModel:
    """A builder's model in float32, with its checksum, its grid's shape and its probe."""

    def __init__(self, entry: CustomBackbone, image_size: int) -> None:
        hardware.prepare()
        self.entry, self.image_size = entry, image_size
        # The older generator's numbers are promised never to change.
        noise = np.random.RandomState(0)
        image = noise.randint(256, size=(image_size // 8 + 1,) * 2 + (3,)).astype("float32")
        image = image.repeat(8, 0).repeat(8, 1)[:image_size, :image_size]
        with _seeded():
            with self._reporting("cannot be built"):
                self.model = entry.build()
            if not isinstance(self.model, keras.layers.Layer):
                raise ConfigError(
                    f"The builder of the backbone '{entry.name}' must give a Keras model, "
                    f"not {self.model!r:.80}."
                )
            _compute_in("float32", self.model)
            with self._reporting(f"fails on images of {image_size} pixels a side (image_size)"):
                # Two, as oneDNN can be very slow on one.
                output = self.model(ops.array([image, image]), training=False)
        grid = self._grid_in(output)
        self.shape = grid.shape
        size = float(np.sqrt(np.mean(grid**2))) or 1.0
        seen = [noise.standard_normal(grid.size) @ grid.ravel() for _ in range(PROJECTIONS)]
        # In hundredths of the features' size, so a change of about 1% shows.
        self.probe = 100 * np.array([np.log(size), *(np.array(seen) / size / grid.size**0.5)])
        digest = hashlib.sha256()
        for weight in self.model.weights:
            digest.update(ops.convert_to_numpy(weight).tobytes())
        self.checksum = digest.hexdigest()

    def halves(self, layer: str) -> tuple[keras.Model, keras.Model]:
        """Return the model up to the output of `layer`, and from there on."""
        need = "It must be a Functional or Sequential model, and no path may go round that layer"
        with self._reporting(f"cannot be cut after '{layer}'. {need}"):
            middle = self.model.get_layer(layer).output
            [pixels], [grid] = self.model.inputs, self.model.outputs
            front, top = keras.Model(pixels, middle), keras.Model(middle, grid)
            top(front(ops.zeros((2, self.image_size, self.image_size, 3))))
        if _share_weights(front, top):
            raise ConfigError(
                f"The backbone '{self.entry.name}' cannot be cut after '{layer}': it uses the same "
                "weights on both sides."
            )
        return front, top

    def _grid_in(self, output: Any) -> np.ndarray:
        shape = getattr(output, "shape", None)
        if shape is None or len(shape) != 4 or shape[1] != shape[2] or shape[0] != 2:
            found = f"a {type(output).__name__}" if shape is None else f"{tuple(shape)[1:]}"
            raise ConfigError(
                f"The backbone '{self.entry.name}' must give one square grid (H, W, C) for each "
                f"image, not {found}. Leave out any top and pooling, or add a Reshape."
            )
        grid: np.ndarray = ops.convert_to_numpy(output)[0].astype("float64")
        if not np.isfinite(grid).all():
            raise ConfigError(
                f"The backbone '{self.entry.name}' gives numbers that are not finite."
            )
        return grid

    @contextlib.contextmanager
    def _reporting(self, failure: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A user's code can raise anything.
            reason = (
                " ".join(str(error).split())[:400].replace("\x1b[1m", "").replace("\x1b[0m", "")
            )
            raise ConfigError(
                f"The backbone '{self.entry.name}' {failure}: {type(error).__name__}: {reason}"
            ) from error


def describe(entry: CustomBackbone) -> dict[str, Any]:
    """Return the fields of `BackboneSpec` that the builder decides."""
    built = BuiltModel(entry, entry.image_size)
    return {
        "checksum": built.checksum,
        "probe": tuple(round(value) for value in built.probe),
        "image_size": entry.image_size,
        "resampling": entry.resampling,
        "mean": (0.0,) * 3,
        "std": (1 / 255,) * 3,
        "grid": built.shape[0],
        "channels": built.shape[-1],
    }


def build(spec: "BackboneSpec") -> BuiltModel:
    """Return the model of `spec`, once it is known to be the same."""
    if not (entry := custom_backbone(spec.name)):
        raise ConfigError(
            f"This model needs the backbone '{spec.name}', which is not registered. "
            "Import the module that registers it first (--plugin MODULE)."
        )
    built = BuiltModel(entry, spec.image_size)
    if built.checksum != spec.checksum:
        raise StorageError(
            f"The backbone '{spec.name}' has other weights than it had when its features were "
            "described. Its builder must give the same ones every time: load them from a file "
            "that does not change."
        )
    stored = np.array(spec.probe)
    if stored.shape != built.probe.shape or np.abs(built.probe - stored).max() > PROBE_TOLERANCE:
        raise StorageError(
            f"The backbone '{spec.name}' has the same weights as before, but gives other features. "
            "Undo the change to its layers or preprocessing, or train again."
        )
    return built


def measure(built: BuiltModel, image_size: int) -> tuple[int, int]:
    return built.shape[0], built.shape[-1]


def count_blocks(built: BuiltModel) -> int:
    return len(built.entry.block_inputs)


def cut(built: BuiltModel, image_size: int, blocks: int) -> tuple[tuple[int, ...], str]:
    layer = built.entry.block_inputs[-blocks]
    front, top = built.halves(layer)
    if _share_weights(top, BuiltModel(built.entry, image_size).model):
        raise ConfigError(
            f"The builder of the backbone '{built.entry.name}' gives the same layers twice, so "
            "training its blocks would change the backbone itself. Make or load them inside it."
        )
    return tuple(front(ops.zeros((2, image_size, image_size, 3))).shape[1:]), layer


class Part(keras.layers.Layer):
    """A part of a model, run in inference mode so that batch norms keep their statistics."""

    def __init__(self, model: keras.layers.Layer, precision: str, trainable: bool) -> None:
        super().__init__(dtype="float32", autocast=False)
        _compute_in(precision, model)
        self.model, self.trainable, self.built = model, trainable, True

    def call(self, x: Any) -> Any:
        return self.model(x, training=False)


class Tower(Part):
    """The frozen part of the model."""

    def __init__(self, built: BuiltModel, spec: "BackboneSpec", precision: str) -> None:
        model = built.halves(spec.cut.place)[0] if spec.cut else built.model
        super().__init__(
            model, precision if precision == "float32" else f"mixed_{precision}", False
        )


class Top(Part):
    """The trainable last blocks."""

    def __init__(self, built: BuiltModel, spec: "BackboneSpec", precision: str) -> None:
        assert spec.cut
        super().__init__(built.halves(spec.cut.place)[1], precision, True)


def _share_weights(one: keras.layers.Layer, other: keras.layers.Layer) -> bool:
    return not set(map(id, one.weights)).isdisjoint(map(id, other.weights))


def _compute_in(policy: str, model: keras.layers.Layer) -> None:
    # Not by the global policy, which a model that the builder loads from a file would not take.
    for layer in nested_layers(model):
        if not layer.quantization_mode:
            layer.dtype_policy = policy


@contextlib.contextmanager
def _seeded() -> Iterator[None]:
    """Seed `random`, from which Keras seeds its initializers, and restore it afterwards."""
    state = random.getstate()
    random.seed(0)
    try:
        yield
    finally:
        random.setstate(state)
