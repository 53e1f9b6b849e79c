"""One file for each family of backbones. To add one, write its file and name it in `FAMILIES`.

Such a file defines:

    read_settings(files, config)     the fields of `BackboneSpec` that the published settings decide
    weight_name(stored)              the name by which the family's code asks for a stored tensor
    measure(weights, image_size)     the side and the channels of the tower's output
    Tower(weights, spec, precision)  a layer: normalised pixels (B, S, S, 3) -> (B, side, side, C)
    count_blocks(weights)            how many blocks can be trained

and, if there are any:

    cut(weights, image_size, n)      the shape that enters the last n blocks, and that place's name
    Top(weights, spec, precision)    a trainable layer, from `spec.cut` on. `Tower` then stops there
"""

import importlib
from types import ModuleType

from keras_caption.errors import needing_tensorflow

# Each with a pattern for the "architecture" or "model_type" in the config.json files that it reads.
FAMILIES = {
    # Not resnet50d, resnetblur50 and the like: some of their steps leave no trace in the weights.
    "resnet": r"resnet|(wide_)?resnet\d+(_2)?|resnext\d+_\d+x\d+d",
    "siglip": r"siglip(_vision_model)?",
    "vit": r"vit",
    "dinov2": r"dinov2",
    "patches": None,
    "custom": None,
}
TRANSFORMERS = ("siglip", "vit", "dinov2")


def load_family(name: str) -> ModuleType:
    """A family's file is imported only when it is needed, because it starts TensorFlow."""
    with needing_tensorflow():
        return importlib.import_module(f"{__name__}.{name}")
