import numpy as np
import pytest

import keras_caption as kc
from keras_caption.backbones import resolve_backbone
from keras_caption.decoding.settings import Decoding
from keras_caption.inference.model_spec import ModelSpec
from keras_caption.text import Vocabulary
from tests.layers.weights import randomised
from tests.own_model import OwnModel
from tests.serving.servers import draw_pictures, serving
from tests.tiny_match import use_tiny_siglip

WORDS = "a red green blue circle square above below left right of the"


def diagonal_attention(model, memory, tokens):
    """Word t looks at cell (t, t) alone."""
    cells = np.eye(8, dtype="float32")[: tokens.shape[-1]]
    return {"image": (cells[:, :, None] * cells[:, None])[None, None]}


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    vocabulary = Vocabulary(WORDS.split()).with_styles(["plain", "ornate"])
    patches, path = resolve_backbone("patches"), tmp_path_factory.mktemp("model") / "model.keras"
    spec = ModelSpec(
        name="own",
        architecture={},
        feature_shape=patches.shape,
        max_length=6,
        vocabulary=vocabulary,
        backbone=patches,
        decoding=Decoding(min_length=3),
    )
    spec.save(path, randomised(spec.build()))
    return path


@pytest.fixture(scope="session")
def loaded(model_file):
    return kc.Captioner.load(model_file)


@pytest.fixture(scope="module")
def captioner(loaded, tmp_path_factory):
    """A tiny model with two styles, attention maps, and a tiny SigLIP for match scores."""
    with pytest.MonkeyPatch.context() as patch:
        use_tiny_siglip(patch, tmp_path_factory.mktemp("siglip"))
        patch.setattr(OwnModel, "attention", diagonal_attention)
        yield loaded


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return draw_pictures(tmp_path_factory.mktemp("photos"), "a.png", "b.jpg", "c.webp")


@pytest.fixture
def folder(tmp_path):
    draw_pictures(tmp_path / "folder", "a.png", "b.png", "c.png", "deep/d.png")
    return tmp_path / "folder"


@pytest.fixture
def reviewing(captioner, folder):
    """A client of a server that has captioned `folder`."""
    with serving(captioner, folder, match=True) as client:
        client.captioned()
        yield client
