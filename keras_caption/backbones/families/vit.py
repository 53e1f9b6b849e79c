"""The Vision Transformer with a class token (Dosovitskiy et al., 2021)."""

import functools
import re
from typing import Any

from keras_caption.backbones import vision_transformer
from keras_caption.backbones.pretrained import RESAMPLINGS, PretrainedFiles
from keras_caption.backbones.transformer import Flavour

FLAVOUR = Flavour(norm_epsilon=1e-12, gelu="erf")
Tower = functools.partial(vision_transformer.VisionTower, FLAVOUR)
Top = functools.partial(vision_transformer.VisionTop, FLAVOUR)
measure = vision_transformer.measure_fixed
count_blocks, cut = vision_transformer.count_blocks, vision_transformer.cut
# In this order, they turn ViT's and DINOv2's names into SigLIP's.
RENAMINGS = {
    r"^(vit|dinov2)\.": "",
    r"patch_embeddings\.projection": "patch_embedding",
    r"position_embeddings": "position_embedding.weight",
    r"encoder\.layer\.": "encoder.layers.",
    r"attention\.attention\.(q|k|v)[a-z]+": r"self_attn.\1_proj",
    r"attention\.output\.dense": "self_attn.out_proj",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"\.(layernorm_before|norm1)": ".layer_norm1",
    r"\.(layernorm_after|norm2)": ".layer_norm2",
    r"^layernorm": "post_layernorm",
}


def read_settings(files: PretrainedFiles, config: dict[str, Any]) -> dict[str, Any]:
    files.require(config, hidden_act="gelu", layer_norm_eps=FLAVOUR.norm_epsilon, qkv_bias=True)
    return {
        "image_size": int(config.get("image_size", 224)),
        "attention_heads": int(config.get("num_attention_heads", 12)),
        **files.preprocessing(resample=RESAMPLINGS.index("bilinear")),
    }


def weight_name(stored: str) -> str:
    for pattern, replacement in RENAMINGS.items():
        stored = re.sub(pattern, replacement, stored)
    return stored
