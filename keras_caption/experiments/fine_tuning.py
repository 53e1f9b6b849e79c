"""Starting from a saved model's weights."""

import numpy as np

from keras_caption.contract import CaptionModel
from keras_caption.errors import ConfigError
from keras_caption.model_file import Blueprint

# Options that hold no weights and mean the same to trained ones.
FREE_TO_CHANGE = ("dropout",)


def check_can_inherit(parent: Blueprint, child: Blueprint) -> None:
    def essence(blueprint: Blueprint) -> dict[str, object]:
        options = {k: v for k, v in blueprint.architecture.items() if k not in FREE_TO_CHANGE}
        backbone = blueprint.backbone.fingerprint if blueprint.backbone else "imported features"
        shape = blueprint.feature_shape
        return {"model": blueprint.name, "backbone": backbone, "feature shape": shape, **options}

    old, new = essence(parent), essence(child)
    for key in old:
        if old[key] != new.get(key):
            raise ConfigError(
                f"Fine-tuning keeps the saved model's {key}: {old[key]}, not {new.get(key)}."
            )


def inherit_weights(parent: CaptionModel, child: CaptionModel) -> None:
    """Copy every weight. What one has gained for new words or longer captions stays fresh."""
    grown = []
    for old, new in zip(parent.get_weights(), child.get_weights(), strict=True):
        weight = np.array(new)
        weight[tuple(map(slice, old.shape))] = old
        grown.append(weight)
    child.set_weights(grown)
