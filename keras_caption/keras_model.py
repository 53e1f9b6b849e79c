"""The Keras plumbing of a captioning model: construction, `fit` and saving."""

import contextlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from keras_caption.errors import ConfigError, StorageError
from keras_caption.text import PAD, Vocabulary


class KerasModel(keras.Model):
    """The Keras side of `CaptionModel`.

    Attributes:
        model_spec: Its `ModelSpec`, with the vocabulary and the backbone, if an experiment or a
            model file made it.
    """

    model_spec: Any = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Remember the arguments, so that no subclass needs a `get_config` to be saved.
        model = super().__new__(cls)
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        vars(model)["_arguments"] = dict(zip(names, args, strict=False)) | kwargs
        return model

    @classmethod
    def built_with(cls, precision: str, **arguments: Any) -> Self:
        """Return a built model, all of whose layers compute in `precision`."""
        # A parent's dtype does not reach its sublayers. The policy in force as they are made does.
        previous = keras.config.dtype_policy()
        keras.config.set_dtype_policy(precision)
        try:
            model = cls(**arguments)
            model.build()
        finally:
            keras.config.set_dtype_policy(previous)
        return model

    def compile(
        self, optimizer: Any = "rmsprop", loss: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        """Keras's `compile`. By default the loss is the cross-entropy of each token."""
        if loss is None:
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        if _takes_probabilities(loss):
            raise ConfigError(
                "This loss takes probabilities, but the model gives logits. Leave the loss out, or "
                "give keras.losses.SparseCategoricalCrossentropy(from_logits=True)."
            )
        super().compile(optimizer, loss, *args, **kwargs)

    def save(self, filepath: Any, overwrite: bool = True, **options: Any) -> None:
        """Keras's `save`. A model from an experiment writes a file that `Captioner.load` opens."""
        if self.model_spec is None or not str(filepath).endswith(".keras"):
            super().save(filepath, overwrite, **options)
        elif options.keys() - {"zipped"} or options.get("zipped") is False:
            raise ConfigError(f"A captioning model is saved as one archive, without {options}.")
        elif not overwrite and Path(filepath).exists():
            raise StorageError(f"{filepath} exists already.")
        else:
            self.model_spec.save(Path(filepath), self)

    def compute_mask(self, inputs: tuple[Any, Any], previous_mask: Any = None) -> Any:
        # Keras leaves what is masked out of every loss and metric, and out of their means.
        return ops.not_equal(inputs[1], PAD)

    def get_config(self) -> dict[str, Any]:
        return {
            name: value.to_dict() if isinstance(value, Vocabulary) else value
            for name, value in self._arguments.items()
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        if isinstance(stored := config.get("vocabulary"), dict):
            config = config | {"vocabulary": Vocabulary.from_dict(stored)}
        model: Self = super().from_config(config, custom_objects)
        return model

    def get_build_config(self) -> dict[str, Any]:
        return {"input_shape": None}


def blank_weights() -> contextlib.AbstractContextManager[None]:
    """Skip the initializers of trainable weights inside the block, and start them at zero."""
    import tensorflow as tf

    def create(next_creator: Callable[..., Any], **options: Any) -> Any:
        # The others include dropout's seeds, which no file holds. Older Keras gives no shape.
        shape, dtype = options["shape"], options["dtype"]
        if options["trainable"] and isinstance(shape, tuple) and dtype == "float32":
            options["initial_value"] = np.zeros(shape, dtype)
        return next_creator(**options)

    scope: contextlib.AbstractContextManager[None] = tf.variable_creator_scope(create)
    return scope


def nested_layers(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    """Return `layer` and every layer that it holds, at any depth."""
    found = {id(layer): layer}
    for parent in (queue := [layer]):
        held = [*getattr(parent, "layers", ()), *vars(parent).values()]
        for part in _leaves(held):
            if isinstance(part, keras.layers.Layer) and id(part) not in found:
                queue.append(found.setdefault(id(part), part))
    return list(found.values())


def _leaves(value: Any) -> list[Any]:
    parts = list(value.values()) if isinstance(value, dict) else value
    is_nest = isinstance(parts, list | tuple | set)
    return [leaf for part in parts for leaf in _leaves(part)] if is_nest else [value]


def _takes_probabilities(loss: Any) -> bool:
    loss = keras.losses.get(loss) if isinstance(loss, str) else loss
    is_plain = loss is keras.losses.sparse_categorical_crossentropy
    is_sparse = isinstance(loss, keras.losses.SparseCategoricalCrossentropy)
    return is_plain or (is_sparse and not loss.get_config()["from_logits"])
