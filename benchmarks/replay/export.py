"""Export our compiled training step and search as StableHLO, with what the CPU makes of them.

    python benchmarks/replay/export.py FOLDER

`run.py FOLDER` then replays them on a machine that has JAX and a GPU, but no TensorFlow.
"""

import argparse
import gzip
import pickle
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from keras_caption import Experiment, hardware
from keras_caption.decoding.search import search
from keras_caption.decoding.settings import Decoding
from keras_caption.models import create_model
from keras_caption.text import END, PAD, SPECIAL_COUNT
from keras_caption.training.devices import Devices
from keras_caption.training.settings import Runtime
from keras_caption.training.stage import build_optimizer
from keras_caption.training.updater import Updater

RECIPES = {
    "lstnet": "default-transformer",
    "merge-attn-before": "default-merge",
    "merge-attn-after": "default-merge",
}
IMAGES, CAPTIONS, TOKENS, WORDS, FEATURES = 20, 5, 20, 2543, (7, 7, 2048)
PRECISIONS = "float32", "mixed_bfloat16"
FORCED = Decoding(beam_size=5, min_length=TOKENS, max_length=TOKENS)
# Of the gradients, only every so many values are kept.
STRIDE = 97


def as_on_a_gpu() -> AbstractContextManager[Any]:
    """Some layers take another form where there is a GPU."""
    return mock.patch.object(hardware, "gpus", lambda: [{"compute_capability": (9, 0)}])


def exported(function: Any, arguments: Sequence[Any], variables: Mapping[str, Any]) -> dict:
    """A compiled function's module, which takes its arguments and then its `state`.

    It gives its results, and then the `updated` variables.
    """
    names = {id(variable.value.handle): name for name, variable in variables.items()}
    captured = function.get_concrete_function(*arguments).captured_inputs
    state = [names.get(id(tensor)) or tensor.numpy() for tensor in captured]
    module = function.experimental_get_compiler_ir(*arguments)(stage="stablehlo")
    # TensorFlow leaves in one op that StableHLO lacks. A conversion to the same type does as well.
    module = module.replace("mhlo.copy", "stablehlo.convert")
    aliased = re.findall(r"parameter_number = (\d+)", module)
    given = len(module_inputs(arguments))
    updated = [state[int(number) - given] for number in aliased]
    return {"module": module, "state": state, "updated": updated}


def module_inputs(arguments: Any) -> list[tf.Tensor]:
    """XLA takes an empty tensor as a constant."""
    return [part for part in tf.nest.flatten(arguments) if part.shape.num_elements()]


def variables_of(model: keras.Model, optimizer: keras.optimizers.Optimizer) -> dict[str, Any]:
    owners = {"model": model, "optimizer": optimizer}
    return {f"{o}/{n}": v for o, owner in owners.items() for n, v in enumerate(owner.variables)}


def made_up_batch() -> tuple[np.ndarray, np.ndarray]:
    """Features, and captions of 5 to 19 words."""
    chance = np.random.default_rng(0)
    features = chance.integers(0, 16, (IMAGES, *FEATURES)).astype("float16") / 16
    targets = chance.integers(SPECIAL_COUNT, WORDS, (IMAGES, CAPTIONS, TOKENS), "int32")
    past_end = np.arange(TOKENS) - chance.integers(5, TOKENS, (IMAGES, CAPTIONS, 1))
    return features, np.select([past_end < 0, past_end == 0], [targets, END], PAD).astype("int32")


class Work:
    """One model's cross-entropy step and beam search. Devices draw different dropout masks."""

    def __init__(self, name: str, precision: str, xla: bool) -> None:
        settings = {"architecture.dropout": 0}
        recipe = Experiment(name, config=RECIPES[name], settings=settings).recipe
        stage, devices = recipe.cross_entropy, Devices(Runtime(precision=precision, xla=xla))
        keras.utils.set_random_seed(0)
        self.model = model = create_model(
            name, WORDS, FEATURES, TOKENS, precision, **recipe.architecture
        )
        # Rounded, so that the file is half the size.
        model.set_weights([weight.astype("float16") for weight in model.get_weights()])
        rates = np.full(1, stage.learning_rate, "float32")
        optimizer = build_optimizer(stage, rates, model.trainable_weights, precision)
        self.variables = variables_of(model, optimizer)

        features, targets = made_up_batch()
        self.features, tokens = tf.cast(features, model.compute_dtype), np.count_nonzero(targets)
        self.updater = Updater(
            model, optimizer, devices, targets.shape, tokens, stage.label_smoothing, stage.clip_norm
        )
        weights = np.full(targets.shape[:2], 1 / tokens)
        self.batch = self.updater.pack(self.features, targets, weights), self.updater._seeds([0])
        self.search = tf.function(
            lambda features: search(model, model.encode(features), FORCED, fixed_shapes=xla),
            jit_compile=xla,
            autograph=False,
        )

    def programs(self) -> dict[str, dict]:
        batch = tf.nest.map_structure(tf.convert_to_tensor, self.batch)
        gradients = [tf.zeros(weight.shape) for weight in self.model.trainable_weights]
        return {
            "search": exported(self.search, [self.features], self.variables),
            "gradients": exported(self.updater._differentiate, [[batch]], self.variables),
            "update": exported(self.updater._apply, [[(gradients,)]], self.variables),
            "batch": [part.numpy() for part in module_inputs(batch)[1:]],
        }

    def results(self) -> dict[str, Any]:
        """The search's result, a sample of the gradients, and the loss of five steps."""
        tokens, scores = (part.numpy() for part in self.search(self.features))
        ((gradients, _),) = self.updater._differentiate([self.batch])
        sampled = np.concatenate([np.ravel(gradient) for gradient in gradients])[::STRIDE]
        losses = [float(self.updater.update([[self.batch[0]]], [0])[0][0]) for _ in range(5)]
        return {"tokens": tokens, "scores": scores, "gradients": sampled, "losses": losses}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name in RECIPES:
        plain = Work(name, "float32", xla=False)
        case = {
            "features": made_up_batch()[0],
            "state": {key: variable.numpy() for key, variable in plain.variables.items()},
            "stride": STRIDE,
            "on_cpu": plain.results(),
        }
        with as_on_a_gpu():
            case["programs"] = {p: Work(name, p, xla=True).programs() for p in PRECISIONS}
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(case), 4))
        print(f"Exported {name}")


if __name__ == "__main__":
    main()
