"""SigLIP's vision tower (Zhai et al., 2023)."""

import functools
from typing import Any

from keras_caption.backbones import vision_transformer
from keras_caption.backbones.pretrained import PretrainedFiles
from keras_caption.backbones.transformer import Flavour

FLAVOUR = Flavour(norm_epsilon=1e-6, gelu="tanh")
Tower = functools.partial(vision_transformer.VisionTower, FLAVOUR)
Top = functools.partial(vision_transformer.VisionTop, FLAVOUR)
measure = vision_transformer.measure_fixed
count_blocks, cut = vision_transformer.count_blocks, vision_transformer.cut


def read_settings(files: PretrainedFiles, config: dict[str, Any]) -> dict[str, Any]:
    config = config.get("vision_config", config)
    files.require(config, hidden_act="gelu_pytorch_tanh", layer_norm_eps=FLAVOUR.norm_epsilon)
    # A config leaves out every value that equals the base model's.
    return {
        "image_size": int(config.get("image_size", 224)),
        "attention_heads": int(config.get("num_attention_heads", 12)),
        **files.preprocessing(),
    }


def weight_name(stored: str) -> str:
    """A vision tower saved alone may lack the prefix that it has beside the text tower."""
    return stored.removeprefix("vision_model.")
