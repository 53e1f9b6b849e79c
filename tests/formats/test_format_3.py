"""Stored models with trained blocks must open whole. Mend the code, never these samples.

`python -m tests.formats.test_format_3 NEW_FOLDER` writes such samples.
"""

import contextlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest

from keras_caption.backbones import resolve_backbone
from keras_caption.decoding.settings import Decoding
from keras_caption.inference.model_file import load_model
from keras_caption.inference.model_spec import ModelSpec
from keras_caption.text import Vocabulary
from tests import own_model  # noqa: F401 - it registers the model
from tests.backbones.checkpoints import TinyDinov2, TinyResNet, TinySiglipPair

FORMAT_3 = Path(__file__).with_name("format-3")
TOWERS = {"resnet": TinyResNet, "siglip": TinySiglipPair, "dinov2": TinyDinov2}


def logits_of(model):
    features = np.sin(np.arange(np.prod(model.feature_shape))).reshape(1, *model.feature_shape)
    return np.ravel(model((features.astype("float32"), np.ones((1, 1, 1), "int32")))).tolist()


@pytest.mark.parametrize("name", TOWERS)
def test_a_model_with_trained_blocks_gives_its_logits(name):
    model = load_model(FORMAT_3 / name / "model.keras", backbone_weights=FORMAT_3 / name)
    expected = json.loads((FORMAT_3 / name / "expected.json").read_text())
    assert logits_of(model) == pytest.approx(expected, abs=1e-4)


def write_sample(name):
    spec = resolve_backbone(TOWERS[name]().save(Path(name).absolute()), 2, name == "siglip", 1)
    model_spec = ModelSpec(
        name="own",
        architecture={"width": 4},
        feature_shape=spec.shape,
        max_length=4,
        vocabulary=Vocabulary("ab"),
        backbone=spec,
        decoding=Decoding(),
    )
    model, rng = model_spec.build(), np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign_add(rng.normal(0, 0.1, weight.shape))
    elsewhere = spec.model_copy(update={"name": "/backbone", "source": "/backbone"})
    model_spec.model_copy(update={"backbone": elsewhere}).save(Path(name, "model.keras"), model)
    Path(name, "expected.json").write_text(json.dumps(logits_of(model)) + "\n")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with contextlib.chdir(sys.argv[1]):
        for each in TOWERS:
            write_sample(each)
