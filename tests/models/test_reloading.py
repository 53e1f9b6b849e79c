import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from keras_caption.decoding.settings import Decoding
from keras_caption.inference.model_spec import ModelSpec
from keras_caption.text import SPECIAL_COUNT, Vocabulary
from tests.layers.weights import assert_close
from tests.models.helpers import (
    FEATURE_SHAPE,
    MAX_LENGTH,
    NAMES,
    WORDS,
    logits_of,
    tiny_model,
    tiny_options,
)

FUSED = "fused-lstnet"
RELOAD = """
import pathlib, sys
import numpy as np
from keras_caption.inference.model_file import load_model
from tests.models.helpers import logits_of
from tests.models.toy import toy_registered

with toy_registered():
    for path in pathlib.Path(sys.argv[1]).glob("*.keras"):
        np.save(path.with_suffix(".npy"), logits_of(load_model(path)))
"""


@pytest.fixture(scope="module")
def reloaded(tmp_path_factory):
    """A folder with the logits that one new process got from each saved model."""
    folder = tmp_path_factory.mktemp("models")
    vocabulary = Vocabulary([f"word{index}" for index in range(WORDS - SPECIAL_COUNT)])

    def save(stem, name, model, **options):
        model_spec = ModelSpec(
            name=name,
            architecture=tiny_options(name) | options,
            feature_shape=FEATURE_SHAPE,
            max_length=MAX_LENGTH,
            vocabulary=vocabulary,
            backbone=None,
            decoding=Decoding(),
        )
        model_spec.save(folder / f"{stem}.keras", model)

    for name in NAMES:
        save(name, name, tiny_model(name))
    save(FUSED, "lstnet", tiny_model("lstnet").for_inference(), lsa_fused=True)
    subprocess.run(
        [sys.executable, "-c", RELOAD, folder], cwd=Path(__file__).parents[2], check=True
    )
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("stem", [*NAMES, FUSED])
def test_a_new_process_gets_the_same_logits(reloaded, stem):
    original = tiny_model("lstnet" if stem == FUSED else stem)
    assert_close(np.load(reloaded / f"{stem}.npy"), logits_of(original))
