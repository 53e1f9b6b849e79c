"""Starting from a saved model's weights."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_caption.contract import CaptionModel
from keras_caption.errors import ConfigError
from keras_caption.experiments.new_words import Origins
from keras_caption.inference.model_file import ModelSpec, load_model
from keras_caption.recipes.recipe import Recipe
from keras_caption.text import Vocabulary

# Options that hold no weights and mean the same to trained ones.
FREE_TO_CHANGE = ("dropout",)

Parent = tuple[ModelSpec, CaptionModel]


def load_parent(path: Path, recipe: Recipe) -> Parent:
    """The saved model. Where the recipe's backbone is a folder, any trained blocks look there."""
    folder = Path(recipe.features.backbone or "")
    return load_model(path, backbone_weights=folder if folder.is_absolute() else None)


def on_features_of(child: ModelSpec, parent: Parent) -> Parent:
    """`parent`, with the untrained blocks in front that let it read `child`'s features."""
    model_spec, model = parent
    if model_spec.trainable_blocks == child.trainable_blocks:
        return parent
    model_spec = replace(model_spec, backbone=child.backbone, feature_shape=child.feature_shape)
    return model_spec, model_spec.with_blocks(model)


def check_can_inherit(parent: ModelSpec, child: ModelSpec) -> None:
    def essence(model_spec: ModelSpec) -> dict[str, object]:
        options = {k: v for k, v in model_spec.architecture.items() if k not in FREE_TO_CHANGE}
        spec = model_spec.backbone
        if parent.trainable_blocks:
            options["features.trainable_blocks"] = model_spec.trainable_blocks
            options["cut"] = spec and spec.cut
        backbone = replace(spec, cut=None).fingerprint if spec else "imported features"
        shape = spec.grid_shape if spec else model_spec.feature_shape
        return {"model": model_spec.name, "backbone": backbone, "feature shape": shape, **options}

    old, new = essence(parent), essence(child)
    for key in old:
        if old[key] != new.get(key):
            raise ConfigError(
                f"Fine-tuning keeps the saved model's {key}: {old[key]}, not {new.get(key)}."
            )


def can_extend(parent: Vocabulary, child: Vocabulary) -> bool:
    """Whether `child`'s way of cutting captions has a use for `parent`'s words."""
    return parent.mode == child.mode and parent.as_written <= child.as_written


def inherit_weights(parent: CaptionModel, child: CaptionModel, origins: Origins) -> None:
    """Copy every weight. What one has gained for longer captions stays fresh.

    `origins` make each weight that has a row or a column for every word.
    """
    weights = []
    sizes = parent.vocabulary_size, child.vocabulary_size
    for old, new in zip(parent.get_weights(), map(np.array, child.get_weights()), strict=True):
        shapes = list(zip(old.shape, new.shape, strict=True))
        if sizes in shapes and sum(a != b for a, b in shapes) <= (sizes[0] != sizes[1]):
            axis = shapes.index(sizes)
            rows = np.moveaxis(new, axis, 0)  # A view.
            rows[:] = origins.rows(np.moveaxis(old, axis, 0), rows)
        else:
            new[tuple(map(slice, old.shape))] = old
        weights.append(new)
    child.set_weights(weights)
