"""DINOv2 (Oquab et al., 2024): a ViT with layer scales, whose positions fit any resolution."""

import functools
from typing import Any

from keras_caption.backbones import vision_transformer
from keras_caption.backbones.families import vit
from keras_caption.backbones.pretrained import PREPROCESSOR, PretrainedFiles
from keras_caption.backbones.transformer import Flavour

FLAVOUR = Flavour(norm_epsilon=1e-6, gelu="erf")
Tower = functools.partial(vision_transformer.VisionTower, FLAVOUR)
Top = functools.partial(vision_transformer.VisionTop, FLAVOUR)
measure = vision_transformer.measure_patches
count_blocks, cut = vision_transformer.count_blocks, vision_transformer.cut
weight_name = vit.weight_name


def read_settings(files: PretrainedFiles, config: dict[str, Any]) -> dict[str, Any]:
    files.require(config, hidden_act="gelu", layer_norm_eps=FLAVOUR.norm_epsilon)
    files.require(config, qkv_bias=True, use_swiglu_ffn=False)
    return {
        # The config's own image_size, 518, is only that of the stored positions.
        "image_size": int(files.settings(PREPROCESSOR)["crop_size"]["height"]),
        "attention_heads": int(config.get("num_attention_heads", 12)),
        **files.preprocessing(),
    }
