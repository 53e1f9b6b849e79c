"""Tiny models on the `patches` backbone, with weights that tell images apart."""

import functools

from keras_caption.backbones import resolve_backbone
from keras_caption.decoding.settings import Decoding
from keras_caption.inference.model_spec import ModelSpec
from keras_caption.text import Vocabulary
from tests.layers.weights import randomised
from tests.models.helpers import tiny_options

VOCABULARY = Vocabulary([f"w{number}" for number in range(400)])
PATCHES = resolve_backbone("patches")
RELEASED_SIDECAR = '{"format_version": 1, "written_by": "keras_caption 0.1.0", "joining_rule": ""}'


@functools.cache
def tiny_member(name, backbone=PATCHES, **options):
    options = tiny_options(name) | options
    model_spec = ModelSpec(
        name=name,
        architecture=options,
        feature_shape=backbone.shape,
        max_length=6,
        vocabulary=VOCABULARY,
        backbone=backbone,
        decoding=Decoding(),
    )
    return randomised(model_spec.build())
