"""Training a model that the user has made, in place."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from keras_caption.backbones.trained_blocks import without_blocks
from keras_caption.contract import CaptionModel
from keras_caption.errors import ConfigError
from keras_caption.experiments.preparation import TrainingData
from keras_caption.inference.model_file import ModelSpec
from keras_caption.models.registry import entry_of
from keras_caption.recipes.resolving import backbone_settings, merged

FROM_THE_EXPERIMENT = "Experiment(name, data).create_model() makes one that fits."


def settings_of(model: CaptionModel, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The user's `changes`, with the recipe values that `model` has settled."""
    inner = without_blocks(model)
    entry = entry_of(inner)
    fixed: dict[str, Any] = {
        "model": entry.name,
        "architecture": entry.options_of(inner),
        "runtime": {"precision": inner.dtype_policy.name},
    }
    asked = merged(fixed, changes)
    if asked["runtime"].get("precision") != fixed["runtime"]["precision"]:
        raise ConfigError("The model is made already, so runtime.precision cannot be changed.")
    for key in ("model", "architecture"):
        if key in changes:
            raise ConfigError(f"The model is made already, so '{key}' cannot be set.")
    features = changes.get("features") or {}
    if model.model_spec and not (features.get("backbone") or features.get("file")):
        return merged(backbone_settings(model.model_spec), asked)
    return asked


def fitted_to(model: CaptionModel, data: TrainingData) -> TrainingData:
    """`data` with the model's own `max_length`. Refuses a model that was made for other data."""
    wanted = data.model_spec
    blocks = model.model_spec.trainable_blocks if model.model_spec else 0
    for what, own, needed in (
        ("features.trainable_blocks", blocks, wanted.trainable_blocks),
        ("vocabulary_size", model.vocabulary_size, len(wanted.vocabulary)),
        ("feature_shape", model.feature_shape, wanted.feature_shape),
        ("max_length", model.max_length, max(model.max_length, wanted.max_length)),
    ):
        if own != needed:
            raise ConfigError(
                f"The model's {what} is {own}, but this data needs {needed}. {FROM_THE_EXPERIMENT}"
            )
    if (made_for := model.model_spec) and _inputs(made_for) != _inputs(wanted):
        raise ConfigError(
            f"The model was made for other words or another backbone. {FROM_THE_EXPERIMENT} "
            "To fine-tune it on new data, save it and give the file as init_from."
        )
    model_spec = dataclasses.replace(wanted, max_length=model.max_length)
    return dataclasses.replace(data, model_spec=model_spec)


def describe_instance(model: CaptionModel) -> str:
    if not model.built:
        model.build()
    frozen = sum(math.prod(weight.shape) for weight in model.non_trainable_weights)
    return f"an instance of {type(model).__name__}, with {frozen:,} weights that are not trainable"


def _inputs(model_spec: ModelSpec) -> tuple[object, ...]:
    return model_spec.vocabulary, model_spec.backbone and model_spec.backbone.fingerprint
